//! Keeps the waits for many new CRDs from slowing the server that has to establish them.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore};

use crate::cluster::time::Poll;

/// How many API groups are polled at once. The server establishes CRDs in the order of their
/// arrival, so only the groups at the front are worth asking about.
const FRONT: usize = 4;
/// How long all CRDs may go without one becoming ready before one is read whole, to learn why.
const STALL: Duration = Duration::from_millis(700);

/// A group's turn to be polled. The CRDs of a group share one, as they share discovery's documents.
type Place = OnceCell<Option<OwnedSemaphorePermit>>;

/// The queue of API groups whose new CRDs are waited for, and when the last CRD became ready.
pub struct Pacing {
    front: Arc<Semaphore>,
    places: RefCell<HashMap<String, Weak<Place>>>,
    last_ready: Cell<Instant>,
    last_asked_why: Cell<Instant>,
    fresh: Cell<Instant>,
}

impl Default for Pacing {
    fn default() -> Self {
        let [last_ready, last_asked_why, fresh] = [Instant::now(); 3].map(Cell::new);
        Self {
            front: Arc::new(Semaphore::new(FRONT)),
            places: RefCell::default(),
            last_ready,
            last_asked_why,
            fresh,
        }
    }
}

impl Pacing {
    /// Waits until the group is at the front. It stays there while any of its CRDs holds the
    /// result.
    pub async fn place_for(&self, group: &str) -> Rc<Place> {
        let place = self
            .places
            .borrow()
            .get(group)
            .and_then(Weak::upgrade)
            .unwrap_or_default();
        self.places
            .borrow_mut()
            .insert(group.into(), Rc::downgrade(&place));
        place
            .get_or_init(async || self.front.clone().acquire_owned().await.ok())
            .await;
        place
    }

    /// The time from which on discovery documents are new enough for the next group in the queue.
    pub fn fresh(&self) -> Instant {
        self.fresh.get()
    }

    /// Records that a CRD was listed in documents no older than `since`.
    pub fn saw_ready(&self, since: Instant) {
        self.last_ready.set(Instant::now());
        self.fresh.set(since);
    }

    /// Sleeps until the next look. Time is up only when no other CRD has become ready for as long
    /// either.
    pub async fn again(&self, poll: &Poll) -> bool {
        poll.again_since(self.last_ready.get()).await
    }

    /// How long it is since any CRD became ready.
    pub fn stalled(&self) -> Duration {
        self.last_ready.get().elapsed()
    }

    /// Whether a wait that has stalled for this long may read its CRD now. The waits take turns at
    /// that.
    pub fn may_ask_why(&self, stalled: Duration) -> bool {
        let may = stalled > STALL && self.last_asked_why.get().elapsed() > STALL / 2;
        if may {
            self.last_asked_why.set(Instant::now());
        }
        may
    }
}

//! Limits how many requests are in flight, to the size of a [`Window`].

use std::cell::{Cell, RefCell};
use std::time::Instant;

use applycrd_core::plan::pacing::Window;
use tokio::sync::Semaphore;

/// A semaphore whose size follows what the server can take.
pub struct Throttle {
    window: RefCell<Window>,
    free: Semaphore,
    /// How many permits exist, free or not. Those beyond the limit are withdrawn as they come back.
    issued: Cell<usize>,
}

/// Permission to have one request in flight. Dropping it lets the next one go.
pub struct Permit<'a>(&'a Throttle);

impl Throttle {
    /// Starts by allowing `concurrency` requests at once.
    pub fn new(concurrency: usize) -> Self {
        Self {
            window: Window::new(concurrency).into(),
            free: Semaphore::new(concurrency),
            issued: concurrency.into(),
        }
    }

    /// Waits until another request may be sent.
    pub async fn enter(&self) -> Permit<'_> {
        self.free
            .acquire()
            .await
            .expect("it is never closed")
            .forget();
        Permit(self)
    }

    fn in_flight(&self) -> usize {
        self.issued.get() - self.free.available_permits()
    }
}

impl Permit<'_> {
    /// Records that the server has accepted the request.
    pub fn accepted(&self) {
        self.0.window.borrow_mut().taken(Instant::now());
    }

    /// Records a 429 Too Many Requests. Returns since when the server has accepted nothing.
    pub fn refused(&self) -> Instant {
        self.0
            .window
            .borrow_mut()
            .refused(self.0.in_flight(), Instant::now())
    }

    /// Whether the server accepts no requests at all.
    pub fn is_saturated(&self) -> bool {
        self.0.window.borrow().is_saturated()
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let Throttle {
            window,
            free,
            issued,
        } = self.0;
        let limit = window.borrow().limit();
        let others = issued.get() - 1;
        if others < limit {
            issued.set(limit);
            free.add_permits(limit - others);
        } else {
            issued.set(others - free.forget_permits(others - limit));
        }
    }
}

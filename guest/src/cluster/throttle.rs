//! Queues requests for a place in a [`Window`].

use std::cell::{Cell, RefCell};
use std::time::Instant;

use applycrd_core::plan::pacing::Window;
use tokio::sync::Semaphore;

pub struct Throttle {
    window: RefCell<Window>,
    free: Semaphore,
    /// How many places there are, free or not. Those beyond the limit are withdrawn as they come back.
    issued: Cell<usize>,
}

pub struct Place<'a>(&'a Throttle);

impl Throttle {
    pub fn new(concurrency: usize) -> Self {
        Self {
            window: Window::new(concurrency).into(),
            free: Semaphore::new(concurrency),
            issued: concurrency.into(),
        }
    }

    pub async fn enter(&self) -> Place<'_> {
        self.free
            .acquire()
            .await
            .expect("it is never closed")
            .forget();
        Place(self)
    }

    fn in_flight(&self) -> usize {
        self.issued.get() - self.free.available_permits()
    }
}

impl Place<'_> {
    pub fn taken(&self) {
        self.0.window.borrow_mut().taken(Instant::now());
    }

    /// Returns since when the server has taken nothing.
    pub fn refused(&self) -> Instant {
        self.0
            .window
            .borrow_mut()
            .refused(self.0.in_flight(), Instant::now())
    }

    pub fn is_shut(&self) -> bool {
        self.0.window.borrow().is_shut()
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let Throttle {
            window,
            free,
            issued,
        } = self.0;
        let (limit, others) = (window.borrow().limit(), issued.get() - 1);
        if others < limit {
            issued.set(limit);
            free.add_permits(limit - others);
        } else {
            issued.set(others - free.forget_permits(others - limit));
        }
    }
}

//! Sleeping and polling.

use std::time::{Duration, Instant};

/// Waits for the duration. A zero duration does not yield to other tasks.
pub async fn sleep(duration: Duration) {
    if !duration.is_zero() {
        wstd::task::sleep(duration.into()).await;
    }
}

/// Picks a time between half of `delay` and all of it, so that clients that failed together do not
/// return together.
pub fn jittered(delay: Duration) -> Duration {
    delay.mul_f64(0.5 + fastrand::f64() / 2.0)
}

/// Paces a polling loop: quickly at first, and then so that the pauses add at most an eighth to the
/// wait.
pub struct Poll {
    started: Instant,
    timeout: Duration,
}

impl Poll {
    const SHORTEST: Duration = Duration::from_millis(10);
    const LONGEST: Duration = Duration::from_secs(1);

    /// Starts a wait that may last for `timeout`.
    pub fn new(timeout: Duration) -> Self {
        Self {
            started: Instant::now(),
            timeout,
        }
    }

    /// How long the wait has lasted.
    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// Whether the timeout has passed.
    pub fn is_over(&self) -> bool {
        self.elapsed() >= self.timeout
    }

    /// Sleeps until the next poll is due. Returns false, at once, if time is up.
    pub async fn again(&self) -> bool {
        self.again_since(self.started).await
    }

    /// Like [`Self::again`], but the timeout counts from `progress` if that is after the start.
    pub async fn again_since(&self, progress: Instant) -> bool {
        let left = self
            .timeout
            .saturating_sub(self.started.max(progress).elapsed());
        if left.is_zero() {
            return false;
        }
        let pause = (self.elapsed() / 8).clamp(Self::SHORTEST, Self::LONGEST);
        sleep(pause.min(left)).await;
        true
    }
}

//! Sleeping and polling.

use std::time::{Duration, Instant};

pub async fn sleep(duration: Duration) {
    if !duration.is_zero() {
        wstd::task::sleep(duration.into()).await;
    }
}

/// Between half of `delay` and all of it, so that clients that failed together do not return together.
pub fn jittered(delay: Duration) -> Duration {
    delay.mul_f64(0.5 + fastrand::f64() / 2.0)
}

/// Paces a wait: quickly at first, and then so that looking late adds at most an eighth to it.
pub struct Poll {
    started: Instant,
    timeout: Duration,
}

impl Poll {
    const SHORTEST: Duration = Duration::from_millis(10);
    const LONGEST: Duration = Duration::from_secs(1);

    pub fn new(timeout: Duration) -> Self {
        Self {
            started: Instant::now(),
            timeout,
        }
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn is_over(&self) -> bool {
        self.elapsed() >= self.timeout
    }

    /// Sleeps until the next look. False once time is up.
    pub async fn again(&self) -> bool {
        self.again_since(self.started).await
    }

    /// The same, where time counts anew from a later sign of progress.
    pub async fn again_since(&self, progress: Instant) -> bool {
        let left = self
            .timeout
            .saturating_sub(self.started.max(progress).elapsed());
        if !left.is_zero() {
            sleep(
                (self.elapsed() / 8)
                    .clamp(Self::SHORTEST, Self::LONGEST)
                    .min(left),
            )
            .await;
        }
        !left.is_zero()
    }
}

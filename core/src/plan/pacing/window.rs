//! How many requests may be in flight. It shrinks with each 429, and grows back while there is
//! none.

use std::time::{Duration, Instant};

/// How long the server must refuse nothing before the window grows. It lengthens whenever growing
/// was wrong.
const SHORTEST_QUIET: Duration = Duration::from_millis(100);
const LONGEST_QUIET: Duration = Duration::from_secs(8);

/// A limit on the requests in flight, which adapts to the server's 429 answers.
pub struct Window {
    limit: usize,
    max_limit: usize,
    /// How much the limit grows next time.
    step: usize,
    /// How long the limit must hold before it grows.
    quiet: Duration,
    /// When the limit was last set.
    changed: Option<Instant>,
    /// Whether the limit has grown since the last 429.
    has_grown: bool,
    /// The first 429 since the server last took a request.
    refusing_since: Option<Instant>,
}

impl Window {
    /// A window that starts at `max_limit` requests, and never grows beyond that.
    pub fn new(max_limit: usize) -> Self {
        Self {
            limit: max_limit,
            max_limit,
            step: 1,
            quiet: SHORTEST_QUIET,
            changed: None,
            has_grown: false,
            refusing_since: None,
        }
    }

    /// How many requests may be in flight now.
    pub fn limit(&self) -> usize {
        self.limit
    }

    /// Whether one request at a time is still too many, so that all should hold back.
    pub fn is_saturated(&self) -> bool {
        self.limit == 1 && self.refusing_since.is_some()
    }

    /// Records a 429, and shrinks the window. `in_flight` counts the refused request. Returns since
    /// when the server has taken nothing.
    pub fn refused(&mut self, in_flight: usize, now: Instant) -> Instant {
        if std::mem::take(&mut self.has_grown) {
            self.quiet = (self.quiet * 4).min(LONGEST_QUIET);
        }
        self.limit = self.limit.min(in_flight.saturating_sub(1)).max(1);
        self.step = 1;
        self.changed = Some(now);
        *self.refusing_since.get_or_insert(now)
    }

    /// Records that the server took a request, and grows the window if it has been quiet for long
    /// enough.
    pub fn taken(&mut self, now: Instant) {
        self.refusing_since = None;
        if self.limit < self.max_limit
            && self
                .changed
                .is_some_and(|changed| now >= changed + self.quiet)
        {
            self.limit = (self.limit + self.step).min(self.max_limit);
            self.quiet = (self.quiet / 2).max(SHORTEST_QUIET);
            self.step *= 2;
            self.changed = Some(now);
            self.has_grown = true;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Rounds of 50 ms against a server with so many seats. Returns how many requests were taken
    /// and refused.
    fn simulate(
        window: &mut Window,
        now: &mut Instant,
        seats: usize,
        rounds: usize,
    ) -> (usize, usize) {
        let (mut taken, mut refused) = (0, 0);
        for _ in 0..rounds {
            let sent = window.limit();
            for in_flight in (seats + 1..=sent).rev() {
                window.refused(in_flight, *now);
                refused += 1;
            }
            *now += Duration::from_millis(50);
            window.taken(*now);
            taken += sent.min(seats);
        }
        (taken, refused)
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(64))]

        #[test]
        fn it_fills_the_seats_with_few_refusals_and_grows_back(most in 1..200usize, seats in 1..40usize) {
            let (mut window, mut now) = (Window::new(most), Instant::now());
            let (taken, refused) = simulate(&mut window, &mut now, seats, 1200);
            prop_assert_eq!(taken, 1200 * seats.min(most));
            prop_assert!(refused <= most + 20, "{refused}");
            simulate(&mut window, &mut now, most, 400);
            prop_assert_eq!(window.limit(), most);
        }
    }

    #[test]
    fn any_request_that_is_taken_starts_the_clock_anew() {
        let (mut window, start, second) = (Window::new(4), Instant::now(), Duration::from_secs(1));
        assert_eq!(
            [window.refused(1, start), window.refused(1, start + second)],
            [start; 2]
        );
        assert!(window.is_saturated());
        window.taken(start + second);
        assert!(!window.is_saturated());
        assert_eq!(window.refused(1, start + second * 2), start + second * 2);
    }
}

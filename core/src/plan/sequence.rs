//! The plans of one apply: the input, then any objects whose kinds are served only later, and last
//! the prune.

use crate::model::options::Mode;

/// How one plan ended.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Ending {
    /// The checks did not let it run.
    Stopped,
    /// Some operation failed.
    Failed,
    /// Every operation succeeded.
    Succeeded,
}

/// What follows a plan.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Next {
    /// The run ends here.
    Stop,
    /// Wait until a missing kind is served, and plan its objects.
    AwaitKinds,
    /// Fail the objects of the missing kinds, since they may be meant to follow what is not ready.
    BlockUnserved,
    /// The prune, if there is one.
    Prune,
    /// The end of the run, without its prune.
    SkipPrune,
}

/// Follows the plans of one apply, or of its preview.
#[derive(Debug, Clone, Copy)]
pub struct Sequence {
    mode: Mode,
    waits: bool,
    is_diff: bool,
    has_failed: bool,
}

impl Sequence {
    /// Starts a sequence with no failure yet. `waits` is for `--wait`.
    pub fn new(mode: Mode, waits: bool, is_diff: bool) -> Self {
        Self {
            mode,
            waits,
            is_diff,
            has_failed: false,
        }
    }

    /// Records how a plan ended, and says what follows. `has_unserved` says whether the plan left
    /// out objects whose kinds were not served.
    pub fn record(&mut self, ending: Ending, has_unserved: bool) -> Next {
        self.has_failed |= ending == Ending::Failed;
        if ending == Ending::Stopped {
            return Next::Stop;
        }
        // A preview installs no controller that could bring a kind.
        if has_unserved && self.mode.is_live() {
            return if self.waits && self.has_failed {
                Next::BlockUnserved
            } else {
                Next::AwaitKinds
            };
        }
        // A diff shows the whole change, also beside an object that it cannot show.
        if self.has_failed && !self.is_diff {
            Next::SkipPrune
        } else {
            Next::Prune
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Ending::{Failed, Stopped, Succeeded};
    use super::*;

    #[test]
    fn a_prune_follows_only_plans_that_all_succeeded() {
        let apply = Sequence::new(Mode::Live, false, false);
        let waiting = Sequence::new(Mode::Live, true, false);
        let dry_run = Sequence::new(Mode::ServerDryRun, false, false);
        let diff = Sequence::new(Mode::ReadOnly, false, true);
        for (mut sequence, endings, expected) in [
            (apply, &[(Succeeded, false)][..], &[Next::Prune][..]),
            (apply, &[(Stopped, true)], &[Next::Stop]),
            (
                apply,
                &[(Succeeded, true), (Succeeded, false)],
                &[Next::AwaitKinds, Next::Prune],
            ),
            (
                apply,
                &[(Failed, true), (Succeeded, false)],
                &[Next::AwaitKinds, Next::SkipPrune],
            ),
            (
                waiting,
                &[(Failed, true), (Failed, false)],
                &[Next::BlockUnserved, Next::SkipPrune],
            ),
            (dry_run, &[(Succeeded, true)], &[Next::Prune]),
            (dry_run, &[(Failed, false)], &[Next::SkipPrune]),
            (diff, &[(Failed, false)], &[Next::Prune]),
        ] {
            let nexts = Vec::from_iter(
                endings
                    .iter()
                    .map(|(ending, has_unserved)| sequence.record(*ending, *has_unserved)),
            );
            assert_eq!(nexts, expected, "{endings:?}");
        }
    }
}

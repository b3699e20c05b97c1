//! Asks the host what its policy would say, so that a run can stop before its first write.

use applycrd_core::access::{Access, Policy, Verb};
use applycrd_core::problem::Problem;
use applycrd_core::resource::Target;

use super::Cluster;
use crate::boundary::{self, host};

impl Policy for Cluster {
    fn permits(&self, access: &Access) -> bool {
        host::permits(&boundary::access(access, self.dry_run))
    }

    fn demand(&self, access: &Access) -> Result<(), Problem> {
        // An offline run only says what it would do.
        if self.is_offline {
            return Ok(());
        }
        host::demand(&boundary::access(access, self.dry_run)).map_or(Ok(()), |denial| Err(denial.into()))
    }

    fn forbids_deleting(&self, target: &Target) -> Option<Problem> {
        let access = Access { verbs: &[Verb::Delete], target: target.clone() };
        host::forbids(&boundary::access(&access, self.dry_run)).map(Problem::from)
    }
}

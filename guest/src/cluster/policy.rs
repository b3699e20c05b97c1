//! Asks the host what its policy would say, so that a run can stop before its first write.

use applycrd_core::access::{Access, Verb};
use applycrd_core::problem::Problem;
use applycrd_core::resource::Target;

use super::Cluster;
use crate::boundary::{self, host};

impl Cluster {
    /// For a request that the run can do without.
    pub fn permits(&self, access: &Access) -> bool {
        host::permits(&boundary::access(access, self.dry_run))
    }

    /// For a request that the run needs. The host logs a denial.
    pub fn demand(&self, access: &Access) -> Result<(), Problem> {
        host::demand(&boundary::access(access, self.dry_run)).map_or(Ok(()), |denial| Err(denial.into()))
    }

    /// For what the server would delete along with something else.
    pub fn forbids_deleting(&self, target: &Target) -> Option<Problem> {
        let access = Access { verbs: &[Verb::Delete], target: target.clone() };
        host::forbids(&boundary::access(&access, self.dry_run)).map(Problem::from)
    }
}

//! One file for each command.

mod apply;
mod convert;
mod delete;
mod diff;
mod migrate;
mod policy;
mod wait;

use crate::boundary::job::{Command, Job};
use crate::cluster::transport;
use crate::report;
use crate::steps::Run;

pub fn run(job: &Job) {
    if job.command == Command::Version {
        return report::document(format!("kubectl-applycrd v{}\n", env!("CARGO_PKG_VERSION")));
    }
    transport::block_on(async {
        let run = &Run::new(job);
        match job.command {
            Command::Apply => apply::apply(run).await,
            Command::Diff => diff::diff(run).await,
            Command::Delete => delete::delete(run).await,
            Command::Wait => wait::wait(run).await,
            Command::Migrate => migrate::migrate(run).await,
            Command::Convert => convert::convert(run),
            Command::Policy => policy::policy(run).await,
            Command::Version => {}
        }
    });
}

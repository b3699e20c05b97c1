//! One file for each command. Each goes one way: load, observe, plan, check, execute.

mod apply;
mod check;
mod convert;
mod crds;
mod delete;
mod inspect;
mod list;
mod load;
mod policy;
mod status;

use applycrd_core::check::Review;
use applycrd_core::health::Rules;
use applycrd_core::plan::sequence::Ending;

use crate::boundary::job::Job;
use crate::cluster::{Cluster, transport};
use crate::execute::output::Output;
use crate::{execute, report};

/// Runs the job's command to its end, and reports the problem that stopped it, if one did.
pub fn run(job: Job) {
    transport::block_on(async {
        let result = match job {
            Job::Apply(job) => apply::apply(job).await,
            Job::Diff(job) => apply::diff(job).await,
            Job::Delete(job) => delete::delete(job).await,
            Job::Wait(job) => crds::wait(job).await,
            Job::WaitReady(job) => status::wait(job).await,
            Job::Status(job) => status::status(job).await,
            Job::Migrate(job) => crds::migrate(job).await,
            Job::Inspect(job) => inspect::inspect(job).await,
            Job::List(job) => list::list(job).await,
            Job::Check(job) => check::check(job).await,
            Job::Policy(job) => policy::policy(job).await,
            Job::Convert(job) => {
                convert::convert(job).await;
                Ok(())
            }
            Job::Version => {
                report::document(format!("kubectl-applycrd v{}\n", env!("CARGO_PKG_VERSION")));
                Ok(())
            }
        };
        if let Err(problem) = result {
            report::problem(problem);
        }
    });
}

/// Reports what the checks found, and runs the plan if they let it.
async fn report_and_execute(
    review: Review,
    cluster: &Cluster,
    rules: &Rules,
    output: &mut Output,
) -> Ending {
    let Review { problems, checked } = review;
    report::problems(problems);
    let Some(plan) = checked else {
        return Ending::Stopped;
    };
    if let Some(note) = &plan.deletes.verdict.note {
        report::note(note.clone());
    }
    execute::run(&plan, cluster, rules, output).await
}

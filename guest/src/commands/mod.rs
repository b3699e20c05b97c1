//! One file for each command. Each goes one way: load, observe, plan, check, execute.

mod apply;
mod check;
mod convert;
mod crds;
mod delete;
mod inspect;
mod policy;
mod status;

use applycrd_core::applyset::ApplySet;
use applycrd_core::bundle::{Bundle, Source};
use applycrd_core::check::Review;
use applycrd_core::health::Rules;
use applycrd_core::helm::{self, Release};
use applycrd_core::manifest::Object;
use applycrd_core::options::{Selection, Writing};
use applycrd_core::problem::Problem;
use applycrd_core::recreate;

use crate::boundary::host::{self, Input};
use crate::boundary::job::Job;
use crate::cluster::{Cluster, transport};
use crate::execute::output::Output;
use crate::{backup, execute, report};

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
            Job::Check(job) => check::check(job).await,
            Job::Policy(job) => policy::policy(job).await,
            Job::Convert(job) => return convert::convert(job).await,
            Job::Version => return report::document(format!("kubectl-applycrd v{}\n", env!("CARGO_PKG_VERSION"))),
        };
        report::problems(result.err());
    });
}

fn sources(input: Input) -> impl Iterator<Item = Source> {
    std::iter::from_fn(move || host::next_source(input)).map(|host::Source { name, content }| Source { name, content })
}

/// Reports the input's faults at once, since the cluster may be slow to answer.
async fn load_noticing(input: Input, selection: &Selection, notice: impl AsyncFn(&Object)) -> Bundle {
    let (bundle, problems) = Bundle::load(sources(input), selection, notice).await;
    report::problems(problems);
    bundle
}

async fn load(input: Input, selection: &Selection) -> Bundle {
    load_noticing(input, selection, async |_| {}).await
}

/// For a command that will need a URL for each object. Some can do with a set alone.
async fn load_addressable(has_input: bool, selection: &Selection) -> Bundle {
    let mut bundle = if has_input {
        load(Input::Manifests, selection).await
    } else {
        Bundle { is_sound: true, ..Bundle::default() }
    };
    report::problems(bundle.drop_unaddressable());
    bundle
}

async fn load_for_writing(selection: &Selection, writing: &Writing, notice: impl AsyncFn(&Object)) -> Bundle {
    let mut bundle = load_noticing(Input::Manifests, selection, notice).await;
    report::problems(bundle.drop_unaddressable());
    report::problems(bundle.skip(helm::idle_hook));
    if let Some(release) = Release::of(selection, writing) {
        report::problems(bundle.skip(helm::hook));
        let all = bundle.objects.iter_mut().chain(&mut bundle.skipped);
        all.filter(|object| object.id.is_crd()).for_each(|crd| release.mark(crd));
    }
    if let Some(set) = ApplySet::of(selection) {
        bundle.objects.iter_mut().filter(|object| !object.is_copy()).for_each(|object| set.label(object));
    }
    let problems = recreate::faults(&writing.recreate, &bundle.objects);
    bundle.is_sound &= !problems.iter().any(Problem::is_error);
    report::problems(problems);
    bundle
}

/// Faults in them make the bundle unsound.
fn load_health_rules(bundle: &mut Bundle) -> Rules {
    let mut rules = Rules::default();
    for Source { name, content } in sources(Input::HealthRules) {
        let problems = content.as_ref().map(|bytes| rules.load(&name, bytes));
        bundle.is_sound &= problems.as_ref().is_some_and(Vec::is_empty);
        report::problems(problems.into_iter().flatten());
    }
    rules
}

#[derive(PartialEq)]
enum Ending {
    /// The checks did not let the plan run.
    Stopped,
    Failed,
    Succeeded,
}

/// Reports what the checks found, and runs the plan if they let it.
async fn carry_out(
    Review { problems, checked }: Review,
    cluster: &Cluster,
    rules: &Rules,
    output: &mut Output,
) -> Ending {
    report::problems(problems);
    match checked {
        None => Ending::Stopped,
        Some(_) if cluster.backs_up() && backup::open().map_err(report::problem).is_err() => Ending::Stopped,
        Some(plan) if execute::run(&plan, cluster, rules, output).await => Ending::Succeeded,
        Some(_) => Ending::Failed,
    }
}

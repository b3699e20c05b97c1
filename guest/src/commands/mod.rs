//! One file for each command. Each goes one way: load, observe, plan, check, execute.

mod apply;
mod check;
mod convert;
mod crds;
mod delete;
mod inspect;
mod policy;
mod status;

use std::collections::BTreeSet;

use applycrd_core::check::Review;
use applycrd_core::health::Rules;
use applycrd_core::input::applyset::ApplySet;
use applycrd_core::input::bundle::{Bundle, KindNames, SkipKinds, Source};
use applycrd_core::input::helm::Release;
use applycrd_core::input::manifest::Object;
use applycrd_core::input::{applyset, helm};
use applycrd_core::model::options::{ApplyOptions, Selection};
use applycrd_core::model::problem::Problem;
use applycrd_core::plan::recreate;
use applycrd_core::plan::sequence::Ending;

use crate::boundary::host;
use crate::boundary::host::Input;
use crate::boundary::job::Job;
use crate::cluster::{Cluster, transport};
use crate::execute::output::Output;
use crate::observe::kinds;
use crate::{execute, report};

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
            Job::Version => {
                return report::document(format!(
                    "kubectl-applycrd v{}\n",
                    env!("CARGO_PKG_VERSION")
                ));
            }
        };
        report::problems(result.err());
    });
}

fn sources(input: Input) -> impl Iterator<Item = Source> {
    std::iter::from_fn(move || host::next_source(input))
        .map(|host::Source { name, content }| Source { name, content })
}

/// Where a value of `--skip-kind` is looked up, if the input does not tell what it names.
#[derive(Clone, Copy)]
enum KindLookup<'a> {
    Nowhere,
    /// In the server's discovery of the input's API groups, for the short names of their kinds.
    InputGroups(&'a Cluster),
    /// In all of the server's discovery. A run that deletes must know that the value names a kind.
    Everywhere(&'a Cluster),
}

impl KindLookup<'_> {
    async fn names(self, bundle: &Bundle) -> Vec<KindNames> {
        match self {
            Self::InputGroups(cluster) if !cluster.mode.is_offline() => {
                let versions = BTreeSet::from_iter(
                    bundle
                        .objects
                        .iter()
                        .map(|object| object.id.api_version.clone()),
                );
                kinds::names(cluster, &Vec::from_iter(versions)).await
            }
            Self::Everywhere(cluster) if !cluster.mode.is_offline() => {
                kinds::names(
                    cluster,
                    &cluster
                        .all_versions(cluster.started)
                        .await
                        .unwrap_or_default(),
                )
                .await
            }
            _ => Vec::new(),
        }
    }

    async fn complete(self, bundle: &mut Bundle) {
        if bundle.is_sound && bundle.skip_kinds.has_unknown() {
            let names = self.names(bundle).await;
            bundle.learn_kinds(&names);
        }
    }
}

/// Reports the input's faults at once, since the cluster may be slow to answer.
async fn load_noticing(
    input: Input,
    selection: &Selection,
    lookup: KindLookup<'_>,
    notice: impl AsyncFn(&Object),
) -> Bundle {
    let (mut bundle, problems) = Bundle::load(sources(input), selection, notice).await;
    report::problems(problems);
    lookup.complete(&mut bundle).await;
    if bundle.is_sound {
        report::problems(bundle.skip_kinds.unmatched(&bundle.skipped));
    }
    bundle
}

async fn load(input: Input, selection: &Selection) -> Bundle {
    load_noticing(input, selection, KindLookup::Nowhere, async |_| {}).await
}

/// For a command that will need a URL for each object. Some can do with a set alone.
async fn load_addressable(
    has_input: bool,
    selection: &Selection,
    lookup: KindLookup<'_>,
) -> Bundle {
    if !has_input {
        let mut bundle = Bundle {
            is_sound: true,
            skip_kinds: SkipKinds::new(selection, &[]),
            ..Bundle::default()
        };
        lookup.complete(&mut bundle).await;
        return bundle;
    }
    let mut bundle = load_noticing(Input::Manifests, selection, lookup, async |_| {}).await;
    report::problems(bundle.drop_unaddressable());
    bundle
}

async fn load_for_writing(
    cluster: &Cluster,
    selection: &Selection,
    options: &ApplyOptions,
    notice: impl AsyncFn(&Object),
) -> Bundle {
    let lookup = if options.prune.is_some() {
        KindLookup::Everywhere(cluster)
    } else {
        KindLookup::InputGroups(cluster)
    };
    let mut bundle = load_noticing(Input::Manifests, selection, lookup, notice).await;
    report::problems(bundle.drop_unaddressable());
    report::problems(bundle.skip(helm::idle_hook));
    if let Some(release) = Release::of(selection, &options.writing) {
        report::problems(bundle.skip(helm::hook));
        let all = bundle.objects.iter_mut().chain(&mut bundle.skipped);
        all.filter(|object| object.id.is_crd())
            .for_each(|crd| release.mark(crd));
    }
    let set = ApplySet::of(selection);
    for object in bundle.objects.iter_mut().filter(|object| !object.is_copy()) {
        match &set {
            Some(set) => set.label(object),
            None => applyset::drop_label(object),
        }
    }
    let problems = recreate::faults(&options.writing.recreate, &bundle.objects);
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

/// Reports what the checks found, and runs the plan if they let it.
async fn carry_out(
    Review { problems, checked }: Review,
    cluster: &Cluster,
    rules: &Rules,
    output: &mut Output,
) -> Ending {
    report::problems(problems);
    let Some(plan) = checked else {
        return Ending::Stopped;
    };
    if let Some(note) = &plan.deletes.verdict.note {
        report::note(note.clone());
    }
    execute::run(&plan, cluster, rules, output).await
}

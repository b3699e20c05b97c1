//! Loads the input from the host, in the way that each kind of command needs it.

use std::collections::BTreeSet;

use applycrd_core::fields::restore;
use applycrd_core::health::Rules;
use applycrd_core::input::applyset::ApplySet;
use applycrd_core::input::bundle::{Bundle, KindNames, Part, Source};
use applycrd_core::input::helm::Release;
use applycrd_core::input::manifest::Object;
use applycrd_core::input::{applyset, hooks};
use applycrd_core::model::options::{ApplyOptions, Selection};
use applycrd_core::model::problem::Problem;
use applycrd_core::plan::recreate;

use crate::boundary::host;
use crate::boundary::host::Input;
use crate::cluster::Cluster;
use crate::observe::kinds;
use crate::report;

/// The files of one input, which the host hands over one at a time. `bundle` is a position in the
/// project file, and otherwise 0.
pub(super) fn sources(input: Input, bundle: usize) -> impl Iterator<Item = Source> {
    std::iter::from_fn(move || host::next_source(input, bundle as u32))
        .map(|host::Source { name, content }| Source { name, content })
}

/// Where a value of `--skip-kind` is looked up, if the input does not tell what it names.
#[derive(Clone, Copy)]
pub(super) enum KindLookup<'a> {
    /// The server is not asked.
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
                let versions = cluster.all_versions(cluster.started).await;
                kinds::names(cluster, &versions.unwrap_or_default()).await
            }
            _ => Vec::new(),
        }
    }

    /// Looks up the values of `--skip-kind` that the bundle does not know yet.
    async fn complete(self, bundle: &mut Bundle) {
        if bundle.is_valid
            && bundle
                .parts
                .iter()
                .any(|part| part.skip_kinds.has_unknown())
        {
            let names = self.names(bundle).await;
            bundle.learn_kinds(&names);
        }
    }
}

/// Loads the input, and passes each object to `notice` as it is parsed. Reports the input's faults
/// at once, since the cluster may be slow to answer.
async fn load_with(
    input: Input,
    selection: &Selection,
    lookup: KindLookup<'_>,
    notice: impl AsyncFn(&Object),
) -> Bundle {
    let mut bundles = Vec::new();
    for part in selection.parts() {
        let (mut bundle, problems) =
            Bundle::load(sources(input, part.index()), part, &notice).await;
        report::problems(problems);
        lookup.complete(&mut bundle).await;
        if bundle.is_valid {
            report::problems(bundle.parts[0].skip_kinds.unmatched(&bundle.skipped));
        }
        bundles.push(bundle);
    }
    Bundle::join(bundles)
}

/// For a run that deletes: loads the bundles that `--bundle` leaves out, since what they hold or need must
/// stay.
pub(super) async fn load_unselected(input: &mut Bundle, selection: &Selection) {
    for part in selection.unselected() {
        let (bundle, problems) =
            Bundle::load(sources(Input::Manifests, part.index()), part, async |_| {}).await;
        report::problems(problems);
        input.is_valid &= bundle.is_valid;
        input.unselected.extend(bundle.objects);
        input.unselected.extend(bundle.skipped);
    }
}

/// Loads the input without asking the server anything.
pub(super) async fn load(input: Input, selection: &Selection) -> Bundle {
    load_with(input, selection, KindLookup::Nowhere, async |_| {}).await
}

/// Loads the input for a command that needs a URL for each object. Without `has_input` the bundle
/// is empty, since some commands can work from a set alone.
pub(super) async fn load_addressable(
    has_input: bool,
    selection: &Selection,
    lookup: KindLookup<'_>,
) -> Bundle {
    if !has_input {
        let mut bundle = Bundle::join(
            selection
                .parts()
                .into_iter()
                .map(Bundle::without_sources)
                .collect(),
        );
        lookup.complete(&mut bundle).await;
        return bundle;
    }
    let mut bundle = load_with(Input::Manifests, selection, lookup, async |_| {}).await;
    report::problems(bundle.drop_unaddressable());
    bundle
}

/// Loads the input for an apply: skips idle hooks, and gives the objects the marks of their Helm
/// release and their set.
pub(super) async fn load_for_writing(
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
    let mut bundle = load_with(Input::Manifests, selection, lookup, notice).await;
    report::problems(bundle.drop_unaddressable());
    restore::fit_versions(&mut bundle.objects);
    report::problems(bundle.skip(hooks::not_installed));
    if let Some(release) = Release::of(selection, &options.writing) {
        report::problems(bundle.skip(hooks::run_by_helm));
        for object in bundle.objects.iter_mut().chain(&mut bundle.skipped) {
            if object.id.is_crd() {
                release.mark(object);
            }
        }
    }
    if options.prune.is_some() {
        load_unselected(&mut bundle, selection).await;
    }
    let sets = ApplySet::all(selection);
    for object in bundle
        .objects
        .iter_mut()
        .filter(|object| !object.is_from_backup())
    {
        match sets.iter().find(|set| set.bundle == object.place.bundle) {
            Some(set) => set.label(object),
            None => applyset::drop_label(object),
        }
    }
    let crds = bundle.objects.iter().filter(|object| object.id.is_crd());
    report::problems(
        options
            .upgrade
            .allow_unsafe
            .unmatched(crds.map(|crd| crd.id.name.as_str())),
    );
    let problems = recreate::faults(&options.writing.recreate, &bundle.objects);
    bundle.is_valid &= !problems.iter().any(Problem::is_error);
    report::problems(problems);
    bundle
}

/// Loads the files of `--health-rules`. A fault in them is reported, and makes the bundle unsound.
pub(super) fn load_health_rules(bundle: &mut Bundle) -> Rules {
    let mut rules = Rules::default();
    for Part { selection, .. } in &bundle.parts {
        for Source { name, content } in sources(Input::HealthRules, selection.index()) {
            let Some(bytes) = content else {
                bundle.is_valid = false;
                continue;
            };
            let problems = rules.of_mut(&selection.bundle).load(&name, &bytes);
            bundle.is_valid &= problems.is_empty();
            report::problems(problems);
        }
        let objects = bundle.objects.iter();
        let own = objects.filter(|object| object.place.bundle == selection.bundle);
        let own_rules = rules.of(&selection.bundle);
        report::problems(own_rules.near_misses(own.map(|object| &object.id)));
    }
    rules
}

//! `policy`: the least policy, or the least roles, under which an apply of the input succeeds, now
//! and on later runs.

use std::collections::HashSet;

use applycrd_core::check::InputFaults;
use applycrd_core::input::applyset::ApplySet;
use applycrd_core::input::helm::Release;
use applycrd_core::input::manifest::Object;
use applycrd_core::input::resolve;
use applycrd_core::input::resolve::mapping::Mapping;
use applycrd_core::input::resolve::{Purpose, Resolved};
use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::annotations::PART_OF;
use applycrd_core::model::kinds::{self, Stage};
use applycrd_core::model::options::{ApplyOptions, Mode, Selection};
use applycrd_core::model::problem::{Problem, Severity};
use applycrd_core::model::resource::Target;
use applycrd_core::observed::set_record::{Joining, LastRun, Record};
use applycrd_core::plan;
use applycrd_core::render::policy::{self, Holder};
use applycrd_core::snapshot::{Entry, Snapshot, implied_namespaces};

use super::load::load_for_writing;
use crate::boundary::job::PolicyJob;
use crate::cluster::{Cluster, Form, Head};
use crate::observe::discovery::Discovery;
use crate::observe::{order, set};
use crate::report;

/// Where `--local` puts an object that names no namespace, as a context without one does.
const FALLBACK_NAMESPACE: &str = "default";

/// Plans an apply of the input, and prints the policy file or the RBAC roles that it needs.
pub async fn policy(job: PolicyJob) -> Result<(), Problem> {
    let cluster = Cluster::new(job.pace, if job.local { Mode::Offline } else { Mode::Live });
    let mut selection = Selection::from(job.selection);
    if job.local {
        selection.context_namespace = Some(FALLBACK_NAMESPACE.into());
        for bundle in &mut selection.bundles {
            bundle.context_namespace = selection.context_namespace.clone();
        }
    }
    let options = ApplyOptions::from(job.options);
    let bundle = load_for_writing(&cluster, &selection, &options, async |_| {}).await;
    let local_faults = if job.local {
        local_faults(&bundle.objects, &selection)
    } else {
        Vec::new()
    };
    let purpose = Purpose::Apply {
        wait_for_kinds: options.wait_for_kinds,
    };
    let mapping = Discovery::new(&cluster, &bundle.objects, purpose)
        .mapping(&bundle.objects)
        .await?;
    let Resolved {
        objects,
        unserved,
        problems,
    } = resolve::resolve(bundle.objects, &mapping, &selection, purpose);
    let mut entries = Entry::all(objects);
    let mut faults = InputFaults {
        reported: !bundle.is_valid,
        problems: [local_faults, problems].concat(),
    };
    if !faults.has_errors() {
        if options.create_namespace || selection.is_project() {
            implied_namespaces::imply(
                &mut entries,
                &bundle.skipped,
                ApplySet::all(&selection).first(),
            );
        }
        // A Role needs its Namespace first.
        if job.rbac.is_some() && !job.local {
            read_namespaces(&cluster, &mut entries).await;
        }
        let mut snapshot = Snapshot::unread(entries, unserved);
        snapshot.release =
            Release::of(&selection, &options.writing).map(|release| (release, Ok(Vec::new())));
        if options.wait {
            let problems = order::read(&cluster, &mut snapshot, &selection, false).await;
            faults.problems.extend(problems);
        }
        for part in selection.parts() {
            if let Some(set) = ApplySet::of(part) {
                join_set(&cluster, &mut snapshot, set, part, &options).await?;
            }
        }
        let plan = plan::apply::apply(&snapshot, &options);
        let holder = if job.is_for_reviewer {
            Holder::Reviewer
        } else {
            Holder::Applier
        };
        report::document(match &job.rbac {
            Some(user) => policy::roles::for_apply(&plan, &snapshot, user, holder),
            None => policy::policy_file::for_apply(&plan, &snapshot, holder)?,
        });
    }
    report::problems(faults.problems);
    Ok(())
}

/// What only a cluster can tell: the plural and the scope of another bundle's kind, and the context's
/// namespace.
fn local_faults(objects: &[Object], selection: &Selection) -> Vec<Problem> {
    let mapping = Mapping::of_bundle(objects);
    let mut problems = Vec::new();
    let mut needs_namespace = selection
        .applyset
        .as_ref()
        .is_some_and(|set| set.namespace.is_none());
    for object in objects {
        let id = &object.id;
        let is_namespaced = match mapping.bundled_crd(id) {
            Some((crd, _)) => crd.namespaced,
            None if kinds::is_built_in(id.group()) => !kinds::is_cluster_scoped(id),
            None => {
                let problem = object.cannot(Severity::BadInput, "write a policy for");
                let problem =
                    problem.cause("its kind is not built in, and the input has no CRD for it");
                problems.push(problem.hint("add its CRD to the input, or drop --local"));
                continue;
            }
        };
        needs_namespace |= is_namespaced
            && id.namespace.is_none()
            && selection.at(&object.place).namespace.is_none();
    }
    if needs_namespace && selection.namespace.is_none() && selection.override_namespace.is_none() {
        let title = format!("what names no namespace is taken to be in \"{FALLBACK_NAMESPACE}\"");
        problems.push(
            Problem::new(Severity::Warning, title).hint("give -n the namespace of the apply"),
        );
    }
    problems
}

/// Finds out which of the input's Namespaces exist, as far as policy allows.
async fn read_namespaces(cluster: &Cluster, entries: &mut [Entry]) {
    for entry in entries {
        if entry.stage == Stage::Namespace && cluster.permits(&Access::get(&entry.target)) {
            let answer = cluster
                .get_json_if_served(&entry.target, Form::Metadata)
                .await;
            entry.live = answer.into();
        }
    }
}

/// Gives the snapshot its set, and with `--prune` the collections that may hold members.
async fn join_set(
    cluster: &Cluster,
    snapshot: &mut Snapshot,
    set: ApplySet,
    selection: &Selection,
    options: &ApplyOptions,
) -> Result<(), Problem> {
    let input = Record::of(&set, &snapshot.ids(selection), &options.writing);
    let is_offline = cluster.mode.is_offline();
    let parent = if options.prune.is_some() && !is_offline {
        set::parent(cluster, &set).await?
    } else {
        None
    };
    let joining = Joining {
        set,
        parent,
        input,
        this_run: LastRun::default(),
    };
    if options.prune.is_some() {
        let record = joining.superset();
        if !is_offline {
            let collections = set::collections(cluster, &record).await?;
            let members = cluster_scoped_members(cluster, &joining.set, &collections).await;
            snapshot.cluster_scoped_members.extend(members);
            snapshot.prunable.extend(collections);
        }
        // The server may not have the kinds of the input's own CRDs yet.
        let mut seen = HashSet::new();
        for entry in &snapshot.entries {
            if entry.object.place.bundle == selection.bundle
                && (entry.crd.is_some() || is_offline)
                && seen.insert(entry.target.resource.name())
            {
                snapshot
                    .prunable
                    .extend(record.collections(&entry.target.resource));
            }
        }
    }
    snapshot.sets.push(joining.into());
    Ok(())
}

/// Lists the set's members that are in no namespace. A kind that cannot be listed gives a warning.
async fn cluster_scoped_members(
    cluster: &Cluster,
    set: &ApplySet,
    collections: &[Target],
) -> Vec<Target> {
    let mut members = Vec::new();
    for collection in collections
        .iter()
        .filter(|collection| !collection.resource.namespaced)
    {
        let add = |Head { metadata }| {
            members.push(
                collection
                    .resource
                    .named(&metadata.name.unwrap_or_default()),
            )
        };
        let pages = cluster
            .pages(collection, Form::Metadata)
            .with_labels(&format!("{PART_OF}={}", set.id));
        let is_listed =
            cluster.permits(&Access::list(collection)) && pages.visit_all(add).await.is_ok();
        if !is_listed {
            let resource = collection.resource.name();
            let title = format!("cannot list {resource}, so only those of the input may be pruned");
            report::problem(Problem::new(Severity::Warning, title));
        }
    }
    members
}

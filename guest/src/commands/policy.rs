//! `policy`: the least policy, or the least roles, under which an apply of the input succeeds, now
//! and on later runs.

use applycrd_core::check::InputFaults;
use applycrd_core::input::applyset::ApplySet;
use applycrd_core::input::helm::Release;
use applycrd_core::input::resolve;
use applycrd_core::input::resolve::{Purpose, Resolved};
use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::annotations::PART_OF;
use applycrd_core::model::kinds::Stage;
use applycrd_core::model::options::{ApplyOptions, Mode, Selection};
use applycrd_core::model::problem::{Problem, Severity};
use applycrd_core::model::resource::Target;
use applycrd_core::observed::set_record::{Joining, Record};
use applycrd_core::plan;
use applycrd_core::render::policy::{self, Holder};
use applycrd_core::snapshot::{Entry, Snapshot, implied_namespaces};

use super::load::load_for_writing;
use crate::boundary::job::PolicyJob;
use crate::cluster::{Cluster, Form, Head};
use crate::observe::discovery::Discovery;
use crate::observe::{order, set};
use crate::report;

/// Plans an apply of the input, and prints the policy file or the RBAC roles that it needs.
pub async fn policy(job: PolicyJob) -> Result<(), Problem> {
    let cluster = Cluster::new(job.pace, Mode::Live);
    let selection = job.selection.into();
    let options = ApplyOptions::from(job.options);
    let bundle = load_for_writing(&cluster, &selection, &options, async |_| {}).await;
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
        problems,
    };
    if !faults.has_errors() {
        let set = ApplySet::of(&selection);
        if options.create_namespace {
            implied_namespaces::imply(&mut entries, &bundle.skipped, set.as_ref());
        }
        // A Role needs its Namespace first.
        if job.rbac.is_some() {
            read_namespaces(&cluster, &mut entries).await;
        }
        let mut snapshot = Snapshot::unread(entries, unserved);
        snapshot.release =
            Release::of(&selection, &options.writing).map(|release| (release, Ok(Vec::new())));
        if options.wait {
            let problems = order::read(&cluster, &mut snapshot, &selection, false).await;
            faults.problems.extend(problems);
        }
        if let Some(set) = set {
            join_set(&cluster, &mut snapshot, set, &selection, &options).await?;
        }
        let plan = plan::apply::apply(&snapshot, &options);
        let holder = if job.is_for_reviewer {
            Holder::Reviewer
        } else {
            Holder::Applier
        };
        report::document(match &job.rbac {
            Some(user) => policy::roles::for_apply(&plan, &snapshot, user, holder),
            None => policy::policy_file::for_apply(&plan, &snapshot, holder),
        });
    }
    report::problems(faults.problems);
    Ok(())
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
    let parent = if options.prune.is_some() {
        set::parent(cluster, &set).await?
    } else {
        None
    };
    let joining = Joining { set, parent, input };
    if options.prune.is_some() {
        let record = joining.superset();
        snapshot.prunable = set::collections(cluster, &record).await?;
        snapshot.cluster_scoped_members =
            cluster_scoped_members(cluster, &joining.set, &snapshot.prunable).await;
        // The server may not have the kinds of the input's own CRDs yet.
        for entry in &snapshot.entries {
            if entry.crd.is_some() {
                snapshot
                    .prunable
                    .extend(record.collections(&entry.target.resource));
            }
        }
    }
    snapshot.joining = Some(joining.into());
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

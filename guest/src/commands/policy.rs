//! `policy`: the least policy, or the least roles, under which an apply of the input succeeds, now and on later runs.

use applycrd_core::check::InputFaults;
use applycrd_core::input::applyset::ApplySet;
use applycrd_core::input::resolve;
use applycrd_core::input::resolve::{Purpose, Resolved};
use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::kinds::Stage;
use applycrd_core::model::options::{ApplyOptions, Mode};
use applycrd_core::model::problem::Problem;
use applycrd_core::observed::set_record::{Joining, Record};
use applycrd_core::plan;
use applycrd_core::render::policy;
use applycrd_core::snapshot::{Entry, Snapshot, implied_namespaces};

use super::load_for_writing;
use crate::boundary::job::PolicyJob;
use crate::cluster::{Cluster, Form};
use crate::observe::kinds::Discovery;
use crate::observe::{order, set};
use crate::report;

pub async fn policy(job: PolicyJob) -> Result<(), Problem> {
    let (cluster, selection, options) = (
        Cluster::new(job.pace, Mode::Live),
        job.selection.into(),
        ApplyOptions::from(job.options),
    );
    let (bundle, purpose) = (
        load_for_writing(&cluster, &selection, &options, async |_| {}).await,
        Purpose::Apply {
            wait_for_kinds: options.wait_for_kinds,
        },
    );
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
        reported: !bundle.is_sound,
        problems,
    };
    if !faults.has_errors() {
        let set = ApplySet::of(&selection);
        if options.create_namespace {
            implied_namespaces::imply(&mut entries, &bundle.skipped, set.as_ref());
        }
        // A Role needs its Namespace first.
        for entry in entries
            .iter_mut()
            .filter(|entry| job.rbac.is_some() && entry.stage == Stage::Namespace)
        {
            if cluster.permits(&Access::get(&entry.target)) {
                entry.live = cluster
                    .get_json_if_served(&entry.target, Form::Metadata)
                    .await
                    .into();
            }
        }
        let mut snapshot = Snapshot::unread(entries, unserved);
        if options.wait {
            faults
                .problems
                .extend(order::read(&cluster, &mut snapshot, &selection, false).await);
        }
        if let Some(set) = set {
            let input = Record::of(&set, &snapshot.ids(&selection), &options.writing);
            let parent = if options.prune.is_some() {
                set::parent(&cluster, &set).await?
            } else {
                None
            };
            let joining = Joining { set, parent, input };
            if options.prune.is_some() {
                let record = joining.superset();
                snapshot.prunable = set::collections(&cluster, &record).await?;
                // The server may not have these kinds yet.
                for resource in snapshot
                    .entries
                    .iter()
                    .filter(|entry| entry.crd.is_some())
                    .map(|entry| &entry.target.resource)
                {
                    snapshot.prunable.extend(record.collections(resource));
                }
            }
            snapshot.joining = Some(joining.into());
        }
        let plan = plan::apply::apply(&snapshot, &options);
        report::document(match &job.rbac {
            Some(user) => policy::roles::for_apply(&plan, &snapshot, user),
            None => policy::policy_file::for_apply(&plan, &snapshot),
        });
    }
    report::problems(faults.problems);
    Ok(())
}

//! `status`, and `wait --for ready`.

use std::collections::{HashMap, HashSet};

use applycrd_core::check::InputFaults;
use applycrd_core::health::{Declared, Health, LastChange, Rules, Watched};
use applycrd_core::input::applyset::ApplySet;
use applycrd_core::input::bundle::{Bundle, ObjectFilter};
use applycrd_core::input::resolve::namespaces::placed;
use applycrd_core::input::resolve::{Purpose, Resolved};
use applycrd_core::input::{hooks, resolve};
use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::identity::{BundleId, Identity};
use applycrd_core::model::options::{Mode, Selection};
use applycrd_core::model::problem::{Problem, Severity};
use applycrd_core::snapshot::{Entry, Snapshot};
use applycrd_core::{check, health, plan};
use serde_json::Value;

use super::load::{KindLookup, load_addressable, load_health_rules};
use super::report_and_execute;
use crate::boundary::job::StatusJob;
use crate::cluster::Cluster;
use crate::execute::output::Output;
use crate::observe::discovery::Discovery;
use crate::observe::health::Watcher;
use crate::observe::{kinds, parents, set};
use crate::report;

/// What a set has and lacks, as far as the selection includes it.
#[derive(Default)]
struct Members {
    present: Vec<Watched>,
    /// The objects of its last run that are not members now.
    missing: Vec<Identity>,
}

/// Runs `status`, which reports the health of the input's objects and the set's members once.
pub async fn status(job: StatusJob) -> Result<(), Problem> {
    let cluster = &Cluster::new(job.pace, Mode::Live);
    let selection = Selection::from(job.selection);
    let lookup = match ApplySet::all(&selection).first() {
        _ if job.local => KindLookup::Nowhere,
        Some(_) => KindLookup::Everywhere(cluster),
        None => KindLookup::InputGroups(cluster),
    };
    let mut bundle = load_addressable(job.has_input, &selection, lookup).await;
    if !job.local {
        report::problems(bundle.skip(hooks::not_installed));
    }
    let rules = load_health_rules(&mut bundle);
    if job.local {
        local(&bundle, &rules);
        return Ok(());
    }
    let discovery = Discovery::new(cluster, &bundle.objects, Purpose::Delete);
    let (snapshot, faults) = locate(&discovery, &bundle, &selection).await?;
    let is_valid = !faults.has_errors();
    report::problems(faults.problems);
    if !is_valid {
        return Ok(());
    }
    let mut objects = Vec::from_iter(snapshot.entries.iter().map(|entry| entry.watched()));
    let given = HashSet::<_>::from_iter(
        bundle
            .parts
            .iter()
            .flat_map(|part| snapshot.ids(&part.selection))
            .map(|id| id.key()),
    );
    let mut missing = Vec::new();
    let skipped = HashSet::<_>::from_iter(
        bundle
            .skipped
            .iter()
            .map(|object| placed(object, &selection).key()),
    );
    for part in &bundle.parts {
        let own_bundle = &part.selection.bundle;
        let members = members(cluster, &part.spelt_out()).await?;
        if !job.has_input {
            let ids = members.present.iter().map(|member| &member.subject.id);
            report::problems(rules.of(own_bundle).near_misses(ids));
        }
        for member in members.present {
            if !given.contains(&member.subject.id.key()) {
                objects.push(Watched {
                    bundle: own_bundle.clone(),
                    ..member
                });
            }
        }
        for id in members.missing {
            if !given.contains(&id.key()) && !skipped.contains(&id.key()) {
                missing.push((id, own_bundle));
            }
        }
    }
    objects.sort_by_key(|watched| BundleId::index_of(&watched.bundle));
    if objects.is_empty() && snapshot.unserved.is_empty() && missing.is_empty() {
        let problem = Problem::new(Severity::BadInput, "there is no object to judge");
        return Err(problem.hint("check -l and --skip-kind"));
    }
    show(cluster, &objects, &rules).await?;
    for (id, bundle) in missing {
        let place = id
            .namespace
            .as_ref()
            .map_or(String::new(), |name| format!(" in namespace {name}"));
        let health = Health::absent(format!(
            "the set lacks it{place}; if it is meant to be gone, apply with --prune"
        ));
        report::status(&id, bundle, &health, true);
    }
    for unserved in &snapshot.unserved {
        if let Some(problem) = unserved.failure() {
            report::problem(problem.while_trying_to("read", &unserved.object.subject()));
        } else {
            let health = Health::absent("the server does not serve its kind");
            report::status(
                &unserved.object.id,
                &unserved.object.place.bundle,
                &health,
                true,
            );
        }
    }
    Ok(())
}

/// Runs `wait --for ready`, which waits for the input's kinds to be served and then for its objects
/// to be ready.
pub async fn wait(job: StatusJob) -> Result<(), Problem> {
    let cluster = &Cluster::new(job.pace, Mode::Live);
    let selection = job.selection.into();
    let mut output = Output::new(job.output);
    let mut bundle = load_addressable(true, &selection, KindLookup::InputGroups(cluster)).await;
    report::problems(bundle.skip(hooks::not_installed));
    let rules = load_health_rules(&mut bundle);
    let mut discovery = Discovery::new(cluster, &bundle.objects, Purpose::Delete);
    loop {
        let (snapshot, faults) = locate(&discovery, &bundle, &selection).await?;
        if faults.has_errors()
            || snapshot.unserved.is_empty()
            || !discovery.until_any_is_served(&snapshot.unserved).await
        {
            let review = check::crds::wait(plan::ready::wait(&snapshot), faults, cluster);
            report_and_execute(review, cluster, &rules, &mut output).await;
            return Ok(());
        }
    }
}

/// Finds the resource of each object, at whichever version the server has, since it is the same
/// object at all of them.
async fn locate(
    discovery: &Discovery<'_>,
    bundle: &Bundle,
    selection: &Selection,
) -> Result<(Snapshot, InputFaults), Problem> {
    let mapping = discovery.mapping(&bundle.objects).await?;
    let Resolved {
        objects,
        unserved,
        problems,
    } = resolve::resolve(bundle.objects.clone(), &mapping, selection, Purpose::Delete);
    let mut snapshot = Snapshot::unread(Entry::all(objects), unserved);
    snapshot.skipped = bundle.skipped.clone();
    Ok((
        snapshot,
        InputFaults {
            reported: !bundle.is_valid,
            problems,
        },
    ))
}

/// Reads the members of `--applyset`. If the set does not exist, its parent stands in for them, and is then
/// reported as absent.
async fn members(cluster: &Cluster, selection: &Selection) -> Result<Members, Problem> {
    let mut found = Members::default();
    let Some(set) = ApplySet::of(selection) else {
        return Ok(found);
    };
    let Some(parent) = set::parent(cluster, &set).await? else {
        parents::report_missing(cluster, &set).await;
        found.present.push(Watched::unlisted(&set.parent));
        return Ok(found);
    };
    if !parent.is_a_parent()
        && let Some(objection) = parent.objection(&set, &[])
    {
        return Err(objection);
    }
    let choice = ObjectFilter::new(selection)?;
    let members = set::members(cluster, &set, &parent.record).await?;
    for member in members.iter().filter(|member| member.is_selected(&choice)) {
        found.present.push(Watched::unlisted(&member.live.target));
    }

    let ids = Vec::from_iter(members.iter().map(|member| member.live.target.id()));
    let Some(roster) = &parent.record.last_run.roster else {
        report::problems(parent.membership_mismatch(&set, &ids));
        return Ok(found);
    };
    // A missing object has no labels, so -l cannot show that it is out of view.
    let without_labels = Selection {
        selector: None,
        ..selection.clone()
    };
    let by_kind = ObjectFilter::new(&without_labels)?;
    for mut id in roster.missing_from(&ids) {
        if by_kind.takes(&id, &Value::Null) {
            if let Some(resource) = kinds::by_group_kind(cluster, &id.group_kind()).await? {
                id.api_version = resource.api.api_version.clone();
            }
            found.missing.push(id);
        }
    }
    Ok(found)
}

/// Reads each object, and reports its health.
async fn show(cluster: &Cluster, objects: &[Watched], rules: &Rules) -> Result<(), Problem> {
    let watcher = Watcher::new(rules);
    for watched in objects {
        cluster
            .demand(&Access::get(&watched.target))
            .map_err(|denial| denial.while_trying_to("read", &watched.subject))?;
        watcher.watch(watched);
    }
    let looks = objects
        .iter()
        .map(async |watched| -> Result<Health, Problem> {
            let look = watcher
                .look(
                    cluster,
                    watched,
                    &LastChange::Answered,
                    cluster.started,
                    None,
                )
                .await?;
            Ok(watcher.explain(cluster, watched, look).await)
        });
    for (watched, health) in objects.iter().zip(cluster.run_all(looks).await) {
        match health {
            Ok(health) => report::status(&watched.subject.id, &watched.bundle, &health, true),
            Err(problem) => report::problem(problem.while_trying_to("read", &watched.subject)),
        }
    }
    Ok(())
}

/// Reports the health of the objects as the input has them, for `--local`.
fn local(bundle: &Bundle, rules: &Rules) {
    if !bundle.is_valid {
        return;
    }
    let crds = bundle
        .objects
        .iter()
        .chain(&bundle.skipped)
        .filter_map(|object| Some((object.defines.as_ref()?, object)));
    let crds: HashMap<_, _> = crds
        .map(|(crd, object)| ((crd.group.as_str(), crd.kind.as_str()), object))
        .collect();
    let mut declared = HashMap::new();
    for object in &bundle.objects {
        let id = &object.id;
        let of_crd = || {
            crds.get(&(id.group(), id.kind.as_str()))
                .map(|crd| Declared::of(&crd.value(), id.version()))
        };
        let declared = declared
            .entry((&id.api_version, &id.kind))
            .or_insert_with(of_crd);
        let health = health::judge(
            id,
            &object.as_exported(),
            declared.as_ref(),
            rules.of(&object.place.bundle),
        );
        report::status(id, &object.place.bundle, &health, true);
    }
}

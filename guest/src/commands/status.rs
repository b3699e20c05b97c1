//! `status`, and `wait --for ready`.

use std::collections::{HashMap, HashSet};

use applycrd_core::check::InputFaults;
use applycrd_core::health::{Declared, Health, Rules, Watched};
use applycrd_core::input::applyset::ApplySet;
use applycrd_core::input::bundle::{Bundle, Choice};
use applycrd_core::input::resolve::{Purpose, Resolved};
use applycrd_core::input::{helm, resolve};
use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::options::{Mode, Selection};
use applycrd_core::model::problem::{Problem, Severity};
use applycrd_core::snapshot::{Entry, Snapshot};
use applycrd_core::{check, health, plan};

use super::{KindLookup, carry_out, load_addressable, load_health_rules};
use crate::boundary::job::StatusJob;
use crate::cluster::Cluster;
use crate::execute::output::Output;
use crate::observe::health::Watcher;
use crate::observe::kinds::Discovery;
use crate::observe::set;
use crate::report;

pub async fn status(job: StatusJob) -> Result<(), Problem> {
    let (cluster, selection) = (
        &Cluster::new(job.pace, Mode::Live),
        Selection::from(job.selection),
    );
    let lookup = match ApplySet::of(&selection) {
        _ if job.local => KindLookup::Nowhere,
        Some(_) => KindLookup::Everywhere(cluster),
        None => KindLookup::InputGroups(cluster),
    };
    let mut bundle = load_addressable(job.has_input, &selection, lookup).await;
    if !job.local {
        report::problems(bundle.skip(helm::idle_hook));
    }
    let rules = load_health_rules(&mut bundle);
    if job.local {
        local(&bundle, &rules);
        return Ok(());
    }
    let discovery = Discovery::new(cluster, &bundle.objects, Purpose::Delete);
    let (snapshot, faults) = locate(&discovery, &bundle, &selection).await?;
    let is_sound = !faults.has_errors();
    report::problems(faults.problems);
    if is_sound {
        let mut all = Vec::from_iter(snapshot.entries.iter().map(|entry| entry.watched()));
        let given: HashSet<_> = all.iter().map(|watched| watched.subject.id.key()).collect();
        all.extend(
            members(cluster, &bundle.skip_kinds.spelt_out(&selection))
                .await?
                .into_iter()
                .filter(|member| !given.contains(&member.subject.id.key())),
        );
        if all.is_empty() && snapshot.unserved.is_empty() {
            return Err(
                Problem::new(Severity::BadInput, "there is no object to judge")
                    .hint("check -l and --skip-kind"),
            );
        }
        show(cluster, &all, &rules).await?;
        for unserved in &snapshot.unserved {
            match unserved.failure() {
                Some(problem) => {
                    report::problem(problem.stopping("read", &unserved.object.subject()))
                }
                None => report::status(
                    &unserved.object.id,
                    &Health::absent("the server does not serve its kind"),
                    true,
                ),
            }
        }
    }
    Ok(())
}

pub async fn wait(job: StatusJob) -> Result<(), Problem> {
    let (cluster, selection, mut output) = (
        &Cluster::new(job.pace, Mode::Live),
        job.selection.into(),
        Output::new(job.output),
    );
    let mut bundle = load_addressable(true, &selection, KindLookup::InputGroups(cluster)).await;
    report::problems(bundle.skip(helm::idle_hook));
    let rules = load_health_rules(&mut bundle);
    let mut discovery = Discovery::new(cluster, &bundle.objects, Purpose::Delete);
    loop {
        let (snapshot, faults) = locate(&discovery, &bundle, &selection).await?;
        if faults.has_errors()
            || snapshot.unserved.is_empty()
            || !discovery.until_any_is_served(&snapshot.unserved).await
        {
            carry_out(
                check::crds::wait(plan::ready::wait(&snapshot), faults, cluster),
                cluster,
                &rules,
                &mut output,
            )
            .await;
            return Ok(());
        }
    }
}

/// An object is the same one at whichever version the server has.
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
            reported: !bundle.is_sound,
            problems,
        },
    ))
}

/// Those of `--applyset` that are in view. Where there is no set, its parent stands for them, and is absent.
async fn members(cluster: &Cluster, selection: &Selection) -> Result<Vec<Watched>, Problem> {
    let Some(set) = ApplySet::of(selection) else {
        return Ok(Vec::new());
    };
    let Some(parent) = set::parent(cluster, &set).await? else {
        return Ok(vec![Watched::unlisted(&set.parent)]);
    };
    parent
        .objection(&set, &[])
        .filter(|_| !parent.is_a_parent())
        .map_or(Ok(()), Err)?;
    let (choice, members) = (
        Choice::new(selection)?,
        set::members(cluster, &set, &parent.record).await?,
    );
    Ok(members
        .iter()
        .filter(|member| member.is_in_view(&choice))
        .map(|member| Watched::unlisted(&member.live.target))
        .collect())
}

async fn show(cluster: &Cluster, all: &[Watched], rules: &Rules) -> Result<(), Problem> {
    let watcher = Watcher::new(rules);
    for watched in all {
        cluster
            .demand(&Access::get(&watched.target))
            .map_err(|denial| denial.stopping("read", &watched.subject))?;
        watcher.watch(watched);
    }
    let looks = all.iter().map(async |watched| {
        Ok(watcher
            .explain(
                cluster,
                watched,
                watcher
                    .look(cluster, watched, cluster.started, None)
                    .await?,
            )
            .await)
    });
    for (watched, health) in all.iter().zip(cluster.all(looks).await) {
        match health {
            Ok(health) => report::status(&watched.subject.id, &health, true),
            Err::<_, Problem>(problem) => {
                report::problem(problem.stopping("read", &watched.subject))
            }
        }
    }
    Ok(())
}

fn local(bundle: &Bundle, rules: &Rules) {
    let crds = bundle
        .objects
        .iter()
        .chain(&bundle.skipped)
        .filter_map(|object| Some((object.defines.as_ref()?, object)));
    let crds: HashMap<_, _> = crds
        .map(|(crd, object)| ((crd.group.as_str(), crd.kind.as_str()), object))
        .collect();
    let mut declared = HashMap::new();
    for object in bundle.objects.iter().filter(|_| bundle.is_sound) {
        let id = &object.id;
        let of_crd = || {
            crds.get(&(id.group(), id.kind.as_str()))
                .map(|crd| Declared::of(&crd.value(), id.version()))
        };
        let declared = declared
            .entry((&id.api_version, &id.kind))
            .or_insert_with(of_crd);
        report::status(
            id,
            &health::judge(id, &object.as_exported(), declared.as_ref(), rules),
            true,
        );
    }
}

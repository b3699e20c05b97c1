//! The least that allows an apply, now and on later runs, and nothing else: as a policy file, or as roles.

pub mod policy_file;
pub mod roles;

use std::collections::{BTreeMap, BTreeSet};

use crate::guards::deletion;
use crate::health::Watched;
use crate::model::access;
use crate::model::access::{Access, Verb};
use crate::model::resource::{Resource, Target};
use crate::plan::request::Dependents;
use crate::plan::{Plan, recreate};
use crate::snapshot::Snapshot;

const FIELDS: [&str; 5] = [
    "verbs",
    "apiGroups",
    "resources",
    "namespaces",
    "resourceNames",
];

/// A value for each of [`FIELDS`]. None matches anything.
type Need = [Option<String>; 5];
/// Allows every combination of its sets. An empty set matches anything.
type Rule = [BTreeSet<String>; 5];

/// In groups: one for each entry, and then others. `snapshot` need not have read the cluster: what a later run may find is allowed for.
fn accesses(plan: &Plan, snapshot: &Snapshot) -> Vec<Vec<Access>> {
    let mut groups = Vec::new();
    for (item, entry) in plan
        .items
        .iter()
        .skip(snapshot.skipped.len())
        .zip(&snapshot.entries)
    {
        let (mut accesses, target) = (item.accesses.clone(), &entry.target);
        if let (Some(namespace), None) = (&target.namespace, &entry.namespace) {
            accesses.push(Access::get(&Resource::namespaces().named(namespace)));
        }
        if let Some(crd) = &entry.object.defines {
            let instances = crd.resource(crd.storage()).all();
            // For the upgrade check.
            accesses.push(Access::list(&instances));
            if plan.options.upgrade.migrate {
                accesses.extend([
                    Access::rewrite(&instances),
                    Access::trim_stored_versions(target),
                ]);
            }
        }
        if plan.options.writing.may_recreate(&entry.object.id) {
            accesses.push(Access::delete(target));
            if recreate::dependents(&entry.object.id) == Dependents::Collected {
                accesses.extend(looks_before_deleting(target));
            }
            if entry.object.id.is("", "Service")
                && !recreate::addresses(&entry.object.value()).is_empty()
            {
                accesses.push(Access::list(&target.resource.all()));
            }
        }
        if plan.options.wait {
            accesses.extend(entry.watched().optional_accesses());
        }
        groups.push(accesses);
    }
    for target in &snapshot.order.outside {
        groups.push(
            [
                vec![Access::get(target)],
                Watched::unlisted(target).optional_accesses(),
            ]
            .concat(),
        );
    }
    if let Some(joining) = &snapshot.joining {
        groups.push(vec![
            joining.set.access(),
            Access::get(&Resource::namespaces().named(joining.set.namespace())),
        ]);
    }
    if plan.options.writing.helm_release.is_some() {
        groups.push(vec![Access::list(&Resource::crds("v1").all())]);
    }
    for all in &snapshot.prunable {
        let mut accesses = vec![Access::list(all), Access::rewrite(all), Access::delete(all)];
        accesses.extend(looks_before_deleting(all));
        groups.push(accesses);
    }
    groups
}

/// The reads without which the judge refuses to delete `target`, or warns. It also looks into other kinds where it may.
fn looks_before_deleting(target: &Target) -> Vec<Access> {
    let mut accesses = Vec::new();
    for collection in deletion::must_be_listed(target) {
        accesses.push(Access::list(&collection));
        // For its retention policy.
        if collection.resource.is("apps", "StatefulSet") {
            accesses.push(Access::get(&collection));
        }
    }
    accesses
}

/// Until a kind is served, its plural and its scope are unknown.
fn unserved_needs(plan: &Plan, snapshot: &Snapshot) -> Vec<Need> {
    let mut needs = Vec::new();
    for id in snapshot.unserved.iter().map(|unserved| &unserved.object.id) {
        let need = |verb: &Verb| {
            [
                Some(verb.word().into()),
                Some(id.group().into()),
                None,
                None,
                Some(id.name.clone()),
            ]
        };
        needs.extend(
            access::write_verbs(plan.options.writing.strategy)
                .iter()
                .map(need),
        );
    }
    needs
}

/// Rules that differ in just one of `fields` can share it without allowing more.
fn merge(needs: impl IntoIterator<Item = Need>, fields: &[usize]) -> BTreeSet<Rule> {
    let mut rules: BTreeSet<Rule> = needs
        .into_iter()
        .map(|need| need.map(BTreeSet::from_iter))
        .collect();
    for &field in fields {
        let mut merged = BTreeMap::<_, BTreeSet<String>>::new();
        for mut rule in rules {
            let values = std::mem::take(&mut rule[field]);
            merged
                .entry((rule, values.is_empty()))
                .or_default()
                .extend(values);
        }
        let restore = |((mut rule, _), values): ((Rule, bool), _)| {
            rule[field] = values;
            rule
        };
        rules = merged.into_iter().map(restore).collect();
    }
    rules
}

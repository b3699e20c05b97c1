//! Works out the least permissions that allow an apply, now and on later runs, and prints them as a
//! policy file or as RBAC roles.

pub mod policy_file;
pub mod roles;

use std::collections::{BTreeMap, BTreeSet};

use crate::fields::service;
use crate::guards::deletion;
use crate::health::Watched;
use crate::model::access;
use crate::model::access::Access;
use crate::model::options::ApplyOptions;
use crate::model::resource::{Resource, Target};
use crate::plan::request::Dependents;
use crate::plan::{Plan, recreate};
use crate::snapshot::{Entry, Snapshot};

/// The fields of a rule, in the order in which [`Need`] and [`Rule`] hold them.
const FIELDS: [&str; 5] = [
    "verbs",
    "apiGroups",
    "resources",
    "namespaces",
    "resourceNames",
];

// The index of each of the fields.
const VERBS: usize = 0;
const API_GROUPS: usize = 1;
const RESOURCES: usize = 2;
const NAMESPACES: usize = 3;
const RESOURCE_NAMES: usize = 4;

/// One request that must be allowed, as a value for each of [`FIELDS`]. `None` matches anything.
type Need = [Option<String>; 5];
/// A set of values for each of [`FIELDS`], which allows every combination of them. An empty set
/// matches anything.
type Rule = [BTreeSet<String>; 5];

/// Lists all that an apply may ask of the server, in groups: first one for each of the snapshot's
/// entries, and then others.
///
/// `snapshot` need not have read the cluster: what a later run may find is allowed for.
fn accesses(plan: &Plan, snapshot: &Snapshot) -> Vec<Vec<Access>> {
    let mut groups = Vec::new();
    let items = plan.items.iter().skip(snapshot.skipped.len());
    for (item, entry) in items.zip(&snapshot.entries) {
        let mut accesses = item.accesses.clone();
        accesses.extend(possible_accesses(entry, &plan.options));
        groups.push(accesses);
    }
    for target in &snapshot.order.outside {
        let mut accesses = vec![Access::get(target)];
        accesses.extend(Watched::unlisted(target).optional_accesses());
        groups.push(accesses);
    }
    for joining in &snapshot.sets {
        let set = &joining.set;
        let namespace = Resource::namespaces().named(set.namespace());
        let mut accesses = vec![set.access(), Access::get(&namespace)];
        // A project looks for the sets of bundles that have left it.
        if set.bundle.is_some() {
            accesses.push(Access::list(&set.parent.collection()));
        }
        groups.push(accesses);
    }
    if let Some((release, _)) = &snapshot.release {
        let records = Resource::secrets().collection_in(&release.namespace);
        groups.push(vec![
            Access::list(&Resource::crds("v1").all()),
            Access::list(&records),
            Access::get(&records),
        ]);
    }
    for collection in &snapshot.prunable {
        let mut accesses = vec![Access::list(collection), Access::get(collection)];
        accesses.extend(reads_before_deleting(collection));
        if collection.resource.namespaced {
            accesses.extend([Access::rewrite(collection), Access::delete(collection)]);
        } else {
            // A right to delete any CRD or Namespace would reach far beyond the set.
            let input = snapshot.entries.iter().map(|entry| &entry.target);
            for target in input.chain(&snapshot.cluster_scoped_members) {
                if target.resource.name() == collection.resource.name() {
                    accesses.extend([Access::rewrite(target), Access::delete(target)]);
                }
            }
        }
        groups.push(accesses);
    }
    groups
}

/// Whom a policy or roles are for.
#[derive(Clone, Copy, PartialEq)]
pub enum Holder {
    /// The one who applies.
    Applier,
    /// One who runs `diff --read-only`.
    Reviewer,
}

impl Holder {
    fn needs(self, need: &Need) -> bool {
        self == Self::Applier || matches!(need[VERBS].as_deref(), Some("get" | "list"))
    }
}

/// What a run may need for this entry beside its planned requests, depending on what it finds.
fn possible_accesses(entry: &Entry, options: &ApplyOptions) -> Vec<Access> {
    let target = &entry.target;
    let id = &entry.object.id;
    let mut accesses = Vec::new();
    if let Some(namespace) = &target.namespace
        && entry.namespace.is_none()
    {
        accesses.push(Access::get(&Resource::namespaces().named(namespace)));
    }
    if let Some(crd) = &entry.object.defines {
        let instances = crd.resource(crd.storage()).all();
        // The upgrade check lists the CRD's objects.
        accesses.push(Access::list(&instances));
        if options.upgrade.migrate {
            accesses.push(Access::rewrite(&instances));
            accesses.push(Access::trim_stored_versions(target));
        }
    }
    if options.writing.may_recreate(id) {
        accesses.push(Access::delete(target));
        if recreate::dependents(id) == Dependents::Collected {
            accesses.extend(reads_before_deleting(target));
        }
        if id.is("", "Service") && !service::addresses(&entry.object.value()).is_empty() {
            accesses.push(Access::list(&target.resource.all()));
        }
    }
    if options.wait {
        accesses.extend(entry.watched().optional_accesses());
    }
    accesses
}

/// The reads without which the deletion guard refuses to delete `target`, or warns. The guard also
/// looks into other kinds where it is allowed to.
fn reads_before_deleting(target: &Target) -> Vec<Access> {
    let mut accesses = Vec::new();
    // A backup saves a Service's Endpoints with it.
    if target.resource.is("", "Service") {
        accesses.push(Access::get(&Target {
            resource: Resource::endpoints(),
            ..target.clone()
        }));
    }
    for collection in deletion::must_be_listed(target) {
        accesses.push(Access::list(&collection));
        // A StatefulSet is read for its retention policy.
        if collection.resource.is("apps", "StatefulSet") {
            accesses.push(Access::get(&collection));
        }
    }
    accesses
}

/// What it takes to write the objects whose kinds are not served yet. Until a kind is served, its
/// plural and its scope are unknown, so any resource and any namespace is allowed.
fn unserved_needs(plan: &Plan, snapshot: &Snapshot) -> Vec<Need> {
    let mut needs = Vec::new();
    for unserved in &snapshot.unserved {
        let id = &unserved.object.id;
        for verb in access::write_verbs(plan.options.writing.strategy) {
            let mut need = Need::default();
            need[VERBS] = Some(verb.word().into());
            need[API_GROUPS] = Some(id.group().into());
            need[RESOURCE_NAMES] = Some(id.name.clone());
            needs.push(need);
        }
    }
    needs
}

/// Makes few rules of many needs, by merging along each of `fields` in turn. Rules that differ in
/// just one field can become one without allowing more.
fn merge(needs: impl IntoIterator<Item = Need>, fields: &[usize]) -> BTreeSet<Rule> {
    let mut rules: BTreeSet<Rule> = needs
        .into_iter()
        .map(|need| need.map(BTreeSet::from_iter))
        .collect();
    for &field in fields {
        let mut merged = BTreeMap::<(Rule, bool), BTreeSet<String>>::new();
        for mut rule in rules {
            let values = std::mem::take(&mut rule[field]);
            // A rule that matches anything here would be narrowed by a merge with one that does
            // not.
            let matches_anything = values.is_empty();
            merged
                .entry((rule, matches_anything))
                .or_default()
                .extend(values);
        }
        rules = BTreeSet::new();
        for ((mut rule, _), values) in merged {
            rule[field] = values;
            rules.insert(rule);
        }
    }
    rules
}

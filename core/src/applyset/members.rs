//! Which labelled objects are members, and which of those may be deleted.

use std::collections::HashSet;
use std::rc::Rc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use super::{ApplySet, PART_OF, Record};
use crate::bundle::Choice;
use crate::cascade::{Cascade, LiveObject};
use crate::json::Json;
use crate::manifest::{Identity, ObjectKey};
use crate::resource::Resource;

/// How Helm, Flux, Argo CD, kpt and kapp are told to leave an object.
const MARKS: [(&str, &str); 9] = [
    ("helm.sh/resource-policy", "keep"),
    ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
    ("argocd.argoproj.io/sync-options", "Prune=false"),
    ("argocd.argoproj.io/sync-options", "Prune=confirm"),
    ("argocd.argoproj.io/sync-options", "Delete=false"),
    ("argocd.argoproj.io/sync-options", "Delete=confirm"),
    ("cli-utils.sigs.k8s.io/on-remove", "keep"),
    ("client.lifecycle.config.k8s.io/deletion", "detach"),
    ("kapp.k14s.io/delete-strategy", "orphan"),
];

#[derive(Debug, Clone)]
pub struct Member {
    pub live: LiveObject,
    labels: Value,
    /// What says that it must stay.
    pub mark: Option<String>,
}

impl Member {
    /// None unless one of the record's managers wrote the set's label on it.
    pub fn of(set: &ApplySet, record: &Record, resource: &Rc<Resource>, metadata: ObjectMeta) -> Option<Self> {
        let labels = json!(metadata.labels);
        let mut writers = metadata.managed_fields.iter().flatten().filter(|entry| {
            entry
                .fields_v1
                .as_ref()
                .is_some_and(|fields| fields.0.at(&["f:metadata", "f:labels", &format!("f:{PART_OF}")]).is_object())
        });
        let is_ours =
            writers.any(|entry| entry.manager.as_ref().is_some_and(|manager| record.managers.contains(manager)));
        (labels[PART_OF] == set.id && is_ours).then(|| Self {
            mark: mark(&metadata),
            labels,
            live: LiveObject::new(resource, metadata),
        })
    }

    pub fn is_in_view(&self, choice: &Choice) -> bool {
        choice.takes(&self.live.target.id(), &self.labels)
    }
}

pub fn mark(metadata: &ObjectMeta) -> Option<String> {
    let has = |(key, wanted): &&(&str, &str)| {
        let values = [&metadata.annotations, &metadata.labels].into_iter().filter_map(|all| all.as_ref()?.get(*key));
        values.flat_map(|value| value.split(',')).any(|word| word.trim().eq_ignore_ascii_case(wanted))
    };
    MARKS.iter().find(has).map(|(key, value)| format!("{key}: {value}"))
}

/// What must outlast the deletes.
#[derive(Default)]
pub struct Remaining {
    keys: HashSet<ObjectKey>,
    /// One object may be served under two groups.
    pub uids: HashSet<String>,
    namespaces: HashSet<String>,
    /// The names of the CRDs that they would need.
    crds: HashSet<String>,
    /// The groups of those whose resource is not known.
    groups: HashSet<String>,
}

impl Remaining {
    /// Without its resource, its scope is not known either.
    pub fn add(&mut self, id: &Identity, resource: Option<&Resource>) {
        self.keys.insert(id.key());
        self.namespaces.extend(id.namespace.clone());
        if let Some(resource) = resource {
            self.crds.insert(resource.name());
        } else {
            self.keys.insert(Identity { namespace: None, ..id.clone() }.key());
            self.groups.insert(id.group().into());
        }
    }

    fn needs(&self, id: &Identity) -> bool {
        let group = id.name.split_once('.').map_or("", |(_, group)| group);
        id.is_namespace() && self.namespaces.contains(&id.name)
            || id.is_crd() && (self.crds.contains(&id.name) || self.groups.contains(group))
    }
}

#[derive(Debug, Default)]
pub struct Sorted {
    pub leaving: Vec<LiveObject>,
    /// These leave the set, and not the cluster.
    pub marked: Vec<(LiveObject, String)>,
    /// The Namespaces and CRDs that would take what remains with them.
    pub needed: Vec<LiveObject>,
    /// In the input, or out of view.
    pub staying: Vec<LiveObject>,
}

impl Sorted {
    /// Keeps each CRD and Namespace that holds a marked object, which an earlier run may have let go.
    pub fn keep_holders(&mut self, cascade: &mut Cascade) {
        let holds_marked = |live: &mut LiveObject| {
            cascade
                .contents
                .get(&live.uid)
                .is_some_and(|all| all.objects.iter().any(|one| one.is_marked && !one.is_terminating()))
        };
        self.needed.extend(self.leaving.extract_if(.., holds_marked));
        let needed: HashSet<_> = self.needed.iter().map(|live| &live.uid).collect();
        cascade.deleted.retain(|live| !needed.contains(&live.uid));
    }
}

/// With no `choice`, nothing is in view.
pub fn sort(members: Vec<Member>, mut remaining: Remaining, choice: Option<&Choice>) -> Sorted {
    let mut sorted = Sorted::default();
    let stays = |member: &Member| {
        remaining.keys.contains(&member.live.target.id().key())
            || !choice.is_some_and(|choice| member.is_in_view(choice))
    };
    let (staying, others): (Vec<_>, Vec<_>) = members.into_iter().partition(stays);
    for Member { live, .. } in staying {
        remaining.uids.insert(live.uid.clone());
        sorted.staying.push(live);
    }
    for Member { live, mark, .. } in others.into_iter().filter(|member| remaining.uids.insert(member.live.uid.clone()))
    {
        match mark {
            Some(mark) => sorted.marked.push((live, mark)),
            None => sorted.leaving.push(live),
        }
    }
    for live in sorted.staying.iter().chain(sorted.marked.iter().map(|(live, _)| live)) {
        remaining.add(&live.target.id(), Some(&live.target.resource));
    }
    sorted.needed = sorted.leaving.extract_if(.., |live| remaining.needs(&live.target.id())).collect();
    sorted
}

//! The record that an ApplySet's parent keeps in its annotations. This is a stored format.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::{SystemTime, UNIX_EPOCH};

use chrono::{DateTime, SecondsFormat};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use super::LiveObject;
use super::roster::Roster;
use crate::input::applyset::{
    ApplySet, KINDS, MANAGERS, NAMESPACES, digest, names, take_over_flag,
};
use crate::model::annotations::PARENT_ID;
use crate::model::identity::Identity;
use crate::model::options::WriteOptions;
use crate::model::problem::{Problem, Severity};
use crate::model::resource::{Resource, Target};

const TOOLING: &str = "applyset.kubernetes.io/tooling";
/// The annotation that kubectl 1.27 and 1.28 wrote in place of the kinds. Like later releases of
/// kubectl, we read it only where the kinds are missing.
const RESOURCES: &str = "applyset.kubernetes.io/contains-group-resources";
const RELEASE: &str = "kubectl-applycrd/release";
const PRUNING: &str = "kubectl-applycrd/pruning";
const INPUT_SHA256: &str = "kubectl-applycrd/input-sha256";
const CHANGED_AT: &str = "kubectl-applycrd/changed-at";
const COMPLETE: &str = "kubectl-applycrd/complete";
const MEMBERS: &str = "kubectl-applycrd/members";
const PROJECT: &str = "kubectl-applycrd/project";
const TOOL: &str = "kubectl-applycrd";

/// What a parent says about its set: where members may be, and which run wrote it last.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Record {
    /// The kinds that members may have, each as `Kind.group`.
    pub kinds: BTreeSet<String>,
    /// The namespaces that members may be in, including the parent's own.
    pub namespaces: BTreeSet<String>,
    /// The field managers that write the set's label. A label that another manager wrote makes no
    /// member.
    pub managers: BTreeSet<String>,
    /// A hash of the names in the last run's input. By it a run sees that another has overtaken it.
    pub release: String,
    /// Whether a prune is due, under way or was cut short.
    pub is_pruning: bool,
    /// The last run that changed the set.
    pub last_run: LastRun,
}

/// What `list` shows of the last run that changed a set. An older parent records none of it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct LastRun {
    /// The SHA-256 sum of its sources, one after the other.
    pub input_sha256: Option<String>,
    /// When it began, in RFC 3339.
    pub changed_at: Option<String>,
    /// Whether it, or a later run that had nothing left to change, ended well.
    pub is_complete: Option<bool>,
    /// The objects that it meant the set to have, unless they were too many to record.
    pub roster: Option<Roster>,
    /// Whether the set was a bundle of a project in it.
    pub is_of_project: bool,
}

impl LastRun {
    /// A run that begins at this time.
    pub fn beginning(set: &ApplySet, input_sha256: String, now: SystemTime) -> Self {
        let seconds = now.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let time = DateTime::from_timestamp(seconds as i64, 0).unwrap_or_default();
        Self {
            input_sha256: Some(input_sha256),
            changed_at: Some(time.to_rfc3339_opts(SecondsFormat::Secs, true)),
            is_complete: Some(false),
            roster: None,
            is_of_project: set.bundle.is_some(),
        }
    }
}

impl Record {
    /// The record of a set whose members are exactly `ids`.
    pub fn of(set: &ApplySet, ids: &[Identity], writing: &WriteOptions) -> Self {
        let mut record = Self {
            namespaces: [set.namespace().into()].into(),
            managers: writing
                .take_over
                .iter()
                .chain([&writing.field_manager])
                .cloned()
                .collect(),
            release: release_of(ids),
            ..Self::default()
        };
        for id in ids {
            record.add(id);
        }
        record
    }

    /// Adds the kind and the namespace of one member.
    pub fn add(&mut self, id: &Identity) {
        self.kinds.insert(id.group_kind());
        self.namespaces.extend(id.namespace.clone());
    }

    /// The collections of a resource in which members may be.
    pub fn collections(&self, resource: &Rc<Resource>) -> Vec<Target> {
        if !resource.namespaced {
            return vec![resource.all()];
        }
        self.namespaces
            .iter()
            .map(|namespace| resource.collection_in(namespace))
            .collect()
    }

    /// Whether the parent was last written by a run with the same objects.
    pub fn is_release_of(&self, parent: Option<&Parent>) -> bool {
        release(parent) == Some(&self.release)
    }

    /// The union of both records' lists, under this record's release.
    pub fn with(&self, other: &Self) -> Self {
        Self {
            kinds: &self.kinds | &other.kinds,
            namespaces: &self.namespaces | &other.namespaces,
            managers: &self.managers | &other.managers,
            release: self.release.clone(),
            is_pruning: self.is_pruning || other.is_pruning,
            last_run: self.last_run.clone(),
        }
    }

    /// This record, with the last run of the `current` parent marked as complete.
    pub fn completing(&self, current: Option<&Parent>) -> Self {
        let mut last_run = current
            .map(|parent| parent.record.last_run.clone())
            .unwrap_or_default();
        // A parent from before runs were recorded gains no record by this.
        if last_run.is_complete.is_some() {
            last_run.is_complete = Some(true);
        }
        Self {
            last_run,
            ..self.clone()
        }
    }

    /// The manifest of a parent that holds this record, to be written over `resource_version`.
    pub fn manifest(&self, set: &ApplySet, resource_version: &str) -> Value {
        let other_namespaces = self
            .namespaces
            .iter()
            .map(String::as_str)
            .filter(|name| *name != set.namespace());
        let mut annotations = json!({
            TOOLING: format!("{TOOL}/v{}", env!("CARGO_PKG_VERSION")),
            KINDS: Vec::from_iter(self.kinds.iter().map(String::as_str)).join(","),
            NAMESPACES: Vec::from_iter(other_namespaces).join(","),
            MANAGERS: json!(self.managers).to_string(),
            RELEASE: self.release,
        });
        if self.is_pruning {
            annotations[PRUNING] = "true".into();
        }
        let LastRun {
            input_sha256,
            changed_at,
            is_complete,
            roster,
            is_of_project,
        } = self.last_run.clone();
        if is_of_project {
            annotations[PROJECT] = "true".into();
        }
        let is_complete = is_complete.map(|is_complete| is_complete.to_string());
        for (key, value) in [
            (INPUT_SHA256, input_sha256),
            (CHANGED_AT, changed_at),
            (COMPLETE, is_complete),
            (MEMBERS, roster.map(|roster| roster.to_json())),
        ] {
            if let Some(value) = value {
                annotations[key] = value.into();
            }
        }
        let metadata = json!({
            "name": set.parent.name(),
            "namespace": set.namespace(),
            "resourceVersion": resource_version,
            "labels": {PARENT_ID: set.id},
            "annotations": annotations,
        });
        json!({"apiVersion": "v1", "kind": set.parent.resource.api.kind, "metadata": metadata})
    }
}

/// The live object that has the name of a set's parent. It may turn out to be something else.
#[derive(Debug, Clone)]
pub struct Parent {
    /// Its metadata.
    pub live: LiveObject,
    /// The `resourceVersion` at which it was read.
    pub resource_version: String,
    /// What its annotations say.
    pub record: Record,
    /// The resources that an old kubectl recorded, each as `plural.group`. Only discovery can tell
    /// their kinds, which the record then gains.
    pub resources: BTreeSet<String>,
    /// The tool that manages the set, without its version.
    tool: String,
    /// Whether it has the label with this set's id.
    has_id: bool,
}

impl Parent {
    /// Reads the record from the object's labels and annotations.
    pub fn of(set: &ApplySet, metadata: ObjectMeta) -> Self {
        let annotation = |key: &str| metadata.annotations.as_ref()?.get(key);
        let text = |key: &str| annotation(key).map_or("", String::as_str);
        let tool = match text(TOOLING).rsplit_once('/') {
            Some((tool, _version)) => tool.to_owned(),
            None => text(TOOLING).to_owned(),
        };
        let managers = match tool.as_str() {
            "kubectl" | TOOL if text(MANAGERS).is_empty() => {
                ["kubectl".into(), "kubectl-client-side-apply".into()].into()
            }
            _ => serde_json::from_str(text(MANAGERS)).unwrap_or([tool.clone()].into()),
        };
        let mut namespaces = names(text(NAMESPACES));
        namespaces.insert(set.namespace().to_owned());
        let resources = if annotation(KINDS).is_some() {
            BTreeSet::new()
        } else {
            names(text(RESOURCES))
        };
        let id = metadata
            .labels
            .as_ref()
            .and_then(|labels| labels.get(PARENT_ID));
        Self {
            resources,
            record: Record {
                kinds: names(text(KINDS)),
                namespaces,
                managers,
                release: text(RELEASE).into(),
                is_pruning: text(PRUNING) == "true",
                last_run: LastRun {
                    input_sha256: annotation(INPUT_SHA256).cloned(),
                    changed_at: annotation(CHANGED_AT).cloned(),
                    is_complete: text(COMPLETE).parse().ok(),
                    roster: Roster::from_json(text(MEMBERS)),
                    is_of_project: text(PROJECT) == "true",
                },
            },
            has_id: id == Some(&set.id),
            resource_version: metadata.resource_version.clone().unwrap_or_default(),
            live: LiveObject::new(&set.parent.resource, metadata),
            tool,
        }
    }

    /// Whether this tool wrote the parent with exactly this record, so that it needs no write.
    pub fn holds(&self, record: &Record) -> bool {
        self.tool == TOOL && self.record == *record
    }

    /// The failure of `status`, if these are not the members that the last run meant the set to have. This
    /// is for a parent without a roster, which cannot say how they differ.
    pub fn membership_mismatch(&self, set: &ApplySet, members: &[Identity]) -> Option<Problem> {
        let release = &self.record.release;
        if release.is_empty() || *release == release_of(members) {
            return None;
        }
        let problem = set
            .subject()
            .says(
                Severity::Failure,
                "has other members than its last run applied",
            )
            .cause("one was deleted or never created, or one of an earlier run was not pruned")
            .hint("diff --prune with that run's input and flags shows which");
        Some(problem)
    }

    /// Whether the object is marked as this set's parent, and does not merely have its name.
    pub fn is_a_parent(&self) -> bool {
        self.has_id && !self.tool.is_empty()
    }

    /// Why this run may not use the object as the set's parent. `take_over` names the tools whose
    /// sets it may take.
    pub fn objection(&self, set: &ApplySet, take_over: &[String]) -> Option<Problem> {
        let refusal = set.subject().cannot(Severity::Refusal, "keep a set on");
        if !self.is_a_parent() {
            let hint = match set.bundle {
                Some(_) => "give the bundle another name",
                None => "give --applyset another name",
            };
            return Some(
                refusal
                    .cause("it exists, and is not the parent of this set")
                    .hint(hint),
            );
        }
        let tool = &self.tool;
        if tool == TOOL || take_over.contains(tool) {
            return None;
        }
        let hint = format!(
            "if {tool} is to manage the set no longer, apply with {}",
            take_over_flag(tool)
        );
        Some(
            refusal
                .cause(format!("the set belongs to {tool}"))
                .hint(hint),
        )
    }
}

/// A set as a run found it, beside what the input adds.
#[derive(Debug)]
pub struct Joining {
    /// The set that `--applyset` names.
    pub set: ApplySet,
    /// Its parent as the run first read it, if there was one.
    pub parent: Option<Parent>,
    /// The record of the input's objects alone.
    pub input: Record,
    /// What the parent is to say of this run, if it changes anything.
    pub this_run: LastRun,
}

impl Joining {
    /// What the parent must list before the first write.
    pub fn superset(&self) -> Record {
        match &self.parent {
            Some(parent) => self.beside(parent),
            None => self.input.clone(),
        }
    }

    /// The input's record, with all that the parent lists and with its last run.
    fn beside(&self, parent: &Parent) -> Record {
        Record {
            last_run: parent.record.last_run.clone(),
            ..self.input.with(&parent.record)
        }
    }

    /// Whether the last run that changed the set did not end well.
    pub fn was_left_incomplete(&self) -> bool {
        self.parent
            .as_ref()
            .is_some_and(|parent| parent.record.last_run.is_complete == Some(false))
    }

    /// Whether the parent must be created or updated before the first write.
    pub fn changes_parent(&self) -> bool {
        match &self.parent {
            Some(parent) => {
                let roster = &parent.record.last_run.roster;
                let is_outdated = roster.is_some() && *roster != self.this_run.roster;
                is_outdated || !parent.holds(&self.superset())
            }
            None => true,
        }
    }

    /// The record to write before the first object, over the `current` parent. A run that changes
    /// nothing leaves what that says of the last one.
    pub fn opened(
        &self,
        current: Option<&Parent>,
        take_over: &[String],
        is_change: bool,
    ) -> Result<Record, Problem> {
        if let Some(objection) = current.and_then(|parent| parent.objection(&self.set, take_over)) {
            return Err(objection);
        }
        // The members were listed under the release that was seen.
        if release(current) != release(self.parent.as_ref()) && !self.input.is_release_of(current) {
            return Err(self.set.superseded());
        }
        let mut record = current.map_or(self.input.clone(), |parent| self.beside(parent));
        if is_change {
            record.last_run = self.this_run.clone();
        }
        Ok(record)
    }

    /// The record to write after the last object. Another run may have narrowed the `current` one
    /// to its own kinds.
    pub fn confirmed(&self, current: Option<&Parent>) -> Result<Record, Problem> {
        if let Some(objection) = current.and_then(|parent| parent.objection(&self.set, &[])) {
            return Err(objection);
        }
        match current {
            Some(parent) => Ok(parent.record.with(&self.input)),
            None => Ok(self.input.clone()),
        }
    }
}

/// A hash of the names of these objects.
pub fn release_of(ids: &[Identity]) -> String {
    let line = |id: &Identity| format!("{} {}\n", id.group_kind(), id.namespaced_name());
    digest(&String::from_iter(BTreeSet::from_iter(
        ids.iter().map(line),
    )))
}

fn release(parent: Option<&Parent>) -> Option<&String> {
    parent.map(|parent| &parent.record.release)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::options::{Selection, SetName};

    fn set() -> ApplySet {
        let applyset = Some(SetName {
            is_config_map: false,
            name: "app".into(),
            namespace: Some("home".into()),
        });
        ApplySet::of(&Selection {
            applyset,
            ..Selection::default()
        })
        .unwrap()
    }

    /// Of one object of each kind, in the namespace `other`.
    fn record(kinds: &[&str]) -> Record {
        let id = |kind: &&str| Identity {
            namespace: Some("other".into()),
            ..Identity::of_group_kind(kind)
        };
        let writing = WriteOptions {
            field_manager: "ci".into(),
            ..WriteOptions::default()
        };
        Record::of(&set(), &Vec::from_iter(kinds.iter().map(id)), &writing)
    }

    /// The parent that holds the record, after a merge patch of its annotations.
    fn parent(record: &Record, annotations: Value) -> Parent {
        let mut metadata = record.manifest(&set(), "7")["metadata"].take();
        json_patch::merge(&mut metadata["annotations"], &annotations);
        Parent::of(&set(), serde_json::from_value(metadata).unwrap())
    }

    #[test]
    fn a_record_reads_back_as_it_was_written() {
        for is_pruning in [false, true] {
            let record = Record {
                is_pruning,
                ..record(&["Deployment.apps", "Secret"])
            };
            assert!(parent(&record, json!({})).holds(&record));
        }
    }

    #[test]
    fn kubectls_parent_is_read_and_needs_taking_over() {
        let kubectls = json!({TOOLING: "kubectl/v1.27", MANAGERS: null, KINDS: null, RESOURCES: "secrets, jobs.batch"});
        let parent = parent(&record(&[]), kubectls);
        assert_eq!(Vec::from_iter(&parent.resources), ["jobs.batch", "secrets"]);
        assert_eq!(
            Vec::from_iter(&parent.record.managers),
            ["kubectl", "kubectl-client-side-apply"]
        );
        assert!(
            parent.objection(&set(), &[]).is_some()
                && parent.objection(&set(), &["kubectl".into()]).is_none()
        );
    }

    #[test]
    fn a_run_only_widens_the_record_and_yields_to_one_that_overtook_it() {
        let [seen, ours, theirs] =
            [["Secret"], ["Service"], ["Pod"]].map(|kinds| parent(&record(&kinds), json!({})));
        let joining = Joining {
            this_run: LastRun::default(),
            set: set(),
            parent: Some(seen.clone()),
            input: ours.record.clone(),
        };
        let kinds = |record: Record| Vec::from_iter(record.kinds).join(" ");
        assert_eq!(
            joining.opened(Some(&seen), &[], false).map(kinds),
            Ok("Secret Service".into())
        );
        assert_eq!(
            joining.opened(Some(&ours), &[], false).map(kinds),
            Ok("Service".into())
        );
        assert_eq!(
            joining.opened(Some(&theirs), &[], false),
            Err(set().superseded())
        );

        let confirmed = joining.confirmed(Some(&theirs)).unwrap();
        assert!(confirmed.is_release_of(Some(&theirs)));
        assert_eq!(kinds(confirmed), "Pod Service");
    }
}

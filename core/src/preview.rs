//! The part of a preview that needs no server: what it cannot judge yet is judged by the CRD's schema.

use serde_json::Value;

use crate::api_error::{ApiError, Reason};
use crate::crd::validate::Validator;
use crate::crd::{Definition, changes, schema_of};
use crate::fields::content;
use crate::json::Json;
use crate::kinds::Stage;
use crate::manifest::{Identity, Object};
use crate::options::{Strategy, Validation, Writing};
use crate::plan::{Action, Operation, Plan};
use crate::problem::{Problem, Severity, counted};
use crate::snapshot::{Entry, Live};

pub struct Preview {
    /// Null for a new object.
    pub before: Value,
    pub after: Value,
    pub judge: Judge,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Judge {
    Server,
    /// The guest, by the CRD's schema.
    Schema,
    /// Nobody has checked more than its form.
    Nobody,
}

impl Preview {
    pub fn action(&self, entry: &Entry, writing: &Writing) -> Action {
        let content = |object: &Value| entry.content(object.clone(), writing);
        match &self.before {
            Value::Null => Action::Created,
            before if content(before) == content(&self.after) => Action::Unchanged,
            _ => Action::Configured,
        }
    }
}

/// What `diff` prints for one object, if anything.
pub fn difference(id: &Identity, before: Value, after: Value) -> Option<String> {
    if before == after {
        return None;
    }
    let summary = if id.is_crd() && !before.is_null() { changes::summary(&before, &after) } else { Vec::new() };
    let heading: String = summary.iter().map(|line| format!("# {}: {line}\n", id.name)).collect();
    Some(heading + &content::unified_diff(id, before, after))
}

/// The versions of a CRD that the server already judges as the input would have it.
pub fn current_versions(crd: &Entry, strategy: Strategy) -> Vec<String> {
    let Live::Present(json) = &crd.live else { return Vec::new() };
    let (live, new) = (serde_json::from_slice(json).unwrap_or_default(), crd.object.value());
    let is_same = |version: &&str| {
        strategy == Strategy::Create
            || changes::between(&schema_of(&live, version), &schema_of(&new, version)).is_empty()
    };
    Definition::of(&live).served().filter(is_same).map(str::to_owned).collect()
}

/// Whether the server refuses `entry` for want of a namespace, role or account that the real run would create first.
pub fn lacks_bundled_object(plan: &Plan, entry: &Entry, error: &ApiError) -> bool {
    let Reason::Missing { kind, name } = &error.reason else { return false };
    let previewed = plan.nodes.iter().filter_map(|node| match &node.operation {
        Operation::Preview(other) => Some(other),
        _ => None,
    });
    previewed.take_while(|other| other.stage < Stage::Workload).any(|other| {
        let (id, plural) = (&other.object.id, &other.target.resource.api.plural);
        id.name == *name
            && (plural == kind || id.kind.eq_ignore_ascii_case(kind))
            && (id.namespace.is_none() || id.namespace == entry.object.id.namespace)
    })
}

/// Prunes, defaults and validates `after` as the server would. Any error among the problems fails the object.
pub fn admit(
    entry: &Entry,
    validator: &Validator,
    before: &Value,
    after: &mut Value,
    validation: Validation,
) -> Vec<Problem> {
    let (object, has_status) = (&entry.object, entry.target.resource.has_status);
    // What the stored object holds beyond the manifest is the upgrade check's concern.
    let unknown = validator.admit(&mut object.value(), None).unknown;
    if has_status {
        after.unset(&["status"]);
    }
    let old = Some(before).filter(|before| !before.is_null());
    let mut verdict = validator.admit(after, old);
    // The server ignores a status that it will not store, and tolerates old faults in values that stay.
    let tolerated = old.map(|old| validator.admit(&mut old.clone(), None).errors).unwrap_or_default();
    verdict.errors.retain(|error| !(tolerated.contains(error) || has_status && error.starts_with("status")));
    let mut problems = Vec::new();
    for path in unknown {
        match validation {
            Validation::Strict => verdict.errors.push(format!("{path}: is not a field of the schema")),
            Validation::Warn => problems.push(object.warning(format!("has the unknown field {path}"))),
            Validation::Ignore => {}
        }
    }
    if !verdict.doubts.is_empty() {
        problems.push(object.warning("could not be checked in full").cause(verdict.doubts.join("\n")));
    }
    if !verdict.errors.is_empty() {
        let hint = "correct the manifest to match its CRD's schema";
        problems.push(object.cannot(Severity::BadInput, "apply").cause(verdict.errors.join("\n")).hint(hint));
    }
    problems
}

/// The objects that the server did not judge.
#[derive(Default)]
pub struct Unjudged {
    by_schema: Vec<String>,
    by_nobody: Vec<String>,
}

impl Unjudged {
    pub fn add(&mut self, object: &Object, judge: Judge) {
        let name = format!("{} {}", object.id.kind, object.id.short());
        match judge {
            Judge::Server => {}
            Judge::Schema => self.by_schema.push(name),
            Judge::Nobody => self.by_nobody.push(name),
        }
    }

    pub fn offline_note(&self) -> String {
        let (checked, others) = (counted(self.by_schema.len(), "object"), self.by_nobody.len());
        format!("offline: {checked} checked against the input's CRDs, {others} for form only")
    }

    pub fn warnings(self) -> Vec<Problem> {
        let mut warnings = Vec::new();
        let by_schema = (self.by_schema, "checked only here, against their CRD's schema");
        for (mut names, how) in [by_schema, (self.by_nobody, "checked only for form")] {
            if !names.is_empty() {
                names.sort();
                let objects = counted(names.len(), "object");
                let title = format!("the server cannot judge {objects} before the rest is applied; {how}");
                warnings.push(Problem::new(Severity::Warning, title).cause(names.join("\n")));
            }
        }
        warnings
    }
}

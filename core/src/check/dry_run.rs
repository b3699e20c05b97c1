//! The part of a preview that needs no server: what it cannot judge yet is judged by the CRD's
//! schema.

use std::collections::HashSet;
use std::rc::Rc;

use serde_json::Value;

use crate::crd::schema::validate::Validator;
use crate::crd::upgrade::changes;
use crate::crd::{Definition, schema_of};
use crate::fields::ownership::Ownership;
use crate::input::manifest::Object;
use crate::model::action::Action;
use crate::model::annotations::PART_OF;
use crate::model::api_error::{ApiError, Reason};
use crate::model::identity::ObjectKey;
use crate::model::json::Json;
use crate::model::kinds::{RBAC, Stage};
use crate::model::metadata::Metadata;
use crate::model::options::{Strategy, Validation, WriteOptions};
use crate::model::problem::{Problem, Severity, counted};
use crate::plan::references;
use crate::snapshot::crd_admission::CrdAdmission;
use crate::snapshot::trial::Validated;
use crate::snapshot::{Entry, Live};

/// One object before and after a write that was only tried or predicted.
pub struct Preview {
    /// The live object, which is null for a new one.
    pub before: Value,
    /// The object as the write would leave it.
    pub after: Value,
    /// Who has validated `after`.
    pub validated: Validated,
}

impl Preview {
    /// Whether the object exists, and the write is the first to have it in its set or to manage it.
    pub fn adopts(&self, entry: &Entry, writing: &WriteOptions) -> bool {
        if self.before.is_null() || entry.object.is_from_backup() {
            return false;
        }
        let [old_set, new_set] =
            [&self.before, &self.after].map(|object| Metadata::of(object).label(PART_OF));
        old_set != new_set
            || Ownership::of(&self.before, &writing.field_manager)
                .ours
                .is_null()
    }

    /// Whether the write would create the object, change it or leave it as it is.
    pub fn action(&self, entry: &Entry, writing: &WriteOptions) -> Action {
        let content = |object: &Value| entry.content(object.clone(), writing);
        match &self.before {
            Value::Null => Action::Created,
            before if content(before) == content(&self.after) => Action::Unchanged,
            _ => Action::Configured,
        }
    }
}

/// The versions of a CRD that the server already judges as the input would have it.
pub fn current_versions(crd: &Entry, strategy: Strategy) -> Vec<String> {
    let json = match (&crd.live, &crd.object.defines) {
        (Live::Present(json), _) => json,
        (Live::Unchanged(_), Some(crd)) => return crd.served().map(str::to_owned).collect(),
        _ => return Vec::new(),
    };
    let live = serde_json::from_slice(json).unwrap_or_default();
    let new = crd.object.value();
    let is_same = |version: &&str| {
        strategy == Strategy::Create
            || changes::between(&schema_of(&live, version), &schema_of(&new, version)).is_empty()
    };
    Definition::of(&live)
        .served()
        .filter(is_same)
        .map(str::to_owned)
        .collect()
}

/// The namespaces, roles, accounts and the like that a real run creates before what needs them.
pub struct Prerequisites {
    /// Each by its kind in lower case and by its plural, with its namespace and its name.
    names: HashSet<(String, Option<String>, String)>,
    keys: HashSet<ObjectKey>,
    /// The names of the admission policies that change before the CRDs do.
    crd_policies: Vec<String>,
}

impl Prerequisites {
    /// Collects the entries whose stage comes before the workloads.
    pub fn of<'a>(entries: impl Iterator<Item = &'a Rc<Entry>>) -> Self {
        let mut names = HashSet::new();
        let mut keys = HashSet::new();
        let mut crd_policies = Vec::new();
        for entry in entries {
            if let Some(CrdAdmission::Policy(name)) = &entry.crd_admission {
                crd_policies.push(name.clone());
            }
            if entry.stage >= Stage::Workload {
                continue;
            }
            let id = &entry.object.id;
            for kind in [
                id.kind.to_lowercase(),
                entry.target.resource.api.plural.clone(),
            ] {
                names.insert((kind, id.namespace.clone(), id.name.clone()));
            }
            keys.insert(id.key());
        }
        Self {
            names,
            keys,
            crd_policies,
        }
    }

    /// Whether the server refuses `entry` for want of one of them, or by a policy that will have
    /// changed.
    pub fn explain(&self, entry: &Entry, error: &ApiError) -> bool {
        if entry.stage == Stage::Crd {
            return self
                .crd_policies
                .iter()
                .any(|name| error.is_denial_by_policy(name));
        }
        let Reason::Missing { kind, name } = &error.reason else {
            return false;
        };
        // For a binding whose role is missing, the server gives the binding's own resource and the
        // role's name.
        if *kind == entry.target.resource.api.plural && entry.object.id.group() == RBAC {
            return references::of(&entry.object)
                .iter()
                .any(|role| self.keys.contains(role));
        }
        let scopes = [entry.object.id.namespace.clone(), None];
        scopes
            .into_iter()
            .any(|scope| self.names.contains(&(kind.clone(), scope, name.clone())))
    }
}

/// Prunes, defaults and validates `after` as the server would. Any error among the problems fails
/// the object.
pub fn admit(
    entry: &Entry,
    validator: &Validator,
    before: &Value,
    after: &mut Value,
    validation: Validation,
) -> Vec<Problem> {
    let object = &entry.object;
    let has_status = entry.target.resource.has_status;
    // What the stored object holds beyond the manifest is the upgrade check's concern.
    let unknown = validator.admit(&mut object.value(), None).unknown;
    if has_status {
        after.unset(&["status"]);
    }
    let old = if before.is_null() { None } else { Some(before) };
    let mut verdict = validator.admit(after, old);
    // The server ignores a status that it will not store, and tolerates old faults in values that
    // stay.
    let tolerated = old
        .map(|old| validator.admit(&mut old.clone(), None).errors)
        .unwrap_or_default();
    verdict
        .errors
        .retain(|error| !(tolerated.contains(error) || has_status && error.starts_with("status")));
    let mut problems = Vec::new();
    for path in unknown {
        match validation {
            Validation::Strict => verdict
                .errors
                .push(format!("{path}: is not a field of the schema")),
            Validation::Warn => {
                problems.push(object.warning(format!("has the unknown field {path}")))
            }
            Validation::Ignore => {}
        }
    }
    if !verdict.unevaluated.is_empty() {
        problems.push(
            object
                .warning("could not be checked in full")
                .cause(verdict.unevaluated.join("\n")),
        );
    }
    if !verdict.errors.is_empty() && entry.is_restored_with_crd() {
        let warning = object.warning("breaks a rule of its CRD, and is restored all the same");
        problems.push(warning.cause(verdict.errors.join("\n")));
    } else if !verdict.errors.is_empty() {
        let hint = "correct the manifest to match its CRD's schema";
        problems.push(
            object
                .cannot(Severity::BadInput, "apply")
                .cause(verdict.errors.join("\n"))
                .hint(hint),
        );
    }
    problems
}

/// The objects that the server did not judge.
#[derive(Default)]
pub struct Unvalidated {
    by_schema: Vec<String>,
    by_nobody: Vec<String>,
}

impl Unvalidated {
    /// Records the object, unless the server has validated it.
    pub fn add(&mut self, object: &Object, validated: Validated) {
        let name = format!("{} {}", object.id.kind, object.id.namespaced_name());
        match validated {
            Validated::ByServer => {}
            Validated::BySchema => self.by_schema.push(name),
            Validated::FormOnly => self.by_nobody.push(name),
        }
    }

    /// The line that ends an offline run, with how many objects were checked in each way.
    pub fn offline_note(&self) -> String {
        let checked = counted(self.by_schema.len(), "object");
        let others = self.by_nobody.len();
        format!("offline: {checked} checked against the input's CRDs, {others} for form only")
    }

    /// One warning for the objects checked by schema and one for those checked for form, if there
    /// are any.
    pub fn warnings(self) -> Vec<Problem> {
        let mut warnings = Vec::new();
        let by_schema = (
            self.by_schema,
            "checked only here, against their CRD's schema",
        );
        for (mut names, how) in [by_schema, (self.by_nobody, "checked only for form")] {
            if !names.is_empty() {
                names.sort();
                let objects = counted(names.len(), "object");
                let title =
                    format!("the server cannot judge {objects} before the rest is applied; {how}");
                warnings.push(Problem::new(Severity::Warning, title).cause(names.join("\n")));
            }
        }
        warnings
    }
}

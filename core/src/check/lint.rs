//! What only an offline run must find by itself, since a server would tell.

use crate::crd::schema::lint;
use crate::input::manifest::{Object, selector};
use crate::model::json::Json;
use crate::model::options::Validation;
use crate::model::problem::{Problem, Severity};
use crate::model::removed_apis::{self, Removal};
use crate::model::{kinds, secret};

/// An error for a label, a CRD or a Secret that the server would refuse, or a warning for an API that
/// Kubernetes has removed or a kind that looks like a misspelt built-in one.
pub fn object(object: &Object, validation: Validation) -> Option<Problem> {
    let id = &object.id;
    let bad_labels = bad_labels(object);
    if !bad_labels.is_empty() {
        let hint =
            "use at most 63 letters, digits, -, _ and ., with a letter or a digit at each end";
        return Some(
            object
                .cannot(Severity::BadInput, "apply")
                .cause(bad_labels.join("\n"))
                .hint(hint),
        );
    }
    if id.is_crd() && id.version() == "v1" {
        let faults = lint::faults(&object.value(), validation == Validation::Strict);
        if faults.is_empty() {
            return None;
        }
        let problem = object
            .cannot(Severity::BadInput, "apply")
            .cause(faults.join("\n"));
        return Some(problem.hint("correct the CRD; the server would refuse it"));
    }
    if id.is("", "Secret") {
        let faults = secret::malformed_values(&object.value());
        if faults.is_empty() {
            return None;
        }
        let problem = object.cannot(Severity::BadInput, "apply");
        return Some(
            problem
                .cause("a field has a value of the wrong type")
                .hint(faults.join("; ")),
        );
    }
    if let Some(Removal { release, successor }) = removed_apis::removal(id) {
        let hint = match successor {
            Some(api_version) => format!("rewrite it for {api_version}"),
            None => "use Pod Security admission, by a Namespace's labels".into(),
        };
        let warning = object.warning(format!("uses an API that Kubernetes {release} removed"));
        let cause = format!("no later release serves {} in {}", id.kind, id.api_version);
        return Some(warning.cause(cause).hint(hint));
    }
    let (group, kind) = kinds::likely_intended_kind(id)?;
    let group = if group.is_empty() {
        "the core API".into()
    } else {
        format!("the API group {group}")
    };
    Some(
        object
            .warning("is of no built-in kind")
            .hint(format!("did you mean {kind}, of {group}?")),
    )
}

/// Says which labels of the object, or of a built-in kind's pod template, have no valid value.
fn bad_labels(object: &Object) -> Vec<String> {
    let mut faults = Vec::new();
    if !object.mentions("\"labels\":") {
        return faults;
    }
    let value = object.value();
    let mut paths = vec!["metadata.labels"];
    if matches!(object.id.group(), "apps" | "batch") {
        paths.push("spec.template.metadata.labels");
    }
    for path in paths {
        for (key, label) in value.at(&Vec::from_iter(path.split('.'))).entries() {
            if !selector::is_label_value(label.text()) {
                faults.push(format!("{path}.{key}: is not a valid label value"));
            }
        }
    }
    faults
}

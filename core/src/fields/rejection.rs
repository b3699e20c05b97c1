//! Explains why the server rejected a write.

use serde_json::Value;

use super::{malformed_values, simulate, update};
use crate::input::manifest::Object;
use crate::model::api_error::{ApiError, ExpectedType, Reason};
use crate::model::options::WriteOptions;
use crate::model::problem::{Problem, Sample};
use crate::model::{annotations, kinds, paths, secret};

/// Turns the server's rejection of a write of `object` into a problem, with a hint that fits the
/// object.
pub fn explain(error: ApiError, object: &Object, writing: &WriteOptions) -> Problem {
    let id = &object.id;
    if id.is("", "Secret") && matches!(error.reason, Reason::Malformed(_) | Reason::Rejected) {
        let faults = secret::malformed_values(&object.value());
        if !faults.is_empty() {
            return Problem::from(error).hint(faults.join("; "));
        }
    }
    let is_helm = |manager: &String| manager == annotations::HELM_MANAGER;
    let hint = match error.reason {
        Reason::Immutable if writing.may_recreate(id) => {
            "it changed after it was checked: run the command again".into()
        }
        Reason::Immutable if kinds::can_be_recreated(id) => format!(
            "undo that change, or add --recreate {} to delete the object and create it anew\n\
            --backup DIR keeps a copy of the old one",
            id.kind
        ),
        Reason::FieldsOwned(ref owners) if owners.iter().any(is_helm) => {
            helm_conflict_hint(object, writing)
        }
        // A CRD cannot do without its versions, which are what managers dispute. Skipping the kind
        // would leave the other CRDs at their old release, and taking this one out of the input
        // could prune it.
        Reason::FieldsOwned(_) if id.is_crd() => {
            "to take these fields, add --force-conflicts=crds; \
            or have their manager upgrade this CRD first"
                .into()
        }
        _ if error.has_duplicate_keys() && object.is_from_backup() => {
            "add --force-conflicts, which replaces the live object's lists with those of the copy"
                .into()
        }
        Reason::Invalid if error.is_address_taken() && object.is_from_backup() => {
            "free that address, or take it out of the copy".into()
        }
        Reason::Invalid if error.is_address_taken() => {
            "keep the old Service's name; or apply once \
            without this nodePort or clusterIP, with --prune if the holder has left the input, and \
            then again with it"
                .into()
        }
        Reason::Invalid if object.is_from_backup() => {
            "it breaks a rule that came after it: correct \
            the copy, or lift the rule until it is restored"
                .into()
        }
        Reason::Malformed(Some(wanted)) => malformed_value_hint(object, wanted),
        _ => error.hint().into(),
    };
    Problem::from(error).hint(hint)
}

/// Classifies the rejection of an update of `live` by what that update changes.
pub fn of_update(
    error: ApiError,
    object: &Object,
    live: &Value,
    writing: &WriteOptions,
) -> ApiError {
    error.as_immutable_if_about(|| {
        let update = update::prepare(object.value(), live, writing);
        let after = simulate::result(writing.strategy, &update, live);
        paths::between(live, &after)
            .into_iter()
            .map(|change| change.path)
            .collect()
    })
}

fn helm_conflict_hint(object: &Object, writing: &WriteOptions) -> String {
    // --helm-release cannot be used with a set.
    let beside_helm = match writing.set_id {
        Some(_) => "",
        None => "To upgrade the CRDs before Helm does the rest, add --helm-release NAME. ",
    };
    let scope = if object.id.is_crd() { "=crds" } else { "" };
    format!(
        "Helm manages it. {beside_helm}To leave Helm, add --take-over helm. \
        --force-conflicts{scope} takes these fields too, but may fail Helm's next upgrade"
    )
}

fn malformed_value_hint(object: &Object, wanted: ExpectedType) -> String {
    let paths = Sample::from_iter(malformed_values::find(&object.value(), wanted));
    let what = if paths.count == 0 {
        "the value".into()
    } else {
        paths.to_string()
    };
    match wanted {
        ExpectedType::Quantity => format!("write {what} as a quantity, such as 500m, 1G or 512Mi"),
        ExpectedType::Base64 => format!("encode {what} in base64"),
    }
}

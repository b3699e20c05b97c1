//! Reads a live CRD's conditions.

use base64::Engine;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::Definition;
use crate::model::json::Json;

/// Whether the server serves a CRD yet, and if not, why.
#[derive(Debug, PartialEq)]
pub enum Readiness {
    /// The server serves it under the names that it asks for.
    Established,
    /// It is not ready yet for this reason, and waiting may help.
    Pending(String),
    /// Its conversion `caBundle` is invalid, and only a change to that will help.
    BadCertificate(String),
    /// Its names were not accepted, and only a change to this CRD or another will help.
    Stuck(String),
}

fn condition<'a>(crd: &'a Value, kind: &str) -> &'a Value {
    crd["status"]["conditions"]
        .list()
        .iter()
        .find(|condition| condition["type"] == kind)
        .unwrap_or(&Value::Null)
}

fn reason(condition: &Value) -> String {
    format!(
        "{}: {}",
        condition["reason"].text(),
        condition["message"].text()
    )
}

/// Whether an object of any kind has a `deletionTimestamp`.
pub fn is_terminating(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

/// Whether the server has ever served this CRD, and so whether it can have instances.
pub fn was_established(crd: &Value) -> bool {
    condition(crd, "Established")["status"] == "True"
        || crd["status"]["acceptedNames"]["kind"].text() != ""
            && condition(crd, "NamesAccepted")["status"] != "False"
}

/// Returns why a v1beta1 schema is not structural, if the server says so. It is served anyway.
pub fn non_structural(crd: &Value) -> Option<String> {
    let found = condition(crd, "NonStructuralSchema");
    if found["status"] == "True" {
        Some(reason(found))
    } else {
        None
    }
}

/// Works out from a live CRD's conditions and accepted names whether it is ready.
pub fn readiness(crd: &Value) -> Readiness {
    let established = condition(crd, "Established");
    let names = condition(crd, "NamesAccepted");
    let all_accepted = crd["spec"]["names"] == crd["status"]["acceptedNames"];
    if is_terminating(crd) || condition(crd, "Terminating")["status"] == "True" {
        Readiness::Pending("it is terminating".into())
    } else if names["status"] == "False" && !all_accepted {
        Readiness::Stuck(reason(names))
    } else if names["status"] == "False" && established["status"] != "True" {
        // Once the name in dispute is dropped, the server sees nothing new to judge and leaves the
        // condition false.
        let way_out = "the server keeps that verdict until a name changes: \
            add a short name, or delete this CRD first";
        Readiness::Stuck(format!("{}; {way_out}", reason(names)))
    } else if established["reason"] == "InvalidCABundle" {
        Readiness::BadCertificate(reason(established))
    } else if established["status"] != "True" {
        Readiness::Pending("the server has not established it".into())
    } else if !all_accepted {
        // `Established` stays true through an update, so only this shows that new names have been
        // judged.
        Readiness::Pending("the server has not accepted its names".into())
    } else {
        Readiness::Established
    }
}

/// Returns the `storageVersionHash` that discovery shows once the server stores objects at this
/// CRD's storage version.
pub fn storage_hash(crd: &Definition) -> String {
    let digest = Sha256::digest(format!("{}/{}/{}", crd.group, crd.storage(), crd.kind));
    base64::prelude::BASE64_STANDARD.encode(&digest[..8])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn reads_conditions() {
        let pending = |why: &str| Readiness::Pending(why.into());
        let up = "{type: Established, status: 'True'}";
        let clash = "{type: NamesAccepted, status: 'False', reason: KindConflict, message: in use}";
        for (crd, expected) in [
            (
                "status: {conditions: null}".to_owned(),
                pending("the server has not established it"),
            ),
            (
                format!("status: {{conditions: [{up}]}}"),
                Readiness::Established,
            ),
            (
                format!("spec: {{names: {{kind: A}}}}\nstatus: {{conditions: [{up}, {clash}]}}"),
                Readiness::Stuck("KindConflict: in use".into()),
            ),
            (
                format!("status: {{conditions: [{up}, {clash}]}}"),
                Readiness::Established,
            ),
            (
                format!("metadata: {{deletionTimestamp: now}}\nstatus: {{conditions: [{up}]}}"),
                pending("it is terminating"),
            ),
            (
                format!("spec: {{names: {{kind: A}}}}\nstatus: {{conditions: [{up}]}}"),
                pending("the server has not accepted its names"),
            ),
        ] {
            assert_eq!(readiness(&yaml(&crd)), expected, "{crd}");
        }
    }
}

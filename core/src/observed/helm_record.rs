//! Helm's own record of a release. An upgrade deletes what the record's manifest has and the new one
//! lacks, whatever labels the live object has.

use std::collections::BTreeSet;
use std::io::Read;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::read::GzDecoder;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

use super::Obstacle;
use crate::input::helm::Release;
use crate::input::manifest;
use crate::model::json::Json;
use crate::model::kinds::CRD_KIND;
use crate::model::problem::{Problem, Severity};

/// The most that a record may unpack to. Packed, it fits in one object.
const MAX_UNPACKED_BYTES: u64 = 64 << 20;

/// The label selector of a release's records, one for each revision.
pub fn selector(release: &Release) -> String {
    format!("owner=helm,name={}", release.name)
}

/// The name of the record that an upgrade starts from: the last deployed one, or else the last.
pub fn current(records: Vec<ObjectMeta>) -> Option<String> {
    let rank = |record: &ObjectMeta| {
        let label = |key| record.labels.as_ref().and_then(|labels| labels.get(key));
        let is_deployed = label("status").is_some_and(|status| status == "deployed");
        (
            is_deployed,
            label("version").and_then(|revision| revision.parse::<u64>().ok()),
        )
    };
    records.into_iter().max_by_key(rank)?.name
}

/// The names of the CRDs in the manifest of a record, which is a Secret or a ConfigMap.
pub async fn crds(record: &Value) -> Result<BTreeSet<String>, Obstacle> {
    let Some(text) = unpack_manifest(record) else {
        return Err(Obstacle::Failed(
            "it is not in the form that Helm 3 and 4 write".into(),
        ));
    };
    let mut names = BTreeSet::new();
    for document in text.split("\n---\n") {
        let add = async |object: manifest::Object, _| {
            if object.id.is_crd() {
                names.insert(object.id.name);
            }
        };
        let faults = manifest::read("", &manifest::Text::decode(document.as_bytes()), add).await;
        if !faults.is_empty() {
            names.extend(possible_crd_names(document));
        }
    }
    Ok(names)
}

/// The names that a CRD in this document could have. Helm takes some documents that the plugin cannot
/// parse, such as very deep ones, and a CRD in one of them needs its guard too.
fn possible_crd_names(document: &str) -> Vec<String> {
    if !document.contains(CRD_KIND) {
        return Vec::new();
    }
    let ends_a_name = |c: char| !c.is_ascii_alphanumeric() && c != '.' && c != '-';
    let words = document.split(ends_a_name);
    words
        .filter(|word| word.contains('.'))
        .map(str::to_owned)
        .collect()
}

fn unpack_manifest(record: &Value) -> Option<String> {
    #[derive(Deserialize)]
    struct Stored {
        #[serde(default)]
        manifest: String,
    }
    let mut packed = BASE64_STANDARD
        .decode(record["data"]["release"].text())
        .ok()?;
    if record["kind"] == "Secret" {
        packed = BASE64_STANDARD.decode(packed).ok()?;
    }
    let mut json = Vec::new();
    GzDecoder::new(&packed[..])
        .take(MAX_UNPACKED_BYTES)
        .read_to_end(&mut json)
        .ok()?;
    Some(serde_json::from_slice::<Stored>(&json).ok()?.manifest)
}

/// The warning for a record that could not be read.
pub fn unread(release: &Release, obstacle: &Obstacle) -> Problem {
    let title = format!(
        "cannot read Helm's record of {release}, so a CRD that has lost Helm's annotations is not guarded"
    );
    let hint = format!(
        "allow this user and policy to get and list Secrets in {}",
        release.namespace
    );
    Problem::new(Severity::Warning, title)
        .cause(obstacle.why())
        .hint(hint)
}

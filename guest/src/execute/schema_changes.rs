//! Waits until an update's changes to a CRD's schemas are in force.

use std::time::Duration;

use applycrd_core::crd::upgrade::changes;
use applycrd_core::crd::upgrade::changes::Change;
use applycrd_core::crd::{Definition, schema_of};
use serde_json::Value;

use super::ready::LAG;
use crate::cluster::Cluster;
use crate::cluster::time::{Poll, sleep};
use crate::report::Waiting;

/// How long to look for a new schema in the OpenAPI document, which a busy server is slow to
/// rebuild.
const PUBLISHING: Duration = Duration::from_secs(10);

/// What an update changes in the schemas of the versions that stay served.
#[derive(Default)]
pub struct SchemaChanges(Vec<ChangedVersion>);

struct ChangedVersion {
    version: String,
    /// The new schema, as JSON text.
    schema: String,
    changes: Vec<Change>,
}

impl SchemaChanges {
    /// Compares the schemas of the live CRD with those of the new one.
    pub fn between(live: &Value, new: &Value) -> Self {
        let before = Definition::of(live);
        let after = Definition::of(new);
        let mut changed = Vec::new();
        for version in after.served().filter(|version| before.serves(version)) {
            let schema = schema_of(new, version);
            let changes = changes::between(&schema_of(live, version), &schema);
            if !changes.is_empty() {
                changed.push(ChangedVersion {
                    version: version.to_owned(),
                    schema: schema.to_string(),
                    changes,
                });
            }
        }
        Self(changed)
    }

    /// Whether no schema changes.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Waits until the server publishes the new schemas in its OpenAPI document. No condition shows
    /// that a new schema is in force, but the published one follows it. Where there is none to
    /// read, this can only allow the server a moment.
    pub async fn until_live(&self, cluster: &Cluster, crd: &Definition) {
        for ChangedVersion {
            version,
            schema,
            changes,
        } in &self.0
        {
            let _waiting = Waiting::on(format!("the new schema of CRD {}", crd.name));
            let poll = Poll::new(cluster.timeout.min(PUBLISHING));
            loop {
                let Some(published) = cluster.published_schema(crd, version).await else {
                    return sleep(LAG / 2).await;
                };
                let remaining = changes::between(
                    &published,
                    &serde_json::from_str(schema).unwrap_or_default(),
                );
                // A schema may be large, so it is not held during the sleep.
                drop(published);
                if !remaining.iter().any(|change| changes.contains(change)) || !poll.again().await {
                    break;
                }
            }
        }
    }
}

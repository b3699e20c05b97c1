//! What a conversion webhook does to stored objects. Schemas cannot tell its renames from its
//! losses, so it is tried.

use serde_json::Value;

use super::stored::Evidence;
use super::verdict::Finding;
use crate::crd::schema_of;
use crate::crd::upgrade::loss;
use crate::crd::upgrade::loss::Risk;
use crate::model::problem::Sample;
use crate::observed::Obstacle;

/// Compares objects at an old version with what a dry run of their rewrite gives back. Only that
/// shows what a webhook keeps.
pub struct RoundTrip {
    /// The old version, at which the objects are read and written.
    pub version: String,
    schema: Value,
    /// What the schemas alone would lose.
    risks: Vec<Risk>,
    evidence: Evidence,
}

impl RoundTrip {
    /// Prepares to try the objects of the `live` CRD from `version` to `storage` and back.
    pub fn new(live: &Value, version: &str, storage: &str) -> Self {
        let schema = schema_of(live, version);
        let risks = loss::risks(&schema, &schema_of(live, storage), None);
        Self {
            version: version.into(),
            schema,
            risks,
            evidence: Evidence::default(),
        }
    }

    /// Notes the fields that one object had `before` the dry run and lacks `after` it.
    pub fn visit(&mut self, before: &Value, after: &Value) {
        for field in loss::missing_fields(before, after, &self.schema, &self.schema) {
            self.evidence.note_loss(field, None, before);
        }
    }

    /// Returns what the objects showed. `tried` says whether every object was visited.
    pub fn finish(mut self, tried: &Result<(), Obstacle>) -> Evidence {
        if let Err(obstacle) = tried
            && !self.risks.is_empty()
        {
            let version = &self.version;
            let risks = Sample::from_iter(&self.risks);
            let why = obstacle.why();
            let cause = format!(
                "objects stored at {version} may lose {risks}, and their conversion cannot \
                 be tried: {why}"
            );
            self.evidence.note_unknown(Finding {
                cause,
                remedy: obstacle.remedy("list them, and patch them as a dry run,"),
            });
        }
        self.evidence
    }
}

/// Objects at a stored version, beside the same objects read at the version that will store them.
///
/// The way back cannot be tried until that version stores. But a value that is gone, with nothing
/// new anywhere in the object to stand for it, is lost for certain.
pub struct OneWay {
    /// The version at which the objects are stored now.
    pub from: String,
    /// The version that the webhook converts them to.
    pub to: String,
    from_schema: Value,
    to_schema: Value,
    evidence: Evidence,
}

impl OneWay {
    /// Prepares to compare two served versions of the `live` CRD.
    pub fn new(live: &Value, from: &str, to: &str) -> Self {
        Self {
            from: from.into(),
            to: to.into(),
            from_schema: schema_of(live, from),
            to_schema: schema_of(live, to),
            evidence: Evidence::default(),
        }
    }

    /// Whether the object holds a value that only the webhook can save.
    pub fn is_at_risk(&self, object: &Value) -> bool {
        !loss::lost_fields(object, &self.from_schema, &self.to_schema).is_empty()
    }

    /// Notes the fields that one object loses in its conversion, unless the converted object has
    /// something new that could hold their values.
    pub fn visit(&mut self, before: &Value, mut converted: Value) {
        let from = &self.from_schema;
        let to = &self.to_schema;
        converted["apiVersion"] = before["apiVersion"].clone();
        let is_same = |field: &str| before["metadata"][field] == converted["metadata"][field];
        let has_nothing_new = loss::missing_fields(&converted, before, to, to).is_empty();
        if has_nothing_new && is_same("annotations") && is_same("labels") {
            for field in loss::missing_fields(before, &converted, from, from) {
                self.evidence.note_loss(field, None, before);
            }
        }
    }

    /// Returns what the objects showed. `tried` says whether every object was visited.
    pub fn finish(mut self, tried: &Result<(), Obstacle>) -> Evidence {
        if let Err(obstacle) = tried {
            let Self { from, to, .. } = &self;
            let why = format!(
                "objects stored at {from} cannot be compared with {to}: {}",
                obstacle.why()
            );
            self.evidence.merge(Evidence::untried(vec![why]));
        }
        self.evidence
    }
}

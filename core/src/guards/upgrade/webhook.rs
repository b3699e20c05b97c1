//! What a conversion webhook does to stored objects. Schemas cannot tell its renames from its
//! losses, so it is tried.

use serde_json::Value;

use super::stored::Evidence;
use super::verdict::Finding;
use crate::crd::schema_of;
use crate::crd::upgrade::loss::Risk;
use crate::crd::upgrade::{accounting, loss};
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
/// The way back cannot be tried until that version stores. So each value that is gone must turn
/// up somewhere else in the object.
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

    /// Notes the fields of one object whose values are nowhere in its conversion.
    pub fn visit(&mut self, before: &Value, converted: &Value) {
        for field in
            accounting::unaccounted_fields(before, converted, &self.from_schema, &self.to_schema)
        {
            self.evidence.note_loss(field, None, before);
        }
    }

    /// Returns what the objects showed. `tried` says whether every object was visited.
    pub fn finish(mut self, tried: &Result<(), Obstacle>) -> Evidence {
        let Err(obstacle) = tried else {
            return self.evidence;
        };
        let Self { from, to, .. } = &self;
        let cause = format!(
            "objects stored at {from} cannot be compared with {to}: {}",
            obstacle.why()
        );
        if let Obstacle::NotAllowed(_) = obstacle {
            let remedy = obstacle.remedy("list them");
            self.evidence.note_unknown(Finding { cause, remedy });
        } else {
            // The webhook is down, and this release may be what mends it.
            self.evidence.merge(Evidence::untried(vec![cause]));
        }
        self.evidence
    }
}

//! What a change of schema does to stored objects. They are visited one at a time, so that memory
//! does not grow with their number.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use serde_json::Value;

pub use super::evidence::Evidence;
use super::evidence::MAX_FIELDS;
use super::input_writes::InputWrites;
use super::late::Narrowing;
use super::verdict::Finding;
use crate::crd::schema::pruning;
use crate::crd::schema::validate::Validator;
use crate::crd::upgrade::changes::{Change, Effect};
use crate::crd::upgrade::loss::Risk;
use crate::crd::upgrade::{changes, loss};
use crate::crd::{Definition, schema_of};
use crate::model::identity::Identity;
use crate::model::problem::Sample;
use crate::observed::Obstacle;

/// Checks the objects of one schema against another schema that they will pass through.
pub struct Comparison {
    /// The version that the objects are listed at, if any is served.
    pub listed_at: Option<String>,
    /// The version that they are judged as.
    from: String,
    old: Value,
    new: Value,
    /// The version of `new`, if that is only served and stores nothing.
    through: Option<String>,
    /// The storage version's schema, where that and not `old` says which values are only defaults.
    stored_as: Option<Value>,
    /// The places at which the schemas allow a loss.
    risks: Vec<Risk>,
    /// The changes that may reject values which were valid.
    tightened: Vec<Change>,
    /// The validators of `old` and `new`, made on first use. Compiling a large schema takes a
    /// while, and most CRDs of a bundle have no objects.
    validators: OnceCell<[Validator; 2]>,
    /// Whether the listed objects say anything about `from`.
    is_visible: bool,
    has_objects: bool,
    /// Whether the live CRD converts by webhook.
    has_webhook: bool,
    evidence: Evidence,
}

impl Comparison {
    /// Compares the objects of `live`, as its version `from` has them, with the schema `new`.
    pub fn new(live: &Value, crd: &Definition, from: &str, new: Value) -> Self {
        let listed_at = if crd.serves(from) {
            Some(from)
        } else {
            crd.readable_version()
        };
        // Read through a webhook, another version says nothing about this one.
        let view = match listed_at {
            Some(version) if version == from || !crd.converts_by_webhook => {
                Some(schema_of(live, version))
            }
            _ => None,
        };
        let mut comparison =
            Self::between(listed_at, from, schema_of(live, from), new, view.as_ref());
        comparison.has_webhook = crd.converts_by_webhook;
        let is_only_a_view =
            !crd.converts_by_webhook && !crd.stored_versions.iter().any(|stored| stored == from);
        if is_only_a_view && comparison.can_lose() {
            comparison.stored_as = Some(schema_of(live, crd.storage()));
        }
        comparison
    }

    /// Like [`Self::new`], where a webhook lies between the two schemas and nothing can show what
    /// it does.
    pub fn blind(live: &Value, crd: &Definition, from: &str, new: Value) -> Self {
        Self::between(
            crd.readable_version(),
            from,
            schema_of(live, from),
            new,
            None,
        )
    }

    /// Checks objects as a webhook converts them to `version`, whose live schema prunes nothing.
    /// `old` knows their defaults.
    pub fn converted(version: &str, old: Value, new: Value) -> Self {
        let everything = Risk {
            path: String::new(),
            harm: loss::Harm::UnknownFieldsPruned,
            is_hidden: false,
        };
        let comparison = Self::between(Some(version), version, old, new, None);
        Self {
            risks: vec![everything],
            tightened: Vec::new(),
            is_visible: true,
            ..comparison
        }
    }

    fn between(
        listed_at: Option<&str>,
        from: &str,
        old: Value,
        new: Value,
        view: Option<&Value>,
    ) -> Self {
        let mut tightened = changes::between(&old, &new);
        tightened.retain(|change| view.is_some() && change.may_reject_values());
        Self {
            listed_at: listed_at.map(Into::into),
            from: from.into(),
            risks: if old == new {
                Vec::new()
            } else {
                loss::risks(&old, &new, view)
            },
            tightened,
            old,
            new,
            through: None,
            stored_as: None,
            validators: OnceCell::new(),
            is_visible: view.is_some(),
            has_objects: false,
            has_webhook: true,
            evidence: Evidence::default(),
        }
    }

    /// Marks the new schema as that of `version`, which is served and stores nothing.
    pub fn through(self, version: &str) -> Self {
        Self {
            through: Some(version.into()),
            tightened: Vec::new(),
            ..self
        }
    }

    /// Whether the schemas allow that some object loses a value.
    pub fn can_lose(&self) -> bool {
        !self.risks.is_empty()
    }

    /// Whether it compares with the schema of another version of the CRD `new` than the objects have.
    pub(super) fn changes_version(&self, new: &Value) -> bool {
        self.new != schema_of(new, &self.from)
    }

    /// Whether the objects must be listed, since they may lose a value or break a new rule.
    pub fn needs_objects(&self) -> bool {
        self.can_lose() || !self.tightened.is_empty()
    }

    /// Checks one listed object for lost values and for broken rules.
    pub fn visit(&mut self, listed: &Value, input_writes: &InputWrites) {
        self.has_objects = true;
        if !self.is_visible {
            return;
        }
        let object = self.as_judged(listed.clone());
        if self.can_lose() {
            let mut lost = self.lost_fields(&object);
            if !lost.is_empty()
                && let Some(written) = input_writes.after_write(listed, self.has_webhook)
            {
                // A value of the wrong type stays in the object, and makes every apply of it fail.
                let mut remaining = loss::mistyped_fields(&object, &self.old, &self.new);
                remaining.extend(self.lost_fields(&self.as_judged(written)));
                self.evidence.drops_own_values |= !lost.is_subset(&remaining);
                lost.retain(|field| remaining.contains(field));
            }
            for field in lost {
                self.evidence
                    .note_loss(field, self.through.as_ref(), listed);
            }
        }
        if !self.tightened.is_empty() {
            self.note_breach(&object);
        }
    }

    /// The listed object, as the version that it is judged as has it.
    fn as_judged(&self, mut listed: Value) -> Value {
        if self.listed_at.as_ref() != Some(&self.from) {
            pruning::decode(&self.old, &mut listed);
        }
        listed
    }

    fn lost_fields(&self, object: &Value) -> BTreeSet<String> {
        let mut lost = loss::lost_fields(object, &self.old, &self.new);
        if let Some(stored_as) = &self.stored_as {
            let lost_by_new = loss::lost_fields(object, stored_as, &self.new);
            let lost_by_old = loss::lost_fields(object, stored_as, &self.old);
            lost.extend(lost_by_new.difference(&lost_by_old).cloned());
        }
        lost
    }

    /// The narrowing that it checks, to watch for values that arrive too late for it.
    pub(super) fn narrowing(&self) -> Narrowing {
        Narrowing {
            version: if self.has_webhook {
                Some(self.from.clone())
            } else {
                None
            },
            old: self.old.clone(),
            new: self.new.clone(),
            risks: self.risks.clone(),
        }
    }

    /// Records the first rule that the object breaks under the new schema and not under the old.
    fn note_breach(&mut self, object: &Value) {
        let [old, new] = self
            .validators
            .get_or_init(|| [&self.old, &self.new].map(|schema| Validator::new(schema.clone())));
        let mut after = new.admit(&mut object.clone(), None);
        let unchecked = &mut self.evidence.unchecked_rules;
        let has_new_doubt = after
            .unevaluated
            .iter()
            .any(|doubt| !unchecked.contains(doubt));
        if after.errors.is_empty() && !has_new_doubt {
            return;
        }
        let before = old.admit(&mut object.clone(), None);
        after
            .unevaluated
            .retain(|doubt| !before.unevaluated.contains(doubt) && !unchecked.contains(doubt));
        unchecked.extend(after.unevaluated);
        unchecked.truncate(MAX_FIELDS);
        let new_breach = after
            .errors
            .into_iter()
            .find(|breach| !before.errors.contains(breach));
        if let Some(breach) = new_breach {
            let (breakers, _) = self
                .evidence
                .breakers
                .get_or_insert((Sample::default(), breach));
            breakers.add(Identity::of(object).namespaced_name());
        }
    }

    /// Returns what the objects showed. `listed` says whether every object was visited.
    pub fn finish(self, listed: &Result<(), Obstacle>) -> Evidence {
        let mut evidence = self.evidence;
        evidence.relisted = self
            .tightened
            .iter()
            .filter(|change| change.effect == Effect::ListTypeChanged)
            .collect();
        let hidden: Sample = self.risks.iter().filter(|risk| risk.is_hidden).collect();
        match listed {
            Err(obstacle) if !self.risks.is_empty() => {
                let risks = Sample::from_iter(&self.risks);
                let why = obstacle.why();
                let cause = format!(
                    "it removes or retypes {risks}, and the stored objects cannot be listed: {why}"
                );
                evidence.note_unknown(Finding {
                    cause,
                    remedy: obstacle.remedy("list them"),
                });
            }
            Err(obstacle) => evidence
                .unchecked_rules
                .push(format!("they cannot be listed: {}", obstacle.why())),
            Ok(()) if hidden.count > 0 && self.has_objects => {
                let from = &self.from;
                let cause = format!(
                    "objects stored at {from} may lose {hidden}, and no served version shows \
                     whether they hold any"
                );
                let remedy =
                    "serve every version in status.storedVersions, so that the objects can be \
                     checked"
                        .into();
                evidence.note_unknown(Finding { cause, remedy });
            }
            Ok(()) => {}
        }
        evidence
    }
}

//! What a change of schema does to stored objects: folds over them, so that memory does not grow with their number.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use serde_json::Value;

use super::verdict::{Finding, Verdict};
use crate::crd::schema::pruning;
use crate::crd::schema::validate::Validator;
use crate::crd::upgrade::changes::{Change, Effect};
use crate::crd::upgrade::loss::Risk;
use crate::crd::upgrade::{changes, loss};
use crate::crd::{Definition, schema_of};
use crate::model::backup_hints;
use crate::model::identity::Identity;
use crate::model::problem::{Problem, Sample, Severity, Subject, counted};
use crate::observed::Obstacle;

/// More fields than this are not worth a message each.
const MAX_FIELDS: usize = 50;

/// What the stored objects showed.
#[derive(Debug, Clone, Default)]
pub struct Evidence {
    losses: BTreeMap<String, Loss>,
    unknown: Vec<Finding>,
    /// The objects that break a new rule, and the first such breach.
    breakers: Option<(Sample, String)>,
    relisted: Sample,
    /// Why objects were not checked against tighter rules, and the rules that cannot be evaluated.
    unchecked_rules: Vec<String>,
    /// What a webhook may do that nothing could show, where a refusal would stop every harmless rename too.
    untried: Vec<String>,
}

#[derive(Debug, Clone)]
struct Loss {
    holders: Sample,
    /// The version that loses it, unless that one stores objects.
    through: Option<String>,
}

impl Evidence {
    pub fn untried(untried: Vec<String>) -> Self {
        Self {
            untried,
            ..Self::default()
        }
    }

    pub(super) fn note_unknown(&mut self, finding: Finding) {
        self.unknown.push(finding);
    }

    pub(super) fn note_loss(&mut self, field: String, through: Option<&String>, object: &Value) {
        if self.losses.len() < MAX_FIELDS || self.losses.contains_key(&field) {
            let loss = self.losses.entry(field).or_insert(Loss {
                holders: Sample::default(),
                through: through.cloned(),
            });
            loss.holders.add(Identity::of(object).short());
        }
    }

    /// Each look sees the same objects, so counts must not add up.
    pub fn merge(&mut self, other: Self) {
        let weight = |loss: &Loss| (loss.through.is_none(), loss.holders.count);
        for (field, loss) in other.losses {
            if self
                .losses
                .get(&field)
                .is_none_or(|known| weight(known) < weight(&loss))
            {
                self.losses.insert(field, loss);
            }
        }
        self.unknown.extend(other.unknown);
        self.unknown.dedup();
        self.breakers = self.breakers.take().or(other.breakers);
        if other.relisted.count > self.relisted.count {
            self.relisted = other.relisted;
        }
        self.unchecked_rules.extend(other.unchecked_rules);
        self.unchecked_rules.dedup();
        self.untried.extend(other.untried);
    }

    /// For a look that is repeated before any object is rewritten: only what it did see counts now.
    pub fn only_losses(self) -> Self {
        Self {
            losses: self.losses,
            ..Self::default()
        }
    }

    /// Each field that would lose its value, and in how many objects.
    pub fn losses(&self) -> impl Iterator<Item = (&String, usize)> {
        self.losses
            .iter()
            .map(|(field, loss)| (field, loss.holders.count))
    }

    pub fn verdict(&self) -> Verdict {
        let finding = |(field, Loss { holders, through }): (&String, &Loss)| {
            let objects = counted(holders.count, "stored object");
            let when = through
                .as_ref()
                .map(|version| format!(" at any write through {version}"))
                .unwrap_or_default();
            let keep = through
                .as_ref()
                .map_or("keep the field in the CRD".into(), |version| {
                    format!("give {version} the field")
                });
            Finding {
                cause: format!("{field} would lose its value{when} in {objects}: {holders}"),
                remedy: format!("{keep}, move the values out of these objects first"),
            }
        };
        match (self.losses.is_empty(), self.unknown.is_empty()) {
            (true, true) => Verdict::Safe,
            (true, false) => Verdict::Unknown(self.unknown.clone()),
            (false, _) => Verdict::Unsafe(
                self.losses
                    .iter()
                    .map(finding)
                    .chain(self.unknown.clone())
                    .collect(),
            ),
        }
    }

    pub fn problems(&self, crd: &Subject, verb: &str, allow_unsafe: bool) -> Vec<Problem> {
        let mut problems = Vec::new();
        let copy = if self.unknown.is_empty() {
            backup_hints::HINT
        } else {
            backup_hints::HINT_FOR_UNSEEN
        };
        for Finding { cause, remedy } in self.verdict().findings() {
            problems.push(if allow_unsafe {
                crd.warning("may lose stored values, as --allow-unsafe permits")
                    .cause(cause)
            } else {
                crd.cannot(Severity::Refusal, verb)
                    .cause(cause)
                    .hint(format!("{remedy}, or consent with --allow-unsafe"))
                    .and_hint(copy)
            });
        }
        if !self.untried.is_empty() {
            let warning = crd.warning(
                "relies on its conversion webhook to keep every value, which was not checked",
            );
            let hint = "with every stored version served, kubectl applycrd migrate --dry-run=server tries the storage version";
            problems.push(warning.cause(self.untried.join("\n")).hint(hint));
        }
        if !self.unchecked_rules.is_empty() {
            let warning =
                crd.warning("has tighter rules that its objects were not checked against");
            problems.push(warning.cause(self.unchecked_rules.join("\n")));
        }
        if let Some((breakers, breach)) = &self.breakers {
            let objects = counted(breakers.count, "stored object");
            let warning = crd.warning(format!(
                "has a tighter rule, broken by {objects}: {breakers}"
            ));
            problems.push(
                warning
                    .cause(breach)
                    .hint("correct them, or the server may refuse their next update"),
            );
        }
        if self.relisted.count > 0 {
            let warning = crd.warning(format!(
                "changes the list type or keys of {}",
                self.relisted
            ));
            problems.push(warning.hint("server-side apply will merge these lists differently"));
        }
        problems
    }
}

/// Objects of one schema that will pass through another.
pub struct Comparison {
    /// The version that the objects are listed at, if any is served.
    pub listed_at: Option<String>,
    /// The version that they are judged as.
    from: String,
    old: Value,
    new: Value,
    through: Option<String>,
    /// The storage version's schema, where that and not `old` says which values are only defaults.
    stored_as: Option<Value>,
    risks: Vec<Risk>,
    tightened: Vec<Change>,
    /// Compiling a large schema takes a while, and most CRDs of a bundle have no objects.
    validators: OnceCell<[Validator; 2]>,
    /// Whether the listed objects say anything about `from`.
    is_visible: bool,
    has_objects: bool,
    evidence: Evidence,
}

impl Comparison {
    /// The objects of `live`, as its version `from` has them, against the schema `new`.
    pub fn new(live: &Value, crd: &Definition, from: &str, new: Value) -> Self {
        let listed_at = if crd.serves(from) {
            Some(from)
        } else {
            crd.readable()
        };
        // Read through a webhook, another version says nothing about this one.
        let view = listed_at.filter(|version| *version == from || !crd.converts_by_webhook);
        let view = view.map(|version| schema_of(live, version));
        let comparison = Self::between(listed_at, from, schema_of(live, from), new, view.as_ref());
        let is_only_a_view =
            !crd.converts_by_webhook && !crd.stored_versions.iter().any(|stored| stored == from);
        Self {
            stored_as: (is_only_a_view && comparison.can_lose())
                .then(|| schema_of(live, crd.storage())),
            ..comparison
        }
    }

    /// The same, where a webhook lies between the two and nothing can show what it does.
    pub fn blind(live: &Value, crd: &Definition, from: &str, new: Value) -> Self {
        Self::between(crd.readable(), from, schema_of(live, from), new, None)
    }

    /// Objects as a webhook converts them to `version`, whose live schema prunes nothing. `old` knows their defaults.
    pub fn converted(version: &str, old: Value, new: Value) -> Self {
        let everything = Risk {
            path: String::new(),
            harm: loss::Harm::Closed,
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
            evidence: Evidence::default(),
        }
    }

    /// The new schema is that of a version which is served, and stores nothing.
    pub fn through(self, version: &str) -> Self {
        Self {
            through: Some(version.into()),
            tightened: Vec::new(),
            ..self
        }
    }

    pub fn can_lose(&self) -> bool {
        !self.risks.is_empty()
    }

    pub fn needs_objects(&self) -> bool {
        self.can_lose() || !self.tightened.is_empty()
    }

    pub fn visit(&mut self, listed: &Value) {
        self.has_objects = true;
        if !self.is_visible {
            return;
        }
        let mut object = listed.clone();
        if self.listed_at.as_ref() != Some(&self.from) {
            pruning::decode(&self.old, &mut object);
        }
        if self.can_lose() {
            let mut lost = loss::lost_fields(&object, &self.old, &self.new);
            if let Some(stored_as) = &self.stored_as {
                let [now, before] = [&self.new, &self.old]
                    .map(|schema| loss::lost_fields(&object, stored_as, schema));
                lost.extend(now.difference(&before).cloned());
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

    fn note_breach(&mut self, object: &Value) {
        let [old, new] = self
            .validators
            .get_or_init(|| [&self.old, &self.new].map(|one| Validator::new(one.clone())));
        let mut after = new.admit(&mut object.clone(), None);
        if after.errors.is_empty()
            && after
                .doubts
                .iter()
                .all(|doubt| self.evidence.unchecked_rules.contains(doubt))
        {
            return;
        }
        let before = old.admit(&mut object.clone(), None);
        after.doubts.retain(|doubt| {
            !before.doubts.contains(doubt) && !self.evidence.unchecked_rules.contains(doubt)
        });
        self.evidence.unchecked_rules.extend(after.doubts);
        self.evidence.unchecked_rules.truncate(MAX_FIELDS);
        if let Some(breach) = after
            .errors
            .into_iter()
            .find(|breach| !before.errors.contains(breach))
        {
            self.evidence
                .breakers
                .get_or_insert((Sample::default(), breach))
                .0
                .add(Identity::of(object).short());
        }
    }

    /// `listed` says whether every object was visited.
    pub fn finish(self, listed: &Result<(), Obstacle>) -> Evidence {
        let mut evidence = self.evidence;
        evidence.relisted = self
            .tightened
            .iter()
            .filter(|change| change.effect == Effect::Relisted)
            .collect();
        let hidden: Sample = self.risks.iter().filter(|risk| risk.is_hidden).collect();
        match listed {
            Err(obstacle) if !self.risks.is_empty() => {
                let (risks, why) = (Sample::from_iter(&self.risks), obstacle.why());
                let cause = format!(
                    "it removes or retypes {risks}, and the stored objects cannot be listed: {why}"
                );
                evidence.unknown.push(Finding {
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
                    "objects stored at {from} may lose {hidden}, and no served version shows whether they hold any"
                );
                let remedy = "serve every version in status.storedVersions, so that the objects can be checked".into();
                evidence.unknown.push(Finding { cause, remedy });
            }
            Ok(()) => {}
        }
        evidence
    }
}

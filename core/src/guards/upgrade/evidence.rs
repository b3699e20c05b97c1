//! What the checks of stored objects found, and the messages that say so.

use std::collections::BTreeMap;

use serde_json::Value;

use super::verdict::{Finding, Verdict};
use crate::model::backup_hints;
use crate::model::identity::Identity;
use crate::model::problem::{Problem, Sample, Severity, Subject, counted, shell_word};

/// More fields than this are not worth a message each.
pub(super) const MAX_FIELDS: usize = 50;

/// What the stored objects showed.
#[derive(Debug, Clone, Default)]
pub struct Evidence {
    /// The fields that would lose their values, by path.
    losses: BTreeMap<String, Loss>,
    /// The possible losses that could not be checked.
    unknown: Vec<Finding>,
    /// The objects that break a new rule, and the first such breach.
    pub(super) breakers: Option<(Sample, String)>,
    /// The lists whose type or keys change.
    pub(super) relisted: Sample,
    /// Why objects were not checked against tighter rules, and the rules that cannot be evaluated.
    pub(super) unchecked_rules: Vec<String>,
    /// What a webhook may do that nothing could show, where a refusal would stop every harmless
    /// rename too.
    untried: Vec<String>,
    /// Whether values go that are no loss, since the input itself removes them.
    pub drops_own_values: bool,
}

/// The loss of one field.
#[derive(Debug, Clone)]
struct Loss {
    /// The objects that have a value in the field.
    holders: Sample,
    /// The version that loses it, unless that one stores objects.
    through: Option<String>,
}

impl Loss {
    fn finding(&self, field: &str) -> Finding {
        let holders = &self.holders;
        let objects = counted(holders.count, "stored object");
        let (when, keep) = match &self.through {
            Some(version) => (
                format!(" at any write through {version}"),
                format!("give {version} the field"),
            ),
            None => (String::new(), "keep the field in the CRD".into()),
        };
        Finding {
            cause: format!("{field} would lose its value{when} in {objects}: {holders}"),
            remedy: format!("{keep}, move the values out of these objects first"),
        }
    }
}

impl Evidence {
    /// Evidence that consists only of conversions that could not be tried, each as a sentence.
    pub fn untried(untried: Vec<String>) -> Self {
        Self {
            untried,
            ..Self::default()
        }
    }

    /// Records a possible loss that could not be checked.
    pub(super) fn note_unknown(&mut self, finding: Finding) {
        self.unknown.push(finding);
    }

    /// Records that `object` would lose `field`. `through` is the version that loses it, unless
    /// that one stores objects.
    pub(super) fn note_loss(&mut self, field: String, through: Option<&String>, object: &Value) {
        if self.losses.len() < MAX_FIELDS || self.losses.contains_key(&field) {
            let loss = self.losses.entry(field).or_insert(Loss {
                holders: Sample::default(),
                through: through.cloned(),
            });
            loss.holders.add(Identity::of(object).namespaced_name());
        }
    }

    /// Adds the evidence of another check. Each check sees the same objects, so the larger count is
    /// kept and counts do not add up.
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
        self.drops_own_values |= other.drops_own_values;
    }

    /// Drops all but the losses that were seen. It is for a check that is repeated before any
    /// object is rewritten, so that its doubts can wait until then.
    pub fn only_losses(self) -> Self {
        Self {
            losses: self.losses,
            ..Self::default()
        }
    }

    /// Drops all that only warns. It is for the repeat of a check whose warnings were given.
    pub fn only_refusals(self) -> Self {
        Self {
            losses: self.losses,
            unknown: self.unknown,
            ..Self::default()
        }
    }

    /// Each field that would lose its value, and in which objects.
    pub fn losses(&self) -> impl Iterator<Item = (&String, &Sample)> {
        self.losses
            .iter()
            .map(|(field, loss)| (field, &loss.holders))
    }

    /// Whether the stored objects keep their values, by this evidence.
    pub fn verdict(&self) -> Verdict {
        if !self.losses.is_empty() {
            let losses = self.losses.iter().map(|(field, loss)| loss.finding(field));
            return Verdict::Unsafe(losses.chain(self.unknown.clone()).collect());
        }
        if self.unknown.is_empty() {
            Verdict::Safe
        } else {
            Verdict::Unknown(self.unknown.clone())
        }
    }

    /// The refusals and warnings for the CRD. `verb` is what is refused, such as "upgrade". With
    /// `allow_unsafe`, a loss is only a warning.
    pub fn problems(&self, crd: &Subject, verb: &str, allow_unsafe: bool) -> Vec<Problem> {
        let mut problems = Vec::new();
        let backup_hint = if self.unknown.is_empty() {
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
                    .hint(format!(
                        "{remedy}, or consent with --allow-unsafe={}",
                        shell_word(&crd.id.name)
                    ))
                    .and_hint(backup_hint)
            });
        }
        if !self.untried.is_empty() {
            let warning = crd.warning(
                "relies on its conversion webhook to keep every value, which was not checked",
            );
            let hint = "with every stored version served, kubectl applycrd migrate \
                --dry-run=server tries the storage version";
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

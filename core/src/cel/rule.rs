//! One entry of `x-kubernetes-validations`.

use std::cell::{Cell, OnceCell};

use super::value::Value;
use super::{Budget, Expression, Outcome, Unevaluable, cut};
use crate::model::json::{Json, join};

/// The API server's limit for one evaluation, in its own similar unit.
pub const STEPS_PER_EVALUATION: u64 = 1_000_000;

/// The server ignores a computed message that is longer.
const MAX_MESSAGE_BYTES: usize = 5 * 1024;

/// Enough to recognise a rule by.
const MAX_QUOTED_CHARS: usize = 200;

pub struct Rule {
    /// Unique within a schema.
    pub id: usize,
    /// The path in the schema, with `[*]` for any item or entry.
    place: String,
    condition: Source,
    message_expression: Source,
    message: String,
    field_path: String,
    is_old_optional: bool,
    mentions_old: OnceCell<bool>,
}

/// An expression that is compiled when it is first needed, and given up once it has proved too costly.
struct Source {
    text: String,
    compiled: OnceCell<Outcome<Expression>>,
    is_retired: Cell<bool>,
}

/// The values of `self` and `oldSelf`.
pub struct Subject<'a> {
    pub value: Value<'a>,
    pub old: Option<Value<'a>>,
}

impl Rule {
    pub fn new(id: usize, place: &str, entry: &serde_json::Value) -> Self {
        Self {
            id,
            place: cut(
                if place.is_empty() { "the root" } else { place },
                MAX_QUOTED_CHARS,
            )
            .to_owned(),
            condition: Source::new(entry["rule"].text()),
            message_expression: Source::new(entry["messageExpression"].text()),
            message: entry["message"].text().trim().to_owned(),
            field_path: entry["fieldPath"].text().to_owned(),
            is_old_optional: entry["optionalOldSelf"] == true,
            mentions_old: OnceCell::new(),
        }
    }

    /// Whether it compares the value with the one that it replaces.
    pub fn is_transition(&self) -> bool {
        let compiled = self.condition.compiled();
        *self
            .mentions_old
            .get_or_init(|| compiled.is_ok_and(|expression| expression.root.mentions("oldSelf")))
    }

    pub fn needs_old(&self) -> bool {
        self.is_transition() && !self.is_old_optional
    }

    pub fn holds(&self, subject: &Subject<'_>, budget: &mut Budget) -> Outcome<bool> {
        self.condition
            .evaluate(&self.variables(subject)?, budget)?
            .as_bool()
    }

    /// Stops it from costing anything more.
    pub fn retire(&self) {
        self.condition.is_retired.set(true);
    }

    /// What to say when it does not hold for the value at `path`.
    pub fn error(&self, path: &str, subject: &Subject<'_>, budget: &mut Budget) -> String {
        let message = match self.computed_message(subject, budget) {
            Some(message) => message,
            None if self.message.is_empty() => format!("failed rule: {}", self.condition.text),
            None => self.message.clone(),
        };
        let path = match self.field_path.strip_prefix('.') {
            Some(field) => join(path, field),
            None => format!("{path}{}", self.field_path),
        };
        if path.is_empty() {
            message
        } else {
            format!("{path}: {message}")
        }
    }

    pub fn doubt(&self, why: &Unevaluable) -> String {
        let quoted = cut(&self.condition.text, MAX_QUOTED_CHARS);
        format!(
            "the rule `{quoted}` at {} cannot be evaluated here: {why}",
            self.place
        )
    }

    /// Like the server, this falls back on the fixed message if anything is amiss.
    fn computed_message(&self, subject: &Subject<'_>, budget: &mut Budget) -> Option<String> {
        match self
            .message_expression
            .evaluate(&self.variables(subject).ok()?, budget)
        {
            Ok(Value::String(text)) if text.len() <= MAX_MESSAGE_BYTES => {
                let text = text.trim();
                (!text.is_empty() && !text.contains('\n')).then(|| text.to_owned())
            }
            _ => None,
        }
    }

    fn variables<'a>(&self, subject: &Subject<'a>) -> Outcome<Vec<(&'a str, Value<'a>)>> {
        let mut variables = vec![("self", subject.value.clone())];
        if self.is_old_optional {
            variables.push(("oldSelf", Value::optional(subject.old.clone())?));
        } else if let Some(old) = &subject.old {
            variables.push(("oldSelf", old.clone()));
        }
        Ok(variables)
    }
}

impl Source {
    fn new(text: &str) -> Self {
        Self {
            text: text.trim().to_owned(),
            compiled: OnceCell::new(),
            is_retired: Cell::new(false),
        }
    }

    fn compiled(&self) -> Outcome<&Expression> {
        self.compiled
            .get_or_init(|| Expression::compile(&self.text))
            .as_ref()
            .map_err(Unevaluable::clone)
    }

    /// Draws at most one evaluation's steps from the budget of the object.
    fn evaluate<'a>(
        &'a self,
        variables: &[(&'a str, Value<'a>)],
        object_budget: &mut Budget,
    ) -> Outcome<Value<'a>> {
        if self.is_retired.get() {
            return Err(Unevaluable::OverBudget);
        }
        let granted = object_budget.left().min(STEPS_PER_EVALUATION);
        let mut budget = Budget::new(granted);
        let result = self.compiled()?.evaluate(variables, &mut budget);
        object_budget.spend((granted - budget.left()) as usize)?;
        // With less than the full grant, other rules may be to blame.
        if granted == STEPS_PER_EVALUATION && matches!(result, Err(Unevaluable::OverBudget)) {
            self.is_retired.set(true);
        }
        result
    }
}

//! One entry of `x-kubernetes-validations`.

use std::cell::{Cell, OnceCell};

use super::value::Value;
use super::{Budget, Expression, Outcome, Unevaluable, first_chars};
use crate::model::json::{Json, join};

/// The API server's limit for one evaluation, in its own similar unit.
pub const STEPS_PER_EVALUATION: u64 = 1_000_000;

/// The length of the longest result of a `messageExpression`. The server ignores a longer one.
const MAX_MESSAGE_BYTES: usize = 5 * 1024;

/// How much of a rule or its path a message quotes, which is enough to recognise it by.
const MAX_QUOTED_CHARS: usize = 200;

/// A validation rule, with what it needs to word its error.
pub struct Rule {
    /// A number that no other rule of the same schema has.
    pub id: usize,
    /// The path in the schema, with `[*]` for any item or entry.
    schema_path: String,
    condition: LazyExpression,
    message_expression: LazyExpression,
    message: String,
    field_path: String,
    is_old_optional: bool,
    mentions_old: OnceCell<bool>,
}

/// An expression that is compiled when it is first needed, and disabled once it has proved too
/// costly.
struct LazyExpression {
    text: String,
    compiled: OnceCell<Outcome<Expression>>,
    is_disabled: Cell<bool>,
}

/// The values that a rule is evaluated on.
pub struct Bindings<'a> {
    /// The value of `self`.
    pub value: Value<'a>,
    /// The value of `oldSelf`, if there is an old value and the rule refers to it.
    pub old: Option<Value<'a>>,
}

impl Rule {
    /// Reads one entry of the `x-kubernetes-validations` at `schema_path`. Nothing is compiled yet.
    pub fn new(id: usize, schema_path: &str, entry: &serde_json::Value) -> Self {
        let schema_path = if schema_path.is_empty() {
            "the root"
        } else {
            schema_path
        };
        Self {
            id,
            schema_path: first_chars(schema_path, MAX_QUOTED_CHARS).to_owned(),
            condition: LazyExpression::new(entry["rule"].text()),
            message_expression: LazyExpression::new(entry["messageExpression"].text()),
            message: entry["message"].text().trim().to_owned(),
            field_path: entry["fieldPath"].text().to_owned(),
            is_old_optional: entry["optionalOldSelf"] == true,
            mentions_old: OnceCell::new(),
        }
    }

    /// Whether it is a transition rule, which is one that refers to `oldSelf`.
    pub fn is_transition(&self) -> bool {
        let compiled = self.condition.compiled();
        *self
            .mentions_old
            .get_or_init(|| compiled.is_ok_and(|expression| expression.root.mentions("oldSelf")))
    }

    /// Whether it is skipped where there is no old value: a transition rule without
    /// `optionalOldSelf`.
    pub fn needs_old(&self) -> bool {
        self.is_transition() && !self.is_old_optional
    }

    /// Evaluates the rule, and returns whether it is true for these values.
    pub fn holds(&self, bindings: &Bindings<'_>, budget: &mut Budget) -> Outcome<bool> {
        let variables = self.variables(bindings)?;
        self.condition.evaluate(&variables, budget)?.as_bool()
    }

    /// Makes every later evaluation of the rule fail at once as over budget, at no cost.
    pub fn disable(&self) {
        self.condition.is_disabled.set(true);
    }

    /// Words the error for the value at `path`, which has failed the rule.
    pub fn error_message(
        &self,
        path: &str,
        bindings: &Bindings<'_>,
        budget: &mut Budget,
    ) -> String {
        let message = match self.computed_message(bindings, budget) {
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

    /// Words the warning that the rule could not be evaluated.
    pub fn doubt_message(&self, why: &Unevaluable) -> String {
        let quoted = first_chars(&self.condition.text, MAX_QUOTED_CHARS);
        format!(
            "the rule `{quoted}` at {} cannot be evaluated here: {why}",
            self.schema_path
        )
    }

    /// Evaluates `messageExpression`. Returns `None` if anything is amiss, so that the fixed
    /// message is used, as on the server.
    fn computed_message(&self, bindings: &Bindings<'_>, budget: &mut Budget) -> Option<String> {
        let variables = self.variables(bindings).ok()?;
        let Ok(Value::String(text)) = self.message_expression.evaluate(&variables, budget) else {
            return None;
        };
        if text.len() > MAX_MESSAGE_BYTES {
            return None;
        }
        let text = text.trim();
        if text.is_empty() || text.contains('\n') {
            return None;
        }
        Some(text.to_owned())
    }

    fn variables<'a>(&self, bindings: &Bindings<'a>) -> Outcome<Vec<(&'a str, Value<'a>)>> {
        let mut variables = vec![("self", bindings.value.clone())];
        if self.is_old_optional {
            variables.push(("oldSelf", Value::optional(bindings.old.clone())?));
        } else if let Some(old) = &bindings.old {
            variables.push(("oldSelf", old.clone()));
        }
        Ok(variables)
    }
}

impl LazyExpression {
    fn new(text: &str) -> Self {
        Self {
            text: text.trim().to_owned(),
            compiled: OnceCell::new(),
            is_disabled: Cell::new(false),
        }
    }

    fn compiled(&self) -> Outcome<&Expression> {
        self.compiled
            .get_or_init(|| Expression::compile(&self.text))
            .as_ref()
            .map_err(Unevaluable::clone)
    }

    /// Evaluates the expression, with at most [`STEPS_PER_EVALUATION`] of the object's budget.
    fn evaluate<'a>(
        &'a self,
        variables: &[(&'a str, Value<'a>)],
        object_budget: &mut Budget,
    ) -> Outcome<Value<'a>> {
        if self.is_disabled.get() {
            return Err(Unevaluable::OverBudget);
        }
        let granted = object_budget.left().min(STEPS_PER_EVALUATION);
        let mut budget = Budget::new(granted);
        let result = self.compiled()?.evaluate(variables, &mut budget);
        object_budget.spend((granted - budget.left()) as usize)?;
        // With less than the full grant, other rules may be to blame.
        if granted == STEPS_PER_EVALUATION && matches!(result, Err(Unevaluable::OverBudget)) {
            self.is_disabled.set(true);
        }
        result
    }
}

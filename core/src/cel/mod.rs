//! Evaluates CEL, the language of a CRD's `x-kubernetes-validations`, within a budget.
//!
//! A rule is untrusted input and a panic cannot be caught, so everything here keeps three
//! invariants:
//! - Work and memory that depend on the input are charged to a `Budget`.
//! - Expressions and the values that they build have a bounded depth, so recursion over them is
//!   safe.
//! - Where the API server's answer might differ, the answer here is [`Unevaluable`], never a guess.

mod budget;
mod compare;
mod eval;
mod functions;
mod lexer;
mod operators;
mod parser;
mod rule;
mod rules;
mod run;
mod shape;
mod syntax;
#[cfg(test)]
mod tests;
mod value;

use std::fmt;

use budget::Budget;
pub use functions::quantity::same_quantity;
pub use functions::regex::pattern_matches;
pub use rules::{RuleResults, Rules};
use value::Value;

use crate::model::json::Json;

/// A parsed expression.
pub struct Expression {
    root: syntax::Node,
}

impl Expression {
    /// Parses `text`, in linear time. Names and types are checked only by evaluation.
    pub fn compile(text: &str) -> Result<Self, Unevaluable> {
        Ok(Self {
            root: parser::parse(text)?,
        })
    }

    /// Returns the syntax error in `text`, if the API server is sure to refuse it too. The server
    /// may accept what exceeds our limits, or uses syntax that we do not support.
    pub fn syntax_fault(text: &str) -> Option<Unevaluable> {
        let error = Self::compile(text).err()?;
        let exceeds_our_limits = error == syntax::TOO_DEEP || error == lexer::TOO_LONG;
        let may_be_unsupported = has_message_literal(text) || text.contains('`');
        if exceeds_our_limits || may_be_unsupported {
            return None;
        }
        Some(error)
    }

    /// Evaluates the expression as a condition on `object`. Each top-level field of the object is a
    /// variable, and `self` is the whole object.
    pub fn holds_for(&self, object: &serde_json::Value) -> Result<bool, Unevaluable> {
        let mut budget = Budget::new(rule::STEPS_PER_EVALUATION);
        let mut variables = Vec::new();
        for (name, field) in object.entries() {
            variables.push((name.as_str(), shape::UNTYPED.read(field, &mut budget)?));
        }
        variables.push(("self", shape::UNTYPED.read(object, &mut budget)?));
        self.evaluate(&variables, &mut budget)?.as_bool()
    }

    fn evaluate<'a>(
        &'a self,
        variables: &[(&'a str, Value<'a>)],
        budget: &mut Budget,
    ) -> Outcome<Value<'a>> {
        let mut evaluator = eval::Evaluator {
            variables: variables.to_vec(),
            budget,
        };
        evaluator.evaluate(&self.root)
    }
}

/// The reason why an expression has no value here. It may well have one on the API server.
#[derive(Clone, Debug, PartialEq)]
pub enum Unevaluable {
    /// The budget ran out. Unlike the other reasons, `||` and `&&` cannot overrule this one.
    OverBudget,
    /// The text is not a valid expression, or is too long or too deeply nested.
    Syntax(&'static str),
    /// An operation failed, or is not supported.
    Failed(&'static str),
    /// No variable or field has this name.
    Missing(String),
    /// No function or operator of this name takes the given arguments.
    NoOverload(String),
}

/// The result of any step of parsing or evaluating.
type Outcome<T> = Result<T, Unevaluable>;

/// How much of a name an error keeps, so that failing is cheap however long the name is.
const MAX_NAME_CHARS: usize = 60;

impl Unevaluable {
    fn missing(name: &str) -> Self {
        Self::Missing(first_chars(name, MAX_NAME_CHARS).to_owned())
    }

    fn no_overload(name: &str) -> Self {
        Self::NoOverload(first_chars(name, MAX_NAME_CHARS).to_owned())
    }
}

impl fmt::Display for Unevaluable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OverBudget => f.write_str("it takes too many steps or too much memory"),
            Self::Syntax(why) | Self::Failed(why) => f.write_str(why),
            Self::Missing(name) => write!(f, "there is no `{name}`"),
            Self::NoOverload(name) => write!(f, "`{name}` is not supported with these arguments"),
        }
    }
}

impl std::error::Error for Unevaluable {}

/// The first `count` characters of `text`, or all of it if it is shorter.
fn first_chars(text: &str, count: usize) -> &str {
    match text.char_indices().nth(count) {
        Some((end, _)) => &text[..end],
        None => text,
    }
}

/// Whether a name stands before a brace, as in the Protobuf message literal `Name{field: 1}`.
fn has_message_literal(text: &str) -> bool {
    let is_name_char = |c: char| c.is_alphanumeric() || c == '_';
    text.match_indices('{')
        .any(|(brace, _)| text[..brace].trim_end().ends_with(is_name_char))
}

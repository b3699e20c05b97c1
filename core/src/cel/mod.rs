//! Evaluates CEL, the language of a CRD's `x-kubernetes-validations`, within a budget.
//!
//! A rule is untrusted input and a panic cannot be caught, so everything here keeps three invariants:
//! - Work and memory that depend on the input are charged to a `Budget`.
//! - Expressions and the values that they build have a bounded depth, so recursion over them is safe.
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
mod shape;
mod syntax;
#[cfg(test)]
mod tests;
mod value;

use std::fmt;

use budget::Budget;
pub use functions::quantity::same_quantity;
pub use functions::regex::pattern_matches;
pub use rules::{Judgement, Rules};
use value::Value;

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

    /// Why the server is sure to refuse `text`, if it is. Limits and unsupported syntax are ours alone.
    pub fn syntax_fault(text: &str) -> Option<Unevaluable> {
        let is_limit = |why: &Unevaluable| [syntax::TOO_DEEP, lexer::TOO_LONG].contains(why);
        let has_message_literal = text.split('{').rev().skip(1).any(|before| {
            before
                .trim_end()
                .ends_with(|c: char| c.is_alphanumeric() || c == '_')
        });
        Self::compile(text)
            .err()
            .filter(|why| !is_limit(why) && !has_message_literal && !text.contains('`'))
    }

    /// Each field of the object is a variable, and `self` is all of it.
    pub fn holds_for(&self, object: &serde_json::Value) -> Result<bool, Unevaluable> {
        let mut budget = Budget::new(rule::STEPS_PER_EVALUATION);
        let fields = object
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, value)| (name.as_str(), value));
        let variables = fields
            .chain([("self", object)])
            .map(|(name, json)| Ok((name, shape::UNTYPED.read(json, &mut budget)?)));
        let variables = variables.collect::<Outcome<Vec<_>>>()?;
        self.evaluate(&variables, &mut budget)?.as_bool()
    }

    fn evaluate<'a>(
        &'a self,
        variables: &[(&'a str, Value<'a>)],
        budget: &mut Budget,
    ) -> Outcome<Value<'a>> {
        eval::Evaluator {
            variables: variables.to_vec(),
            budget,
        }
        .evaluate(&self.root)
    }
}

/// Why an expression has no value here. It may well have one on the API server.
#[derive(Clone, Debug, PartialEq)]
pub enum Unevaluable {
    /// The budget ran out. Unlike the other reasons, `||` and `&&` cannot overrule this one.
    OverBudget,
    /// The text is no expression, or is too long or too deep.
    Syntax(&'static str),
    /// An operation failed, or is not supported.
    Failed(&'static str),
    /// No variable or field has this name.
    Missing(String),
    /// No function or operator of this name takes the given arguments.
    NoOverload(String),
}

type Outcome<T> = Result<T, Unevaluable>;

/// How much of a name a reason keeps, so that failing is cheap however long the name is.
const MAX_NAME_CHARS: usize = 60;

impl Unevaluable {
    fn missing(name: &str) -> Self {
        Self::Missing(cut(name, MAX_NAME_CHARS).to_owned())
    }

    fn no_overload(name: &str) -> Self {
        Self::NoOverload(cut(name, MAX_NAME_CHARS).to_owned())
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

fn cut(text: &str, chars: usize) -> &str {
    text.char_indices()
        .nth(chars)
        .map_or(text, |(end, _)| &text[..end])
}

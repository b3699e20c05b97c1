//! Walks the tree of an expression. Each kind of node has its own method, which keeps the recursive
//! frames small.

use super::functions::lists;
use super::operators::lookup;
use super::syntax::{Element, Kind, Literal, Loop, LoopKind, Node};
use super::value::{Text, Value};
use super::{Budget, Outcome, Unevaluable, functions, operators};

/// The names that stand for a type, as in `type(x) == int`, unless a variable hides them.
const TYPES: [&str; 10] = [
    "bool",
    "bytes",
    "double",
    "int",
    "list",
    "map",
    "null_type",
    "string",
    "type",
    "uint",
];

/// How many variables can be passed over in the time of one step.
const VARIABLES_PER_STEP: usize = 8;

const NOT_OPTIONAL: Unevaluable = Unevaluable::Failed("a value is not an optional");

/// The state of one evaluation.
pub struct Evaluator<'a, 'b> {
    /// The variables in scope, with the innermost last.
    pub variables: Vec<(&'a str, Value<'a>)>,
    /// The budget that every step is charged to.
    pub budget: &'b mut Budget,
}

/// A pair of values for one iteration of a loop: its two variables, or its first variable and the
/// value of its body.
type Iteration<'a> = (Value<'a>, Value<'a>);

impl<'a> Evaluator<'a, '_> {
    /// Computes the value of `node`.
    pub fn evaluate(&mut self, node: &'a Node) -> Outcome<Value<'a>> {
        self.budget.spend(1)?;
        match &*node.kind {
            Kind::Literal(literal) => self.literal(literal),
            Kind::Variable(name) => self.variable(name),
            Kind::List(elements) => self.list(elements),
            Kind::Map(entries) => self.map(entries),
            Kind::Select {
                operand,
                field,
                optional,
            } => self.select(operand, field, *optional),
            Kind::Has { operand, field } => self.has(operand, field),
            Kind::Index {
                operand,
                index,
                optional,
            } => self.index(operand, index, *optional),
            Kind::Logic { decisive, terms } => {
                short_circuit(*decisive, terms.iter().map(|term| self.condition(term)))
            }
            Kind::Conditional {
                condition,
                then,
                otherwise,
            } => {
                let branch = if self.condition(condition)? {
                    then
                } else {
                    otherwise
                };
                self.evaluate(branch)
            }
            Kind::Binary {
                operator,
                left,
                right,
            } => self.binary(operator, left, right),
            Kind::Call { name, arguments } => self.call(name, arguments),
            Kind::Loop(loop_macro) => match loop_macro.kind {
                LoopKind::OptMap | LoopKind::OptFlatMap => self.map_optional(loop_macro),
                _ => self.run_loop(loop_macro),
            },
        }
    }

    fn condition(&mut self, node: &'a Node) -> Outcome<bool> {
        self.evaluate(node)?.as_bool()
    }

    fn literal(&mut self, literal: &'a Literal) -> Outcome<Value<'a>> {
        Ok(match literal {
            Literal::Null => Value::Null,
            Literal::Bool(value) => Value::Bool(*value),
            Literal::Int(value) => Value::Int(*value),
            Literal::Uint(value) => Value::Uint(*value),
            Literal::Double(value) => Value::Double(*value),
            Literal::String(text) => Value::String(Text::Stored(text)),
            Literal::Bytes(bytes) => {
                self.budget.spend_bytes(bytes.len())?;
                Value::Bytes(bytes[..].into())
            }
        })
    }

    fn variable(&mut self, name: &'a str) -> Outcome<Value<'a>> {
        self.budget
            .spend(self.variables.len() / VARIABLES_PER_STEP)?;
        match self.variables.iter().rfind(|(bound, _)| *bound == name) {
            Some((_, value)) => Ok(value.clone()),
            None if TYPES.contains(&name) => Ok(Value::Type(name)),
            None => Err(Unevaluable::missing(name)),
        }
    }

    /// Evaluates an element of a list or map literal. Returns `None` if it is to be left out.
    fn element(&mut self, element: &'a Element) -> Outcome<Option<Value<'a>>> {
        match self.evaluate(&element.value)? {
            value if !element.optional => Ok(Some(value)),
            Value::Optional(inner) => Ok(inner.as_deref().cloned()),
            _ => Err(NOT_OPTIONAL),
        }
    }

    fn list(&mut self, elements: &'a [Element]) -> Outcome<Value<'a>> {
        let mut items = Vec::new();
        for element in elements {
            if let Some(item) = self.element(element)? {
                items.push(item);
            }
        }
        Value::list(items)
    }

    fn map(&mut self, entries: &'a [(Node, Element)]) -> Outcome<Value<'a>> {
        let mut pairs = Vec::new();
        for (key, element) in entries {
            let key = self.evaluate(key)?;
            if let Some(value) = self.element(element)? {
                pairs.push((key, value));
            }
        }
        Value::map(pairs, self.budget)
    }

    fn select(&mut self, operand: &'a Node, field: &'a str, optional: bool) -> Outcome<Value<'a>> {
        let operand = self.evaluate(operand)?;
        self.access(&operand, &Value::String(Text::Stored(field)), optional)
    }

    fn index(&mut self, operand: &'a Node, index: &'a Node, optional: bool) -> Outcome<Value<'a>> {
        let operand = self.evaluate(operand)?;
        let index = self.evaluate(index)?;
        self.access(&operand, &index, optional)
    }

    /// Reads a field or an index. A missing one is an error, unless the access or the operand is
    /// optional.
    fn access(
        &mut self,
        operand: &Value<'a>,
        key: &Value<'a>,
        optional: bool,
    ) -> Outcome<Value<'a>> {
        let found = lookup(operand, key, self.budget)?;
        if optional || matches!(operand, Value::Optional(_)) {
            return Value::optional(found);
        }
        match (found, key) {
            (Some(value), _) => Ok(value),
            (None, Value::String(name)) => Err(Unevaluable::missing(name)),
            (None, _) => Err(Unevaluable::Failed("an index or key does not exist")),
        }
    }

    fn has(&mut self, operand: &'a Node, field: &'a str) -> Outcome<Value<'a>> {
        let operand = self.evaluate(operand)?;
        let found = lookup(&operand, &Value::String(Text::Stored(field)), self.budget)?;
        Ok(Value::Bool(found.is_some()))
    }

    fn binary(&mut self, operator: &str, left: &'a Node, right: &'a Node) -> Outcome<Value<'a>> {
        let left = self.evaluate(left)?;
        let right = self.evaluate(right)?;
        operators::binary(operator, &left, &right, self.budget)
    }

    fn call(&mut self, name: &str, arguments: &'a [Node]) -> Outcome<Value<'a>> {
        let mut values = Vec::new();
        for argument in arguments {
            // A fallback is evaluated only if it is needed.
            match (name, &values[..]) {
                ("or", [present @ Value::Optional(Some(_))]) => return Ok(present.clone()),
                ("orValue", [Value::Optional(Some(inner))]) => return Ok(Value::clone(inner)),
                _ => values.push(self.evaluate(argument)?),
            }
        }
        functions::call(name, &values, self.budget)
    }

    /// Evaluates `node` with the loop's variables bound to `values`.
    fn evaluate_with(
        &mut self,
        loop_macro: &'a Loop,
        values: [&Value<'a>; 2],
        node: &'a Node,
    ) -> Outcome<Value<'a>> {
        let outer = self.variables.len();
        for (name, value) in loop_macro.variables.iter().zip(values) {
            self.variables.push((name, value.clone()));
        }
        let result = self.evaluate(node);
        self.variables.truncate(outer);
        result
    }

    /// Evaluates `optMap` or `optFlatMap`.
    fn map_optional(&mut self, loop_macro: &'a Loop) -> Outcome<Value<'a>> {
        let Value::Optional(inner) = self.evaluate(&loop_macro.range)? else {
            return Err(NOT_OPTIONAL);
        };
        let Some(inner) = inner else {
            return Ok(Value::Optional(None));
        };
        let result = self.evaluate_with(loop_macro, [&inner, &inner], &loop_macro.body)?;
        if loop_macro.kind == LoopKind::OptMap {
            Value::optional(Some(result))
        } else {
            Ok(result)
        }
    }

    /// Lists the values of a loop's first and second variable in each iteration. They are an index
    /// or a key and its value, but a lone variable over a list is the item.
    fn iterations(&mut self, loop_macro: &Loop, range: &Value<'a>) -> Outcome<Vec<Iteration<'a>>> {
        match range {
            Value::Map(map) => map.as_collection()?.entries(self.budget),
            Value::List(list) => {
                let items = list.items(self.budget)?.into_iter();
                Ok(match loop_macro.variables.len() {
                    1 => items.map(|item| (item, Value::Null)).collect(),
                    _ => (0..).map(Value::Int).zip(items).collect(),
                })
            }
            _ => Err(Unevaluable::Failed(
                "a loop is over neither a list nor a map",
            )),
        }
    }

    fn run_loop(&mut self, loop_macro: &'a Loop) -> Outcome<Value<'a>> {
        let range = self.evaluate(&loop_macro.range)?;
        let iterations = self.iterations(loop_macro, &range)?;
        if !matches!(loop_macro.kind, LoopKind::All | LoopKind::Exists) {
            let results = self.results(loop_macro, iterations)?;
            return loop_value(loop_macro.kind, results, self.budget);
        }
        let terms = iterations.iter().map(|(first, second)| {
            self.evaluate_with(loop_macro, [first, second], &loop_macro.body)?
                .as_bool()
        });
        short_circuit(loop_macro.kind == LoopKind::Exists, terms)
    }

    /// Lists the first variable and the value of the body, for each iteration that passes the
    /// filter.
    fn results(
        &mut self,
        loop_macro: &'a Loop,
        iterations: Vec<Iteration<'a>>,
    ) -> Outcome<Vec<Iteration<'a>>> {
        let mut results = Vec::new();
        for (first, second) in iterations {
            if let Some(filter) = &loop_macro.filter
                && !self
                    .evaluate_with(loop_macro, [&first, &second], filter)?
                    .as_bool()?
            {
                continue;
            }
            let result = self.evaluate_with(loop_macro, [&first, &second], &loop_macro.body)?;
            results.push((first, result));
        }
        Ok(results)
    }
}

/// Builds the value of a loop from the results of its iterations.
fn loop_value<'a>(
    kind: LoopKind,
    results: Vec<Iteration<'a>>,
    budget: &mut Budget,
) -> Outcome<Value<'a>> {
    match kind {
        LoopKind::ToList => Value::list(results.into_iter().map(|(_, result)| result).collect()),
        LoopKind::ToMap => Value::map(results, budget),
        LoopKind::SortBy => lists::sort_by_key(results, budget),
        _ => {
            let mut kept = Vec::new();
            for (item, result) in results {
                if result.as_bool()? {
                    kept.push(item);
                }
            }
            if kind == LoopKind::Filter {
                Value::list(kept)
            } else {
                Ok(Value::Bool(kept.len() == 1))
            }
        }
    }
}

/// Combines the terms of `||`, `&&`, `exists` or `all`. One term that equals `decisive` settles the
/// result, even if an earlier term has failed.
fn short_circuit<'a>(
    decisive: bool,
    terms: impl Iterator<Item = Outcome<bool>>,
) -> Outcome<Value<'a>> {
    let mut first_error = None;
    for term in terms {
        match term {
            Ok(value) if value == decisive => return Ok(Value::Bool(decisive)),
            Err(Unevaluable::OverBudget) => return Err(Unevaluable::OverBudget),
            Err(error) if first_error.is_none() => first_error = Some(error),
            Ok(_) | Err(_) => {}
        }
    }
    match first_error {
        Some(error) => Err(error),
        None => Ok(Value::Bool(!decisive)),
    }
}

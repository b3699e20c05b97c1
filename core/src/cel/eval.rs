//! Walks the tree of an expression. Each kind of node has its own method, which keeps the recursive frames small.

use super::functions::lists;
use super::operators::lookup;
use super::syntax::{Element, Kind, Literal, Loop, LoopKind, Node};
use super::value::{Text, Value};
use super::{Budget, Outcome, Unevaluable, functions, operators};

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

pub struct Evaluator<'a, 'b> {
    /// The innermost comes last.
    pub variables: Vec<(&'a str, Value<'a>)>,
    pub budget: &'b mut Budget,
}

/// The index or key of one round of a loop, and its value.
type Round<'a> = (Value<'a>, Value<'a>);

impl<'a> Evaluator<'a, '_> {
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
                decide(*decisive, terms.iter().map(|term| self.condition(term)))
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
            Kind::Loop(looped) => match looped.kind {
                LoopKind::OptMap | LoopKind::OptFlatMap => self.map_optional(looped),
                _ => self.run_loop(looped),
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
            items.extend(self.element(element)?);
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
        let (operand, index) = (self.evaluate(operand)?, self.evaluate(index)?);
        self.access(&operand, &index, optional)
    }

    fn access(
        &mut self,
        operand: &Value<'a>,
        key: &Value<'a>,
        optional: bool,
    ) -> Outcome<Value<'a>> {
        match (lookup(operand, key, self.budget)?, key) {
            (found, _) if optional || matches!(operand, Value::Optional(_)) => {
                Value::optional(found)
            }
            (Some(value), _) => Ok(value),
            (None, Value::String(name)) => Err(Unevaluable::missing(name)),
            (None, _) => Err(Unevaluable::Failed("an index or key does not exist")),
        }
    }

    fn has(&mut self, operand: &'a Node, field: &'a str) -> Outcome<Value<'a>> {
        let operand = self.evaluate(operand)?;
        Ok(Value::Bool(
            lookup(&operand, &Value::String(Text::Stored(field)), self.budget)?.is_some(),
        ))
    }

    fn binary(&mut self, operator: &str, left: &'a Node, right: &'a Node) -> Outcome<Value<'a>> {
        let (left, right) = (self.evaluate(left)?, self.evaluate(right)?);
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
    fn bound(
        &mut self,
        looped: &'a Loop,
        values: [&Value<'a>; 2],
        node: &'a Node,
    ) -> Outcome<Value<'a>> {
        let outer = self.variables.len();
        self.variables.extend(
            looped
                .variables
                .iter()
                .map(String::as_str)
                .zip(values.into_iter().cloned()),
        );
        let result = self.evaluate(node);
        self.variables.truncate(outer);
        result
    }

    fn map_optional(&mut self, looped: &'a Loop) -> Outcome<Value<'a>> {
        let Value::Optional(inner) = self.evaluate(&looped.range)? else {
            return Err(NOT_OPTIONAL);
        };
        let Some(inner) = inner else {
            return Ok(Value::Optional(None));
        };
        let result = self.bound(looped, [&inner, &inner], &looped.body)?;
        if looped.kind == LoopKind::OptMap {
            Value::optional(Some(result))
        } else {
            Ok(result)
        }
    }

    /// What a loop's first and second variable are in each round. A lone variable is a list's item, or a map's key.
    fn rounds(&mut self, looped: &Loop, range: &Value<'a>) -> Outcome<Vec<Round<'a>>> {
        match range {
            Value::Map(map) => map.as_collection()?.entries(self.budget),
            Value::List(list) => {
                let items = list.items(self.budget)?.into_iter();
                Ok(match looped.variables.len() {
                    1 => items.map(|item| (item, Value::Null)).collect(),
                    _ => (0..).map(Value::Int).zip(items).collect(),
                })
            }
            _ => Err(Unevaluable::Failed(
                "a loop is over neither a list nor a map",
            )),
        }
    }

    fn run_loop(&mut self, looped: &'a Loop) -> Outcome<Value<'a>> {
        let range = self.evaluate(&looped.range)?;
        let rounds = self.rounds(looped, &range)?;
        if !matches!(looped.kind, LoopKind::All | LoopKind::Exists) {
            let results = self.results(looped, rounds)?;
            return gather(looped.kind, results, self.budget);
        }
        let terms = rounds
            .iter()
            .map(|(first, second)| self.bound(looped, [first, second], &looped.body)?.as_bool());
        decide(looped.kind == LoopKind::Exists, terms)
    }

    /// The first variable and the value of the body, for each round that passes the filter.
    fn results(&mut self, looped: &'a Loop, rounds: Vec<Round<'a>>) -> Outcome<Vec<Round<'a>>> {
        let mut results = Vec::new();
        for (first, second) in rounds {
            if let Some(filter) = &looped.filter
                && !self.bound(looped, [&first, &second], filter)?.as_bool()?
            {
                continue;
            }
            let result = self.bound(looped, [&first, &second], &looped.body)?;
            results.push((first, result));
        }
        Ok(results)
    }
}

fn gather<'a>(kind: LoopKind, results: Vec<Round<'a>>, budget: &mut Budget) -> Outcome<Value<'a>> {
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

/// CEL's logic: one decisive term settles the result, even if an earlier term has failed.
fn decide<'a>(decisive: bool, terms: impl Iterator<Item = Outcome<bool>>) -> Outcome<Value<'a>> {
    let mut undecided = Ok(!decisive);
    for term in terms {
        match term {
            Ok(value) if value == decisive => return Ok(Value::Bool(decisive)),
            Err(Unevaluable::OverBudget) => return Err(Unevaluable::OverBudget),
            _ => undecided = undecided.and(term),
        }
    }
    undecided.map(Value::Bool)
}

//! The tree of a parsed expression.

use super::{Outcome, Unevaluable};

/// Parsing, evaluating and dropping a tree all recurse. This many levels fit in half of the guest's stack even
/// unoptimised, and are several times what real rules have.
pub const MAX_DEPTH: usize = 100;

pub const TOO_DEEP: Unevaluable = Unevaluable::Syntax("it is nested too deeply");

pub struct Node {
    pub kind: Box<Kind>,
    depth: usize,
}

pub enum Kind {
    Literal(Literal),
    Variable(String),
    List(Vec<Element>),
    Map(Vec<(Node, Element)>),
    /// `operand.field`, or `operand.?field`.
    Select {
        operand: Node,
        field: String,
        optional: bool,
    },
    /// `has(operand.field)`.
    Has {
        operand: Node,
        field: String,
    },
    /// `operand[index]`, or `operand[?index]`.
    Index {
        operand: Node,
        index: Node,
        optional: bool,
    },
    /// A whole chain of `||`, where `true` is decisive, or of `&&`, where `false` is.
    Logic {
        decisive: bool,
        terms: Vec<Node>,
    },
    Conditional {
        condition: Node,
        then: Node,
        otherwise: Node,
    },
    Binary {
        operator: &'static str,
        left: Node,
        right: Node,
    },
    /// A function or a unary operator. The receiver of a method is its first argument.
    Call {
        name: String,
        arguments: Vec<Node>,
    },
    Loop(Loop),
}

#[derive(Clone, PartialEq)]
pub enum Literal {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    String(String),
    Bytes(Vec<u8>),
}

/// A value in a list or map literal. One that is marked `?` is left out when it is `optional.none()`.
pub struct Element {
    pub value: Node,
    pub optional: bool,
}

/// A macro that binds variables, such as `range.map(variable, filter, body)`.
pub struct Loop {
    pub kind: LoopKind,
    pub range: Node,
    pub variables: Vec<String>,
    pub filter: Option<Node>,
    pub body: Node,
}

#[derive(Clone, Copy, PartialEq)]
pub enum LoopKind {
    All,
    Exists,
    ExistsOne,
    Filter,
    ToList,
    ToMap,
    SortBy,
    OptMap,
    OptFlatMap,
}

impl Node {
    /// The only way to make a node, so no tree is ever deeper than [`MAX_DEPTH`].
    pub fn new(kind: Kind) -> Outcome<Self> {
        let depth = 1 + kind
            .children()
            .iter()
            .map(|child| child.depth)
            .max()
            .unwrap_or(0);
        if depth > MAX_DEPTH {
            Err(TOO_DEEP)
        } else {
            Ok(Self {
                kind: Box::new(kind),
                depth,
            })
        }
    }

    pub fn mentions(&self, variable: &str) -> bool {
        matches!(&*self.kind, Kind::Variable(name) if name == variable)
            || self
                .kind
                .children()
                .iter()
                .any(|child| child.mentions(variable))
    }
}

impl Kind {
    fn children(&self) -> Vec<&Node> {
        match self {
            Self::Literal(_) | Self::Variable(_) => Vec::new(),
            Self::List(elements) => elements.iter().map(|element| &element.value).collect(),
            Self::Map(entries) => entries
                .iter()
                .flat_map(|(key, element)| [key, &element.value])
                .collect(),
            Self::Select { operand, .. } | Self::Has { operand, .. } => vec![operand],
            Self::Index { operand, index, .. } => vec![operand, index],
            Self::Logic { terms: nodes, .. }
            | Self::Call {
                arguments: nodes, ..
            } => nodes.iter().collect(),
            Self::Conditional {
                condition,
                then,
                otherwise,
            } => vec![condition, then, otherwise],
            Self::Binary { left, right, .. } => vec![left, right],
            Self::Loop(Loop {
                range,
                filter,
                body,
                ..
            }) => [range, body].into_iter().chain(filter).collect(),
        }
    }

    /// A call, or the macro that its name and arity stand for.
    pub fn call(name: &str, receiver: Option<Node>, mut arguments: Vec<Node>) -> Outcome<Self> {
        const BAD_MACRO: Unevaluable =
            Unevaluable::Syntax("a macro has the wrong kind of argument");
        let Some(range) = receiver else {
            if name != "has" || arguments.len() != 1 {
                return Ok(Self::Call {
                    name: name.to_owned(),
                    arguments,
                });
            }
            return match *arguments.remove(0).kind {
                Self::Select {
                    operand,
                    field,
                    optional: false,
                } => Ok(Self::Has { operand, field }),
                _ => Err(BAD_MACRO),
            };
        };
        let (kind, variable_count) = match (name, arguments.len()) {
            ("all", count @ (2 | 3)) => (LoopKind::All, count - 1),
            ("exists", count @ (2 | 3)) => (LoopKind::Exists, count - 1),
            ("exists_one" | "existsOne", count @ (2 | 3)) => (LoopKind::ExistsOne, count - 1),
            ("filter", 2) => (LoopKind::Filter, 1),
            ("map", 2 | 3) => (LoopKind::ToList, 1),
            ("transformList", 3 | 4) => (LoopKind::ToList, 2),
            ("transformMap", 3 | 4) => (LoopKind::ToMap, 2),
            ("sortBy", 2) => (LoopKind::SortBy, 1),
            ("optMap", 2) => (LoopKind::OptMap, 1),
            ("optFlatMap", 2) => (LoopKind::OptFlatMap, 1),
            _ => {
                arguments.insert(0, range);
                return Ok(Self::Call {
                    name: name.to_owned(),
                    arguments,
                });
            }
        };
        let mut variables = Vec::new();
        for argument in arguments.drain(..variable_count) {
            let Self::Variable(name) = *argument.kind else {
                return Err(BAD_MACRO);
            };
            variables.push(name);
        }
        let body = arguments.pop().ok_or(BAD_MACRO)?;
        Ok(Self::Loop(Loop {
            kind,
            range,
            variables,
            filter: arguments.pop(),
            body,
        }))
    }
}

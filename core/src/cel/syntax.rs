//! The tree of a parsed expression.

use super::{Outcome, Unevaluable};

/// The depth of the deepest tree. Parsing, evaluating and dropping a tree all recurse. This many
/// levels fit in half of the guest's stack even unoptimised, and are several times what real rules
/// have.
pub const MAX_DEPTH: usize = 100;

/// The error for an expression that is nested more deeply than [`MAX_DEPTH`].
pub const TOO_DEEP: Unevaluable = Unevaluable::Syntax("it is nested too deeply");

const BAD_MACRO: Unevaluable = Unevaluable::Syntax("a macro has the wrong kind of argument");

/// An expression, or a part of one.
pub struct Node {
    /// The construct that this node stands for, with its operands.
    pub kind: Box<Kind>,
    depth: usize,
}

/// The constructs of the language.
pub enum Kind {
    /// A constant, such as `1` or `'a'`.
    Literal(Literal),
    /// The name of a variable, or of a type.
    Variable(String),
    /// `[a, b]`.
    List(Vec<Element>),
    /// `{key: value}`.
    Map(Vec<(Node, Element)>),
    /// `operand.field`, or `operand.?field`.
    Select {
        operand: Node,
        field: String,
        optional: bool,
    },
    /// `has(operand.field)`.
    Has { operand: Node, field: String },
    /// `operand[index]`, or `operand[?index]`.
    Index {
        operand: Node,
        index: Node,
        optional: bool,
    },
    /// A whole chain of `||` or of `&&`. `decisive` is the value with which one term settles the
    /// result: `true` for `||`, and `false` for `&&`.
    Logic { decisive: bool, terms: Vec<Node> },
    /// `condition ? then : otherwise`.
    Conditional {
        condition: Node,
        then: Node,
        otherwise: Node,
    },
    /// `left operator right`, for an operator that always evaluates both operands.
    Binary {
        operator: &'static str,
        left: Node,
        right: Node,
    },
    /// A function or a unary operator. The receiver of a method is its first argument.
    Call { name: String, arguments: Vec<Node> },
    /// A macro that binds variables, such as `list.all(item, condition)`.
    Loop(Loop),
}

/// A constant as it is written in an expression. Each variant is the CEL type of that name.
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

/// A value in a list or map literal.
pub struct Element {
    /// The expression that computes the value.
    pub value: Node,
    /// Whether it is marked `?`, and so is left out when it is `optional.none()`.
    pub optional: bool,
}

/// A macro that binds variables, such as `range.map(variable, filter, body)`.
pub struct Loop {
    /// Which macro it is.
    pub kind: LoopKind,
    /// The list, map or optional that the macro is called on.
    pub range: Node,
    /// The names of the one or two variables that each iteration binds.
    pub variables: Vec<String>,
    /// The condition that an iteration must meet for the body to be evaluated.
    pub filter: Option<Node>,
    /// The last argument, which is evaluated in each iteration.
    pub body: Node,
}

/// The macros that bind variables, by what they make of the values of their body.
#[derive(Clone, Copy, PartialEq)]
pub enum LoopKind {
    /// `all`: whether the body is true in every iteration.
    All,
    /// `exists`: whether the body is true in any iteration.
    Exists,
    /// `exists_one` or `existsOne`: whether the body is true in exactly one iteration.
    ExistsOne,
    /// `filter`: the items for which the body is true.
    Filter,
    /// `map` or `transformList`: a list of the body's values.
    ToList,
    /// `transformMap`: a map from each key or index to the body's value.
    ToMap,
    /// `sortBy`: the items, sorted by the body's values.
    SortBy,
    /// `optMap`: the body's value in an optional, unless the receiver is empty.
    OptMap,
    /// `optFlatMap`: the body's value, itself an optional, unless the receiver is empty.
    OptFlatMap,
}

impl Node {
    /// Creates a node, unless its tree would be deeper than [`MAX_DEPTH`]. There is no other way to
    /// create one.
    pub fn new(kind: Kind) -> Outcome<Self> {
        let deepest_child = kind.children().iter().map(|child| child.depth).max();
        let depth = 1 + deepest_child.unwrap_or(0);
        if depth > MAX_DEPTH {
            return Err(TOO_DEEP);
        }
        Ok(Self {
            kind: Box::new(kind),
            depth,
        })
    }

    /// Whether a variable of this name occurs anywhere in the tree.
    pub fn mentions(&self, variable: &str) -> bool {
        if let Kind::Variable(name) = &*self.kind {
            return name == variable;
        }
        let children = self.kind.children();
        children.iter().any(|child| child.mentions(variable))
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
            Self::Logic { terms, .. } => terms.iter().collect(),
            Self::Call { arguments, .. } => arguments.iter().collect(),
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

    /// Builds `name(arguments)`, which is a plain call unless it is the `has` macro.
    pub fn function_call(name: &str, mut arguments: Vec<Node>) -> Outcome<Self> {
        if name != "has" || arguments.len() != 1 {
            return Ok(Self::Call {
                name: name.to_owned(),
                arguments,
            });
        }
        match *arguments.remove(0).kind {
            Self::Select {
                operand,
                field,
                optional: false,
            } => Ok(Self::Has { operand, field }),
            _ => Err(BAD_MACRO),
        }
    }

    /// Builds `receiver.name(arguments)`, which is a plain call unless its name and its number of
    /// arguments are those of a macro.
    pub fn method_call(name: &str, receiver: Node, mut arguments: Vec<Node>) -> Outcome<Self> {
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
                arguments.insert(0, receiver);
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
        let filter = arguments.pop();
        Ok(Self::Loop(Loop {
            kind,
            range: receiver,
            variables,
            filter,
            body,
        }))
    }
}

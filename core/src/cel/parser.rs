//! Builds the tree of an expression by recursive descent, without backtracking.

use super::lexer::{BAD_NUMBER, Token};
use super::syntax::{Element, Kind, Literal, MAX_DEPTH, Node, TOO_DEEP};
use super::{Outcome, Unevaluable, functions, lexer};

const MALFORMED: Unevaluable = Unevaluable::Syntax("its syntax is wrong or not supported");

/// Parses the whole of `text` as one expression.
pub fn parse(text: &str) -> Outcome<Node> {
    let mut tokens = lexer::tokens(text)?;
    tokens.reverse();
    let mut parser = Parser { tokens, depth: 0 };
    let root = parser.expression()?;
    if parser.tokens.is_empty() {
        Ok(root)
    } else {
        Err(MALFORMED)
    }
}

/// How tightly a binary operator binds.
fn precedence(symbol: &str) -> Option<u8> {
    match symbol {
        "||" => Some(1),
        "&&" => Some(2),
        "==" | "!=" | "<" | "<=" | ">" | ">=" | "in" => Some(3),
        "+" | "-" => Some(4),
        "*" | "/" | "%" => Some(5),
        _ => None,
    }
}

struct Parser<'t> {
    /// The tokens that are left, in reverse order, so that `pop` gives the next one.
    tokens: Vec<Token<'t>>,
    depth: usize,
}

impl Parser<'_> {
    /// Consumes the next token if it is this symbol, and returns whether it was.
    fn take(&mut self, symbol: &'static str) -> bool {
        self.tokens
            .pop_if(|next| *next == Token::Symbol(symbol))
            .is_some()
    }

    fn expect(&mut self, symbol: &'static str) -> Outcome<()> {
        if self.take(symbol) {
            Ok(())
        } else {
            Err(MALFORMED)
        }
    }

    /// Runs `parse` one level deeper. Every recursion must go through here: parentheses nest
    /// without making nodes, so the limit on the depth of trees is not enough.
    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Outcome<Node>) -> Outcome<Node> {
        if self.depth == MAX_DEPTH {
            return Err(TOO_DEEP);
        }
        self.depth += 1;
        let node = parse(self);
        self.depth -= 1;
        node
    }

    fn expression(&mut self) -> Outcome<Node> {
        self.nested(|parser| {
            let condition = parser.binary(0)?;
            if !parser.take("?") {
                return Ok(condition);
            }
            let then = parser.binary(0)?;
            parser.expect(":")?;
            let otherwise = parser.expression()?;
            Node::new(Kind::Conditional {
                condition,
                then,
                otherwise,
            })
        })
    }

    /// Parses operands joined by operators that bind more tightly than `floor`.
    fn binary(&mut self, floor: u8) -> Outcome<Node> {
        let mut left = self.unary()?;
        while let Some(&Token::Symbol(operator)) = self.tokens.last()
            && let Some(level) = precedence(operator)
            && level > floor
        {
            left = if matches!(operator, "||" | "&&") {
                let mut terms = vec![left];
                while self.take(operator) {
                    terms.push(self.nested(|parser| parser.binary(level))?);
                }
                Node::new(Kind::Logic {
                    decisive: operator == "||",
                    terms,
                })?
            } else {
                self.tokens.pop();
                let right = self.nested(|parser| parser.binary(level))?;
                Node::new(Kind::Binary {
                    operator,
                    left,
                    right,
                })?
            };
        }
        Ok(left)
    }

    /// Parses an operand, with any `!` or `-` before it and any fields, calls or indices after it.
    fn unary(&mut self) -> Outcome<Node> {
        let is_signed_int = matches!(self.tokens[..], [.., Token::Digits(_), Token::Symbol("-")]);
        for operator in ["!", "-"] {
            if !is_signed_int && self.take(operator) {
                return Node::new(Kind::Call {
                    name: operator.into(),
                    arguments: vec![self.nested(Self::unary)?],
                });
            }
        }
        let mut operand = self.primary()?;
        loop {
            operand = if self.take(".") {
                self.member(operand)?
            } else if self.take("[") {
                self.index(operand)?
            } else {
                return Ok(operand);
            };
        }
    }

    /// Parses what follows `operand[`.
    fn index(&mut self, operand: Node) -> Outcome<Node> {
        let Element {
            value: index,
            optional,
        } = self.element()?;
        self.expect("]")?;
        Node::new(Kind::Index {
            operand,
            index,
            optional,
        })
    }

    /// Parses what follows `operand.`, which is a field or a call.
    fn member(&mut self, operand: Node) -> Outcome<Node> {
        let optional = self.take("?");
        let Some(Token::Name(name)) = self.tokens.pop() else {
            return Err(MALFORMED);
        };
        if optional || !self.take("(") {
            return Node::new(Kind::Select {
                operand,
                field: name.to_owned(),
                optional,
            });
        }
        let arguments = self.sequence(")", Self::expression)?;
        if let Kind::Variable(namespace) = &*operand.kind
            && functions::is_namespaced(namespace, name)
        {
            let name = format!("{namespace}.{name}");
            return Node::new(Kind::Call { name, arguments });
        }
        Node::new(Kind::method_call(name, operand, arguments)?)
    }

    /// Parses a literal, a variable, a function call or an expression in parentheses.
    fn primary(&mut self) -> Outcome<Node> {
        // A leading dot says only that a name is not relative to a container, and rules have none.
        if matches!(self.tokens[..], [.., Token::Name(_), Token::Symbol(".")]) {
            self.tokens.pop();
        }
        let sign = if self.take("-") { -1 } else { 1 };
        let kind = match self.tokens.pop().ok_or(MALFORMED)? {
            Token::Literal(literal) => Kind::Literal(literal),
            Token::Digits(digits) => {
                let value = i64::try_from(sign * i128::from(digits)).or(Err(BAD_NUMBER))?;
                Kind::Literal(Literal::Int(value))
            }
            Token::Name(name) if self.take("(") => {
                let arguments = self.sequence(")", Self::expression)?;
                Kind::function_call(name, arguments)?
            }
            Token::Name(name) => Kind::Variable(name.to_owned()),
            Token::Symbol("[") => Kind::List(self.sequence("]", Self::element)?),
            Token::Symbol("{") => Kind::Map(self.sequence("}", Self::entry)?),
            Token::Symbol("(") => {
                let inner = self.expression()?;
                self.expect(")")?;
                return Ok(inner);
            }
            Token::Symbol(_) => return Err(MALFORMED),
        };
        Node::new(kind)
    }

    fn element(&mut self) -> Outcome<Element> {
        let optional = self.take("?");
        let value = self.expression()?;
        Ok(Element { value, optional })
    }

    /// Parses `key: value` in a map literal. A `?` before the key makes the value optional.
    fn entry(&mut self) -> Outcome<(Node, Element)> {
        let optional = self.take("?");
        let key = self.expression()?;
        self.expect(":")?;
        let value = self.expression()?;
        Ok((key, Element { value, optional }))
    }

    /// Parses items that are separated by commas, up to and including `close`.
    fn sequence<T>(
        &mut self,
        close: &'static str,
        item: fn(&mut Self) -> Outcome<T>,
    ) -> Outcome<Vec<T>> {
        let mut items = Vec::new();
        // The grammar allows a comma with nothing before it.
        if close != ")" && self.take(",") {
            self.expect(close)?;
            return Ok(items);
        }
        while !self.take(close) {
            items.push(item(self)?);
            if !self.take(",") {
                self.expect(close)?;
                break;
            }
        }
        Ok(items)
    }
}

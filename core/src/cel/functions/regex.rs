//! Regular expressions in Go's dialect. They run on a plain NFA, whose worst case is known before it starts.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use regex_automata::nfa::thompson;
use regex_automata::nfa::thompson::WhichCaptures;
use regex_automata::nfa::thompson::pikevm::{Cache, PikeVM};
use regex_automata::util::syntax;
use regex_automata::{Input, Span};
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind, Repetition};

use super::Answer;
use super::strings::limit;
use crate::cel::lexer::{take, take_char, take_while};
use crate::cel::value::Value;
use crate::cel::value::Value::{Bool, Int, String as Str};
use crate::cel::{Budget, Outcome, Unevaluable};

/// The longest real patterns, for IPv6 addresses, have about a thousand.
const MAX_PATTERN_BYTES: usize = 4096;

/// Compiling recurses over groups, classes and repetitions.
const MAX_NESTING: u32 = 32;

/// Room for several thousand states, such as `.{1,253}` needs.
const MAX_COMPILED_BYTES: usize = 512 * 1024;

/// The cache starts afresh beyond this size.
const MAX_CACHED_BYTES: usize = 8 * 1024 * 1024;

/// What compiling costs however short the pattern is.
const STEPS_PER_COMPILATION: usize = 2000;

/// Parsing builds two trees, with up to a node for each byte.
const STEPS_PER_PATTERN_BYTE: usize = 16;

/// A Unicode class has hundreds of ranges to merge and encode.
const STEPS_PER_WIDE_CLASS: usize = 2000;

/// To ignore case, the compiler may visit each code point of a class.
const STEPS_PER_FOLDED_WIDE_CLASS: usize = 200_000;

/// Room for a pattern of a hundred states on the largest string.
const STEPS_PER_SCHEMA_PATTERN: u64 = 20_000_000;

const UNSUPPORTED: Unevaluable =
    Unevaluable::Failed("a regular expression is malformed, too large or not supported");

/// A pattern, and the characters beyond ASCII that it is compiled for.
type Key = (String, Vec<char>);

#[derive(Default)]
struct Compiled {
    by_pattern: BTreeMap<Key, Option<(PikeVM, Cache)>>,
    bytes: usize,
}

thread_local! {
    /// Shared by all rules, so that its size has one bound however many schemas there are.
    static COMPILED: RefCell<Compiled> = RefCell::default();
}

pub fn call<'a>(name: &str, arguments: &[Value<'a>], budget: &mut Budget) -> Answer<'a> {
    let [Str(text), Str(pattern), rest @ ..] = arguments else {
        return Ok(None);
    };
    let mut find = |most| find(text, pattern, most, budget);
    let texts = |spans: Vec<Span>| {
        spans
            .into_iter()
            .map(|span| Value::string(text.get(span.range()).unwrap_or("")))
    };
    Ok(Some(match (name, rest) {
        ("matches", []) => Bool(!find(1)?.is_empty()),
        ("find", []) => texts(find(1)?).next().unwrap_or(Value::string("")),
        ("findAll", []) => Value::list(texts(find(usize::MAX)?).collect())?,
        ("findAll", [Int(most)]) => Value::list(texts(find(limit(*most))?).collect())?,
        _ => return Ok(None),
    }))
}

/// For a schema's `pattern`.
pub fn pattern_matches(pattern: &str, text: &str) -> Result<bool, Unevaluable> {
    Ok(!find(text, pattern, 1, &mut Budget::new(STEPS_PER_SCHEMA_PATTERN))?.is_empty())
}

fn find(text: &str, pattern: &str, most: usize, budget: &mut Budget) -> Outcome<Vec<Span>> {
    COMPILED.with_borrow_mut(|compiled| {
        let (regex, cache) = compiled.get(pattern, foreign_letters(text, budget)?, budget)?;
        let (mut spans, mut from) = (Vec::<Span>::new(), 0);
        while spans.len() < most && from <= text.len() {
            // At worst, each search visits every state at every byte that is left.
            budget.spend(2)?;
            budget.spend_bytes(
                regex
                    .get_nfa()
                    .states()
                    .len()
                    .saturating_mul(text.len() - from + 1),
            )?;
            let Some(found) = regex.find(cache, Input::new(text).range(from..)) else {
                break;
            };
            // Go skips an empty match that touches the one before it.
            if !found.is_empty() || spans.last().is_none_or(|last| last.end != found.start()) {
                spans.push(found.span());
            }
            from = found.end();
            if found.is_empty() {
                from += text
                    .get(from..)
                    .and_then(|rest| rest.chars().next())
                    .map_or(1, char::len_utf8);
            }
        }
        Ok(spans)
    })
}

impl Compiled {
    fn get(
        &mut self,
        pattern: &str,
        letters: Vec<char>,
        budget: &mut Budget,
    ) -> Outcome<&mut (PikeVM, Cache)> {
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(UNSUPPORTED);
        }
        let key = (pattern.to_owned(), letters);
        if !self.by_pattern.contains_key(&key) {
            budget.spend(STEPS_PER_COMPILATION + compilation_steps(pattern))?;
            let regex = translate(pattern).and_then(|translated| compile(&translated, &key.1));
            let bytes = regex.as_ref().map_or(MAX_COMPILED_BYTES, |(regex, cache)| {
                size_of::<(PikeVM, Cache)>()
                    + pattern.len()
                    + size_of_val(&key.1[..])
                    + regex.get_nfa().memory_usage()
                    + cache.memory_usage()
            });
            budget.spend_bytes(bytes)?;
            if self.bytes > MAX_CACHED_BYTES {
                *self = Self::default();
            }
            self.bytes += bytes;
            self.by_pattern.insert(key.clone(), regex);
        }
        self.by_pattern
            .get_mut(&key)
            .and_then(Option::as_mut)
            .ok_or(UNSUPPORTED)
    }
}

/// An estimate from above of the work that the size of the result does not show.
fn compilation_steps(pattern: &str) -> usize {
    let markers = ["\\p", "\\P", "\\x{", "\\D", "\\S", "\\W", "[:^"];
    let wide_classes = markers
        .iter()
        .map(|marker| pattern.matches(marker).count())
        .sum::<usize>()
        + pattern.chars().filter(|c| !c.is_ascii()).count();
    let ignores_case = pattern
        .split("(?")
        .skip(1)
        .any(|mut flags| take_while(&mut flags, char::is_alphabetic).contains('i'));
    STEPS_PER_PATTERN_BYTE * pattern.len()
        + wide_classes
            * if ignores_case {
                STEPS_PER_FOLDED_WIDE_CLASS
            } else {
                STEPS_PER_WIDE_CLASS
            }
}

/// Sorted, and each once.
fn foreign_letters(text: &str, budget: &mut Budget) -> Outcome<Vec<char>> {
    if text.is_ascii() {
        return Ok(Vec::new());
    }
    budget.spend(text.len())?;
    Ok(BTreeSet::from_iter(text.chars().filter(|c| !c.is_ascii()))
        .into_iter()
        .collect())
}

/// Cuts each class down to the ranges that a text of ASCII and these letters can meet. `\p{L}` has hundreds of others,
/// and a counted repetition would copy them all each time.
fn narrow(hir: Hir, letters: &[char]) -> Hir {
    let each = |parts: Vec<Hir>| {
        parts
            .into_iter()
            .map(|part| narrow(part, letters))
            .collect()
    };
    match hir.into_kind() {
        HirKind::Class(Class::Unicode(class)) => {
            let ranges = class.iter().flat_map(|range| {
                let inside = &letters[letters.partition_point(|c| *c < range.start())
                    ..letters.partition_point(|c| *c <= range.end())];
                let ascii = range
                    .start()
                    .is_ascii()
                    .then(|| (range.start(), range.end().min('\x7f')));
                ascii
                    .into_iter()
                    .chain(inside.first().copied().zip(inside.last().copied()))
            });
            Hir::class(Class::Unicode(ClassUnicode::new(
                ranges.map(|(start, end)| ClassUnicodeRange::new(start, end)),
            )))
        }
        HirKind::Repetition(repetition) => Hir::repetition(Repetition {
            sub: narrow(*repetition.sub, letters).into(),
            ..repetition
        }),
        HirKind::Capture(group) => narrow(*group.sub, letters),
        HirKind::Concat(parts) => Hir::concat(each(parts)),
        HirKind::Alternation(parts) => Hir::alternation(each(parts)),
        HirKind::Class(class) => Hir::class(class),
        HirKind::Literal(literal) => Hir::literal(literal.0),
        HirKind::Look(look) => Hir::look(look),
        HirKind::Empty => Hir::empty(),
    }
}

fn compile(pattern: &str, letters: &[char]) -> Option<(PikeVM, Cache)> {
    let hir = syntax::parse_with(pattern, &syntax::Config::new().nest_limit(MAX_NESTING)).ok()?;
    let config = thompson::Config::new()
        .nfa_size_limit(Some(MAX_COMPILED_BYTES))
        .which_captures(WhichCaptures::Implicit);
    let nfa = thompson::Compiler::new()
        .configure(config)
        .build_from_hir(&narrow(hir, letters))
        .ok()?;
    let regex = PikeVM::new_from_nfa(nfa).ok()?;
    let cache = regex.create_cache();
    Some((regex, cache))
}

/// Rewrites what the two dialects read differently: Go's `\d`, `\s`, `\w` and `\b` know only ASCII, its classes
/// have no operators and do not nest, and a brace that starts no count is a literal.
fn translate(mut rest: &str) -> Option<String> {
    let (mut out, mut in_class) = (String::new(), false);
    while let Some(c) = take_char(&mut rest) {
        match c {
            '\\' => out.push_str(&translate_escape(&mut rest)?),
            '[' if !in_class => {
                in_class = true;
                out.push_str(if take(&mut rest, "^") { "[^" } else { "[" });
                if take(&mut rest, "]") {
                    out.push_str("\\]");
                }
            }
            '[' if rest.starts_with(':') => {
                let (name, after) = rest.split_once(":]")?;
                if !name
                    .chars()
                    .all(|c| c.is_ascii_lowercase() || c == ':' || c == '^')
                {
                    return None;
                }
                out.extend(["[", name, ":]"]);
                rest = after;
            }
            '[' | '&' | '~' if in_class => out.extend(['\\', c]),
            '-' if in_class && rest.starts_with('-') => return None,
            '{' if !starts_with_count(rest) => out.push_str("\\{"),
            _ => {
                in_class &= c != ']';
                out.push(c);
            }
        }
    }
    Some(out)
}

fn starts_with_count(mut rest: &str) -> bool {
    let count = take_while(&mut rest, |c| c.is_ascii_digit() || c == ',');
    let is_padded = count
        .split(',')
        .any(|number| number.len() > 1 && number.starts_with('0'));
    count.starts_with(|c: char| c.is_ascii_digit()) && !is_padded && rest.starts_with('}')
}

fn translate_escape(rest: &mut &str) -> Option<String> {
    Some(match take_char(rest)? {
        'd' => "[0-9]".into(),
        'D' => "[^0-9]".into(),
        'w' => "[0-9A-Za-z_]".into(),
        'W' => "[^0-9A-Za-z_]".into(),
        's' => r"[\t\n\f\r ]".into(),
        'S' => r"[^\t\n\f\r ]".into(),
        'b' => r"(?-u:\b)".into(),
        c @ ('p' | 'P' | 'x') if rest.starts_with('{') => {
            format!("\\{c}{}", take_while(rest, |c| c != '}'))
        }
        c @ ('p' | 'P' | 'x' | 'A' | 'z' | 'a' | 'f' | 'n' | 'r' | 't' | 'v') => format!("\\{c}"),
        c if c.is_ascii() && !c.is_ascii_alphanumeric() => format!("\\x{:02x}", u32::from(c)),
        _ => return None,
    })
}

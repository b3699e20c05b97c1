//! Regular expressions in Go's dialect. They run on a plain NFA, whose worst case is known before
//! it starts.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use regex_automata::nfa::thompson;
use regex_automata::nfa::thompson::WhichCaptures;
use regex_automata::nfa::thompson::pikevm::{Cache, PikeVM};
use regex_automata::util::syntax;
use regex_automata::{Input, Span};
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind, Repetition};

use super::Answer;
use super::go_regex::translate;
use super::strings::limit;
use crate::cel::lexer::take_while;
use crate::cel::value::Value;
use crate::cel::value::Value::{Bool, Int, String as Str};
use crate::cel::{Budget, Outcome, Unevaluable};

/// The length of the longest pattern. The longest real ones, for IPv6 addresses, have about a
/// thousand bytes.
const MAX_PATTERN_BYTES: usize = 4096;

/// How deeply a pattern may nest. Compiling recurses over groups, classes and repetitions.
const MAX_NESTING: u32 = 32;

/// The size of the largest NFA. It has room for several thousand states, such as `.{1,253}` needs.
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

/// The budget for a schema's `pattern`, enough for a hundred states on the largest string.
const STEPS_PER_SCHEMA_PATTERN: u64 = 20_000_000;

const UNSUPPORTED: Unevaluable =
    Unevaluable::Failed("a regular expression is malformed, too large or not supported");

/// A pattern, and the characters beyond ASCII that it is compiled for.
type Key = (String, Vec<char>);

/// A cache of compiled patterns. One that does not compile is remembered as `None`.
#[derive(Default)]
struct PatternCache {
    by_pattern: BTreeMap<Key, Option<(PikeVM, Cache)>>,
    bytes: usize,
}

thread_local! {
    /// Shared by all rules, so that its size has one bound however many schemas there are.
    static PATTERN_CACHE: RefCell<PatternCache> = RefCell::default();
}

/// Calls `matches`, `find` or `findAll`, if one of them takes these arguments.
pub fn call<'a>(name: &str, arguments: &[Value<'a>], budget: &mut Budget) -> Answer<'a> {
    let [Str(text), Str(pattern), rest @ ..] = arguments else {
        return Ok(None);
    };
    Ok(Some(match (name, rest) {
        ("matches", []) => Bool(!find(text, pattern, 1, budget)?.is_empty()),
        ("find", []) => match find(text, pattern, 1, budget)?.first() {
            Some(span) => matched_text(text, span),
            None => Value::string(""),
        },
        ("findAll", []) => find_all(text, pattern, usize::MAX, budget)?,
        ("findAll", [Int(max_count)]) => find_all(text, pattern, limit(*max_count), budget)?,
        _ => return Ok(None),
    }))
}

/// Whether a schema's `pattern` matches anywhere in `text`. Fails if the pattern is malformed, not
/// supported or too costly.
pub fn pattern_matches(pattern: &str, text: &str) -> Result<bool, Unevaluable> {
    let mut budget = Budget::new(STEPS_PER_SCHEMA_PATTERN);
    let spans = find(text, pattern, 1, &mut budget)?;
    Ok(!spans.is_empty())
}

fn matched_text<'a>(text: &str, span: &Span) -> Value<'a> {
    Value::string(text.get(span.range()).unwrap_or(""))
}

fn find_all<'a>(
    text: &str,
    pattern: &str,
    max_count: usize,
    budget: &mut Budget,
) -> Outcome<Value<'a>> {
    let spans = find(text, pattern, max_count, budget)?;
    Value::list(spans.iter().map(|span| matched_text(text, span)).collect())
}

/// Finds the first `max_count` matches of `pattern` that do not overlap.
fn find(text: &str, pattern: &str, max_count: usize, budget: &mut Budget) -> Outcome<Vec<Span>> {
    PATTERN_CACHE.with_borrow_mut(|compiled| {
        let letters = non_ascii_chars(text, budget)?;
        let (regex, cache) = compiled.get(pattern, letters, budget)?;
        let state_count = regex.get_nfa().states().len();
        let mut spans: Vec<Span> = Vec::new();
        let mut from = 0;
        while spans.len() < max_count && from <= text.len() {
            // At worst, each search visits every state at every byte that is left.
            budget.spend(2)?;
            budget.spend_bytes(state_count.saturating_mul(text.len() - from + 1))?;
            let Some(found) = regex.find(cache, Input::new(text).range(from..)) else {
                break;
            };
            // Go skips an empty match that touches the one before it.
            if !found.is_empty() || spans.last().is_none_or(|last| last.end != found.start()) {
                spans.push(found.span());
            }
            from = found.end();
            if found.is_empty() {
                let next_char = text.get(from..).and_then(|rest| rest.chars().next());
                from += next_char.map_or(1, char::len_utf8);
            }
        }
        Ok(spans)
    })
}

impl PatternCache {
    /// Returns the NFA of `pattern` for a text with these letters, compiling it if it is not
    /// cached.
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
            let bytes = match &regex {
                Some((regex, cache)) => {
                    size_of::<(PikeVM, Cache)>()
                        + pattern.len()
                        + size_of_val(&key.1[..])
                        + regex.get_nfa().memory_usage()
                        + cache.memory_usage()
                }
                None => MAX_COMPILED_BYTES,
            };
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

/// An upper estimate of the work of compiling that the size of the result does not show.
fn compilation_steps(pattern: &str) -> usize {
    let markers = ["\\p", "\\P", "\\x{", "\\D", "\\S", "\\W", "[:^"];
    let marked_classes: usize = markers
        .iter()
        .map(|marker| pattern.matches(marker).count())
        .sum();
    let wide_classes = marked_classes + pattern.chars().filter(|c| !c.is_ascii()).count();
    let ignores_case = pattern
        .split("(?")
        .skip(1)
        .any(|mut flags| take_while(&mut flags, char::is_alphabetic).contains('i'));
    let steps_per_class = if ignores_case {
        STEPS_PER_FOLDED_WIDE_CLASS
    } else {
        STEPS_PER_WIDE_CLASS
    };
    STEPS_PER_PATTERN_BYTE * pattern.len() + wide_classes * steps_per_class
}

/// The characters of `text` that are not ASCII, sorted and without repeats.
fn non_ascii_chars(text: &str, budget: &mut Budget) -> Outcome<Vec<char>> {
    if text.is_ascii() {
        return Ok(Vec::new());
    }
    budget.spend(text.len())?;
    let distinct: BTreeSet<char> = text.chars().filter(|c| !c.is_ascii()).collect();
    Ok(distinct.into_iter().collect())
}

/// Cuts each class down to the ranges that a text of ASCII and these letters can meet. `\p{L}` has
/// hundreds of others, and a counted repetition would copy them all each time.
fn narrow(hir: Hir, letters: &[char]) -> Hir {
    let narrow_all = |parts: Vec<Hir>| {
        parts
            .into_iter()
            .map(|part| narrow(part, letters))
            .collect()
    };
    match hir.into_kind() {
        HirKind::Class(Class::Unicode(class)) => {
            Hir::class(Class::Unicode(narrow_class(&class, letters)))
        }
        HirKind::Repetition(repetition) => Hir::repetition(Repetition {
            sub: narrow(*repetition.sub, letters).into(),
            ..repetition
        }),
        HirKind::Capture(group) => narrow(*group.sub, letters),
        HirKind::Concat(parts) => Hir::concat(narrow_all(parts)),
        HirKind::Alternation(parts) => Hir::alternation(narrow_all(parts)),
        HirKind::Class(class) => Hir::class(class),
        HirKind::Literal(literal) => Hir::literal(literal.0),
        HirKind::Look(look) => Hir::look(look),
        HirKind::Empty => Hir::empty(),
    }
}

/// Keeps, of each range, its ASCII part and the span of the sorted `letters` that lie in it.
fn narrow_class(class: &ClassUnicode, letters: &[char]) -> ClassUnicode {
    let mut ranges = Vec::new();
    for range in class.iter() {
        if range.start().is_ascii() {
            ranges.push(ClassUnicodeRange::new(
                range.start(),
                range.end().min('\x7f'),
            ));
        }
        let start = letters.partition_point(|c| *c < range.start());
        let end = letters.partition_point(|c| *c <= range.end());
        if start < end {
            ranges.push(ClassUnicodeRange::new(letters[start], letters[end - 1]));
        }
    }
    ClassUnicode::new(ranges)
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

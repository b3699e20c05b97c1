//! Reads the block style that generators write, several times faster than libyaml.
//!
//! It gives up on anything else: anchors, tags, filled flow collections, odd characters, and every fault. libyaml then
//! reads the document, so only what this accepts must agree with it.

use serde_json::{Map, Value};

use super::block_scalars::{Cursor, Line};
use super::scalar::{self, Scalar};
use super::yaml::Role;
use super::{Lines, MAX_NESTING, MAX_OBJECT_BYTES};

/// libyaml looks no further than 1,024 characters for a key's colon.
const MAX_KEY_BYTES: usize = 1000;

/// `text` ends with a line break.
pub fn document(text: &str, first_line: usize) -> Option<(Value, Lines)> {
    if !has_only_plain_characters(text) {
        return None;
    }
    let mut reader = Reader { cursor: Cursor::new(text), counted: (0, first_line), object_start: 0 };
    reader.cursor.skip_blank_lines();
    reader.cursor.indent()?;
    let mut lines = Lines { line: reader.line(), items: Vec::new() };
    let value = reader.node(0, 0, Role::Object(&mut lines))?;
    (value.is_object() && reader.cursor.indent().is_none()).then_some((value, lines))
}

/// No control character, and none that libyaml takes for a line break or a byte-order mark.
fn has_only_plain_characters(text: &str) -> bool {
    const ONES: u64 = u64::MAX / 255;
    let (words, rest) = text.as_bytes().as_chunks();
    // The top bit of each byte that is not between a space and a tilde. A carry can only add to them.
    let is_printable =
        |word: u64| (word | word.wrapping_sub(ONES * 0x20) | word.wrapping_add(ONES)) & (ONES * 0x80) == 0;
    let others = words.iter().filter(|word| !is_printable(u64::from_le_bytes(**word))).flatten().chain(rest);
    let mut is_ascii = true;
    for byte in others.filter(|byte| !matches!(byte, b' '..=b'~' | b'\n' | b'\t')) {
        if byte.is_ascii() {
            return false;
        }
        is_ascii = false;
    }
    is_ascii
        || !text.contains(|c| {
            matches!(c, '\u{80}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
        })
}

/// After each node, the cursor is at the first character of the next line that holds anything.
struct Reader<'a> {
    cursor: Cursor<'a>,
    /// An offset, and its line.
    counted: (usize, usize),
    object_start: usize,
}

impl Reader<'_> {
    fn line(&mut self) -> usize {
        let (offset, line) = self.counted;
        self.counted = (self.cursor.offset(), line + self.cursor.breaks_since(offset));
        self.counted.1
    }

    /// One that may be a collection. The later lines of a scalar are indented by at least `least`.
    fn node(&mut self, least: usize, depth: usize, role: Role) -> Option<Value> {
        if matches!(role, Role::Object(_)) {
            self.object_start = self.cursor.offset();
        }
        let (start, column) = (self.cursor, self.cursor.indent()?);
        if self.cursor.is_at_dash() {
            return self.sequence(column, depth + 1, role);
        }
        let key = self.key();
        if let Some(key) = key {
            return self.mapping(key, column, depth + 1, role);
        }
        self.cursor = start;
        self.leaf(least, depth)
    }

    /// Leaves the cursor after the colon.
    fn key(&mut self) -> Option<String> {
        let start = self.cursor.offset();
        let key = match self.cursor.peek() {
            b'"' | b'\'' => self.cursor.quoted().filter(|_| self.cursor.breaks_since(start) == 0)?,
            _ => {
                let (text, Line::Colon) = self.cursor.plain_start()? else { return None };
                // It would end the document, or merge.
                if text.starts_with("...") || text == "<<" {
                    return None;
                }
                scalar::typed(text).map_or_else(|| Some(text.to_owned()), |typed| typed.into_key().ok())?
            }
        };
        (self.cursor.offset() - start < MAX_KEY_BYTES && self.cursor.take_colon()).then_some(key)
    }

    fn has_room(&self, depth: usize) -> Option<()> {
        (depth <= MAX_NESTING && self.cursor.offset() - self.object_start < MAX_OBJECT_BYTES).then_some(())
    }

    fn mapping(&mut self, mut key: String, column: usize, depth: usize, mut role: Role) -> Option<Value> {
        let mut map = Map::new();
        loop {
            self.has_room(depth)?;
            let role = match &mut role {
                Role::Object(lines) if key == "items" => Role::Items(&mut lines.items),
                _ => Role::Field,
            };
            let value = if !self.cursor.end_line() {
                self.leaf(column + 1, depth)?
            } else if self.cursor.indent() > Some(column)
                || self.cursor.indent() == Some(column) && self.cursor.is_at_dash()
            {
                self.node(column + 1, depth, role)?
            } else {
                Value::Null
            };
            // A repeated key may be a fault.
            if map.insert(key, value).is_some() {
                return None;
            }
            if self.cursor.indent() != Some(column) {
                return (self.cursor.indent() < Some(column)).then_some(Value::Object(map));
            }
            key = self.key()?;
        }
    }

    fn sequence(&mut self, column: usize, depth: usize, mut role: Role) -> Option<Value> {
        let mut items = Vec::new();
        while self.cursor.indent() == Some(column) && self.cursor.is_at_dash() {
            self.has_room(depth)?;
            self.cursor.advance(1);
            self.cursor.end_line();
            // An empty item has no place of its own.
            self.cursor.indent().filter(|indent| *indent > column)?;
            let role = match &mut role {
                Role::Items(lines) => Role::Object(lines.push_mut(Lines { line: self.line(), items: Vec::new() })),
                _ => Role::Field,
            };
            items.push(self.node(column + 1, depth, role)?);
        }
        (self.cursor.indent() <= Some(column)).then_some(Value::Array(items))
    }

    fn leaf(&mut self, least: usize, depth: usize) -> Option<Value> {
        let cursor = &mut self.cursor;
        let value = match cursor.peek() {
            b'|' | b'>' => return cursor.literal_or_folded(least).map(Value::String),
            b'"' | b'\'' => Value::String(cursor.quoted()?),
            b'{' if depth < MAX_NESTING && cursor.take("{}") => Value::Object(Map::new()),
            b'[' if depth < MAX_NESTING && cursor.take("[]") => Value::Array(Vec::new()),
            _ => {
                let text = cursor.plain(least)?;
                return scalar::typed(&text).unwrap_or(Scalar::Text(text)).into_value().ok();
            }
        };
        cursor.end_line().then_some(value)
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::super::yaml::by_libyaml;
    use super::*;

    /// Returns whether it was read here.
    fn agrees(text: &str) -> bool {
        let Some(ours) = document(text, 1) else { return false };
        assert_eq!(format!("{:?}", Ok::<_, ()>(ours)), format!("{:?}", by_libyaml(text, 1)), "in:\n{text}");
        true
    }

    const SAMPLE: &str = "# note\nkind: List\nitems:\n- a: 1\n  'b c': \"x\\n\\\n    \\ y\\u00e9\n\n    z \"\n  d: |-\n    one\n\n     two\n    \ttab\n\
        -\n  items:\n    - e: it's a:b  # c\n      f: plain\n        - more\n\n        é\n  g: >\n    fold\n    ed\n\n      kept\n    end\n\n\
        h:\n  - - 0x1f\n    - {}\n  - []\n  - 'it''s\n    on'\n  - |+\n    kept\n\ntrue:\n  -5\nk:\n";

    #[test]
    fn what_it_reads_is_what_libyaml_reads() {
        assert!(agrees(SAMPLE));
        let pieces: Vec<_> = "\n§\n\n§ §  §\n  §\n    §- §-§:§: §#§ #§'§\"§\\§|§>§|-§>+§|2§\t§a§1§~§{}§[]§[§,§?§&a §*a§!§%§...§<<§é§\u{85}§\r§\0§items".split('§').collect();
        let (mut rng, mut read) = (Rng::with_seed(1), 0);
        let count = std::env::var("FUZZ_RUNS").map_or(30_000, |count| count.parse().unwrap());
        for _ in 0..count {
            let mut text = SAMPLE.to_owned();
            for _ in 0..rng.usize(1..5) {
                let start = text.floor_char_boundary(rng.usize(..=text.len()));
                let length = [0, 0, 1, 2, 30][rng.usize(..5)];
                let end = text.floor_char_boundary(start + length);
                text.replace_range(start..end, if rng.u8(..4) == 0 { "" } else { pieces[rng.usize(..pieces.len())] });
            }
            read += usize::from(agrees(&(text + "\n")));
        }
        assert!(read > count / 10, "{read}");
    }

    #[test]
    fn it_keeps_the_limit_on_nesting() {
        let nested = |depth: usize, leaf: &str| format!("a:\n{}{leaf}\n", "- ".repeat(depth - 1));
        assert!(agrees(&nested(MAX_NESTING, "x")) && agrees(&nested(MAX_NESTING - 1, "{}")));
        assert!(!agrees(&nested(MAX_NESTING + 1, "x")) && !agrees(&nested(MAX_NESTING, "{}")));
    }
}

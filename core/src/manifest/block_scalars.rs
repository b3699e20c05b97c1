//! The lines and scalars of [`super::block`]. None always means that libyaml must take over.

/// A place in a text that ends with a line break.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    text: &'a str,
    offset: usize,
    line_start: usize,
}

/// What ends one line of a plain scalar.
#[derive(PartialEq)]
pub enum Line {
    Break,
    Colon,
    Comment,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, offset: 0, line_start: 0 }
    }

    pub fn offset(&self) -> usize {
        self.offset
    }

    pub fn breaks_since(&self, offset: usize) -> usize {
        memchr::memchr_iter(b'\n', &self.text.as_bytes()[offset..self.offset]).count()
    }

    /// The column, or none at the end.
    pub fn indent(&self) -> Option<usize> {
        (self.offset < self.text.len()).then(|| self.offset - self.line_start)
    }

    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.offset..]
    }

    /// Zero at the end.
    pub fn peek(&self) -> u8 {
        self.rest().first().copied().unwrap_or(0)
    }

    pub fn advance(&mut self, bytes: usize) {
        self.offset += bytes;
    }

    pub fn take(&mut self, start: &str) -> bool {
        self.rest().starts_with(start.as_bytes()).then(|| self.advance(start.len())).is_some()
    }

    pub fn is_at_dash(&self) -> bool {
        matches!(self.rest(), [b'-', b' ' | b'\n', ..])
    }

    pub fn take_colon(&mut self) -> bool {
        matches!(self.rest(), [b':', b' ' | b'\n', ..]) && self.take(":")
    }

    /// Indentation is half of a large CRD.
    fn skip_spaces(&mut self) {
        while self.rest().first_chunk() == Some(&[b' '; 8]) {
            self.advance(8);
        }
        while self.peek() == b' ' {
            self.advance(1);
        }
    }

    /// Returns the rest of the line, and moves to the start of the next.
    fn next_line(&mut self) -> &'a str {
        let (start, length) = (self.offset, memchr::memchr(b'\n', self.rest()).unwrap_or(self.rest().len()));
        self.offset = self.text.len().min(start + length + 1);
        self.line_start = self.offset;
        &self.text[start..start + length]
    }

    /// From a line break, to the next character that is neither a space nor a break. Returns the empty lines.
    fn skip_breaks(&mut self) -> usize {
        let mut breaks = 0;
        while self.take("\n") {
            (self.line_start, breaks) = (self.offset, breaks + 1);
            self.skip_spaces();
        }
        breaks.max(1) - 1
    }

    pub fn skip_blank_lines(&mut self) {
        self.skip_spaces();
        self.skip_breaks();
        while self.peek() == b'#' {
            self.next_line();
            self.skip_spaces();
            self.skip_breaks();
        }
    }

    /// Skips spaces. If the line holds nothing more, it goes on to one that does, and says so.
    pub fn end_line(&mut self) -> bool {
        let start = self.offset;
        self.skip_spaces();
        (self.peek() == b'\n' || self.peek() == b'#' && self.offset > start).then(|| self.skip_blank_lines()).is_some()
    }

    /// The first line of a plain scalar.
    pub fn plain_start(&mut self) -> Option<(&'a str, Line)> {
        let is_indicator = matches!(
            self.peek(),
            b'?' | b':'
                | b','
                | b'['
                | b']'
                | b'{'
                | b'}'
                | b'#'
                | b'&'
                | b'*'
                | b'!'
                | b'|'
                | b'>'
                | b'%'
                | b'@'
                | b'`'
        );
        if is_indicator || self.is_at_dash() { None } else { self.plain_line() }
    }

    fn plain_line(&mut self) -> Option<(&'a str, Line)> {
        let (rest, mut length) = (self.rest(), 0);
        let end = loop {
            // Letters lie above all four.
            length +=
                rest[length..].iter().position(|byte| *byte <= b':' && matches!(byte, b'\n' | b':' | b'#' | b'\t'))?;
            match rest[length..] {
                [b'\n', ..] => break Line::Break,
                [b':', b' ' | b'\n', ..] => break Line::Colon,
                [b'#', ..] if rest[..length].ends_with(b" ") => break Line::Comment,
                [b'\t', ..] => return None,
                _ => length += 1,
            }
        };
        let text = self.text[self.offset..self.offset + length].trim_ascii_end();
        self.advance(length);
        Some((text, end))
    }

    pub fn plain(&mut self, least: usize) -> Option<String> {
        let (first, mut end) = self.plain_start()?;
        let mut text = first.to_owned();
        while end == Line::Break {
            let empty_lines = self.skip_breaks();
            if self.indent() < Some(least.max(1)) || self.peek() == b'#' {
                break;
            }
            fold(&mut text, empty_lines);
            let line;
            (line, end) = self.plain_line()?;
            text.push_str(line);
        }
        self.skip_blank_lines();
        (end != Line::Colon).then_some(text)
    }

    pub fn quoted(&mut self) -> Option<String> {
        let (quote, mut text) = (self.peek(), String::new());
        self.advance(1);
        loop {
            let is_special = |byte: &u8| *byte == quote || *byte < b' ' || *byte == b'\\' && quote == b'"';
            let run = &self.text[self.offset..self.offset + self.rest().iter().position(is_special)?];
            self.advance(run.len());
            text.push_str(if self.peek() == b'\n' { run.trim_ascii_end() } else { run });
            match *self.rest() {
                [b'\n', ..] => fold(&mut text, self.skip_breaks()),
                [b'\\', b'\n', ..] => {
                    self.advance(1);
                    text.extend(std::iter::repeat_n('\n', self.skip_breaks()));
                }
                [b'\\', ..] => text.push(self.escape()?),
                [b'\t', ..] => return None,
                _ if self.take("''") => text.push('\''),
                _ => {
                    self.advance(1);
                    return Some(text);
                }
            }
            // There `...` would end the document.
            self.indent().filter(|indent| *indent > 0)?;
        }
    }

    fn escape(&mut self) -> Option<char> {
        let (c, length) = match *self.rest().get(1)? {
            b'n' => ('\n', 2),
            b't' => ('\t', 2),
            b'r' => ('\r', 2),
            byte @ (b'"' | b'\\' | b' ') => (byte.into(), 2),
            b'u' => {
                let digits =
                    self.text.get(self.offset + 2..self.offset + 6).filter(|digits| !digits.starts_with('+'))?;
                (char::from_u32(u32::from_str_radix(digits, 16).ok()?)?, 6)
            }
            _ => return None,
        };
        self.advance(length);
        Some(c)
    }

    pub fn literal_or_folded(&mut self, least: usize) -> Option<String> {
        let (style, chomping) = self.next_line().split_at(1);
        let mut first = *self;
        first.skip_spaces();
        let indent =
            first.indent().filter(|indent| *indent >= least.max(1) && !matches!(first.peek(), b'\n' | b'\t'))?;
        let (mut text, mut breaks, mut is_foldable) = (String::new(), 0, false);
        loop {
            self.skip_spaces();
            let Some(spaces) = self.indent() else { break };
            if spaces <= indent && self.peek() == b'\n' {
                self.next_line();
                breaks += 1;
                continue;
            } else if spaces < indent {
                break;
            }
            self.offset = self.line_start + indent;
            let line = self.next_line();
            let was_foldable = std::mem::replace(&mut is_foldable, style == ">" && !line.starts_with([' ', '\t']));
            if was_foldable && is_foldable {
                fold(&mut text, breaks - 1);
            } else {
                text.extend(std::iter::repeat_n('\n', breaks));
            }
            text.push_str(line);
            breaks = 1;
        }
        match chomping.trim_end_matches(' ') {
            "-" => {}
            "" => text.push('\n'),
            "+" => text.extend(std::iter::repeat_n('\n', breaks)),
            _ => return None,
        }
        self.skip_blank_lines();
        Some(text)
    }
}

/// One line break is a space, and each further one is kept.
fn fold(text: &mut String, empty_lines: usize) {
    if empty_lines == 0 { text.push(' ') } else { text.extend(std::iter::repeat_n('\n', empty_lines)) }
}

//! A safe face for libyaml's event parser.
//!
//! kubectl's parser is a port of libyaml, so the two agree on syntax where YAML 1.2 parsers do not.
//! `serde_yaml` runs the same code but hides a scalar's style and position.

#![allow(unsafe_code, reason = "libyaml has a C interface")]

use std::ffi::CStr;
use std::mem::MaybeUninit;

use libyaml_rs as sys;

/// One step of the parser through a YAML text.
pub enum Event {
    /// The start of the stream or of a document, or the end of a document.
    Boundary,
    /// The end of the text.
    StreamEnd,
    /// `*name`, which repeats the node that has this anchor.
    Alias(String),
    /// A scalar, whose type is not settled yet.
    Scalar {
        /// Its anchor, as in `&name`.
        anchor: Option<String>,
        /// Its tag, written out in full.
        tag: Option<String>,
        /// Whether it is neither quoted nor a block.
        plain: bool,
        /// Its text, with escapes resolved.
        text: String,
    },
    /// The start of a sequence, with its anchor if it has one.
    SequenceStart(Option<String>),
    /// The start of a mapping, with its anchor if it has one.
    MappingStart(Option<String>),
    /// The end of the innermost sequence or mapping.
    CollectionEnd,
}

/// Why the text is not YAML.
pub struct SyntaxError {
    /// The line to mend, counted from 0.
    pub line: usize,
    /// What libyaml says is wrong.
    pub message: String,
}

/// Parses one text into events.
pub struct Parser<'a> {
    // Boxed, because libyaml keeps a pointer to it.
    raw: Box<MaybeUninit<sys::yaml_parser_t>>,
    text: &'a str,
}

impl<'a> Parser<'a> {
    /// Starts at the beginning of `text`.
    pub fn new(text: &'a str) -> Self {
        let mut raw = Box::new_uninit();
        // SAFETY: `raw` is writable and does not move, and `text` outlives it. Initialising fails
        // only by aborting.
        unsafe {
            let _ = sys::yaml_parser_initialize(raw.as_mut_ptr());
            sys::yaml_parser_set_input_string(raw.as_mut_ptr(), text.as_ptr(), text.len() as u64);
        }
        Self { raw, text }
    }

    /// Parses the next event, and returns it with its line, counted from 0.
    pub fn next(&mut self) -> Result<(Event, usize), SyntaxError> {
        let mut slot = MaybeUninit::<sys::yaml_event_t>::uninit();
        // SAFETY: the parser is initialised. On success so is the event, whose type says which
        // union member is set; its strings are copied before it is deleted.
        unsafe {
            if sys::yaml_parser_parse(self.raw.as_mut_ptr(), slot.as_mut_ptr()).fail {
                return Err(self.error());
            }
            let raw = slot.assume_init_ref();
            let event = match raw.type_ {
                sys::YAML_STREAM_START_EVENT
                | sys::YAML_DOCUMENT_START_EVENT
                | sys::YAML_DOCUMENT_END_EVENT => Event::Boundary,
                sys::YAML_ALIAS_EVENT => {
                    Event::Alias(copy(raw.data.alias.anchor).unwrap_or_default())
                }
                sys::YAML_SCALAR_EVENT => {
                    let scalar = &raw.data.scalar;
                    let bytes = std::slice::from_raw_parts(scalar.value, scalar.length as usize);
                    Event::Scalar {
                        anchor: copy(scalar.anchor),
                        tag: copy(scalar.tag),
                        plain: scalar.style == sys::YAML_PLAIN_SCALAR_STYLE,
                        // The input is UTF-8, and libyaml refuses escapes that are not characters.
                        text: std::str::from_utf8_unchecked(bytes).to_owned(),
                    }
                }
                sys::YAML_SEQUENCE_START_EVENT => {
                    Event::SequenceStart(copy(raw.data.sequence_start.anchor))
                }
                sys::YAML_MAPPING_START_EVENT => {
                    Event::MappingStart(copy(raw.data.mapping_start.anchor))
                }
                sys::YAML_SEQUENCE_END_EVENT | sys::YAML_MAPPING_END_EVENT => Event::CollectionEnd,
                _ => Event::StreamEnd,
            };
            let line = raw.start_mark.line as usize;
            sys::yaml_event_delete(slot.as_mut_ptr());
            Ok((event, line))
        }
    }

    fn error(&self) -> SyntaxError {
        // SAFETY: the parser is initialised, and its messages are static C strings or null.
        let (parser, problem, context) = unsafe {
            let parser = self.raw.assume_init_ref();
            (
                parser,
                copy(parser.problem.cast()).unwrap_or_default(),
                copy(parser.context.cast()),
            )
        };
        let line = if parser.error == sys::YAML_READER_ERROR {
            self.text
                .bytes()
                .take(parser.problem_offset as usize)
                .filter(|&byte| byte == b'\n')
                .count()
        } else if problem.contains("end of stream") || problem.contains("expected ':'") {
            // The parser notices these far below the line to mend.
            parser.context_mark.line as usize
        } else {
            parser.problem_mark.line as usize
        };
        let message = match context {
            Some(context) => format!("{problem} {context}"),
            None => problem,
        };
        SyntaxError { line, message }
    }
}

impl Drop for Parser<'_> {
    fn drop(&mut self) {
        // SAFETY: the parser is initialised and is not used again.
        unsafe { sys::yaml_parser_delete(self.raw.as_mut_ptr()) }
    }
}

/// Copies a string of libyaml's, or returns `None` for a null pointer.
///
/// # Safety
/// `text` is null or a C string.
unsafe fn copy(text: *const u8) -> Option<String> {
    if text.is_null() {
        return None;
    }
    // SAFETY: it is not null, so the caller has promised a C string.
    let text = unsafe { CStr::from_ptr(text.cast()) };
    Some(text.to_string_lossy().into_owned())
}

//! The events of the parser beneath `serde_yaml`, which itself reads a whole document before it checks anything.

#![allow(unsafe_code, reason = "the parser has no safe interface to its events")]

use std::ffi::CStr;
use std::marker::PhantomData;
use std::mem::MaybeUninit;

use libyaml_rs as sys;

pub enum Kind {
    Scalar {
        text: String,
        quoted: bool,
    },
    Alias(String),
    List,
    Mapping,
    /// The end of a list or a mapping.
    End,
    /// Streams and documents.
    Other,
}

pub struct Event {
    pub kind: Kind,
    pub anchor: Option<String>,
    /// The length of its tag, with any shorthand spelt out.
    pub tag_bytes: usize,
    /// Line and column, counted from 1.
    pub at: (usize, usize),
}

/// It ends at the first mistake in the text, which is left for `serde_yaml` to report.
pub struct Events<'a> {
    /// Boxed, since it points to itself.
    parser: Box<MaybeUninit<sys::yaml_parser_t>>,
    text: PhantomData<&'a str>,
}

impl<'a> Events<'a> {
    pub fn of(text: &'a str) -> Self {
        let mut parser = Box::<sys::yaml_parser_t>::new_uninit();
        // SAFETY: the parser is initialised first, which cannot fail, and never moves. The text outlives it.
        unsafe {
            let _ = sys::yaml_parser_initialize(parser.as_mut_ptr());
            sys::yaml_parser_set_encoding(parser.as_mut_ptr(), sys::YAML_UTF8_ENCODING);
            sys::yaml_parser_set_input_string(parser.as_mut_ptr(), text.as_ptr(), text.len() as u64);
        }
        Self { parser, text: PhantomData }
    }
}

impl Iterator for Events<'_> {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        let mut event = MaybeUninit::<sys::yaml_event_t>::uninit();
        // SAFETY: the event is read only if the parser has filled it, and is deleted once, after it is copied.
        unsafe {
            if !sys::yaml_parser_parse(self.parser.as_mut_ptr(), event.as_mut_ptr()).ok {
                return None;
            }
            let copy = copied(event.assume_init_ref());
            sys::yaml_event_delete(event.as_mut_ptr());
            copy
        }
    }
}

impl Drop for Events<'_> {
    fn drop(&mut self) {
        // SAFETY: `of` has initialised it.
        unsafe { sys::yaml_parser_delete(self.parser.as_mut_ptr()) }
    }
}

/// # Safety
/// The parser has filled `event`, so its type says which data it has, and its names are null or end with NUL.
unsafe fn copied(event: &sys::yaml_event_t) -> Option<Event> {
    let data = &event.data;
    let none = std::ptr::null_mut();
    unsafe {
        let name = |at: *mut u8| (!at.is_null()).then(|| CStr::from_ptr(at.cast()).to_string_lossy());
        let (kind, anchor, tag) = match event.type_ {
            sys::YAML_NO_EVENT => return None,
            sys::YAML_SCALAR_EVENT => {
                let bytes = std::slice::from_raw_parts(data.scalar.value, data.scalar.length as usize);
                let quoted = data.scalar.style != sys::YAML_PLAIN_SCALAR_STYLE;
                let text = String::from_utf8_lossy(bytes).into_owned();
                (Kind::Scalar { text, quoted }, data.scalar.anchor, data.scalar.tag)
            }
            sys::YAML_ALIAS_EVENT => (Kind::Alias(name(data.alias.anchor)?.into_owned()), none, none),
            sys::YAML_SEQUENCE_START_EVENT => (Kind::List, data.sequence_start.anchor, data.sequence_start.tag),
            sys::YAML_MAPPING_START_EVENT => (Kind::Mapping, data.mapping_start.anchor, data.mapping_start.tag),
            sys::YAML_SEQUENCE_END_EVENT | sys::YAML_MAPPING_END_EVENT => (Kind::End, none, none),
            _ => (Kind::Other, none, none),
        };
        Some(Event {
            kind,
            anchor: name(anchor).map(String::from),
            tag_bytes: name(tag).map_or(0, |tag| tag.len()),
            at: (event.start_mark.line as usize + 1, event.start_mark.column as usize + 1),
        })
    }
}

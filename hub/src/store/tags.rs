//! Ids as the tags of IoTDB and TDengine.
//!
//! IoTDB takes a `*` in a tag for a wildcard, even after `=`, and TDengine wants ASCII there. So all
//! but letters, digits, `_` and `-` is percent-encoded, which also leaves nothing to quote.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-');

pub(super) fn encode(id: &str) -> String {
    utf8_percent_encode(id, ENCODED).to_string()
}

pub(super) fn decode(tag: &str) -> String {
    percent_decode_str(tag).decode_utf8_lossy().into_owned()
}

pub(super) fn literal(id: &str) -> String {
    format!("'{}'", encode(id))
}

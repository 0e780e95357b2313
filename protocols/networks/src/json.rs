//! A JSON tree whose numbers keep their digits, with lookups that forgive what networks vary in.

use std::fmt;
use std::ops::{Index, Range};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT as BASE64;
use metergate_telemetry::{Number, is_id};
use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::{MAX_BODY_BYTES, MAX_EVENTS, MessageError};

const MAX_DEPTH: usize = 24;
/// The years 2000 to 2099. No time from that span can pass for one in another unit.
const PLAUSIBLE_MS: Range<i64> = 946_684_800_000..4_102_444_800_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Json {
    /// Also what a lookup gives for something that is not there.
    Null,
    Bool(bool),
    /// As written.
    Number(String),
    Text(String),
    Array(Vec<Json>),
    Object(Vec<(String, Json)>),
}

impl Json {
    pub(crate) fn parse(body: &[u8]) -> Result<Self, MessageError> {
        let parse =
            |body: &[u8]| Self::from_raw(raw(body)?, MAX_DEPTH).ok_or(MessageError::NotJson);
        match parse(body) {
            Err(MessageError::NotJson) => parse(&without_non_numbers(body)),
            outcome => outcome,
        }
    }

    /// Also takes a number or a word as firmware prints it, with no quotes.
    pub(crate) fn parse_bare(body: &[u8]) -> Result<Self, MessageError> {
        let parsed = Self::parse(body);
        let (Err(MessageError::NotJson), Ok(text)) = (&parsed, str::from_utf8(body)) else {
            return parsed;
        };
        match text.trim_matches(|it: char| it.is_whitespace() || "\0\u{FEFF}".contains(it)) {
            text if text.starts_with(['{', '[', '"']) || text.contains(char::is_control) => parsed,
            text if text.parse::<Number>().is_ok() => Ok(Self::Number(text.to_owned())),
            "" => Ok(Self::Null),
            text => Ok(Self::Text(text.to_owned())),
        }
    }

    pub(crate) fn parse_object(body: &[u8]) -> Result<Self, MessageError> {
        Some(Self::parse(body)?).filter(Self::is_object).ok_or(MessageError::NotJson)
    }

    fn from_raw(raw: &RawValue, depth: usize) -> Option<Self> {
        let child = |raw| Self::from_raw(raw, depth.checked_sub(1)?);
        let text = raw.get();
        Some(match text.as_bytes().first()? {
            b'{' => {
                let members =
                    members(raw)?.into_iter().map(|(name, raw)| Some((name, child(raw)?)));
                Self::Object(members.collect::<Option<_>>()?)
            }
            b'[' => {
                let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
                Self::Array(items.into_iter().map(child).collect::<Option<_>>()?)
            }
            b'"' => Self::Text(serde_json::from_str(text).ok()?),
            b'n' => Self::Null,
            b't' | b'f' => Self::Bool(text == "true"),
            _ => Self::Number(text.to_owned()),
        })
    }

    pub(crate) fn or<'a>(&'a self, other: &'a Self) -> &'a Self {
        if self.is_null() { other } else { self }
    }

    pub(crate) fn is_null(&self) -> bool {
        *self == Self::Null
    }

    pub(crate) fn is_true(&self) -> bool {
        *self == Self::Bool(true)
    }

    pub(crate) fn is_object(&self) -> bool {
        matches!(self, Self::Object(_))
    }

    pub(crate) fn items(&self) -> &[Self] {
        if let Self::Array(items) = self { items } else { &[] }
    }

    pub(crate) fn members(&self) -> &[(String, Self)] {
        if let Self::Object(members) = self { members } else { &[] }
    }

    /// The messages of a batch, or this one alone.
    pub(crate) fn batch(&self) -> Result<&[Self], MessageError> {
        match self {
            Self::Array(items) if items.len() > MAX_EVENTS => Err(MessageError::TooMany),
            Self::Array(items) => Ok(items),
            one => Ok(std::slice::from_ref(one)),
        }
    }

    pub(crate) fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// A string or a number. CTWing writes `undefined` for one that it does not have.
    pub(crate) fn id(&self) -> Option<String> {
        let (Self::Text(text) | Self::Number(text)) = self else { return None };
        (is_id(text) && text != "undefined").then(|| text.clone())
    }

    /// Also from a string, which is how protobuf writes its wider numbers.
    pub(crate) fn number(&self) -> Option<Number> {
        let (Self::Text(text) | Self::Number(text)) = self else { return None };
        text.parse().ok()
    }

    pub(crate) fn integer<T: TryFrom<i128>>(&self) -> Option<T> {
        let number = self.number()?.normalized();
        let power = 10i128.checked_pow(number.exponent.try_into().ok()?)?;
        number.digits.checked_mul(power)?.try_into().ok()
    }

    /// Protobuf leaves out a zero.
    pub(crate) fn integer_or_zero<T: TryFrom<i128> + Default>(&self) -> Option<T> {
        if self.is_null() { Some(T::default()) } else { self.integer() }
    }

    pub(crate) fn base64(&self) -> Option<Vec<u8>> {
        BASE64.decode(self.text()?).ok()
    }

    pub(crate) fn hex(&self) -> Option<Vec<u8>> {
        hex::decode(self.text()?).ok()
    }

    /// Whether a message that has this for its time says nothing of when it was true.
    pub(crate) fn is_no_time(&self) -> bool {
        self.is_null() || matches!(self.text(), Some("" | "undefined"))
    }

    /// Whether it is from a clock that has never been set: a time before 2000.
    pub(crate) fn is_unset_time(&self) -> bool {
        let seconds = match self.number() {
            Some(number) => number.rounded_quotient(Number::integer(1)).filter(|it| *it >= 0),
            None => self
                .text()
                .and_then(|it| it.parse::<jiff::Timestamp>().ok())
                .map(|it| it.as_second().into()),
        };
        seconds.is_some_and(|it| it < (PLAUSIBLE_MS.start / 1000).into())
    }

    /// In Unix ms, from RFC 3339, or from Unix time in s, ms, µs or ns.
    pub(crate) fn time(&self) -> Option<i64> {
        let plausible = |ms: i128| ms.try_into().ok().filter(|ms| PLAUSIBLE_MS.contains(ms));
        match self.number() {
            Some(number) => [0, -3, 3, 6]
                .into_iter()
                .find_map(|exponent| plausible(number.rounded_quotient(Number::new(1, exponent))?)),
            None => {
                plausible(self.text()?.parse::<jiff::Timestamp>().ok()?.as_millisecond().into())
            }
        }
    }
}

/// Firmware prints a failed probe as `nan`, `inf` or `ovf`. As `null`, it costs only its own point.
fn without_non_numbers(body: &[u8]) -> Vec<u8> {
    let is_in_word = |byte: &u8| byte.is_ascii_alphabetic() || b"+-".contains(byte);
    let (mut mended, mut is_in_string, mut is_escaped) = (Vec::new(), false, false);
    for piece in body.chunk_by(|a, b| is_in_word(a) && is_in_word(b)) {
        let word = piece.strip_prefix(b"-").or(piece.strip_prefix(b"+")).unwrap_or(piece);
        let mut non_numbers = ["nan", "inf", "infinity", "ovf"].iter();
        let is_bare =
            !is_in_string && non_numbers.any(|it| word.eq_ignore_ascii_case(it.as_bytes()));
        mended.extend(if is_bare { b"null" } else { piece });
        is_in_string ^= piece == b"\"" && !is_escaped;
        is_escaped = piece == b"\\" && !is_escaped;
    }
    mended
}

pub(crate) fn raw(body: &[u8]) -> Result<&RawValue, MessageError> {
    if body.len() > MAX_BODY_BYTES {
        return Err(MessageError::TooLarge(body.len()));
    }
    // Firmware may send a byte order mark, or the end of its C string.
    let body = body.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(body);
    serde_json::from_slice(body.strip_suffix(&[0]).unwrap_or(body))
        .map_err(|_| MessageError::NotJson)
}

/// An object's members as they were written.
pub(crate) fn members(object: &RawValue) -> Option<Vec<(String, &RawValue)>> {
    struct Members;

    impl<'de> Visitor<'de> for Members {
        type Value = Vec<(String, &'de RawValue)>;

        fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            formatter.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }

    serde_json::Deserializer::from_str(object.get()).deserialize_map(Members).ok()
}

impl Index<&str> for Json {
    type Output = Self;

    fn index(&self, name: &str) -> &Self {
        self.members().iter().find(|(own, _)| own == name).map_or(&Self::Null, |(_, value)| value)
    }
}

/// Compact and with sorted members, so that it does not matter how a resend was laid out.
impl fmt::Display for Json {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |text: &str| serde_json::Value::from(text);
        match self {
            Self::Null => formatter.write_str("null"),
            Self::Bool(state) => state.fmt(formatter),
            Self::Number(text) => formatter.write_str(text),
            Self::Text(text) => quoted(text).fmt(formatter),
            Self::Array(items) => {
                let items: Vec<_> = items.iter().map(Self::to_string).collect();
                write!(formatter, "[{}]", items.join(","))
            }
            Self::Object(members) => {
                let member = |(name, value): &(String, Self)| format!("{}:{value}", quoted(name));
                let mut members: Vec<_> = members.iter().map(member).collect();
                members.sort();
                write!(formatter, "{{{}}}", members.join(","))
            }
        }
    }
}

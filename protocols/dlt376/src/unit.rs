//! What a data unit holds, once decoded.

use jiff::civil::DateTime;
use metergate_dlt645::{Lookup, Named};

use crate::Label;

/// One item of one measuring point.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Unit {
    pub pn: u16,
    pub item: u16,
    pub label: Option<Label>,
    /// When the terminal last read the meter, in the terminal's local time.
    pub read_time: Option<DateTime>,
    /// It has a field for that, which holds no time. Its values can then be of any age.
    pub is_undated: bool,
    /// Every field of the layout. A curve has one for each point, all of the same name.
    pub values: Named,
    /// What it repeats: the meters of an archive, or events.
    pub parts: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    /// For an event its stable name, or `undecoded`.
    pub name: &'static str,
    pub bytes: Vec<u8>,
    pub values: Named,
}

impl Unit {
    /// For history, each instant with the values that were frozen at it.
    pub fn frozen(&self) -> Vec<(DateTime, Named)> {
        match self.label {
            Some(label @ Label::Curve { .. }) => {
                let points = self.values.iter().zip(0..=u8::MAX);
                points.map(|(value, point)| (label.instant(point), vec![value.clone()])).collect()
            }
            Some(label) => vec![(label.instant(0), self.values.clone())],
            None => Vec::new(),
        }
    }

    /// The bytes that a forward carried to or from a meter.
    pub fn forwarded(&self) -> Option<Vec<u8>> {
        hex::decode(self.values.value("content")?.to_string()).ok()
    }
}

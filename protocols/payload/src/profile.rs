use metergate_telemetry::Value;
use metergate_text::Text;

use crate::downlink::Setting;
use crate::layout::{Layout, Point};
use crate::{DecodeError, Decoded, Downlink, MAX_PAYLOAD_BYTES, ProfileError, WriteError};

const BUILT_IN: [(&str, &str); 4] = [
    ("cayenne-lpp", include_str!("../profiles/cayenne-lpp.toml")),
    ("dragino-lht52", include_str!("../profiles/dragino-lht52.toml")),
    ("dragino-lht65", include_str!("../profiles/dragino-lht65.toml")),
    ("milesight-em300-th", include_str!("../profiles/milesight-em300-th.toml")),
];

/// What one model of sensor sends and takes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile {
    pub(crate) layouts: Vec<Layout>,
    pub(crate) read: Option<Downlink>,
    pub(crate) settings: Vec<Setting>,
}

impl Profile {
    /// From the text of a profile file.
    pub fn parse(text: &str) -> Result<Self, ProfileError> {
        crate::file::parse(text)
    }

    pub fn built_in(name: &str) -> Option<Self> {
        let (_, text) = BUILT_IN.iter().find(|(known, _)| *known == name)?;
        Some(Self::parse(text).expect("the tests parse every built-in profile"))
    }

    pub fn built_in_names() -> impl Iterator<Item = &'static str> {
        BUILT_IN.iter().map(|(name, _)| *name)
    }

    /// Each with its name.
    pub fn built_in_texts() -> impl Iterator<Item = (&'static str, &'static str)> {
        BUILT_IN.into_iter()
    }

    /// By the first layout that fits. Without a `port`, as on NB-IoT, those of any port may.
    pub fn decode(&self, port: Option<u8>, payload: &[u8]) -> Result<Decoded, DecodeError> {
        if payload.is_empty() || payload.len() > MAX_PAYLOAD_BYTES {
            return Err(DecodeError::Length(payload.len()));
        }
        let mut nearest_miss = DecodeError::Port(port.unwrap_or(0));
        for layout in self.layouts.iter().filter(|layout| layout.takes_port(port)) {
            match layout.decode(payload) {
                Err(DecodeError::Length(_)) if nearest_miss == DecodeError::Variant => {}
                Err(miss @ (DecodeError::Length(_) | DecodeError::Variant)) => nearest_miss = miss,
                outcome => return outcome,
            }
        }
        Err(nearest_miss)
    }

    /// The names that readings can have, each once. Some may contain `{channel}`.
    pub fn point_names(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for point in self.points() {
            if !names.contains(&point.name.as_str()) {
                names.push(point.name.as_str());
            }
        }
        names
    }

    /// Why each point that it names gives no value.
    pub fn left_out(&self) -> impl Iterator<Item = Text> {
        self.layouts.iter().flat_map(Layout::points).filter_map(|it| it.left_out.clone())
    }

    /// Whether a reading can have a value of this name.
    pub fn has_point(&self, name: &str) -> bool {
        self.points().any(|point| point.is_named(name))
    }

    /// Of a point in a reading, or of one that can be written.
    pub fn unit(&self, name: &str) -> Option<&str> {
        let read = self.points().filter(|it| it.is_named(name)).map(|it| &it.unit);
        let written = self.settings.iter().filter(|it| it.name == name).map(|it| &it.unit);
        read.chain(written).find_map(|unit| unit.as_deref())
    }

    /// The downlink that asks for a fresh report, if the sensor has one.
    pub fn read(&self) -> Option<&Downlink> {
        self.read.as_ref()
    }

    pub fn writable_names(&self) -> impl Iterator<Item = &str> {
        self.settings.iter().map(|setting| setting.name.as_str())
    }

    pub fn write(&self, name: &str, value: &Value) -> Result<Downlink, WriteError> {
        let setting = self.settings.iter().find(|setting| setting.name == name);
        setting.ok_or(WriteError::NotWritable)?.downlink(value)
    }

    fn points(&self) -> impl Iterator<Item = &Point> {
        self.layouts.iter().flat_map(Layout::points).filter(|it| it.left_out.is_none())
    }
}

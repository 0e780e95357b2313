//! What a protocol gives the rest of the agent, and what it gets to work with. It names none of them.

pub(crate) mod decode;
mod frame_fields;
pub(crate) mod frame_words;
mod link;
mod link_supervisor;
pub(crate) mod scan;
pub(crate) mod serial_settings;

use futures_util::future::BoxFuture;
use metergate_text::{Language, Text};

use self::decode::{Decoded, Hints};
pub(crate) use self::frame_fields::FrameFields;
pub(crate) use self::link::{Claim, Link};
pub(crate) use self::link_supervisor::{Launcher, LinkSupervisor};
use self::scan::{Find, Scan};
use crate::settings::field::Table;
use crate::settings::{Device, Endpoint, Listener, Result};

/// One entry of the registry in `drivers`.
pub(crate) struct Protocol {
    pub(crate) variants: &'static [Variant],
    /// Beyond those of every device.
    pub(crate) device_keys: &'static [&'static str],
    /// What errors call one of its devices.
    pub(crate) device_noun: Text,
    /// Empty unless it takes `[terminals.ID]`.
    pub(crate) terminal_keys: &'static [&'static str],
    /// Whether the agent asks first, so that its devices can be searched for and tried.
    pub(crate) is_polled: bool,
    /// Why no other link can share its line, if none can.
    pub(crate) needs_its_line: Option<Text>,
    /// `None` if the bytes are nothing like one of its frames.
    pub(crate) decode: fn(&[u8], Hints) -> Option<Decoded>,
    /// Writes what a scan has found as configuration, under an id.
    pub(crate) stanza: fn(&Find, &str, Language) -> scan::Stanza,
}

/// One value of a link's `protocol` key.
pub(crate) struct Variant {
    pub(crate) name: &'static str,
    /// Beyond those of every link.
    pub(crate) keys: &'static [&'static str],
    pub(crate) read: fn(Table<'_>) -> Result<Box<dyn LinkConfig>>,
}

/// A link's own settings and its devices, as its protocol has read them.
pub(crate) trait LinkConfig: Send + Sync {
    fn add_device(&mut self, table: Table<'_>) -> Result<()>;

    /// `None` unless its protocol has `terminal_keys`.
    fn add_terminal(&mut self, _: Table<'_>) -> Option<Result<()>> {
        None
    }

    /// The devices of each.
    fn terminals(&self) -> Vec<Vec<&Device>>;

    /// The points that the file or a profile defines, for `check`.
    fn points(&self) -> Vec<PointRow<'_>>;

    fn endpoint(&self) -> Option<&Endpoint>;

    /// A port that it listens on and that is not its endpoint, with whether it is UDP.
    fn other_listener(&self) -> Option<(&Listener, bool)> {
        None
    }

    /// Whether a change of one device restarts them all.
    fn restarts_whole(&self) -> bool {
        false
    }

    /// Valid, but probably not meant.
    fn warning(&self) -> Option<Text> {
        None
    }

    /// The [`Find::kind`] of a peer that calls and is not configured.
    fn caller_kind(&self) -> &'static str {
        scan::DTU
    }

    /// Whether a scan can be given `--register`.
    fn has_registers(&self) -> bool {
        false
    }

    /// Searches for devices, or tries those that the request names. It must only read.
    fn scan<'a>(&'a self, _: &'a Scan) -> BoxFuture<'a, anyhow::Result<()>> {
        Box::pin(async { Ok(()) })
    }

    fn start(self: Box<Self>, launcher: &mut Launcher<'_>);
}

pub(crate) struct PointRow<'a> {
    pub(crate) device: &'a Device,
    pub(crate) name: &'a str,
    /// Where it is on the wire.
    pub(crate) address: String,
    pub(crate) unit: Option<&'a str>,
    pub(crate) is_writable: bool,
}

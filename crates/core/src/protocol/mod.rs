//! What a protocol gives the rest of the agent, and what it gets to work with. It names none of them.

pub mod decode;
mod demand;
mod frame_fields;
pub mod frame_words;
mod link;
mod link_supervisor;
pub mod scan;
pub mod serial_settings;

use futures_util::future::BoxFuture;
use metergate_telemetry::Verb;
use metergate_text::{Language, Text};

use self::decode::{Decoded, Hints};
pub use self::demand::{PollCost, USUAL_TURNAROUND, exchange_time, overload_warnings};
pub use self::frame_fields::FrameFields;
pub use self::link::{Claim, Link};
pub use self::link_supervisor::{Launcher, LinkSupervisor};
use self::scan::{Find, Scan};
use crate::settings::field::Table;
use crate::settings::{Device, Endpoint, Listener, Result};

/// One entry of the registry in `drivers`.
pub struct Protocol {
    pub variants: &'static [Variant],
    /// Beyond those of every device.
    pub device_keys: &'static [&'static str],
    /// What errors call one of its devices.
    pub device_noun: Text,
    /// Empty unless it takes `[terminals.ID]`.
    pub terminal_keys: &'static [&'static str],
    /// Whether the agent asks first, so that its devices can be searched for and tried.
    pub is_polled: bool,
    /// What `doctor` adds to "Check `protocol`" when replies over a socket are garbled.
    pub protocol_hint: Text,
    /// Why no other link can share its line, if none can.
    pub needs_its_line: Option<Text>,
    /// `None` if the bytes are nothing like one of its frames.
    pub decode: fn(&[u8], Hints) -> Option<Decoded>,
    /// Blanks the passwords in any of its frames among these bytes.
    pub hide_secrets: fn(&mut [u8]),
    /// Writes what a scan has found as configuration, under an id.
    pub stanza: fn(&Find, &str, Language) -> scan::Stanza,
}

/// One value of a link's `protocol` key.
pub struct Variant {
    pub name: &'static str,
    /// Beyond those of every link.
    pub keys: &'static [&'static str],
    pub read: fn(Table<'_>) -> Result<Box<dyn LinkConfig>>,
}

/// A link's own settings and its devices, as its protocol has read them.
pub trait LinkConfig: Send + Sync {
    fn add_device(&mut self, table: Table<'_>) -> Result<()>;

    /// `None` unless its protocol has `terminal_keys`.
    fn add_terminal(&mut self, _: Table<'_>) -> Option<Result<()>> {
        None
    }

    /// The devices of each.
    fn terminals(&self) -> Vec<Vec<&Device>>;

    /// The points that the file or a profile defines, for `check`.
    fn points(&self) -> Vec<PointRow<'_>>;

    /// For a link on a serial port, so that `check` can tell whether they fit on its bus.
    fn poll_costs(&self) -> Vec<PollCost> {
        Vec::new()
    }

    fn endpoint(&self) -> Option<&Endpoint>;

    /// A port that it listens on and that is not its endpoint, with whether it is UDP.
    fn other_listener(&self) -> Option<(&Listener, bool)> {
        None
    }

    /// Why no other link of its protocol can share its line, if none can.
    fn keeps_its_line(&self) -> Option<Text> {
        None
    }

    /// Whether its terminals dial in and log in, so that another protocol's can use the same port.
    fn takes_logins(&self) -> bool {
        false
    }

    /// Whether a change of one device restarts them all.
    fn restarts_whole(&self) -> bool {
        false
    }

    /// Valid, but probably not meant.
    fn warning(&self, _link: &str) -> Option<Text> {
        None
    }

    /// What a device takes, beyond reads, the writes of its points, and what its `control` names.
    fn other_actions(&self, _: &Device) -> &'static [Verb] {
        &[]
    }

    /// Whether a device's address is its meter's number, so that a ledger need give only one.
    fn addresses_by_meter_number(&self) -> bool {
        false
    }

    /// Whether the devices at one address are told apart by their `meter`.
    fn tells_devices_by_meter(&self) -> bool {
        false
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

pub struct PointRow<'a> {
    pub device: &'a Device,
    pub name: &'a str,
    /// Where it is on the wire.
    pub address: String,
    pub unit: Option<&'a str>,
    pub is_writable: bool,
}

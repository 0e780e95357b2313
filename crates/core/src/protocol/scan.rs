//! What a scan is asked, what it tells, and what a protocol gets to do it with.

use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use metergate_text::{Text, text};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::decode::WAKE_UP;
use super::serial_settings::Setting;
use crate::command::CommandService;
use crate::driver_context::DriverContext;
use crate::link::{Lines, Tap};

/// The [`Find::kind`] of a DTU, behind which any polled protocol may be.
pub const DTU: &str = "dtu";
/// Of the replies to one call.
pub const MAX_HEARD_BYTES: usize = 4096;
/// Fewer stray bytes than this are the noise of a driver turning on.
const SHORTEST_GARBLE: usize = 4;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Request {
    pub link: String,
    /// Empty for all.
    pub addresses: Vec<String>,
    pub timeout: Option<Duration>,
    /// Go on to the other speeds even after a find.
    pub is_thorough: bool,
    /// With an address: what to show in every type and order. Without: what to probe with.
    pub register: Option<String>,
    /// The ids of configured devices to try, in place of a search.
    pub examine: Vec<String>,
    /// A profile whose points are read from the examined device, in place of its own.
    #[serde(default)]
    pub trial: Option<String>,
}

impl Request {
    pub fn parsed_addresses<A: FromStr<Err: Display>>(&self) -> anyhow::Result<Vec<A>> {
        let address = |text: &String| {
            text.parse().map_err(|why| {
                anyhow!(text!("{text} {why}", "{text} {why}", text = text.escape_debug()))
            })
        };
        self.addresses.iter().map(address).collect()
    }
}

/// Everything that came in reply to one call, which several devices may have answered.
pub struct Heard<F> {
    pub replies: Vec<F>,
    /// As when they answer at once.
    pub is_garbled: bool,
}

impl<F> Heard<F> {
    /// `decode` gives the frame at the start of its bytes, with its length.
    pub fn sift(
        mut bytes: &[u8],
        decode: impl Fn(&[u8]) -> Option<(F, usize)>,
        is_a_reply: impl Fn(&F) -> bool,
    ) -> Self {
        let (mut replies, mut stray) = (Vec::new(), 0);
        while let [first, rest @ ..] = bytes {
            bytes = match decode(bytes) {
                Some((frame, length)) => {
                    replies.extend(Some(frame).filter(&is_a_reply));
                    &bytes[length..]
                }
                None => {
                    stray += usize::from(*first != WAKE_UP);
                    rest
                }
            };
        }
        Self { replies, is_garbled: stray >= SHORTEST_GARBLE }
    }
}

#[derive(Serialize, Deserialize)]
pub enum ScanEvent {
    Progress {
        done: u64,
        total: u64,
        setting: Option<Setting>,
    },
    Found(Find),
    /// Bytes came at this setting, and no valid reply.
    Garbled(Option<Setting>),
    Registers(RegisterTable),
    /// The keys to set or to try: in a search for its link, and else for the next device examined.
    Advice(Text),
    Examined(String, Option<Miss>),
    /// The next point of a trial: its value as text, or why it has none.
    Tried(Result<String, Text>),
    /// The last one. It is an error if the scan was cut short.
    Ended(Result<(), Text>),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Find {
    /// What its protocol calls such a thing.
    pub kind: String,
    pub address: String,
    #[serde(flatten)]
    pub setting: Option<Setting>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub edition: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pn: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub meter_id: Option<String>,
    /// What it says that it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// Its points as configuration, if it lists them itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub points: Option<String>,
    /// The built-in profiles that fit it best.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub profiles: Vec<String>,
    /// If it is configured already.
    pub device_id: Option<String>,
}

/// Some registers, read in every way that their device could mean them.
#[derive(Serialize, Deserialize)]
pub struct RegisterTable {
    pub json: String,
    pub caption: String,
    /// With a tab between its columns.
    pub header: Text,
    pub rows: Vec<Vec<String>>,
}

/// Why a read gave no value.
#[derive(Clone, Serialize, Deserialize)]
pub enum Miss {
    Silent(Text),
    Garbled(Text),
    Refused(Text),
    /// It gave one, which was left out.
    Doubtful(Text),
    LinkDown(Text),
}

impl Miss {
    pub fn silent(timeout: Duration) -> Self {
        let timeout = humantime::format_duration(timeout);
        Self::Silent(text!("no reply in {timeout}", "{timeout} 内无应答"))
    }

    pub fn garbled() -> Self {
        Self::Garbled(text!("bytes arrived, but no valid frame", "收到了字节，但没有有效的帧"))
    }

    pub fn text(&self) -> &Text {
        let (Self::Silent(text)
        | Self::Garbled(text)
        | Self::Refused(text)
        | Self::Doubtful(text)
        | Self::LinkDown(text)) = self;
        text
    }
}

impl Find {
    pub fn new(kind: &str, address: impl ToString) -> Self {
        let (setting, edition, pn, meter_id, model, points, profiles, device_id) =
            Default::default();
        Self {
            kind: kind.to_owned(),
            address: address.to_string(),
            setting,
            edition,
            pn,
            meter_id,
            model,
            points,
            profiles,
            device_id,
        }
    }
}

/// A find as configuration. Its `link` and `address` are written for it.
pub struct Stanza {
    pub section: &'static str,
    pub has_numeric_address: bool,
    /// Whole lines.
    pub more: String,
}

impl Stanza {
    pub fn device(more: impl Into<String>) -> Self {
        Self { section: "devices", has_numeric_address: false, more: more.into() }
    }
}

pub struct Scan {
    pub request: Request,
    pub lines: Arc<Lines>,
    pub tap: Tap,
    pub agent: Option<RunningAgent>,
    pub news: mpsc::Sender<ScanEvent>,
}

pub struct RunningAgent {
    pub context: DriverContext,
    pub command_service: Arc<CommandService>,
}

/// Closes what only the scan had opened, however it ends.
impl Drop for Scan {
    fn drop(&mut self) {
        self.lines.settle();
    }
}

impl Scan {
    pub async fn tell(&self, news: ScanEvent) -> anyhow::Result<()> {
        self.news.send(news).await.ok().context(text!("nobody is listening", "接收方已退出"))
    }

    pub fn access(&self) -> (&Lines, Tap) {
        (&self.lines, self.tap.clone())
    }
}

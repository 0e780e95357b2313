//! What a scan is asked, what it tells, and what a protocol gets to do it with.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use metergate_text::{Text, text};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::serial_settings::Setting;
use crate::command::CommandService;
use crate::driver_context::DriverContext;
use crate::link::{Lines, Tap};

/// The [`Find::kind`] of a DTU, behind which any polled protocol may be.
pub(crate) const DTU: &str = "dtu";

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Request {
    pub(crate) link: String,
    /// Empty for all.
    pub(crate) addresses: Vec<String>,
    pub(crate) timeout: Option<Duration>,
    /// Go on to the other speeds even after a find.
    pub(crate) is_thorough: bool,
    /// With an address: what to show in every type and order. Without: what to probe with.
    pub(crate) register: Option<String>,
    /// The ids of configured devices to try, in place of a search.
    pub(crate) examine: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum ScanEvent {
    Progress {
        done: u64,
        total: u64,
        setting: Option<Setting>,
    },
    Found(Find),
    /// Bytes came at this setting, and no valid reply.
    Garbled(Option<Setting>),
    Registers(Vec<u16>),
    Examined(String, Option<Miss>),
    /// The last one. It is an error if the scan was cut short.
    Ended(Result<(), Text>),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Find {
    /// What its protocol calls such a thing.
    pub(crate) kind: String,
    pub(crate) address: String,
    #[serde(flatten)]
    pub(crate) setting: Option<Setting>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) edition: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) pn: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) meter_id: Option<String>,
    /// If it is configured already.
    pub(crate) device_id: Option<String>,
}

/// Why a read gave no value.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Miss {
    Silent(Text),
    Garbled(Text),
    Refused(Text),
    LinkDown(Text),
}

impl Miss {
    pub(crate) fn text(&self) -> &Text {
        let (Self::Silent(text) | Self::Garbled(text) | Self::Refused(text) | Self::LinkDown(text)) =
            self;
        text
    }
}

impl Find {
    pub(crate) fn new(kind: &str, address: impl ToString) -> Self {
        let (setting, edition, pn, meter_id, device_id) = Default::default();
        Self {
            kind: kind.to_owned(),
            address: address.to_string(),
            setting,
            edition,
            pn,
            meter_id,
            device_id,
        }
    }
}

/// A find as configuration. Its `link` and `address` are written for it.
pub(crate) struct Stanza {
    pub(crate) section: &'static str,
    pub(crate) has_numeric_address: bool,
    /// Whole lines.
    pub(crate) more: String,
}

impl Stanza {
    pub(crate) fn device(more: impl Into<String>) -> Self {
        Self { section: "devices", has_numeric_address: false, more: more.into() }
    }
}

pub(crate) struct Scan {
    pub(crate) request: Request,
    pub(crate) lines: Arc<Lines>,
    pub(crate) tap: Tap,
    pub(crate) agent: Option<RunningAgent>,
    pub(crate) news: mpsc::Sender<ScanEvent>,
}

pub(crate) struct RunningAgent {
    pub(crate) context: DriverContext,
    pub(crate) command_service: Arc<CommandService>,
}

/// Closes what only the scan had opened, however it ends.
impl Drop for Scan {
    fn drop(&mut self) {
        self.lines.settle();
    }
}

impl Scan {
    pub(crate) async fn tell(&self, news: ScanEvent) -> anyhow::Result<()> {
        self.news.send(news).await.ok().context(text!("nobody is listening", "接收方已退出"))
    }

    pub(crate) fn access(&self) -> (&Lines, Tap) {
        (&self.lines, self.tap.clone())
    }
}

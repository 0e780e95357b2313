//! Finds devices on a link, and tries those that are configured. It only ever reads.
//!
//! It runs inside the agent if there is one, so that it takes turns with the polls.

mod dlt645;
mod heard;
mod modbus;
mod session;
mod settings;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

pub(crate) use self::session::Session;
pub(crate) use self::settings::Setting;
use crate::agent::Overview;
use crate::config::{Config, Link, Protocol};
use crate::link::{Lines, Tap};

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
    Ended(Result<(), String>),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Find {
    pub(crate) kind: Kind,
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

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Kind {
    Modbus,
    Dlt645,
    Terminal,
    /// In a terminal's archive.
    Meter,
    Dtu,
    Lorawan,
    /// Of a network server or a cloud.
    Sensor,
}

/// Why a read gave no value.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Miss {
    Silent(String),
    Garbled(String),
    Refused(String),
    LinkDown(String),
}

impl Miss {
    pub(crate) fn text(&self) -> &str {
        let (Self::Silent(text) | Self::Garbled(text) | Self::Refused(text) | Self::LinkDown(text)) =
            self;
        text
    }
}

impl Find {
    fn new(kind: Kind, address: impl ToString) -> Self {
        let (setting, edition, pn, meter_id, device_id) = Default::default();
        Self { kind, address: address.to_string(), setting, edition, pn, meter_id, device_id }
    }
}

struct Scan {
    request: Request,
    lines: Arc<Lines>,
    tap: Tap,
    news: mpsc::Sender<ScanEvent>,
}

/// Closes what only the scan had opened, however it ends.
impl Drop for Scan {
    fn drop(&mut self) {
        self.lines.settle();
    }
}

/// The scan ends when the receiver is dropped.
pub(crate) fn start(
    config: Config,
    request: Request,
    agent: Option<Arc<Overview>>,
) -> mpsc::Receiver<ScanEvent> {
    let context = agent.as_ref().map(|agent| &agent.context);
    let (news, receiver) = mpsc::channel(16);
    let lines = context.map_or_else(|| Lines::new(Arc::default()).into(), |it| it.lines.clone());
    let link = config.links.into_iter().find(|link| link.name == request.link);
    let tap = context.filter(|_| link.is_some()).map(|context| context.taps.of(&request.link));
    let scan = Scan { request, lines, tap: tap.unwrap_or_default(), news };
    tokio::spawn(async move {
        let outcome = scan.run(link, agent.as_deref()).await;
        let _ = scan.tell(ScanEvent::Ended(outcome.map_err(|error| format!("{error:#}")))).await;
    });
    receiver
}

impl Scan {
    async fn run(&self, link: Option<Link>, agent: Option<&Overview>) -> anyhow::Result<()> {
        let name = self.request.link.escape_debug();
        let link = link.with_context(|| format!("the configuration has no [links.{name}]"))?;
        if self.request.register.is_some() && !matches!(link.protocol, Protocol::Modbus(_)) {
            bail!("--register is for Modbus links");
        }
        if link.endpoint().is_some_and(|endpoint| self.lines.would_replace(endpoint)) {
            bail!("this link has changed in the file: run `metergate reload` first");
        }
        if let Some(agent) = agent.filter(|_| self.request.examine.is_empty()) {
            self.heard(&link, agent).await?;
        }
        match &link.protocol {
            Protocol::Modbus(modbus) => self.modbus(modbus).await,
            Protocol::Dlt645(dlt645) => self.dlt645(dlt645).await,
            _ if agent.is_some() => Ok(()),
            _ => bail!(
                "the devices of this link call the agent, which is not running: start it, and let them report"
            ),
        }
    }

    async fn tell(&self, news: ScanEvent) -> anyhow::Result<()> {
        self.news.send(news).await.ok().context("nobody is listening")
    }

    fn access(&self) -> (&Lines, Tap) {
        (&self.lines, self.tap.clone())
    }
}

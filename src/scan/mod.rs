//! Finds devices on a link, and tries those that are configured. It only ever reads.
//!
//! It runs inside the agent if there is one, so that it takes turns with the polls.

mod addresses;
mod paste;

use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use hyper::Method;
use metergate_core::link::Lines;
use metergate_core::protocol::Link;
use metergate_core::protocol::scan::{Find, Request, RunningAgent, Scan, ScanEvent};
use metergate_text::{Text, text};
use tokio::sync::mpsc;

pub(crate) use self::addresses::{Addresses, addresses};
pub(crate) use self::paste::Paste;
use crate::config::Config;
use crate::socket::{Client, Feed};

/// A scan as the CLI follows it.
pub(crate) enum Session {
    InAgent(Feed),
    Here(mpsc::Receiver<ScanEvent>),
}

impl Session {
    pub(crate) async fn start(config: Config, request: Request) -> anyhow::Result<Self> {
        Ok(match Client::connect(&config.gateway.data_dir).await? {
            Some(client) => Self::InAgent(
                client.follow(Method::POST, "/cli/scan", serde_json::to_vec(&request)?).await?,
            ),
            None => Self::Here(start(config, request, None)),
        })
    }

    /// `None` once it has ended well.
    pub(crate) async fn next(&mut self) -> anyhow::Result<Option<ScanEvent>> {
        let news = match self {
            Self::InAgent(feed) => feed.next().await?,
            Self::Here(news) => {
                news.recv().await.context(text!("the scan has failed", "扫描失败"))?
            }
        };
        match news {
            ScanEvent::Ended(outcome) => outcome.map(|()| None).map_err(|cause| anyhow!(cause)),
            news => Ok(Some(news)),
        }
    }
}

/// The scan ends when the receiver is dropped.
pub(crate) fn start(
    config: Config,
    request: Request,
    agent: Option<RunningAgent>,
) -> mpsc::Receiver<ScanEvent> {
    let context = agent.as_ref().map(|agent| &agent.context);
    let (news, receiver) = mpsc::channel(16);
    let lines = context.map_or_else(|| Lines::new(Arc::default()).into(), |it| it.lines.clone());
    let link = config.links.into_iter().find(|link| link.name == request.link);
    let tap = context.filter(|_| link.is_some()).map(|context| context.taps.of(&request.link));
    let scan = Scan { request, lines, tap: tap.unwrap_or_default(), agent, news };
    tokio::spawn(async move {
        let outcome = run(&scan, link).await;
        let _ = scan.tell(ScanEvent::Ended(outcome.map_err(|error| Text::of(&error)))).await;
    });
    receiver
}

async fn run(scan: &Scan, link: Option<Link>) -> anyhow::Result<()> {
    let name = scan.request.link.escape_debug();
    let link = link.with_context(|| {
        text!("the configuration has no [links.{name}]", "配置中没有 [links.{name}]")
    })?;
    if scan.request.register.is_some() && !link.config.has_registers() {
        bail!(crate::drivers::help::NO_REGISTERS);
    }
    if link.endpoint().is_some_and(|endpoint| scan.lines.would_replace(endpoint)) {
        bail!(text!(
            "this link has changed in the file: run `metergate reload` first",
            "此链路的配置已修改，请先运行 `metergate reload`"
        ));
    }
    match &scan.agent {
        Some(agent) if scan.request.examine.is_empty() => {
            let callers = agent.context.unknown_terminals.list().into_iter();
            for caller in callers.filter(|it| it.link == link.name) {
                let find = Find::new(link.config.caller_kind(), caller.address);
                scan.tell(ScanEvent::Found(find)).await?;
            }
        }
        None if !link.is_polled() => bail!(text!(
            "the devices of this link call the agent, which is not running: start it, and let them report",
            "此链路的设备会主动连接网关程序，但它未运行：请先启动，再等待设备上报"
        )),
        _ => {}
    }
    link.config.scan(scan).await
}

//! A scan as the CLI follows it: in the agent if one is running, and else in this process.

use anyhow::{Context, anyhow};
use hyper::Method;
use tokio::sync::mpsc;

use super::{Request, ScanEvent};
use crate::api::{Client, Feed};
use crate::config::Config;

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
            None => Self::Here(super::start(config, request, None)),
        })
    }

    /// `None` once it has ended well.
    pub(crate) async fn next(&mut self) -> anyhow::Result<Option<ScanEvent>> {
        let news = match self {
            Self::InAgent(feed) => feed.next().await?,
            Self::Here(news) => news.recv().await.context("the scan has failed")?,
        };
        match news {
            ScanEvent::Ended(outcome) => outcome.map(|()| None).map_err(|cause| anyhow!(cause)),
            news => Ok(Some(news)),
        }
    }
}

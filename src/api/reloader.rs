//! Asks the agent to reload its configuration.

use std::collections::BTreeMap;
use std::path::PathBuf;

use metergate_text::{Text, text};
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};

/// The error is why the file was refused.
type Outcome = Result<Reloaded, Text>;

pub(crate) struct ReloadRequest {
    /// New texts by their paths, which are stored if the configuration passes with them.
    pub(crate) files: BTreeMap<PathBuf, String>,
    pub(crate) reply: oneshot::Sender<Outcome>,
}

#[derive(Clone)]
pub(crate) struct Reloader(mpsc::Sender<ReloadRequest>);

/// Devices by their ids.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Reloaded {
    pub(crate) added: Vec<String>,
    pub(crate) removed: Vec<String>,
    pub(crate) restarted: Vec<String>,
    pub(crate) unchanged: usize,
    /// `kafka` and `http`, if they have changed.
    pub(crate) sections: Vec<String>,
    pub(crate) warnings: Vec<Text>,
}

impl Reloader {
    pub(crate) fn new() -> (Self, mpsc::Receiver<ReloadRequest>) {
        let (sender, receiver) = mpsc::channel(1);
        (Self(sender), receiver)
    }

    pub(crate) async fn reload(&self) -> Outcome {
        self.change(BTreeMap::new()).await
    }

    pub(crate) async fn change(&self, files: BTreeMap<PathBuf, String>) -> Outcome {
        let (reply, outcome) = oneshot::channel();
        let _ = self.0.send(ReloadRequest { files, reply }).await;
        outcome.await.unwrap_or_else(|_| Err(text!("the agent is stopping", "网关程序正在停止")))
    }
}

//! Puts the parts together, and takes them apart in the order that loses nothing.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{anyhow, ensure};
use tokio::task::JoinSet;

use crate::api;
use crate::clock::Clock;
use crate::config::{Config, Gateway};
use crate::drivers::{self, Site};
use crate::journal::{Journal, Ownership};
use crate::status::{JournalStatus, Status, UplinkStatus};
use crate::terminal::Shadow;
use crate::uploader::{Uplink, Uploader};

/// What each of the two last commits may take.
const COMMIT_GRACE: Duration = Duration::from_millis(1500);

pub(crate) struct Agent {
    overview: Arc<Overview>,
    ownership: Ownership,
    uploader: Option<Uploader>,
    tasks: JoinSet<()>,
}

/// A read-only view of the running agent.
pub(crate) struct Overview {
    gateway: Gateway,
    journal: Journal,
    uplink: Option<Uplink>,
    shadows: Vec<Arc<Shadow>>,
}

impl Agent {
    pub(crate) fn start(config: Config) -> anyhow::Result<Self> {
        let Config { gateway, journal, kafka, links, .. } = config;
        let (journal, ownership) = Journal::open(&gateway, journal)?;
        let uploader = kafka.map(|kafka| Uploader::start(kafka, journal.clone())).transpose()?;
        let site = Site {
            journal: journal.clone(),
            clock: Clock { trusted: gateway.trust_clock },
            timezone: gateway.timezone.clone(),
        };
        let mut tasks = JoinSet::new();
        let shadows = drivers::start(links, site, &mut tasks);
        let uplink = uploader.as_ref().map(|uploader| uploader.uplink.clone());
        let overview = Arc::new(Overview { gateway, journal, uplink, shadows });
        tasks.spawn(api::serve_socket(&overview.gateway.data_dir, overview.clone())?);
        Ok(Self { overview, ownership, uploader, tasks })
    }

    pub(crate) fn status(&self) -> Status {
        self.overview.status()
    }

    /// Resolves if a part that the agent cannot work without has died, so that it gets restarted.
    pub(crate) async fn failure(&mut self) -> anyhow::Error {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let uploader_died =
                self.uploader.as_ref().is_some_and(|uploader| uploader.thread.is_finished());
            if self.ownership.writer.is_finished()
                || uploader_died
                || self.tasks.try_join_next().is_some()
            {
                return anyhow!("a part of the agent has stopped unexpectedly");
            }
        }
    }

    /// Commits what is queued, uploads for at most `upload_grace`, and saves the checkpoint.
    pub(crate) async fn stop(mut self, upload_grace: Duration) -> anyhow::Result<()> {
        let journal = &self.overview.journal;
        // Closed first, so that links going down with the agent are not recorded as devices lost.
        let committed = journal.close();
        self.tasks.shutdown().await;
        // The last commit below reports any failure of this one.
        let _ = tokio::time::timeout(COMMIT_GRACE, committed).await;
        if let Some(uploader) = &self.uploader {
            uploader.stop_by(Instant::now() + upload_grace);
            // librdkafka may hang in a name lookup, so the thread is left behind if need be.
            ends_within(&uploader.thread, upload_grace + Duration::from_millis(500)).await;
        }
        journal.finish();
        let Ownership { writer, lock } = self.ownership;
        ensure!(
            ends_within(&writer, COMMIT_GRACE).await,
            "the journal's last commit did not finish"
        );
        writer.join().map_err(|_| anyhow!("the journal's writer panicked"))??;
        drop(lock);
        let progress = journal.progress();
        tracing::info!(last_seq = progress.last_seq, acked_seq = progress.acked_seq, "stopped");
        Ok(())
    }
}

async fn ends_within<T>(thread: &JoinHandle<T>, limit: Duration) -> bool {
    let deadline = Instant::now() + limit;
    while !thread.is_finished() && Instant::now() < deadline {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    thread.is_finished()
}

impl Overview {
    pub(crate) fn status(&self) -> Status {
        Status {
            gateway_id: self.gateway.id.clone(),
            running: true,
            journal: JournalStatus::new(
                &self.gateway.data_dir,
                self.journal.progress(),
                self.journal.refusal(),
            ),
            uplink: self
                .uplink
                .as_ref()
                .map_or_else(|| UplinkStatus::down("[kafka] is not configured"), Uplink::status),
            devices: self.shadows.iter().flat_map(|shadow| shadow.status()).collect(),
        }
    }
}

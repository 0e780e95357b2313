//! Puts the parts together, and takes them apart in the order that loses nothing.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{anyhow, ensure};
use tokio::task::JoinSet;

use crate::api;
use crate::clock::Clock;
use crate::command::Desk;
use crate::config::Config;
use crate::drivers;
use crate::journal::{Journal, Ownership};
use crate::link::{Board, Strangers};
use crate::site::Site;
use crate::status::{JournalStatus, Status, UplinkStatus};
use crate::terminal::Terminal;
use crate::uploader::{Sender, Uplink, Uploader};

/// Tasks may take this share of the journal's `max_size`.
const TASK_SHARE: u64 = 8;
/// The last upload gets this much even if running commands have used up the grace.
const SHORTEST_UPLOAD: Duration = Duration::from_millis(500);
/// What each of the two last commits may take.
const COMMIT_GRACE: Duration = Duration::from_millis(1500);

pub(crate) struct Agent {
    overview: Arc<Overview>,
    ownership: Ownership,
    uploader: Option<Uploader>,
    /// Links and terminals.
    tasks: JoinSet<()>,
    /// The routes in. They outlive the others at a stop, to answer their callers.
    routes: JoinSet<()>,
}

/// The running agent, as its routes see it.
pub(crate) struct Overview {
    pub(crate) desk: Arc<Desk>,
    journal: Journal,
    uplink: Option<Uplink>,
    terminals: Vec<Arc<Terminal>>,
    strangers: Arc<Strangers>,
    board: Arc<Board>,
}

impl Agent {
    pub(crate) fn start(config: Config) -> anyhow::Result<Self> {
        let Config { gateway, journal, kafka, http, links, hash, .. } = config;
        let task_room = journal.max_size / TASK_SHARE;
        let (journal, ownership) = Journal::open(&gateway, journal)?;
        let clock = Clock { trusted: gateway.trust_clock };
        let mut uploader = kafka
            .clone()
            .map(|kafka| Uploader::start(kafka, journal.clone(), clock))
            .transpose()?;
        let (strangers, board) = (Arc::<Strangers>::default(), Arc::<Board>::default());
        let site = Site {
            strangers: strangers.clone(),
            board: board.clone(),
            gateway: gateway.origin(),
            journal: journal.clone(),
            clock,
            timezone: gateway.timezone.clone(),
        };
        let (mut tasks, mut routes) = (JoinSet::new(), JoinSet::new());
        let terminals = drivers::start(links, site, &mut tasks);
        let desk = journal.despite_damage(|was_salvaged| {
            let may_be_stale = was_salvaged || ownership.follows_salvage;
            Desk::open(&gateway, &journal, task_room, &terminals, may_be_stale)
        })?;
        if let Some(kafka) = &kafka
            && let Some(topic) = kafka.command_topic.clone()
        {
            routes.spawn(api::serve_topic(kafka, topic, desk.clone(), journal.clone())?);
        }
        let uplink = uploader.as_ref().map(|uploader| uploader.uplink.clone());
        let overview = Arc::new(Overview { desk, journal, uplink, terminals, strangers, board });
        if let Some(uploader) = &mut uploader {
            let (tenant, overview) = (gateway.tenant.clone(), overview.clone());
            uploader
                .announce(Sender { tenant, config_hash: hash, clock }, move || overview.status())?;
        }
        routes.spawn(api::serve_socket(&gateway.data_dir, overview.clone())?);
        if let Some(http) = http {
            routes.spawn(api::serve_tcp(http, overview.clone()));
        }
        Ok(Self { overview, ownership, uploader, tasks, routes })
    }

    pub(crate) fn status(&self) -> Status {
        self.overview.status()
    }

    /// Resolves if a part that the agent cannot work without has died, so that it gets restarted.
    pub(crate) async fn failure(&mut self) -> anyhow::Error {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let mut uploaders = self.uploader.iter().flat_map(|uploader| &uploader.threads);
            if self.ownership.writer.is_finished()
                || uploaders.any(JoinHandle::is_finished)
                || self.tasks.try_join_next().is_some()
                || self.routes.try_join_next().is_some()
            {
                return anyhow!("a part of the agent has stopped unexpectedly");
            }
        }
    }

    /// Lets running commands finish, commits what is queued, uploads, and saves the checkpoint.
    /// The commands and the upload share `grace`.
    pub(crate) async fn stop(mut self, grace: Duration) -> anyhow::Result<()> {
        let (journal, started) = (&self.overview.journal, Instant::now());
        self.overview.desk.stop(grace).await;
        let upload_grace = grace.saturating_sub(started.elapsed()).max(SHORTEST_UPLOAD.min(grace));
        // Closed first, so that links going down with the agent are not recorded as devices lost.
        let committed = journal.close();
        self.tasks.shutdown().await;
        // The last commit below reports any failure of this one.
        let _ = tokio::time::timeout(COMMIT_GRACE, committed).await;
        if let Some(uploader) = &self.uploader {
            let deadline = Instant::now() + upload_grace;
            uploader.stop_by(deadline);
            // librdkafka may hang in a name lookup, so a thread is left behind if need be.
            for thread in &uploader.threads {
                ends_by(thread, deadline + Duration::from_millis(500)).await;
            }
        }
        journal.finish();
        let Ownership { writer, lock, .. } = self.ownership;
        ensure!(
            ends_by(&writer, Instant::now() + COMMIT_GRACE).await,
            "the journal's last commit did not finish"
        );
        writer.join().map_err(|_| anyhow!("the journal's writer panicked"))??;
        self.routes.shutdown().await;
        drop(lock);
        let progress = journal.progress();
        tracing::info!(last_seq = progress.last_seq, acked_seq = progress.acked_seq, "stopped");
        Ok(())
    }
}

async fn ends_by<T>(thread: &JoinHandle<T>, deadline: Instant) -> bool {
    while !thread.is_finished() && Instant::now() < deadline {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    thread.is_finished()
}

impl Overview {
    pub(crate) fn status(&self) -> Status {
        let gateway = self.desk.gateway();
        let devices = self.terminals.iter().flat_map(|terminal| {
            (0..terminal.shadow.devices().len()).map(|device| terminal.status(device))
        });
        Status {
            gateway_id: gateway.id.clone(),
            running: true,
            journal: JournalStatus::new(&gateway.data_dir, self.journal.standing()),
            uplink: self
                .uplink
                .as_ref()
                .map_or_else(|| UplinkStatus::down("[kafka] is not configured"), Uplink::status),
            devices: devices.collect(),
            links: self.board.list(),
            unknown_terminals: self.strangers.list(),
        }
    }
}

//! Puts the parts together, and takes them apart in the order that loses nothing.

mod configuration;
mod inventory;
mod reload;

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail, ensure};
use metergate_core::command::CommandService;
use metergate_core::driver_context::DriverContext;
use metergate_core::protocol::{Link, LinkSupervisor};
use metergate_core::status::Status;
use metergate_core::terminal::history;
use metergate_journal::{Journal, Ownership};
use metergate_text::{Text, text};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub(crate) use self::configuration::choose_configuration;
use self::inventory::Inventory;
use crate::api::{self, AgentHandle, FleetHandle, ReloadRequest, Reloader};
use crate::config::{Config, Http, Sections};
use crate::kafka::Kafka;
use crate::uploader::{Sender, Uploader};

/// Tasks may take this share of the journal's `max_size`.
const TASK_SHARE: u64 = 8;
/// The last upload gets this much even if running commands have used up the grace.
const SHORTEST_UPLOAD: Duration = Duration::from_millis(500);
/// What was collected is worth waiting for, however worn the flash. systemd allows a little more.
const LONGEST_COMMIT: Duration = Duration::from_mins(1);
/// Beyond the grace. A stale checkpoint only causes resends.
const CHECKPOINT_GRACE: Duration = Duration::from_secs(4);

pub(crate) struct Agent {
    handle: Arc<AgentHandle>,
    ownership: Ownership,
    uploader: Option<Uploader>,
    link_supervisor: LinkSupervisor,
    routes: Routes,
    /// As they are running.
    sections: Sections,
    http_port: Option<u16>,
    /// The digest of the latest one, and the task that journals it.
    inventory: (u32, JoinSet<()>),
    reloads: mpsc::Receiver<ReloadRequest>,
}

/// The ways in. They outlive the other parts at a stop, to answer their callers.
#[derive(Default)]
struct Routes {
    socket: JoinSet<()>,
    http: JoinSet<()>,
    topic: JoinSet<()>,
    fleet: JoinSet<()>,
}

impl Routes {
    fn all(&mut self) -> [&mut JoinSet<()>; 4] {
        [&mut self.socket, &mut self.http, &mut self.topic, &mut self.fleet]
    }
}

impl Agent {
    /// With `refused`, `config` is the last good one, and runs in place of a file that has this fault.
    pub(crate) async fn start(config: Config, refused: Option<Text>) -> anyhow::Result<Self> {
        let Config {
            path,
            gateway,
            journal,
            kafka,
            http,
            fleet: fleet_settings,
            links,
            hash,
            sections,
            snapshot,
            ..
        } = config;
        let task_room = journal.max_size / TASK_SHARE;
        let (journal, ownership) = Journal::open(&gateway.owner(), journal)?;
        let context = DriverContext::new(&gateway, journal.clone());
        context.withholds_changes.store(refused.is_some(), Relaxed);
        let mut link_supervisor = LinkSupervisor::new(context.clone());
        let names = links.iter().map(|link| link.name.clone()).collect();
        history::begin_defaults(&context, links.iter().flat_map(Link::devices));
        let mut inventory = (Inventory::of(&gateway, &[]).digest(), JoinSet::new());
        Inventory::of(&gateway, &links).publish_if_changed(&mut inventory, &context);
        let terminals = link_supervisor.apply(links).await;
        let command_service = journal.despite_damage(|| {
            CommandService::open(
                &gateway,
                &journal,
                task_room,
                &terminals,
                crate::drivers::hide_secrets,
            )
        })?;
        let (reloader, reloads) = Reloader::new();
        let (fleet, requests) = FleetHandle::new();
        let handle = Arc::new(AgentHandle::new(path, command_service, context, reloader, fleet));
        handle.show(names, terminals, hash);
        let (uploader, routes, http_port) = Default::default();
        let mut agent = Self {
            handle,
            ownership,
            uploader,
            link_supervisor,
            routes,
            sections,
            http_port,
            inventory,
            reloads,
        };
        agent.note_running(fleet_settings, kafka.clone(), snapshot, refused).await;
        agent.routes.fleet.spawn(crate::fleet::serve(agent.handle.clone(), requests));
        agent.start_uplink(kafka)?;
        agent.routes.socket.spawn(api::serve_socket(&gateway.data_dir, agent.handle.clone())?);
        agent.start_http(http);
        Ok(agent)
    }

    fn start_uplink(&mut self, kafka: Option<Kafka>) -> anyhow::Result<()> {
        let (Some(kafka), handle) = (kafka, self.handle.clone()) else { return Ok(()) };
        let DriverContext { journal, clock, .. } = handle.context.clone();
        let uploader = self.uploader.insert(Uploader::start(&kafka, journal.clone(), clock)?);
        handle.set_uplink(Ok(uploader.uplink.clone()));
        if let Some(topic) = kafka.command_topic.clone() {
            self.routes.topic.spawn(api::serve_topic(
                &kafka,
                topic,
                handle.command_service.clone(),
                handle.fleet.clone(),
                journal,
                uploader.uplink.clone(),
            )?);
        }
        let tenant = handle.command_service.gateway().tenant.clone();
        uploader.announce(Sender { tenant, clock }, move || handle.status())
    }

    fn start_http(&mut self, http: Option<Http>) {
        self.http_port = http.as_ref().map(|http| http.listener.address.port());
        self.handle.set_http_error(None);
        if let Some(http) = http {
            self.routes.http.spawn(api::serve_tcp(http, self.handle.clone()));
        }
    }

    pub(crate) fn status(&self) -> Status {
        self.handle.status()
    }

    pub(crate) fn journal(&self) -> Journal {
        self.handle.context.journal.clone()
    }

    pub(crate) fn restart_wish(&self) -> CancellationToken {
        self.handle.fleet.restart.clone()
    }

    pub(crate) fn reloader(&self) -> Reloader {
        self.handle.reloader.clone()
    }

    /// Fails if a part that the agent cannot work without has died, so that it gets restarted.
    pub(crate) async fn serve(&mut self, until: impl Future<Output = ()>) -> anyhow::Result<()> {
        let mut until = pin!(until);
        loop {
            tokio::select! {
                biased;
                () = &mut until => return Ok(()),
                Some(request) = self.reloads.recv() => self.reload(request).await?,
                () = tokio::time::sleep(Duration::from_secs(1)) => {}
            }
            let mut uploaders = self.uploader.iter().flat_map(|uploader| &uploader.threads);
            if self.ownership.writer.is_finished()
                || uploaders.any(JoinHandle::is_finished)
                || self.link_supervisor.has_lost_a_task()
                || self.routes.all().into_iter().any(|route| route.try_join_next().is_some())
            {
                bail!(text!(
                    "a part of the agent has stopped unexpectedly",
                    "网关程序的一个模块意外停止"
                ));
            }
        }
    }

    /// Lets running commands finish, commits what is queued, uploads, and saves the checkpoint.
    /// The commands and the upload share `grace`.
    pub(crate) async fn stop(mut self, grace: Duration) -> anyhow::Result<()> {
        let (journal, started) = (self.journal(), Instant::now());
        drop(self.reloads);
        self.handle.command_service.stop(grace).await;
        // Closed first, so that links going down with the agent are not recorded as devices lost.
        journal.close();
        self.link_supervisor.stop().await;
        let committed = tokio::time::timeout(LONGEST_COMMIT, journal.sync()).await;
        let upload_grace = grace.saturating_sub(started.elapsed()).max(SHORTEST_UPLOAD.min(grace));
        if let Some(uploader) = &self.uploader {
            stop_uploader(uploader, upload_grace).await;
        }
        journal.finish();
        let Ownership { writer, lock, .. } = self.ownership;
        let (soon, at_last) =
            (Instant::now() + SHORTEST_UPLOAD, started + grace + CHECKPOINT_GRACE);
        if ends_by(&writer, soon.max(at_last)).await {
            writer.join().map_err(|_| {
                anyhow!(text!("the journal's writer panicked", "本地缓存的写入线程崩溃"))
            })??;
        } else {
            ensure!(
                matches!(committed, Ok(Ok(()))),
                text!("the journal's last commit did not finish", "本地缓存的最后一次提交未完成")
            );
            tracing::warn!(
                "the disk is too slow to save the checkpoint, so some records go out twice"
            );
        }
        for route in self.routes.all() {
            route.shutdown().await;
        }
        drop(lock);
        let progress = journal.progress();
        tracing::info!(last_seq = progress.last_seq, acked_seq = progress.acked_seq, "stopped");
        Ok(())
    }
}

async fn stop_uploader(uploader: &Uploader, grace: Duration) {
    let deadline = Instant::now() + grace;
    uploader.stop_by(deadline);
    // librdkafka may hang in a name lookup, so a thread is left behind if need be.
    for thread in &uploader.threads {
        ends_by(thread, deadline + Duration::from_millis(500)).await;
    }
}

async fn ends_by<T>(thread: &JoinHandle<T>, deadline: Instant) -> bool {
    while !thread.is_finished() && Instant::now() < deadline {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    thread.is_finished()
}

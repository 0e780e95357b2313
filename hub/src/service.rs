//! Starts the parts, each on a thread of its own, and stops them.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel, sync_channel};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use metergate_text::text;
use tokio::net::TcpListener;

use crate::commands::CommandRelay;
use crate::config::Parsed;
use crate::fleet::{self, Rollouts};
use crate::kafka::{Group, GroupWatch, Role, Watch};
use crate::parts::Parts;
use crate::realtime::{Realtime, Snapshot};
use crate::stop::Stopped;
use crate::{history, http, upkeep, webhook};

/// Whatever is cut off after this is read again.
const STOP_GRACE: Duration = Duration::from_secs(8);

pub(crate) struct Service {
    parts: Arc<Parts>,
    running: usize,
    endings: (Sender<anyhow::Result<()>>, Receiver<anyhow::Result<()>>),
    _lock: Option<File>,
}

impl Service {
    pub(crate) fn start(parts: &Arc<Parts>) -> anyhow::Result<Self> {
        let config = &parts.config;
        let lock = config.history.sqlite_file().as_deref().map(lock).transpose()?;
        let listener = config.http.as_ref().map(|http| {
            let Parsed(address) = http.listen;
            parts
                .runtime
                .block_on(TcpListener::bind(address))
                .with_context(|| text!("cannot listen on {address}", "无法监听 {address}"))
        });
        let listener = listener.transpose()?;
        let mut service =
            Self { parts: parts.clone(), running: 0, endings: channel(), _lock: lock };
        service.start_history()?;
        service.start_realtime()?;
        if let Some(webhook) = config.webhook.clone() {
            let (watch, other) = (Arc::<Watch>::default(), webhook.clone());
            service.watch(Role::Webhook, &watch)?;
            service
                .spawn("webhook", move |parts| webhook::tell_of_records(parts, &webhook, watch))?;
            service.spawn("webhook", move |parts| Ok(webhook::tell_of_gateways(parts, &other)?))?;
        }
        let command_relay = CommandRelay::new(parts)?.map(Arc::new);
        let rollouts =
            command_relay.as_ref().map(|it| service.start_fleet(it)).transpose()?.flatten();
        if let Some(listener) = listener {
            let router = http::router(parts.clone(), command_relay, rollouts);
            service.spawn("http", move |parts| {
                parts.runtime.block_on(http::serve(listener, router, parts.stop.clone()));
                Ok(())
            })?;
        }
        Ok(service)
    }

    fn start_fleet(&mut self, relay: &Arc<CommandRelay>) -> anyhow::Result<Option<Arc<Rollouts>>> {
        let (follower, healer, rollouts) =
            (relay.clone(), relay.clone(), Rollouts::open(&self.parts, relay)?);
        self.spawn("commands", move |_| follower.follow())?;
        if self.parts.config.fleet.heal {
            self.spawn("healing", move |parts| Ok(fleet::heal(parts, &healer)?))?;
        }
        if let Some(rollouts) = rollouts.clone() {
            self.spawn("rollouts", move |_| Ok(rollouts.drive()?))?;
        }
        Ok(rollouts)
    }

    fn start_history(&mut self) -> anyhow::Result<()> {
        let parts = self.parts.clone();
        self.watch(Role::Persistence, &parts.persistence)?;
        for thread in 0..parts.config.kafka.persistence_threads {
            self.spawn(Role::Persistence.name(), move |parts| history::persist(parts, thread))?;
        }
        self.spawn("letters", |parts| parts.letters.follow(&parts.stop))?;
        self.spawn("upkeep", |parts| Ok(upkeep::share_state(parts)?))?;
        self.spawn("clocks", |parts| Ok(upkeep::mend_times(parts)?))?;
        if let Some(retention) = parts.config.history.retention {
            self.spawn("retention", move |parts| {
                Ok(upkeep::remove_old_polls(parts, retention.millis())?)
            })?;
        }
        Ok(())
    }

    fn start_realtime(&mut self) -> anyhow::Result<()> {
        let parts = self.parts.clone();
        let kafka = &parts.config.kafka;
        self.watch(Role::Realtime, &parts.realtime)?;
        for thread in 0..kafka.realtime_threads {
            let group = Group::join(
                kafka,
                Role::Realtime,
                (thread, kafka.realtime_threads),
                parts.realtime.clone(),
            )?;
            let realtime = Realtime {
                normaliser: parts.normaliser.clone(),
                live_table: parts.live_table.clone(),
                gateway_statuses: parts.statuses.clone(),
                logs_batches: parts.config.log.batches,
            };
            self.spawn(Role::Realtime.name(), move |parts| realtime.run(group, &parts.stop))?;
        }
        let (catalog_changed, changes) = sync_channel(1);
        if let Some(redis) = parts.redis.clone() {
            let snapshot = Snapshot { redis, live_table: parts.live_table.clone() };
            let keeper = snapshot.clone();
            self.spawn("redis", move |parts| Ok(keeper.keep(&parts.stop)?))?;
            self.spawn("redis", move |parts| Ok(snapshot.listen(&catalog_changed, &parts.stop)?))?;
        }
        self.spawn("catalog", move |parts| Ok(upkeep::watch_catalog(parts, &changes)?))
    }

    /// Starts the thread that watches a group's lag and its topics.
    fn watch(&mut self, role: Role, watch: &Arc<Watch>) -> anyhow::Result<()> {
        let (mut watcher, watch) =
            (GroupWatch::new(&self.parts.config.kafka, role)?, watch.clone());
        self.spawn(role.name(), move |parts| Ok(watcher.run(&watch, &parts.stop)?))
    }

    /// If one part ends, all do: a hub with half of them would look healthy.
    fn spawn(
        &mut self,
        name: &'static str,
        part: impl FnOnce(&Parts) -> anyhow::Result<()> + Send + 'static,
    ) -> anyhow::Result<()> {
        let (parts, endings) = (self.parts.clone(), self.endings.0.clone());
        std::thread::Builder::new().name(name.to_owned()).spawn(move || {
            let ending = match catch_unwind(AssertUnwindSafe(|| part(&parts))) {
                Ok(Err(error)) if error.is::<Stopped>() => Ok(()),
                Ok(ending) => ending,
                Err(_) => Err(anyhow!(text!("it panicked", "程序内部错误"))),
            };
            let _ = endings.send(
                ending.with_context(|| text!("the {name} thread failed", "线程 {name} 出错")),
            );
            parts.stop.request();
        })?;
        self.running += 1;
        Ok(())
    }

    /// Gives the first part's failure, if there was one.
    pub(crate) fn stop(self) -> anyhow::Result<()> {
        self.parts.stop.request();
        let end = Instant::now() + STOP_GRACE;
        let next =
            |_| self.endings.1.recv_timeout(end.saturating_duration_since(Instant::now())).ok();
        Vec::from_iter((0..self.running).map_while(next)).into_iter().collect()
    }
}

/// Beside the database, since closing any descriptor of that would drop SQLite's own locks.
fn lock(database: &Path) -> anyhow::Result<File> {
    let path = database.with_added_extension("lock");
    let file = database
        .parent()
        .map_or(Ok(()), std::fs::create_dir_all)
        .and_then(|()| File::create(&path));
    let file = file.with_context(|| {
        text!(
            "cannot write to {path}: name another `path` in [history.sqlite]",
            "无法写入 {path}，请在 [history.sqlite] 中另设 `path`",
            path = path.display()
        )
    })?;
    file.try_lock().map_err(|_| {
        anyhow!(text!(
            "another hub is using {path}, and SQLite serves only one",
            "另一个 hub 正在使用 {path}，而 SQLite 只能供一个使用",
            path = database.display()
        ))
    })?;
    Ok(file)
}

//! Starts the parts, each on a thread of its own, and stops them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel, sync_channel};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use tokio::net::TcpListener;
use tokio::runtime::Handle;

use crate::catalog::Catalog;
use crate::commands::CommandRelay;
use crate::config::{Config, Kafka, Parsed};
use crate::dlq::DeadLetters;
use crate::history::{BatchWriter, Persistence, Watermarks};
use crate::kafka::{Group, GroupWatch, Outbox, Role};
use crate::normalise::Normaliser;
use crate::realtime::{GatewayStatuses, LiveTable, Realtime, RedisSync};
use crate::redis::Redis;
use crate::stop::{Failures, Stop, Stopped};
use crate::store::Store;
use crate::{catalog, http};

/// Whatever is cut off after this is read again.
const STOP_GRACE: Duration = Duration::from_secs(8);

pub(crate) struct Service {
    pub(crate) live_table: Arc<LiveTable>,
    stop: Stop,
    running: usize,
    endings: (Sender<anyhow::Result<()>>, Receiver<anyhow::Result<()>>),
}

impl Service {
    pub(crate) fn start(
        config: &Config,
        store: Arc<dyn Store>,
        runtime: &Handle,
        stop: Stop,
    ) -> anyhow::Result<Self> {
        let redis = config.redis.as_ref().map(Redis::new).transpose()?.map(Arc::new);
        let catalog = catalog::open(&config.catalog, redis.clone(), runtime)?;
        let listener = config.http.as_ref().map(|http| {
            let Parsed(address) = http.listen;
            let bound = runtime.block_on(TcpListener::bind(address));
            bound.with_context(|| format!("cannot listen on {address}"))
        });
        let listener = listener.transpose()?;
        let (live_table, gateway_statuses) =
            (Arc::<LiveTable>::default(), Arc::<GatewayStatuses>::default());
        let mut service = Self {
            live_table: live_table.clone(),
            stop: stop.clone(),
            running: 0,
            endings: channel(),
        };

        let normaliser = Normaliser { catalog: catalog.clone(), limits: config.limits };
        let batch_writer = BatchWriter {
            store: store.clone(),
            watermarks: Watermarks::new(redis.clone(), &config.kafka.persistence_group),
            late_window_ms: config.history.late_window.millis(),
            rows_per_write: config.history.max_points_per_write,
            stop: stop.clone(),
        };
        let (outbox, topic) = (Outbox::new(&config.kafka)?, config.kafka.dlq_topic.to_string());
        let dead_letters = DeadLetters { outbox, topic, runtime: runtime.clone() };
        let persistence = Persistence::new(normaliser.clone(), batch_writer, dead_letters, config);
        let group = service.join(&config.kafka, Role::Persistence)?;
        service.spawn("persistence", move |_| persistence.run(group))?;

        let logs_batches = config.log.batches;
        let realtime = Realtime {
            normaliser,
            live_table: live_table.clone(),
            gateway_statuses: gateway_statuses.clone(),
            logs_batches,
        };
        let group = service.join(&config.kafka, Role::Realtime)?;
        service.spawn("realtime", move |stop| realtime.run(group, stop))?;

        let (catalog_changed, changes) = sync_channel(1);
        if let Some(redis) = redis {
            let (live_table, gateway_statuses, instance) =
                (live_table.clone(), gateway_statuses.clone(), crate::random());
            let redis_sync =
                RedisSync { redis, live_table, gateway_statuses, instance, stop: stop.clone() };
            let sharer = redis_sync.clone();
            service.spawn("share", move |_| Ok(sharer.share()?))?;
            service.spawn("listen", move |_| Ok(redis_sync.listen(&catalog_changed)?))?;
        }
        let watch =
            CatalogWatch { catalog: catalog.clone(), live_table: live_table.clone(), changes };
        let refresh = config.catalog.refresh.0;
        service.spawn("catalog", move |stop| Ok(watch.run(refresh, stop)?))?;

        if let Some((listener, http)) = listener.zip(config.http.as_ref()) {
            let command_relay =
                CommandRelay::new(&config.kafka, catalog.clone(), stop.clone())?.map(Arc::new);
            if let Some(command_relay) = command_relay.clone() {
                service.spawn("commands", move |_| command_relay.follow())?;
            }
            let parts = http::Parts {
                grants: http.grants(),
                catalog,
                live_table,
                gateway_statuses,
                store,
                command_relay,
                stop,
            };
            let runtime = runtime.clone();
            service.spawn("http", move |stop| {
                runtime.block_on(http::serve(listener, http::router(parts), stop.clone()));
                Ok(())
            })?;
        }
        Ok(service)
    }

    /// Joins the group, and starts the thread that watches its lag and its topics.
    fn join(&mut self, config: &Kafka, role: Role) -> anyhow::Result<Group> {
        let mut watch = GroupWatch::new(config, role)?;
        let group = Group::join(config, role)?;
        let must_rejoin = group.must_rejoin.clone();
        self.spawn("lag", move |stop| Ok(watch.run(&must_rejoin, stop)?))?;
        Ok(group)
    }

    /// If one part ends, all do: a hub with half of them would look healthy.
    fn spawn(
        &mut self,
        name: &'static str,
        part: impl FnOnce(&Stop) -> anyhow::Result<()> + Send + 'static,
    ) -> anyhow::Result<()> {
        let (stop, endings) = (self.stop.clone(), self.endings.0.clone());
        std::thread::Builder::new().name(name.to_owned()).spawn(move || {
            let ending = match catch_unwind(AssertUnwindSafe(|| part(&stop))) {
                Ok(Err(error)) if error.is::<Stopped>() => Ok(()),
                Ok(ending) => ending,
                Err(_) => Err(anyhow!("it panicked")),
            };
            let _ = endings.send(ending.with_context(|| format!("the {name} thread failed")));
            stop.request();
        })?;
        self.running += 1;
        Ok(())
    }

    /// Gives the first part's failure, if there was one.
    pub(crate) fn stop(self) -> anyhow::Result<()> {
        self.stop.request();
        let end = Instant::now() + STOP_GRACE;
        let next =
            |_| self.endings.1.recv_timeout(end.saturating_duration_since(Instant::now())).ok();
        Vec::from_iter((0..self.running).map_while(next)).into_iter().collect()
    }
}

struct CatalogWatch {
    catalog: Arc<dyn Catalog>,
    live_table: Arc<LiveTable>,
    /// Word from Redis that it is worth looking now.
    changes: Receiver<()>,
}

impl CatalogWatch {
    fn run(self, interval: Duration, stop: &Stop) -> Result<(), Stopped> {
        let (mut looked, mut failures, mut is_board_stale) =
            (Instant::now(), Failures::default(), false);
        loop {
            stop.rest(Duration::from_millis(50))?;
            let was_told = self.changes.try_recv().is_ok();
            if !was_told && looked.elapsed() < interval {
                continue;
            }
            is_board_stale |= was_told;
            let outcome = self.catalog.refresh().and_then(|has_changed| {
                if has_changed {
                    tracing::info!("the catalog has changed");
                }
                is_board_stale |= has_changed;
                if is_board_stale {
                    self.live_table.conform(&*self.catalog)?;
                }
                is_board_stale = false;
                Ok(())
            });
            match outcome {
                Ok(()) => failures.end("read the catalog"),
                Err(error) => failures.note("read the catalog, and keep the last one", error),
            }
            looked = Instant::now();
        }
    }
}

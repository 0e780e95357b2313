//! What the hub's threads and commands share.

use std::sync::Arc;

use serde::Serialize;
use serde_json::value::RawValue;
use tokio::runtime::Handle;

use crate::catalog::{self, GatewayKey};
use crate::config::Config;
use crate::directory::Directory;
use crate::dlq::LetterIndex;
use crate::kafka::Watch;
use crate::normalise::{Normaliser, Series};
use crate::realtime::{DeclaredGap, GatewayStatuses, LiveTable, Software, State};
use crate::redis::Redis;
use crate::seqs::{Completeness, Seqs};
use crate::stop::Stop;
use crate::store::Store;

pub(crate) struct Parts {
    pub(crate) config: Config,
    pub(crate) store: Arc<Store>,
    pub(crate) redis: Option<Arc<Redis>>,
    pub(crate) directory: Arc<Directory>,
    pub(crate) seqs: Arc<Seqs>,
    pub(crate) normaliser: Arc<Normaliser>,
    pub(crate) letters: LetterIndex,
    pub(crate) live_table: Arc<LiveTable>,
    pub(crate) statuses: Arc<GatewayStatuses>,
    pub(crate) persistence: Arc<Watch>,
    pub(crate) realtime: Arc<Watch>,
    pub(crate) runtime: Handle,
    pub(crate) stop: Stop,
}

/// One gateway, as `/v1/gateways` gives it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Overview {
    pub(crate) tenant_id: String,
    pub(crate) gateway_id: String,
    pub(crate) state: State,
    #[serde(flatten)]
    pub(crate) completeness: Completeness,
    pub(crate) dead_letters: usize,
    pub(crate) last_heartbeat_ts: Option<i64>,
    pub(crate) heartbeat: Option<Box<RawValue>>,
    pub(crate) backlog: Option<u64>,
    gaps: Vec<DeclaredGap>,
    #[serde(flatten)]
    software: Software,
}

impl Parts {
    /// It reads the catalog, and asks nothing else yet.
    pub(crate) fn new(config: Config, store: Store, runtime: &Handle) -> anyhow::Result<Arc<Self>> {
        let (store, redis) =
            (Arc::new(store), config.redis.as_ref().map(Redis::new).transpose()?.map(Arc::new));
        let catalog = catalog::open(&config.catalog, redis.clone(), runtime)?;
        let directory =
            Arc::new(Directory::new(catalog, store.clone(), config.history.timezone()?));
        let seqs = Arc::new(Seqs::new(store.clone()));
        let patterns =
            config.kafka.topics().into_values().filter(|it| it.is_pattern()).cloned().collect();
        Ok(Arc::new(Self {
            normaliser: Arc::new(Normaliser {
                directory: directory.clone(),
                seqs: seqs.clone(),
                limits: config.limits,
                patterns,
                series: Series::default(),
            }),
            letters: LetterIndex::new(store.clone(), &config.kafka),
            live_table: Arc::default(),
            statuses: Arc::default(),
            persistence: Arc::default(),
            realtime: Arc::default(),
            runtime: runtime.clone(),
            stop: Stop::default(),
            config,
            store,
            redis,
            directory,
            seqs,
        }))
    }

    /// Takes up what other instances, and earlier runs, have left in the store.
    pub(crate) fn load(&self) -> anyhow::Result<()> {
        self.directory.sites.load()?;
        self.seqs.load()?;
        self.letters.load_closures()
    }

    /// With each one's state at `ts`.
    pub(crate) fn overviews(&self, tenant: Option<&str>, ts: i64) -> anyhow::Result<Vec<Overview>> {
        let letters = self.letters.counts();
        let overview = |key: GatewayKey| {
            let (heartbeat, gaps) = self.statuses.of(&key);
            let heard = heartbeat.as_ref().filter(|_| self.config.kafka.status_topic.is_some());
            let said = heartbeat.as_ref().map(|it| it.said()).unwrap_or_default();
            Overview {
                state: heard.map_or(State::Unknown, |it| it.state(ts)),
                completeness: self.seqs.completeness(&key),
                dead_letters: letters.get(&key).copied().unwrap_or(0),
                last_heartbeat_ts: heartbeat.as_ref().map(|it| it.ts),
                backlog: said.journal.backlog,
                software: said.running_with,
                heartbeat: heartbeat.map(|it| it.message),
                gaps,
                tenant_id: key.0,
                gateway_id: key.1,
            }
        };
        Ok(self.directory.gateways(tenant)?.into_iter().map(overview).collect())
    }
}

//! Which devices there are, whose they are, and what their points mean.

mod cache;
mod entries;
mod file;
mod postgres;
mod rules;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::Context;
use metergate_text::text;
use tokio::runtime::Handle;

pub(crate) use self::entries::Entries;
use self::file::FileCatalog;
pub(crate) use self::postgres::Database;
pub(crate) use self::rules::{Device, Kind, Rule, Rules};
use crate::config;
use crate::redis::Redis;

/// A tenant and a gateway.
pub(crate) type GatewayKey = (String, String);

#[derive(Default)]
pub(crate) struct Gateways {
    /// Those with a device or an entry of their own.
    pub(crate) all: BTreeSet<GatewayKey>,
    /// Those with an entry, by id: the tenant, and the rules of its model.
    pub(crate) trusted: HashMap<String, (String, Arc<Rules>)>,
}

impl Gateways {
    pub(crate) fn trust(&self, tenant: &str, gateway: &str) -> Option<&Arc<Rules>> {
        self.trusted.get(gateway).filter(|it| it.0 == tenant).map(|it| &it.1)
    }

    fn add_trusted(&mut self, id: &str, tenant: &str, rules: Option<Arc<Rules>>) {
        self.all.insert((tenant.to_owned(), id.to_owned()));
        self.trusted.insert(id.to_owned(), (tenant.to_owned(), rules.unwrap_or_default()));
    }
}

/// An error means that the catalog could not be asked, and never that something is absent.
pub(crate) trait Catalog: Send + Sync {
    /// Those of every tenant that have this id.
    fn devices(&self, id: &str) -> anyhow::Result<Arc<[Device]>>;

    fn tenant(&self, tenant: &str) -> anyhow::Result<Arc<[Device]>>;

    fn gateways(&self) -> anyhow::Result<Arc<Gateways>>;

    /// Looks for a change, and tells whether it took one up.
    fn refresh(&self) -> anyhow::Result<bool>;
}

pub(crate) fn open(
    config: &config::Catalog,
    redis: Option<Arc<Redis>>,
    runtime: &Handle,
) -> anyhow::Result<Arc<dyn Catalog>> {
    Ok(match &config.postgres {
        Some(url) => {
            let database = Database::new(url, runtime)?;
            database.check()?;
            Arc::new(cache::Cached::new(database, redis, config.cache_ttl.0)?)
        }
        None => Arc::new(FileCatalog::open(
            &config.file.as_ref().context(text!("no catalog", "未配置设备目录"))?.0,
        )?),
    })
}

//! Which devices there are, whose they are, and what their points mean.

mod cache;
mod entries;
mod file;
mod postgres;
mod rules;

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Context;
use tokio::runtime::Handle;

pub(crate) use self::cache::CHANGED_CHANNEL;
pub(crate) use self::entries::Entries;
use self::file::FileCatalog;
pub(crate) use self::postgres::Database;
pub(crate) use self::rules::{Device, Kind};
use crate::config;
use crate::redis::Redis;

/// Each as its tenant and its id.
pub(crate) type Gateways = BTreeSet<(String, String)>;

/// An error means that the catalog could not be asked, and never that something is absent.
pub(crate) trait Catalog: Send + Sync {
    /// Those of every tenant that have this id.
    fn devices(&self, id: &str) -> anyhow::Result<Arc<[Device]>>;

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
        None => Arc::new(FileCatalog::open(&config.file.as_ref().context("no catalog")?.0)?),
    })
}

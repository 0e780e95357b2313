//! `catalog migrate` and `catalog load`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::Subcommand;
use redis::Commands;
use tokio::runtime::Handle;

use crate::catalog::{Database, Entries};
use crate::config::Config;
use crate::redis::{CHANGED_CHANNEL, Redis};

#[derive(Subcommand)]
pub(super) enum Job {
    /// Create the tables, or bring them up to date
    /// zh: 建表，或把表结构升级到最新
    Migrate,
    /// Replace the tables' contents with a catalog file, and tell the running hubs
    /// zh: 用目录文件替换表中的内容，并通知运行中的 hub
    Load {
        /// The catalog file [default: the configuration's catalog.file]
        /// zh: 目录文件 [默认：配置中的 catalog.file]
        file: Option<PathBuf>,
    },
}

impl Job {
    pub(super) fn run(&self, config: &Config, runtime: &Handle) -> anyhow::Result<ExitCode> {
        let url = config.catalog.postgres.as_ref().context("[catalog] has no `postgres`")?;
        let database = Database::new(url, runtime)?;
        match self {
            Self::Migrate => println!("Migrations applied: {}", database.migrate()?),
            Self::Load { file } => {
                let file = file.as_ref().or(config.catalog.file.as_ref().map(|file| &file.0));
                let entries = Entries::read(file.context("name the file to load")?)?;
                database.check()?;
                database.replace(&entries)?;
                println!("Models: {}. Devices: {}.", entries.models.len(), entries.devices.len());
                if !entries.gateways.is_empty() {
                    println!("Gateways: {}.", entries.gateways.len());
                }
                // Without it they notice at their next `refresh`.
                if let Some(redis) = config.redis.as_ref().map(Redis::new).transpose()? {
                    redis.call(|it| it.publish::<_, _, ()>(redis.name(CHANGED_CHANNEL), ""));
                }
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

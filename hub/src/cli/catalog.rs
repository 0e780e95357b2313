//! `catalog migrate` and `catalog load`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::Subcommand;
use metergate_text::text;
use redis::Commands;
use tokio::runtime::Handle;

use super::tell;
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
        let url = config
            .catalog
            .postgres
            .as_ref()
            .context(text!("[catalog] has no `postgres`", "[catalog] 未设置 `postgres`"))?;
        let database = Database::new(url, runtime)?;
        match self {
            Self::Migrate => tell(text!(
                "Migrations applied: {count}",
                "已执行 {count} 项表结构升级。",
                count = database.migrate()?
            ))?,
            Self::Load { file } => {
                let file = file.as_ref().or(config.catalog.file.as_ref().map(|file| &file.0));
                let entries = Entries::read(
                    file.context(text!("name the file to load", "请指定要载入的文件"))?,
                )?;
                database.check()?;
                database.replace(&entries)?;
                let (models, devices) = (entries.models.len(), entries.devices.len());
                tell(text!(
                    "Models: {models}. Devices: {devices}.",
                    "型号：{models} 个。设备：{devices} 台。"
                ))?;
                if let count @ 1.. = entries.gateways.len() {
                    tell(text!("Gateways: {count}.", "网关：{count} 个。"))?;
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

//! Parses the command line, calls, and prints.

mod catalog;
mod check;
mod demo;
mod dlq;
mod fleet;
mod history;
mod run;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use metergate_cli::{LanguageOption, language};
use metergate_text::{Text, text};
use tokio::runtime::{Builder, Handle};

use crate::config::Config;
use crate::parts::Parts;
use crate::redis::Redis;
use crate::store::Store;

const BAD_CONFIGURATION: u8 = 2;
const PARTLY_DONE: u8 = 3;

/// Live values, history and consumption from metergate's gateways
/// zh: 汇集 metergate 各网关的数据，提供实时值、历史数据和用量
#[derive(Parser)]
#[command(name = "metergate-hub", version)]
struct Cli {
    /// The configuration
    /// zh: 配置文件
    #[arg(long, global = true, value_name = "FILE", env = "METERGATE_HUB_CONFIG")]
    #[arg(default_value = "/etc/metergate-hub/hub.toml")]
    config: PathBuf,
    #[command(flatten)]
    language: LanguageOption,
    #[command(subcommand)]
    job: Job,
}

#[derive(Subcommand)]
enum Job {
    /// Consume the topics, store history and serve HTTP
    /// zh: 消费 Kafka 主题，保存历史数据，并提供 HTTP 服务
    Run,
    /// Test the catalog, the topics, the store and Redis
    /// zh: 检查设备目录、Kafka 主题、历史库和 Redis
    Check {
        /// Print JSON
        /// zh: 输出 JSON
        #[arg(long)]
        json: bool,
    },
    /// Open the console on a simulated site, with nothing installed
    /// zh: 用模拟站点演示控制台，无需安装其他软件
    Demo(demo::Options),
    /// Set up the catalog in PostgreSQL
    /// zh: 在 PostgreSQL 中建立设备目录
    #[command(subcommand)]
    Catalog(catalog::Job),
    /// Look at what could not be stored, or try it again
    /// zh: 查看未能入库的消息（死信），或重新处理
    #[command(subcommand)]
    Dlq(dlq::Job),
    /// Copy history between stores, or test a store
    /// zh: 在历史库之间复制数据，或测试历史库
    #[command(subcommand)]
    History(history::Job),
    /// Sign bundles, roll them out to the gateways, and look at those from afar
    /// zh: 签名更新包，分批发布到各网关，并远程诊断
    Fleet(fleet::Options),
}

pub fn main() -> ExitCode {
    let cli: Cli = metergate_cli::parse(Config::language);
    let level = match cli.job {
        Job::Demo(_) => tracing::Level::ERROR,
        _ => tracing::Level::INFO,
    };
    let logs = tracing_subscriber::fmt().with_writer(std::io::stderr).with_max_level(level);
    logs.with_ansi(false).with_target(false).init();
    let outcome =
        Builder::new_multi_thread().enable_all().build().map_err(Into::into).and_then(|runtime| {
            let outcome = dispatch(cli, runtime.handle());
            // A query to a store that hangs must not hold up the exit.
            runtime.shutdown_background();
            outcome
        });
    outcome.unwrap_or_else(|error| fail(&error, ExitCode::FAILURE))
}

fn dispatch(cli: Cli, runtime: &Handle) -> anyhow::Result<ExitCode> {
    let configured = |job: &dyn Fn(Config, Store) -> anyhow::Result<ExitCode>| {
        let loaded = Config::load(&cli.config).and_then(|config| {
            config.redis.as_ref().map(Redis::new).transpose()?;
            Ok((Store::new(&config.history, runtime)?, config))
        });
        match loaded {
            Ok((store, config)) => job(config, store),
            Err(error) => Ok(fail(&error, BAD_CONFIGURATION.into())),
        }
    };
    match &cli.job {
        Job::Demo(options) => demo::run(options, metergate_cli::language(), runtime),
        Job::Run => configured(&|config, store| run::run(&Parts::new(config, store, runtime)?)),
        Job::Check { json } => {
            configured(&|config, store| check::run(&config, &store, runtime, *json))
        }
        Job::Fleet(options) => options.run(&cli.config),
        Job::Catalog(job) => configured(&|config, _| job.run(&config, runtime)),
        Job::Dlq(job) => {
            configured(&|config, store| job.run(&*Parts::new(config, store, runtime)?))
        }
        Job::History(job) => configured(&|config, store| job.run(&config, &store, runtime)),
    }
}

/// One line of output, in the reader's language.
fn tell(line: Text) -> std::io::Result<()> {
    writeln!(std::io::stdout(), "{}", line.get(language()))
}

fn mark(is_ok: bool) -> Text {
    if is_ok { text!("ok    ", "正常") } else { text!("FAILED", "故障") }
}

fn fail(error: &anyhow::Error, status: ExitCode) -> ExitCode {
    metergate_cli::print_failure(error);
    status
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn all_help_has_its_chinese() {
        assert_eq!(metergate_cli::untranslated(&super::Cli::command()), [""; 0]);
    }
}

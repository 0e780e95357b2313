//! Parses the command line, calls, and prints.

mod catalog;
mod check;
mod demo;
mod dlq;
mod history;
mod run;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tokio::runtime::{Builder, Handle};

use crate::config::Config;
use crate::parts::Parts;
use crate::redis::Redis;
use crate::store::Store;

const BAD_CONFIGURATION: u8 = 2;
const PARTLY_DONE: u8 = 3;

/// Live values, history and consumption from metergate's gateways.
#[derive(Parser)]
#[command(name = "metergate-hub", version)]
struct Cli {
    /// The configuration
    #[arg(long, global = true, value_name = "FILE", env = "METERGATE_HUB_CONFIG")]
    #[arg(default_value = "/etc/metergate-hub/hub.toml")]
    config: PathBuf,
    #[command(subcommand)]
    job: Job,
}

#[derive(Subcommand)]
enum Job {
    /// Consume the topics, store history and serve HTTP
    Run,
    /// Test the catalog, the topics, the store and Redis
    Check {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Open the console on a simulated site, with nothing installed
    Demo(demo::Options),
    /// Set up the catalog in PostgreSQL
    #[command(subcommand)]
    Catalog(catalog::Job),
    /// Look at what could not be stored, or try it again
    #[command(subcommand)]
    Dlq(dlq::Job),
    /// Copy history between stores, or test a store
    #[command(subcommand)]
    History(history::Job),
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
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
        Job::Demo(options) => demo::run(options, Default::default(), runtime),
        Job::Run => configured(&|config, store| run::run(&Parts::new(config, store, runtime)?)),
        Job::Check { json } => {
            configured(&|config, store| check::run(&config, &store, runtime, *json))
        }
        Job::Catalog(job) => configured(&|config, _| job.run(&config, runtime)),
        Job::Dlq(job) => {
            configured(&|config, store| job.run(&*Parts::new(config, store, runtime)?))
        }
        Job::History(job) => configured(&|config, store| job.run(&config, &store, runtime)),
    }
}

fn fail(error: &anyhow::Error, status: ExitCode) -> ExitCode {
    eprintln!("error: {error:#}");
    status
}

//! `demo`: the real service on an embedded broker, with SQLite in a temporary folder.

mod answers;
mod gateway;
mod history;
mod meter;
mod rollout;
mod sampling;
mod simulation;
mod site;

use std::io::IsTerminal;
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use metergate_text::{Language, say, text};
use minisign::{KeyAlgorithm, KeyPair};
use rdkafka::mocking::MockCluster;
use tokio::runtime::Handle;

use self::simulation::Simulation;
use self::site::{MALL, Site};
use crate::config::Config;
use crate::parts::Parts;
use crate::service::Service;
use crate::stop::Stopped;
use crate::store::{Store, json};

const USUAL_ADDRESS: &str = "127.0.0.1:8090";
const TOKEN: &str = "demo";
/// The embedded broker keeps only 5 MB of each.
const PARTITIONS: i32 = 8;
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub(super) struct Options {
    /// Where the console listens; by default 127.0.0.1:8090, or a free port
    /// zh: 控制台的监听地址，默认为 127.0.0.1:8090，被占用时改用空闲端口
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<SocketAddr>,
    /// In place of the console, print live values beside the samples that are stored
    /// zh: 不启动控制台，而是对照显示实时值和已入库的采样
    #[arg(long, conflicts_with = "listen")]
    sampling: bool,
}

pub(super) fn run(
    options: &Options,
    language: Language,
    runtime: &Handle,
) -> anyhow::Result<ExitCode> {
    if options.sampling {
        return sampling::run(language, runtime);
    }
    let (cluster, folder) = (MockCluster::new(1)?, tempfile::tempdir()?);
    let (site, address) = (Site::new(language)?, free_address(options.listen)?);
    let catalog = folder.path().join("catalog.toml");
    std::fs::write(&catalog, site.catalog(false))?;
    let keys = KeyPair::generate_unencrypted_keypair(KeyAlgorithm::Ed25519)?;
    let (bundle, brokers) = (site.bundle(&keys.sk)?, cluster.bootstrap_servers());
    let config = configure(folder.path(), &brokers, address, &keys.pk.to_base64())?;
    for topic in config.kafka.topics().values() {
        cluster.create_topic(&topic.to_string(), PARTITIONS, 1)?;
    }
    let store = Store::new(&config.history, runtime)?;
    let parts = Parts::new(config, store, runtime)?;
    super::run::stop_at_signals(&parts)?;
    let service = Service::start(&parts)?;
    println!(
        "{}",
        say!(
            language,
            "Simulating two months of a mall and a business park...",
            "正在模拟一座商场和一个园区两个月的数据……"
        )
    );
    let outcome = simulate(&parts, site, &catalog, || {
        rollout::begin(address, &bundle).map(|()| announce(address, language))
    });
    service.stop()?;
    match outcome {
        Err(error) if !error.is::<Stopped>() => Err(error),
        _ => Ok(ExitCode::SUCCESS),
    }
}

/// It ends only with the hub.
fn simulate(
    parts: &Parts,
    site: Site,
    catalog: &Path,
    ready: impl FnOnce() -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let (mended_catalog, began) = (site.catalog(true), Instant::now());
    let mut simulation = Simulation::new(parts, site)?;
    let until_stored = |simulation: &Simulation<'_>| {
        while !simulation.is_stored() {
            ensure!(
                began.elapsed() < PATIENCE,
                text!(
                    "the hub has not stored the simulated history",
                    "平台服务未能存入模拟的历史数据"
                )
            );
            parts.stop.rest(Duration::from_millis(100))?;
        }
        anyhow::Ok(())
    };
    simulation.send_inventories()?;
    until_stored(&simulation)?;
    simulation.send_history()?;
    until_stored(&simulation)?;
    // So that a replay of the dead letters has something to mend.
    std::fs::write(catalog, mended_catalog)?;
    simulation.report()?;
    ready()?;
    simulation.live()
}

/// With its port, also where any port was asked for.
fn free_address(asked: Option<SocketAddr>) -> anyhow::Result<SocketAddr> {
    let listener = match asked {
        Some(address) => TcpListener::bind(address)
            .with_context(|| text!("cannot listen on {address}", "无法监听 {address}"))?,
        None => TcpListener::bind(USUAL_ADDRESS).or_else(|_| TcpListener::bind("127.0.0.1:0"))?,
    };
    Ok(listener.local_addr()?)
}

fn configure(
    folder: &Path,
    brokers: &str,
    address: SocketAddr,
    public_key: &str,
) -> anyhow::Result<Config> {
    let path = folder.join("hub.toml");
    // Named in full, so that `$STATE_DIRECTORY` cannot lead them to a real hub's files.
    let [database, rollouts] =
        ["history.db", "rollouts"].map(|it| json(&folder.join(it).to_string_lossy()));
    let text = format!(
        r#"
        catalog.file = "catalog.toml"
        history = {{ replay_enabled = true, sqlite.path = {database} }}
        fleet = {{ public_keys = ["{public_key}"], path = {rollouts}, heal = false }}
        [kafka]
        brokers = "{brokers}"
        status_topic = "telemetry.status"
        command_topic = "telemetry.commands"
        result_topic = "telemetry.results"
        [http]
        listen = "{address}"
        token = "{}"
        tokens = [
          {{ token = "{TOKEN}", name = "{TOKEN}", control = true, fleet = true }},
          {{ token = "{MALL}", name = "{MALL}", tenant = "{MALL}", read_only = true }},
        ]"#,
        hex::encode(crate::random::<16>()),
    );
    std::fs::write(&path, text)?;
    let mut config = Config::load(&path)?;
    config.http.as_mut().context("[http]")?.demo_token = Some(TOKEN);
    Ok(config)
}

fn announce(address: SocketAddr, language: Language) {
    let url = format!("http://{address}/");
    let text = say!(
        language,
        "\nThe console is at {url}\n\nIt opens with the token `{all}`, which may do everything. The token `{one}` only reads one tenant.\nCtrl-C ends the demo, and nothing is kept.",
        "\n控制台地址：{url}\n\n打开后自动使用令牌 `{all}`，它拥有全部权限。令牌 `{one}` 只能查看一个租户。\n按 Ctrl-C 结束演示，不会保留任何数据。",
        all = TOKEN,
        one = MALL
    );
    println!("{text}");
    let has_screen = ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|it| std::env::var_os(it).is_some());
    if has_screen && std::io::stdout().is_terminal() {
        // If there is no browser, the address is on the screen.
        std::thread::spawn(|| {
            Command::new("xdg-open").arg(url).stdout(Stdio::null()).stderr(Stdio::null()).status()
        });
    }
}

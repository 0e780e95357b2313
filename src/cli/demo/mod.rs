//! The real agent and simulated devices, through a broker outage and a restart.

mod broker;
mod tally;

use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use metergate_core::status::{DeviceStatus, Presence, Status};
use metergate_journal as journal;
use metergate_text::{Text, text};
use tokio::time::{Instant, sleep};

use self::broker::Broker;
use super::{Format, language};
use crate::agent::Agent;
use crate::config::Config;
use crate::drivers::{Setup, Simulator};

const TOPIC: &str = "metergate.demo";
const CONFIG: &str = "metergate.toml";
/// With the audit's patience, this keeps the demo within 30 s.
const AGENT_LIMIT: Duration = Duration::from_secs(19);
const RECORDS_PER_STAGE: u64 = 100;

#[derive(clap::Args)]
pub(super) struct Options {
    /// A real cluster in place of the embedded one. The demo writes to the topic metergate.demo
    /// zh: 用真实的 Kafka 集群代替内置的。演示数据写入主题 metergate.demo
    #[arg(long, value_name = "HOST:PORT,...")]
    brokers: Option<String>,
    #[command(flatten)]
    format: Format,
}

struct Demo<'a> {
    directory: &'a Path,
    gateway_id: String,
    devices: String,
    format: Format,
    deadline: Instant,
}

pub(super) async fn run(options: Options) -> anyhow::Result<()> {
    let started = Instant::now();
    let directory = tempfile::Builder::new()
        .prefix("metergate-demo-")
        .tempdir()
        .context(text!("cannot make a temporary directory", "无法创建临时目录"))?;
    let broker = Broker::new(options.brokers).await?;
    let simulator = Simulator::start(Setup::on_free_ports()?).await?;
    let demo = Demo {
        directory: directory.path(),
        gateway_id: format!("gw-demo-{:08x}", getrandom::u32().map_err(anyhow::Error::msg)?),
        devices: simulator.configuration("20ms", true),
        format: options.format,
        deadline: started + AGENT_LIMIT,
    };
    let journaled = demo.collect(&broker).await?;
    demo.say(text!("Reading the topic back", "从主题读回记录"))?;
    let kafka = Config::load_kafka(&demo.directory.join(CONFIG), &demo.gateway_id)?;
    let tally = tally::count(&kafka, &demo.gateway_id, journaled).await?;
    let report = if demo.format.json {
        serde_json::to_string(&tally)?
    } else {
        format!("\n{}", tally.describe().get(language()))
    };
    writeln!(std::io::stdout(), "{report}")?;
    ensure!(
        tally.missing == 0,
        text!(
            "{missing} records did not arrive",
            "{missing} 条记录未送达",
            missing = tally.missing
        )
    );
    Ok(())
}

impl Demo<'_> {
    /// Gives the number of records that were journaled.
    async fn collect(&self, broker: &Broker) -> anyhow::Result<u64> {
        self.say(text!("Reading {devices}", "正在采集{devices}", devices = Simulator::DEVICES))?;
        let mut agent = self.start_agent(&broker.address()).await?;
        self.until(&agent, text!("deliver the first records", "送达首批记录"), |status| {
            all_online(status) && status.journal.acked_seq >= RECORDS_PER_STAGE
        })
        .await?;

        self.say(text!("Cutting the broker", "切断与 Kafka 的连接"))?;
        let nowhere = broker.cut()?;
        if let Some(nowhere) = &nowhere {
            agent = self.restart(agent, nowhere).await?;
        }
        let backlog = self
            .until(&agent, text!("build a backlog", "积累待上传记录"), |status| {
                status.journal.backlog >= RECORDS_PER_STAGE
            })
            .await?
            .journal
            .backlog;

        self.say(text!(
            "Restarting the agent with {backlog} records unsent",
            "重启网关程序，此时有 {backlog} 条记录未上传"
        ))?;
        agent = self.restart(agent, &nowhere.clone().unwrap_or_else(|| broker.address())).await?;
        let grown = |status: &Status| {
            all_online(status) && status.journal.backlog >= backlog + RECORDS_PER_STAGE
        };
        let waiting =
            self.until(&agent, text!("go on collecting", "继续采集"), grown).await?.journal;

        self.say(text!(
            "Restoring the broker with {backlog} records unsent",
            "恢复与 Kafka 的连接，此时有 {backlog} 条记录未上传",
            backlog = waiting.backlog
        ))?;
        broker.restore()?;
        if nowhere.is_some() {
            agent = self.restart(agent, &broker.address()).await?;
        }
        // If this runs out of time, the count says what is missing.
        let _ = self
            .until(&agent, text!("catch up", "补传完毕"), |status| {
                status.journal.acked_seq >= waiting.last_seq
            })
            .await;
        agent.stop(Duration::from_secs(3)).await?;
        Ok(journal::standing_on_disk(self.directory)?.last_seq)
    }

    async fn start_agent(&self, brokers: &str) -> anyhow::Result<Agent> {
        let path = self.directory.join(CONFIG);
        let (id, brokers) = (&self.gateway_id, serde_json::json!(brokers));
        let text = format!(
            "[gateway]\nid = \"{id}\"\ntenant = \"tenant-demo\"\ndata_dir = \".\"\n\
             [journal]\ncommit_interval = \"200ms\"\n\
             [kafka]\nbrokers = {brokers}\nraw_topic = \"{TOPIC}\"\n\
             properties = {{ \"reconnect.backoff.max.ms\" = 500 }}\n{}",
            self.devices
        );
        std::fs::write(&path, text)?;
        Agent::start(Config::load(&path)?, None).await
    }

    async fn restart(&self, agent: Agent, brokers: &str) -> anyhow::Result<Agent> {
        agent.stop(Duration::ZERO).await?;
        self.start_agent(brokers).await
    }

    async fn until(
        &self,
        agent: &Agent,
        goal: Text,
        reached: impl Fn(&Status) -> bool,
    ) -> anyhow::Result<Status> {
        loop {
            let status = agent.status();
            if reached(&status) {
                return Ok(status);
            }
            let missing = status.devices.into_iter().find(|it| it.state != Presence::Online);
            let missing = missing.map(|DeviceStatus { id, last_error, .. }| {
                last_error.unwrap_or(text!("not heard yet", "尚未收到数据")).about(&id)
            });
            let cause = status.uplink.last_error.or(missing);
            let cause = cause.map(|it| text!(": {it}", "：{it}")).unwrap_or_default();
            ensure!(
                Instant::now() < self.deadline,
                text!("the agent did not {goal} in time{cause}", "网关程序未能按时{goal}{cause}")
            );
            sleep(Duration::from_millis(50)).await;
        }
    }

    fn say(&self, step: Text) -> std::io::Result<()> {
        if self.format.json {
            Ok(())
        } else {
            writeln!(std::io::stdout(), "{}", step.get(language()))
        }
    }
}

fn all_online(status: &Status) -> bool {
    status.devices.iter().all(|device| device.state == Presence::Online)
}

fn unused_address() -> std::io::Result<SocketAddr> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()
}

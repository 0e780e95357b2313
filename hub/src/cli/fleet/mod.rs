//! `fleet`. `keygen` and `sign` need no hub, and are for a machine that keeps the private key.

mod ask;
mod client;
mod keys;
mod rollout;
mod sign;
mod sites;
mod status;

use std::path::Path;
use std::process::ExitCode;

use clap::{Args, Subcommand};

use self::client::Client;

#[derive(Args)]
pub(super) struct Options {
    /// The hub's address, with its fleet token in METERGATE_HUB_TOKEN [default: as the configuration has them]
    /// zh: 平台地址，运维令牌放在 METERGATE_HUB_TOKEN 中 [默认：取自配置文件]
    #[arg(long, global = true, value_name = "URL", env = "METERGATE_HUB_URL")]
    hub: Option<String>,
    /// Print JSON
    /// zh: 输出 JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    job: Job,
}

#[derive(Subcommand)]
enum Job {
    /// Make a key pair for signing bundles
    /// zh: 生成用于签名更新包的密钥对
    Keygen(keys::Options),
    /// Make a signed bundle from a template, binaries and a table of sites
    /// zh: 用配置模板、程序文件和站点表生成已签名的更新包
    Sign(sign::Options),
    /// Show what a bundle would change. With --yes, send it to a canary and then in waves
    /// zh: 显示更新包将带来的改动。加 --yes 则先发给试点网关，再分批发布
    Rollout(rollout::Options),
    /// Show each gateway's version, configuration and drift, or one rollout's progress
    /// zh: 查看各网关的版本、配置和本机改动，或某次发布的进度
    Status(status::Options),
    /// Offer a bundle to no further gateway
    /// zh: 暂停发布，不再发给其余网关
    Pause(Numbered),
    /// Go on with a paused rollout, despite its failures so far
    /// zh: 继续已暂停的发布，此前的失败不再计入
    Resume {
        #[command(flatten)]
        rollout: Numbered,
        /// Offer the bundle again to the gateways that have refused it
        /// zh: 向拒绝过的网关重新发送更新包
        #[arg(long)]
        retry: bool,
    },
    /// Return every gateway that has a bundle to what it ran before
    /// zh: 让已应用该更新包的网关全部回到之前的版本
    Rollback(Numbered),
    /// Diagnose one gateway, or restart it
    /// zh: 远程诊断或重启一台网关
    Ask(ask::Options),
}

#[derive(Args)]
struct Numbered {
    /// The bundle's number
    /// zh: 更新包编号
    number: u64,
}

impl Options {
    pub(super) fn run(&self, config: &Path) -> anyhow::Result<ExitCode> {
        let client = || Client::new(self.hub.as_deref(), config);
        let order = |Numbered { number }: &Numbered, order: &str| {
            status::show_rollout(
                client()?.post(&format!("/v1/rollouts/{number}/{order}"), &[][..])?,
                false,
                self.json,
            )
        };
        match &self.job {
            Job::Keygen(options) => options.run(self.json)?,
            Job::Sign(options) => options.run(self.json)?,
            Job::Rollout(options) => return options.run(&client()?, self.json),
            Job::Status(options) => options.run(&client()?, self.json)?,
            Job::Pause(rollout) => order(rollout, "pause")?,
            Job::Resume { rollout, retry } => order(rollout, &format!("resume?retry={retry}"))?,
            Job::Rollback(rollout) => order(rollout, "rollback")?,
            Job::Ask(options) => return options.run(&client()?, self.json),
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn print(line: impl std::fmt::Display) -> std::io::Result<()> {
    use std::io::Write;
    writeln!(std::io::stdout(), "{line}")
}

/// Text from a gateway must not steer the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

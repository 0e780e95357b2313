//! `fleet ask`.

use std::process::ExitCode;

use anyhow::ensure;
use metergate_telemetry::CommandState;
use metergate_telemetry::gateway::{ACTIONS, GatewayAnswer};
use metergate_text::text;
use serde_json::{Value, json};

use super::client::Client;

const WAIT_MS: u64 = 600_000;

#[derive(clap::Args)]
pub(super) struct Options {
    /// The gateway's id
    /// zh: 网关编号
    gateway: String,
    /// What it is to do. What it finds is printed as JSON
    /// zh: 要执行的操作，结果以 JSON 输出
    #[arg(value_parser = ACTIONS)]
    action: String,
    /// Its tenant, if several have a gateway of this id
    /// zh: 所属租户。多个租户有同名网关时须指定
    #[arg(long)]
    tenant: Option<String>,
    /// The link to scan or to trace
    /// zh: 要扫描或跟踪的链路
    #[arg(long, required_if_eq_any = [("action", "scan"), ("action", "trace")])]
    link: Option<String>,
    /// The addresses to scan, with commas between [default: all]
    /// zh: 要扫描的地址，用逗号分隔 [默认：全部]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    address: Vec<String>,
    /// How long to trace [default: 10]
    /// zh: 跟踪多少秒 [默认：10]
    #[arg(long)]
    seconds: Option<u64>,
    /// How many frames to trace at most [default: 100]
    /// zh: 最多跟踪多少帧 [默认：100]
    #[arg(long)]
    count: Option<usize>,
    /// The first seq to replay
    /// zh: 重发的起始序号
    #[arg(long, value_name = "SEQ", required_if_eq("action", "replay"))]
    from_seq: Option<u64>,
    /// The last seq to replay
    /// zh: 重发的结束序号
    #[arg(long, value_name = "SEQ", required_if_eq("action", "replay"))]
    to_seq: Option<u64>,
}

impl Options {
    pub(super) fn run(&self, client: &Client, json: bool) -> anyhow::Result<ExitCode> {
        let command = json!({
            "tenantId": self.tenant,
            "deviceId": self.gateway,
            "action": self.action,
            "waitMs": WAIT_MS,
            "link": self.link,
            "addresses": self.address,
            "seconds": self.seconds,
            "count": self.count,
            "ranges": [{ "fromSeq": self.from_seq, "toSeq": self.to_seq }],
        });
        let answer: GatewayAnswer =
            serde_json::from_value(client.post("/v1/commands", command.to_string())?)?;
        ensure!(
            answer.state.is_final(),
            text!("the gateway has given no result", "网关未返回结果")
        );
        ensure!(
            answer.state == CommandState::Succeeded,
            super::printable(answer.reason().get(metergate_cli::language()))
        );
        match answer.result {
            Value::Null if !json => {
                crate::cli::tell(text!("The gateway has accepted it.", "网关已接受。"))?
            }
            result => super::print(format_args!("{result:#}"))?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

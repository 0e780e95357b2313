//! The running hub's routes, as `fleet` calls them.

use std::net::Ipv4Addr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail};
use metergate_telemetry::gateway::GatewayAnswer;
use metergate_text::text;
use serde_json::Value;
use ureq::http::Response;
use ureq::{Agent, AsSendBody, Body};

use crate::config::Config;
use crate::http_client::{agent, base_url};

const PATIENCE: Duration = Duration::from_mins(15);
const MAX_ANSWER_BYTES: u64 = 256 << 20;

pub(super) struct Client {
    agent: Agent,
    url: String,
    authorization: String,
}

impl Client {
    pub(super) fn new(url: Option<&str>, config: &Path) -> anyhow::Result<Self> {
        let (url, token) = match url {
            Some(url) => {
                let token = std::env::var("METERGATE_HUB_TOKEN").ok().context(text!(
                    "--hub needs the token in METERGATE_HUB_TOKEN",
                    "使用 --hub 时须在 METERGATE_HUB_TOKEN 中提供令牌"
                ))?;
                (base_url(url, "http", 8080)?, token)
            }
            None => {
                let http = Config::load(config)?
                    .http
                    .context(text!("the configuration has no [http]", "配置中没有 [http]"))?;
                let (mut address, grants) = (http.listen.0, http.grants());
                if address.ip().is_unspecified() {
                    address.set_ip(Ipv4Addr::LOCALHOST.into());
                }
                let fittest = grants.iter().min_by_key(|it| (it.tenant.is_some(), !it.fleet));
                (
                    format!("http://{address}"),
                    fittest.map(|it| it.token.to_string()).unwrap_or_default(),
                )
            }
        };
        Ok(Self { agent: agent(PATIENCE), url, authorization: format!("Bearer {token}") })
    }

    pub(super) fn get(&self, path: &str) -> anyhow::Result<Value> {
        self.answer(
            self.agent
                .get(format!("{}{path}", self.url))
                .header("authorization", &self.authorization)
                .call(),
        )
    }

    pub(super) fn post(&self, path: &str, body: impl AsSendBody) -> anyhow::Result<Value> {
        self.answer(
            self.agent
                .post(format!("{}{path}", self.url))
                .header("authorization", &self.authorization)
                .send(body),
        )
    }

    fn answer(&self, response: Result<Response<Body>, ureq::Error>) -> anyhow::Result<Value> {
        let unreachable =
            || text!("cannot reach the hub at {url}", "无法连接平台 {url}", url = self.url);
        let mut response = response.with_context(unreachable)?;
        let bytes = response
            .body_mut()
            .with_config()
            .limit(MAX_ANSWER_BYTES)
            .read_to_vec()
            .with_context(unreachable)?;
        if !response.status().is_success() {
            bail!(
                serde_json::from_slice::<GatewayAnswer>(&bytes).with_context(unreachable)?.reason()
            );
        }
        serde_json::from_slice(&bytes).with_context(unreachable)
    }
}

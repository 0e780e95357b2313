//! Tells one URL what needs someone's attention, at least once.
//!
//! Nothing is queued in memory. Alarms and commands wait on Kafka, behind a group's offsets, and a
//! gateway's notices wait in the store.

mod gateways;
mod records;

use anyhow::ensure;
use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use metergate_support::clock::unix_ms;
use serde::Serialize;
use sha2::{Digest, Sha256};
use ureq::Agent;

pub(crate) use self::gateways::tell_of_gateways;
pub(crate) use self::records::tell_of_records;
use crate::config::{self, Webhook};
use crate::http_client::agent;
use crate::metrics::METRICS;
use crate::store::json;

const CALL: &str = "call the webhook";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Notice<'a, T> {
    /// The same whenever this notice is sent again.
    id: String,
    #[serde(rename = "type")]
    kind: &'a str,
    ts: i64,
    tenant_id: &'a str,
    gateway_id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    device_id: Option<&'a str>,
    detail: T,
}

struct Caller<'a> {
    agent: Agent,
    config: &'a Webhook,
}

impl<'a> Caller<'a> {
    fn new(config: &'a Webhook) -> Self {
        Self { agent: agent(config::timeout(config.timeout)), config }
    }

    /// Signed as in the Standard Webhooks specification.
    fn call(&self, id: &str, kind: &str, body: &str) -> anyhow::Result<()> {
        let now = (unix_ms() / 1000).to_string();
        let mac = Hmac::<Sha256>::new_from_slice(self.config.secret.as_bytes())?
            .chain_update(format!("{id}.{now}.{body}"));
        let request = self.agent.post(&*self.config.url).content_type("application/json");
        let request = request.header("webhook-id", id).header("webhook-timestamp", now);
        let signature = format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes()));
        let status = request.header("webhook-signature", signature).send(body)?.status();
        ensure!(status.is_success(), "it answers {status}");
        METRICS.webhooks.with_label_values(&[kind]).inc();
        Ok(())
    }
}

fn id_of(identity: &impl Serialize) -> String {
    hex::encode(&Sha256::digest(json(identity))[..16])
}

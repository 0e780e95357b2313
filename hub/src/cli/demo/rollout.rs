//! A signed bundle for the simulated site, and how its gateways take it.

use std::io::Cursor;
use std::net::{Ipv4Addr, SocketAddr};

use metergate_bundle::{ArchiveWriter, Manifest, Signed};
use metergate_telemetry::gateway::{Offer, UpdateState, UpdateStatus};
use metergate_text::{Text, say, text};
use minisign::SecretKey;

use super::gateway::{Fault, Gateway};
use super::site::Site;

const TRIAL_MS: i64 = 20_000;
const CANARY: &str = "mall-1f";

impl Site {
    pub(super) fn bundle(&self, key: &SecretKey) -> anyhow::Result<Vec<u8>> {
        let mut archive = ArchiveWriter::new(Cursor::new(Vec::new()));
        let file = ("conf.d/status.toml".to_owned(), "kafka.status_interval = '20s'\n".to_owned());
        for (gateway, undo) in self.gateways.iter().flat_map(|it| [(it, false), (it, true)]) {
            let manifest = Manifest {
                number: 1,
                title: say!(self.language, "Faster heartbeats", "心跳间隔改为 20 秒"),
                tenant_id: gateway.tenant.to_owned(),
                gateway_id: gateway.id.to_owned(),
                trial_seconds: TRIAL_MS as u64 / 1000,
                files: (!undo).then(|| file.clone()).into_iter().collect(),
                undo,
                ..Manifest::default()
            };
            let bytes = serde_json::to_vec(&manifest)?;
            let signature = minisign::sign(None, key, &bytes[..], None, None)?.into_string();
            let signed = Signed { manifest: bytes, signature };
            archive.add_signed(&(manifest.tenant_id, manifest.gateway_id), undo, &signed)?;
        }
        Ok(archive.finish()?.into_inner())
    }
}

/// By the route that an operator would use.
pub(super) fn begin(mut hub: SocketAddr, bundle: &[u8]) -> anyhow::Result<()> {
    if hub.ip().is_unspecified() {
        hub.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let client = ureq::Agent::from(ureq::Agent::config_builder().proxy(None).build());
    let request = client.post(format!("http://{hub}/v1/rollouts?canary={CANARY}"));
    request.header("Authorization", format!("Bearer {}", super::TOKEN)).send(bundle)?;
    Ok(())
}

impl Gateway {
    pub(super) fn take_offer(&mut self, offer: &Offer, ts: i64) -> anyhow::Result<()> {
        let Manifest { number, undo, .. } = Signed::from_offer(offer)?.unverified()?;
        let state = if undo { UpdateState::RolledBack } else { UpdateState::Trying };
        self.update = Some(UpdateStatus::new(number, state, &Text::EMPTY, ts));
        Ok(())
    }

    pub(super) fn end_trial(&mut self, now: i64) {
        let is_due =
            |it: &mut UpdateStatus| it.state == UpdateState::Trying && now - it.ts > TRIAL_MS;
        let Some(UpdateStatus { number, .. }) = self.update.take_if(is_due) else { return };
        self.update = Some(match self.fault {
            Fault::RefusedConfiguration => {
                let cause = text!("its devices did not answer", "其设备没有应答");
                UpdateStatus::new(number, UpdateState::RolledBack, &cause, now)
            }
            _ => UpdateStatus {
                config: Some(number),
                ..UpdateStatus::new(number, UpdateState::Kept, &Text::EMPTY, now)
            },
        });
    }
}

//! Checks a bundle that has been handed in, and sorts its gateways into waves.

use std::collections::HashSet;
use std::io::BufReader;
use std::sync::Arc;

use metergate_bundle::{Archive, Binary, MAX_GATEWAYS, Manifest, digest_of};
use metergate_support::clock::unix_ms;
use metergate_text::{Text, text};
use serde::Deserialize;
use serde_json::Value;
use tempfile::NamedTempFile;

use super::member::Member;
use super::rollout::{Phase, Rollout};
use super::rollouts::{Bundle, Rollouts, unwritable};
use crate::catalog::GatewayKey;
use crate::refusal::Refusal;

const USUAL_WAVES: &str = "10%,50%";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Plan {
    #[serde(default)]
    dry_run: bool,
    /// Gateways' ids, with commas between.
    canary: Option<String>,
    /// How many gateways have it after each wave, as numbers or percentages. A last wave takes the rest.
    waves: Option<String>,
    #[serde(default)]
    tolerate: usize,
}

impl From<metergate_bundle::Refusal> for Refusal {
    fn from(metergate_bundle::Refusal { code, reason }: metergate_bundle::Refusal) -> Self {
        Self::Fleet(code, reason)
    }
}

impl Rollouts {
    /// A dry run also tells what would change.
    pub(crate) async fn create(
        self: Arc<Self>,
        upload: NamedTempFile,
        plan: Plan,
        by: String,
    ) -> Result<Value, Refusal> {
        let work = move || {
            let mut bundle = Archive::open(BufReader::new(upload.reopen().map_err(unwritable)?))?;
            let (targets, manifest) = self.verify(&mut bundle)?;
            Self::check_number(&self.all.lock(), manifest.number)?;
            let rollout = Rollout {
                number: manifest.number,
                title: manifest.title,
                created_ts: unix_ms(),
                by,
                trial_ms: manifest.trial_seconds as i64 * 1000,
                phase: Phase::Running,
                reason: None,
                wave: 1,
                tolerated: plan.tolerate,
                forgiven: 0,
                members: self.sort_into_waves(targets, &plan).map_err(Refusal::bad)?,
            };
            let mut details = rollout.details(|it| self.is_up(it));
            if plan.dry_run {
                details["changes"] = self.changes(&mut bundle, &rollout.members)?;
            } else {
                let (number, by, gateways) =
                    (rollout.number, rollout.by.clone(), rollout.members.len());
                self.add(rollout, upload)?;
                tracing::info!(number, gateways, by, "a rollout has begun");
            }
            Ok(details)
        };
        tokio::task::spawn_blocking(work).await.map_err(unwritable)?
    }

    /// As a gateway would, so that a token alone cannot use up a number. Gives one of the manifests.
    fn verify(&self, bundle: &mut Bundle) -> Result<(Vec<GatewayKey>, Manifest), Refusal> {
        let (keys, targets) = (self.parts.config.fleet.public_keys(), bundle.targets());
        let known =
            HashSet::<_>::from_iter(self.parts.directory.gateways(None).map_err(Refusal::catalog)?);
        if !(1..=MAX_GATEWAYS).contains(&targets.len()) {
            return Err(Refusal::bad(text!(
                "a bundle is for 1 to {MAX_GATEWAYS} gateways",
                "更新包须针对 1 到 {MAX_GATEWAYS} 台网关"
            )));
        }
        let (first, mut whole) =
            (bundle.signed(&targets[0], false)?.verify(&keys)?, HashSet::new());
        for (target, is_undo) in targets.iter().flat_map(|it| [(it, false), (it, true)]) {
            let (signed, (tenant, gateway)) = (bundle.signed(target, is_undo)?, target);
            let manifest = signed.to_offer().and_then(|_| signed.verify(&keys))?;
            if (&manifest.tenant_id, &manifest.gateway_id, manifest.number, manifest.undo)
                != (tenant, gateway, first.number, is_undo)
            {
                return Err(Refusal::Fleet(
                    "bundle_altered",
                    text!("Its parts are not of one bundle.", "更新包的各部分不属于同一次签名。"),
                ));
            } else if !known.contains(target) {
                return Err(Refusal::Fleet(
                    "unknown_gateway",
                    text!(
                        "The catalog has no gateway {gateway} of {tenant}.",
                        "设备目录中没有租户 {tenant} 的网关 {gateway}。"
                    ),
                ));
            }
            for binary in manifest.binaries.values().filter(|it| whole.insert(it.sha256.clone())) {
                if digest_of(bundle.binary(binary)?).map_err(metergate_bundle::Refusal::damaged)?
                    != binary.sha256
                {
                    return Err(Binary::mismatch().into());
                }
            }
        }
        Ok((targets, first))
    }

    /// Gateways that are up come first, in the order of the sites' table.
    fn sort_into_waves(&self, targets: Vec<GatewayKey>, plan: &Plan) -> Result<Vec<Member>, Text> {
        let canaries =
            Vec::from_iter(plan.canary.iter().flat_map(|it| it.split(',')).map(str::trim));
        if let Some(id) = canaries.iter().find(|id| !targets.iter().any(|it| it.1 == **id)) {
            return Err(text!(
                "the bundle has nothing for the canary {id}",
                "更新包中没有试点网关 {id}",
                id = id.escape_debug()
            ));
        }
        let mut members = Vec::from_iter(targets.into_iter().map(|it| Member::new(it, 1)));
        let is_canary = |it: &Member| canaries.contains(&&*it.key.1);
        members.sort_by_cached_key(|it| (!is_canary(it), !self.is_up(it)));
        let first = members.iter().filter(|it| is_canary(it)).count().max(1);
        let ends = wave_ends(plan.waves.as_deref().unwrap_or(USUAL_WAVES), first, members.len())?;
        members
            .iter_mut()
            .enumerate()
            .for_each(|(at, it)| it.wave = 1 + ends.partition_point(|end| *end <= at));
        Ok(members)
    }
}

/// Rising, with the canaries' first.
fn wave_ends(waves: &str, canaries: usize, all: usize) -> Result<Vec<usize>, Text> {
    let mut ends = vec![canaries];
    for wave in waves.split(',').map(str::trim) {
        let end = match wave.strip_suffix('%') {
            Some(share) => share
                .parse::<usize>()
                .ok()
                .filter(|it| *it <= 100)
                .map(|it| (it * all).div_ceil(100)),
            None => wave.parse().ok(),
        };
        let end = end.ok_or(text!(
            "`waves` is a list such as 10%,50% or 5,100",
            "`waves` 应形如 10%,50% 或 5,100"
        ))?;
        if ends.last().is_some_and(|last| end > *last) {
            ends.push(end);
        }
    }
    Ok(ends)
}

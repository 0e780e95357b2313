//! Compares the topic with what the journal committed.

use std::time::Duration;

use anyhow::ensure;
use indicatif::ProgressBar;
use metergate_text::{Text, text};
use serde::Serialize;

use crate::audit::Audit;
use crate::kafka::Kafka;

const PATIENCE: Duration = Duration::from_secs(4);

#[derive(Serialize)]
pub(super) struct Tally {
    journaled: u64,
    delivered: u64,
    duplicated: u64,
    pub(super) missing: u64,
}

pub(super) async fn count(
    kafka: &Kafka,
    gateway_id: &str,
    journaled: u64,
) -> anyhow::Result<Tally> {
    let (only, progress) = (Some(gateway_id), ProgressBar::hidden());
    let audit = Audit { kafka, only, claims: Default::default(), patience: PATIENCE, progress };
    let verdict = audit.run().await?.gateways.pop().unwrap_or_default();
    ensure!(
        verdict.conflicting == 0,
        text!("a record arrived with two different values", "同一条记录以两个不同的值送达")
    );
    let (delivered, duplicated) = (verdict.delivered, verdict.duplicated);
    Ok(Tally { journaled, delivered, duplicated, missing: journaled.abs_diff(delivered) })
}

impl Tally {
    pub(super) fn describe(&self) -> Text {
        let Self { journaled, delivered, duplicated, missing } = self;
        text!(
            "journaled   {journaled}\ndelivered   {delivered}\nduplicated  {duplicated}\nmissing     {missing}",
            "已缓存  {journaled}\n已送达  {delivered}\n重复    {duplicated}\n缺失    {missing}"
        )
    }
}

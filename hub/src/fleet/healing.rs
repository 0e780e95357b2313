//! Asks gateways to send again what is missing and undeclared, a few at a time.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use metergate_telemetry::gateway::{GatewayAction, GatewayAnswer, Replayed, SeqRange};

use crate::catalog::GatewayKey;
use crate::commands::CommandRelay;
use crate::failures::Failures;
use crate::parts::Parts;
use crate::stop::Stopped;

const PAUSE: Duration = Duration::from_secs(1);
const GATEWAYS_AT_ONCE: usize = 8;
/// After an answer. It doubles for as long as the same is still missing.
const FIRST_REST: Duration = Duration::from_secs(5);
const LONGEST_REST: Duration = Duration::from_hours(6);
const ANSWER_PATIENCE: Duration = Duration::from_mins(3);

struct Asked {
    ranges: Vec<SeqRange>,
    /// Until it is answered.
    cmd_id: Option<String>,
    /// Of the question, and then of its answer.
    since: Instant,
    rest: Duration,
}

pub(crate) fn heal(parts: &Parts, relay: &CommandRelay) -> Result<(), Stopped> {
    let (mut asked, mut failures) =
        (HashMap::new(), Failures::of("ask gateways for missing records"));
    loop {
        let began = Instant::now();
        if relay.is_ready() && parts.persistence.is_leader() {
            failures.judge(round(parts, relay, &mut asked));
        }
        parts.stop.pace(began, PAUSE)?;
    }
}

fn round(
    parts: &Parts,
    relay: &CommandRelay,
    asked: &mut HashMap<GatewayKey, Asked>,
) -> anyhow::Result<()> {
    for (key, it) in asked.iter_mut() {
        let Some(cmd_id) = &it.cmd_id else { continue };
        match relay.gateway_answer(cmd_id) {
            Some(answer) => take_answer(parts, key, &it.ranges, answer)?,
            None if it.since.elapsed() > ANSWER_PATIENCE => {}
            None => continue,
        }
        (it.cmd_id, it.since) = (None, Instant::now());
    }
    let room =
        GATEWAYS_AT_ONCE.saturating_sub(asked.values().filter(|it| it.cmd_id.is_some()).count());
    let mut due = Vec::new();
    for key in parts.directory.gateways(None)? {
        let before = asked.get(&key);
        if before.is_some_and(|it| it.cmd_id.is_some() || it.since.elapsed() < it.rest) {
            continue;
        }
        match parts.seqs.completeness(&key).wanted {
            wanted if wanted.is_empty() => drop(asked.remove(&key)),
            wanted if !relay.is_away(&key.0, &key.1) => {
                due.push((before.map(|it| it.since), key, wanted))
            }
            _ => {}
        }
    }
    due.sort_by_key(|it| it.0);
    for (_, key, ranges) in due.into_iter().take(room) {
        let rest = asked
            .get(&key)
            .filter(|it| it.ranges == ranges)
            .map_or(FIRST_REST, |it| LONGEST_REST.min(2 * it.rest));
        // Before it is sent, so that a gateway whose topic is missing does not hold up the others.
        let entry = asked.entry(key.clone()).insert_entry(Asked {
            ranges: ranges.clone(),
            cmd_id: None,
            since: Instant::now(),
            rest,
        });
        let sent = relay.send_to_gateway(
            &key,
            GatewayAction::Replay { ranges },
            None,
            Some("hub".to_owned()),
        );
        entry.into_mut().cmd_id = Some(parts.runtime.block_on(sent)?);
    }
    Ok(())
}

fn take_answer(
    parts: &Parts,
    key: &GatewayKey,
    asked: &[SeqRange],
    answer: GatewayAnswer,
) -> anyhow::Result<()> {
    let (tenant, gateway) = key;
    if answer.error.is_some() {
        tracing::warn!(?tenant, ?gateway, error = ?answer.error, reason = ?answer.message, "a gateway does not replay its missing records");
        return Ok(());
    }
    let Replayed { sent, mut unavailable, .. } =
        serde_json::from_value(answer.result).unwrap_or_default();
    let was_asked = |it: &SeqRange| {
        asked.iter().any(|own| {
            own.run_id == it.run_id
                && own.from_seq <= it.from_seq
                && it.from_seq <= it.to_seq
                && it.to_seq <= own.to_seq
        })
    };
    unavailable.retain(was_asked);
    let lost =
        unavailable.iter().fold(0u64, |sum, it| sum.saturating_add(it.to_seq - it.from_seq + 1));
    tracing::info!(
        ?tenant,
        ?gateway,
        sent,
        unavailable = lost,
        "a gateway has replayed missing records"
    );
    parts.seqs.note_unavailable(key, unavailable)
}

//! Moves the rollouts on: takes in what gateways have said, and makes the offers that are due.

use std::collections::HashMap;
use std::io::Read;
use std::time::{Duration, Instant};

use anyhow::Context;
use futures_util::future::join_all;
use metergate_bundle::{Binary, CHUNK_BYTES, chunk_key};
use metergate_support::clock::unix_ms;
use metergate_telemetry::gateway::{GatewayAction, Place};
use metergate_text::{Text, text};

use super::member::{Member, News, Offered, Stage};
use super::rollout::{Phase, Rollout};
use super::rollouts::{Bundle, Rollouts};
use crate::catalog::GatewayKey;
use crate::commands::OFFER_LIFE_MS;
use crate::failures::Failures;
use crate::realtime::State;
use crate::stop::Stopped;

const PAUSE: Duration = Duration::from_millis(500);
const UNSENT_REST_MS: i64 = 30_000;
const OFFERS_A_ROUND: usize = 100;
/// After this a binary is put on the topic anew, so that retention does not take it from a box that comes late.
const PLACE_LIFE: Duration = Duration::from_hours(1);

struct Due {
    number: u64,
    key: GatewayKey,
    is_undo: bool,
    cmd_id: String,
}

#[derive(Default)]
struct Caches {
    bundles: HashMap<u64, Bundle>,
    /// By digest.
    places: HashMap<String, (Place, Instant)>,
}

impl Rollouts {
    pub(crate) fn drive(&self) -> Result<(), Stopped> {
        let (mut caches, mut failures) = (Caches::default(), Failures::of("move the rollouts on"));
        loop {
            let began = Instant::now();
            if self.relay.is_ready() {
                let due = self.advance(&mut caches);
                failures.judge(due.and_then(|due| {
                    self.offer(&due, &mut caches).inspect_err(|it| self.note_unsent(&due, it))
                }));
            }
            self.parts.stop.pace(began, PAUSE)?;
        }
    }

    /// An offer is on the disk before it is sent, so that a rollback knows of it.
    fn advance(&self, caches: &mut Caches) -> anyhow::Result<Vec<Due>> {
        let (all, mut due) = (&mut *self.all.lock(), Vec::new());
        // A gateway takes bundles in their order, since a later one need not hold what an earlier one does.
        let mut engaged = HashMap::new();
        let is_open = |it: &&Rollout| {
            !it.has_ended() || it.members.iter().any(|it| it.is_pending() && it.offer.is_some())
        };
        let open = Vec::from_iter(all.values().filter(is_open).cloned());
        caches.bundles.retain(|number, _| open.iter().any(|it| it.number == *number));
        for mut rollout in open {
            let Rollout { number, trial_ms, phase, wave, .. } = rollout;
            let failed = rollout.members.iter().filter(|it| it.was_refused).count();
            let is_undo = phase == Phase::RollingBack;
            let mut ready = Vec::new();
            for (at, member) in rollout.members.iter_mut().enumerate() {
                let is_watched =
                    if is_undo { member.stage == Stage::Returning } else { member.wave <= wave };
                if !is_watched {
                    continue;
                }
                let news = self.news(member);
                if is_undo {
                    member.advance_back(number, &news)
                } else {
                    member.advance(number, trial_ms, &news)
                }
                let earlier = engaged.get(&member.key).filter(|_| member.stage == Stage::Waiting);
                if let Some(earlier) = earlier {
                    member.detail =
                        text!("it waits for rollout {earlier}", "等待发布 {earlier} 先完成");
                    continue;
                }
                let is_awaited = member.stage == Stage::Trying && news.awaits_hub();
                if news.is_up
                    && member.offer.is_none()
                    && (is_awaited || matches!(member.stage, Stage::Waiting | Stage::Returning))
                {
                    member.detail = Text::EMPTY;
                    ready.push((at, news.update.map(|it| it.ts)));
                }
            }
            // The topic may be what they have failed at.
            if rollout.members.iter().filter(|it| it.was_refused).count() > failed {
                caches.places.clear();
            }
            rollout.advance(|it| self.is_up(it));
            for (at, outdated_ts) in ready {
                let member = &mut rollout.members[at];
                // A pause lets trials end.
                if due.len() < OFFERS_A_ROUND
                    && (rollout.phase == Phase::Running || member.stage != Stage::Waiting)
                {
                    let cmd_id = hex::encode(crate::random::<10>());
                    (member.offer, member.was_offered) = (
                        Some(Offered { cmd_id: cmd_id.clone(), ts: unix_ms(), outdated_ts }),
                        true,
                    );
                    member.stage = member.stage.max(Stage::Sending);
                    due.push(Due { number, key: member.key.clone(), is_undo, cmd_id });
                }
            }
            let is_engaged = |it: &&Member| {
                it.stage == Stage::Returning || (it.is_pending() && rollout.phase == Phase::Running)
            };
            engaged.extend(
                rollout.members.iter().filter(is_engaged).map(|it| (it.key.clone(), number)),
            );
            if (phase, wave) != (rollout.phase, rollout.wave) {
                tracing::info!(number, state = ?rollout.phase, wave = rollout.wave, reason = ?rollout.reason.as_ref().map(ToString::to_string), "a rollout has moved on");
            }
            if all.get(&number) != Some(&rollout) {
                self.save(all, rollout)?;
            }
        }
        Ok(due)
    }

    fn news(&self, member: &Member) -> News {
        let (heartbeat, now) = (self.parts.statuses.heartbeat(&member.key), unix_ms());
        News {
            is_down: heartbeat.as_ref().is_some_and(|it| it.state(now) == State::Down),
            is_up: heartbeat.as_ref().is_some_and(|it| it.state(now) == State::Up),
            heard_ts: heartbeat.as_ref().map_or(0, |it| it.ts),
            update: heartbeat.and_then(|it| it.said().running_with.update),
            answer: member.offer.as_ref().and_then(|it| self.relay.gateway_answer(&it.cmd_id)),
            now,
        }
    }

    /// They are soon made again. Until then, whoever looks sees why nothing moves.
    fn note_unsent(&self, due: &[Due], cause: &anyhow::Error) {
        let all = &mut *self.all.lock();
        for Due { number, key, .. } in due {
            let members = all.get_mut(number).into_iter().flat_map(|it| &mut it.members);
            for member in members.filter(|it| it.key == *key) {
                member.detail = Text::of(cause);
                member
                    .offer
                    .iter_mut()
                    .for_each(|it| it.ts = unix_ms() - OFFER_LIFE_MS + UNSENT_REST_MS);
            }
        }
    }

    fn offer(&self, due: &[Due], caches: &mut Caches) -> anyhow::Result<()> {
        let mut sends = Vec::new();
        for Due { number, key, is_undo, cmd_id } in due {
            if !caches.bundles.contains_key(number) {
                caches.bundles.insert(*number, self.bundle(*number)?);
            }
            let Some(bundle) = caches.bundles.get_mut(number) else { continue };
            let signed = bundle.signed(key, *is_undo)?;
            let (mut offer, heartbeat) = (signed.to_offer()?, self.parts.statuses.heartbeat(key));
            let architecture = heartbeat.and_then(|it| it.said().running_with.architecture);
            if let Some(binary) =
                signed.unverified()?.binaries.get(&architecture.unwrap_or_default())
            {
                caches.places.retain(|_, it| it.1.elapsed() < PLACE_LIFE);
                if !caches.places.contains_key(&binary.sha256) {
                    caches.places.insert(
                        binary.sha256.clone(),
                        (self.publish(bundle, binary)?, Instant::now()),
                    );
                }
                offer.places.extend(
                    caches
                        .places
                        .get_key_value(&binary.sha256)
                        .map(|(sha256, it)| (sha256.clone(), it.0.clone())),
                );
            }
            sends.push(self.relay.send_to_gateway(
                key,
                GatewayAction::Update(offer),
                Some(cmd_id.clone()),
                None,
            ));
        }
        Ok(self
            .parts
            .runtime
            .block_on(join_all(sends))
            .into_iter()
            .try_for_each(|it| it.map(drop))?)
    }

    /// Once for all gateways, each of which reads only these messages.
    fn publish(&self, bundle: &mut Bundle, binary: &Binary) -> anyhow::Result<Place> {
        let (topic, mut packed, mut offsets) =
            (self.parts.config.fleet.bundle_topic.to_string(), Vec::new(), Vec::new());
        bundle.binary(binary)?.read_to_end(&mut packed)?;
        for (chunk, first_byte) in packed.chunks(CHUNK_BYTES).zip((0..).step_by(CHUNK_BYTES)) {
            self.parts.stop.check()?;
            let key = chunk_key(&binary.sha256, first_byte);
            let sent = self.parts.runtime.block_on(self.relay.outbox().send_to_first_partition(
                &topic,
                key.as_bytes(),
                chunk,
            ));
            offsets.push(sent.with_context(|| {
                text!("cannot write the binary to {topic}", "无法把程序文件写入主题 {topic}")
            })?);
        }
        let [first_offset, last_offset] =
            [offsets.first(), offsets.last()].map(|it| it.copied().unwrap_or_default());
        Ok(Place { topic, first_offset, last_offset })
    }
}

//! One gateway in a rollout, and what its heartbeats and answers make of it. This is a stored format.

use metergate_telemetry::gateway::{GatewayAnswer, UpdateState, UpdateStatus};
use metergate_text::{Text, text};
use serde::{Deserialize, Serialize};

use crate::catalog::GatewayKey;
use crate::commands::OFFER_LIFE_MS;

/// After a refusal that will pass.
const RETRY_MS: i64 = 5000;
/// Beyond the trial itself, for its restarts.
const SILENCE_MS: i64 = 120_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Stage {
    Waiting,
    Sending,
    Trying,
    Kept,
    Failed,
    Returning,
    Returned,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Member {
    pub(super) key: GatewayKey,
    pub(super) wave: usize,
    pub(super) stage: Stage,
    pub(super) detail: Text,
    /// Its number is not used up, so it can be offered again.
    pub(super) was_refused: bool,
    pub(super) was_offered: bool,
    pub(super) offer: Option<Offered>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Offered {
    pub(super) cmd_id: String,
    pub(super) ts: i64,
    /// The `ts` of the gateway's `update` at that time. A refusal that it shows is about an earlier offer.
    pub(super) outdated_ts: Option<i64>,
}

/// What the hub knows of a gateway now.
#[derive(Default)]
pub(super) struct News {
    pub(super) is_up: bool,
    /// And has not said that it stops.
    pub(super) is_down: bool,
    pub(super) heard_ts: i64,
    pub(super) update: Option<UpdateStatus>,
    pub(super) answer: Option<GatewayAnswer>,
    pub(super) now: i64,
}

impl News {
    pub(super) fn awaits_hub(&self) -> bool {
        self.update.as_ref().is_some_and(|it| it.awaits_hub)
    }
}

impl Member {
    pub(super) fn new(key: GatewayKey, wave: usize) -> Self {
        Self {
            key,
            wave,
            stage: Stage::Waiting,
            detail: Text::EMPTY,
            was_refused: false,
            was_offered: false,
            offer: None,
        }
    }

    pub(super) fn is_pending(&self) -> bool {
        matches!(self.stage, Stage::Waiting | Stage::Sending | Stage::Trying)
    }

    pub(super) fn advance(&mut self, number: u64, trial_ms: i64, news: &News) {
        let report = self.report(number, news).map(|it| (it.state, it.detail()));
        let is_kept = matches!(report, Some((UpdateState::Kept, _)))
            || news
                .update
                .as_ref()
                .is_some_and(|it| [it.config, it.binary].contains(&Some(number)));
        match report {
            Some((UpdateState::RolledBack, cause)) => {
                self.end(Stage::Failed, text!("it has gone back", "已自动回退").because(cause))
            }
            // The others are many, and some link is always down.
            _ if is_kept && self.wave == 1 && news.is_down => {
                self.end(
                    Stage::Failed,
                    text!("it has fallen silent since it kept the bundle", "更新生效后再无消息"),
                );
            }
            _ if is_kept || self.stage == Stage::Kept => self.end(Stage::Kept, Text::EMPTY),
            // One that was given up for its silence can still be heard from.
            _ if self.stage == Stage::Failed => {}
            Some((UpdateState::Refused, cause)) => self.refused(cause),
            Some((UpdateState::Trying, _))
                if !news.is_up && news.now - news.heard_ts > 2 * trial_ms + SILENCE_MS =>
            {
                self.end(
                    Stage::Failed,
                    text!(
                        "it has not been heard from since its trial began",
                        "试运行开始后再无消息"
                    ),
                );
            }
            Some((UpdateState::Trying, _)) => {
                self.stage = Stage::Trying;
                self.offer.take_if(|it| news.awaits_hub() && news.now - it.ts > RETRY_MS);
            }
            // A link that dies during a transfer is not the bundle's fault.
            Some((UpdateState::Receiving, _)) if news.is_up => self.stage = Stage::Sending,
            _ => match self.lapse(news) {
                Some(cause) => self.refused(cause),
                None if self.offer.is_none() => self.stage = Stage::Waiting,
                None => {}
            },
        }
    }

    pub(super) fn advance_back(&mut self, number: u64, news: &News) {
        let is_new = |it: &UpdateStatus| {
            self.offer.as_ref().is_some_and(|offer| offer.outdated_ts != Some(it.ts))
        };
        match self.report(number, news) {
            Some(it) if it.state == UpdateState::RolledBack => {
                self.end(Stage::Returned, Text::EMPTY)
            }
            Some(it) if it.state.has_ended() && !it.detail.is_empty() && is_new(&it) => {
                self.end(Stage::Failed, it.detail())
            }
            Some(it)
                if !it.state.has_ended()
                    && is_new(&it)
                    && !it.awaits_hub
                    && news.answer.as_ref().is_some_and(|it| it.error.is_none()) => {}
            _ => {
                if let Some(cause) = self.lapse(news) {
                    self.end(Stage::Failed, cause);
                }
            }
        }
    }

    /// An answer tells of an end that a later heartbeat no longer shows.
    fn report(&self, number: u64, news: &News) -> Option<UpdateStatus> {
        let is_current = |it: &UpdateStatus| {
            it.number == number
                && (it.state != UpdateState::Refused
                    || self.offer.as_ref().is_some_and(|offer| offer.outdated_ts != Some(it.ts)))
        };
        let answered = news
            .answer
            .as_ref()
            .and_then(|it| serde_json::from_value::<UpdateStatus>(it.result.clone()).ok());
        let answered = answered.filter(|it| it.state == UpdateState::RolledBack && is_current(it));
        answered.or(news.update.clone().filter(is_current))
    }

    /// Forgets an offer that has had its time. Gives the cause if it was refused for good.
    fn lapse(&mut self, news: &News) -> Option<Text> {
        let life_ms = match news.answer.as_ref().and_then(|it| it.error.as_deref()) {
            // It was taken, and a later heartbeat shows nothing of it: the gateway has restarted.
            None if news.answer.is_some()
                && self.offer.as_ref().is_some_and(|it| news.heard_ts > it.ts + RETRY_MS) =>
            {
                RETRY_MS
            }
            None | Some("no_result") if news.is_up => OFFER_LIFE_MS,
            None | Some("no_result") => RETRY_MS,
            // It has come in time, by the hub's clock.
            Some("expired")
                if self.offer.as_ref().is_some_and(|it| news.now - it.ts < OFFER_LIFE_MS) =>
            {
                return Some(text!(
                    "by its clock the offer had expired: check that clock",
                    "按网关的时钟，更新包已过期：请检查网关时钟"
                ));
            }
            Some("busy" | "expired" | "stopping") => RETRY_MS,
            Some(_) => return news.answer.as_ref().map(GatewayAnswer::reason),
        };
        if let Some(answer) = news.answer.as_ref().filter(|it| it.error.is_some()) {
            self.detail = answer.reason();
        }
        self.offer.take_if(|it| news.now - it.ts > life_ms);
        None
    }

    fn refused(&mut self, cause: Text) {
        self.end(Stage::Failed, text!("it has refused the bundle", "已拒绝更新包").because(cause));
        self.was_refused = true;
    }

    fn end(&mut self, stage: Stage, detail: Text) {
        (self.stage, self.detail, self.offer, self.was_refused) = (stage, detail, None, false);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offered() -> Member {
        let offer = Some(Offered { cmd_id: "a".into(), ts: 0, outdated_ts: Some(1) });
        Member { stage: Stage::Sending, offer, ..Member::new(GatewayKey::default(), 1) }
    }

    fn after(mut member: Member, state: UpdateState, ts: i64, is_up: bool, now: i64) -> Member {
        let update = Some(UpdateStatus::new(7, state, &Text::EMPTY, ts));
        member.advance(
            7,
            600_000,
            &News { is_up, is_down: !is_up, update, now, ..News::default() },
        );
        member
    }

    #[test]
    fn a_box_that_falls_silent_in_its_trial_fails_and_can_still_report() {
        assert_eq!(after(offered(), UpdateState::Trying, 2, false, 700_000).stage, Stage::Trying);
        let silent = after(offered(), UpdateState::Trying, 2, false, 1_400_000);
        assert_eq!(silent.stage, Stage::Failed);
        assert_eq!(after(silent, UpdateState::Kept, 3, true, 1_500_000).stage, Stage::Kept);
    }

    #[test]
    fn a_box_that_falls_silent_in_a_transfer_waits_for_another_offer() {
        let member = after(offered(), UpdateState::Receiving, 2, false, 200_000);
        assert!(member.stage == Stage::Waiting && member.offer.is_none());
    }

    #[test]
    fn a_box_that_has_kept_it_can_still_fail() {
        let kept = after(offered(), UpdateState::Kept, 2, true, 10);
        assert_eq!(after(kept.clone(), UpdateState::RolledBack, 3, true, 20).stage, Stage::Failed);
        for (wave, stage) in [(1, Stage::Failed), (2, Stage::Kept)] {
            let member = Member { wave, ..kept.clone() };
            assert_eq!(after(member, UpdateState::Kept, 2, false, 20).stage, stage);
        }
    }

    #[test]
    fn the_refusal_of_an_earlier_offer_does_not_count() {
        assert_eq!(after(offered(), UpdateState::Refused, 1, true, 10).stage, Stage::Sending);
        assert_eq!(after(offered(), UpdateState::Refused, 2, true, 10).stage, Stage::Failed);
    }
}

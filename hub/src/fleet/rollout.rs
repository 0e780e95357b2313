//! One bundle on its way through the fleet. This is a stored format.

use std::collections::BTreeMap;

use metergate_text::{Language, Text, text};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::member::{Member, Stage};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Phase {
    Running,
    Paused,
    Done,
    RollingBack,
    RolledBack,
    Superseded,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Order {
    Pause,
    Resume,
    Rollback,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Rollout {
    pub(super) number: u64,
    pub(super) title: String,
    pub(super) created_ts: i64,
    pub(super) by: String,
    pub(super) trial_ms: i64,
    pub(super) phase: Phase,
    pub(super) reason: Option<Text>,
    /// The last one that is open. The first is the canary.
    pub(super) wave: usize,
    /// So many may fail without a pause.
    pub(super) tolerated: usize,
    /// As many had failed when it was last resumed.
    pub(super) forgiven: usize,
    pub(super) members: Vec<Member>,
}

impl Rollout {
    pub(super) fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Done | Phase::RolledBack | Phase::Superseded)
    }

    fn count(&self, stage: Stage) -> usize {
        self.members.iter().filter(|it| it.stage == stage).count()
    }

    fn waves(&self) -> usize {
        self.members.iter().map(|it| it.wave).max().unwrap_or(1)
    }

    /// After its members have been brought up to date.
    pub(super) fn advance(&mut self, is_up: impl Fn(&Member) -> bool) {
        let (failed, has_passed) = (self.count(Stage::Failed), self.count(Stage::Kept) > 0);
        if self.phase == Phase::RollingBack && self.count(Stage::Returning) == 0 {
            self.phase = Phase::RolledBack;
            if failed > 0 {
                self.reason = Some(text!(
                    "gateways that have not gone back: {failed}",
                    "有 {failed} 台网关未能回退"
                ));
            }
        }
        if self.phase != Phase::Running {
            return;
        }
        let tolerated = if has_passed && self.wave > 1 { self.tolerated } else { 0 };
        let failure = self.members.iter().rev().find(|it| it.stage == Stage::Failed);
        let is_open = |it: &&Member| it.wave <= self.wave && it.is_pending();
        let mut holding = self
            .members
            .iter()
            .filter(is_open)
            .filter(|it| it.stage != Stage::Waiting || it.wave == 1 || is_up(it))
            .peekable();
        self.reason = None;
        if let Some(it) = failure.filter(|_| failed > tolerated.max(self.forgiven)) {
            (self.reason, self.phase) = (Some(it.detail.clone().about(&it.key.1)), Phase::Paused);
        } else if !self.members.iter().any(Member::is_pending) {
            self.phase = Phase::Done;
        } else if let Some(first) = holding.peek().copied() {
            // Nothing is under way, so somebody may wonder why.
            if holding.all(|it| it.stage == Stage::Waiting && (!is_up(it) || !it.detail.is_empty()))
            {
                let cause = if is_up(first) {
                    first.detail.clone()
                } else {
                    text!("the canary is not up", "试点网关不在线")
                };
                self.reason = Some(cause.about(&first.key.1));
            }
        } else if !has_passed {
            // Every canary so far has failed, so another is needed before any wave.
            self.members
                .iter_mut()
                .find(|it| it.is_pending() && is_up(it))
                .into_iter()
                .for_each(|it| it.wave = 1);
        } else if self.wave < self.waves() {
            self.wave += 1;
        }
    }

    /// With `retries`, the gateways that have refused the bundle are offered it again.
    pub(super) fn obey(&mut self, order: Order, retries: bool, by: &str) -> Result<(), Text> {
        match (order, self.phase) {
            (Order::Pause, Phase::Running | Phase::Paused) => {
                self.phase = Phase::Paused;
                self.reason = Some(text!("paused by {by}", "由 {by} 暂停"));
            }
            (Order::Resume, Phase::Running | Phase::Paused) => {
                for member in self.members.iter_mut().filter(|it| retries && it.was_refused) {
                    *member = Member {
                        was_offered: true,
                        ..Member::new(member.key.clone(), member.wave)
                    };
                }
                (self.phase, self.reason, self.forgiven) =
                    (Phase::Running, None, self.count(Stage::Failed));
            }
            (Order::Rollback, _) => {
                // An offer may still be on its way, so each that was made is withdrawn.
                let has_it = |it: &&mut Member| {
                    it.stage == Stage::Kept || (it.was_offered && it.stage != Stage::Returned)
                };
                for member in self.members.iter_mut().filter(has_it) {
                    (member.stage, member.offer) = (Stage::Returning, None);
                }
                (self.phase, self.reason) =
                    (Phase::RollingBack, Some(text!("rolled back by {by}", "由 {by} 回退")));
            }
            _ => {
                return Err(text!(
                    "This rollout is neither running nor paused.",
                    "此次发布不在进行中，也未暂停。"
                ));
            }
        }
        Ok(())
    }

    pub(super) fn summary(&self) -> Value {
        use Stage::*;
        let counts = BTreeMap::from(
            [Waiting, Sending, Trying, Kept, Failed, Returning, Returned]
                .map(|it| (it, self.count(it))),
        );
        json!({
            "number": self.number,
            "title": self.title,
            "state": self.phase,
            "reason": self.reason,
            "reasonZh": self.reason.as_ref().map(|it| it.get(Language::Chinese)),
            "createdTs": self.created_ts,
            "by": self.by,
            "wave": self.wave,
            "waves": self.waves(),
            "counts": counts,
        })
    }

    pub(super) fn details(&self, is_up: impl Fn(&Member) -> bool) -> Value {
        let entry = |it: &Member| {
            let detail = Some(&it.detail).filter(|it| !it.is_empty());
            json!({
                "tenantId": it.key.0,
                "gatewayId": it.key.1,
                "wave": it.wave,
                "state": it.stage,
                "online": is_up(it),
                "detail": detail,
                "detailZh": detail.map(|it| it.get(Language::Chinese)),
            })
        };
        let mut details = self.summary();
        details["gateways"] = self.members.iter().map(entry).collect();
        details
    }
}

//! Warnings that a technician must act on, kept so that `status` and `doctor` can show them in
//! either language. The log has each in English, with its key.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use metergate_text::Text;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// After its last occurrence.
const SHOWN_FOR: Duration = Duration::from_hours(24);

/// The latest of each key, so the keys in the source bound its size. Like the log, it is the process's.
static RAISED: Mutex<Raised> = Mutex::new(Raised(BTreeMap::new()));

#[must_use]
pub struct Notice {
    pub(crate) key: &'static str,
    pub(crate) message: Text,
    fix: Text,
    is_lasting: bool,
}

/// As `status` has it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NoticeStatus {
    pub key: String,
    /// Of the last occurrence.
    pub message: Text,
    pub fix: Text,
    pub count: u64,
    pub last_ts: i64,
}

/// Each with the time when it lapses, if it does.
#[derive(Default)]
struct Raised(BTreeMap<&'static str, (NoticeStatus, Option<Instant>)>);

impl Notice {
    pub fn new(key: &'static str, message: Text, fix: Text) -> Self {
        Self { key, message, fix, is_lasting: false }
    }

    /// For a state that is found once, and holds until the next start.
    pub fn lasting(self) -> Self {
        Self { is_lasting: true, ..self }
    }

    /// Where it can repeat quickly, use [`crate::Throttle::raise`].
    pub fn raise(self) {
        tracing::warn!(notice = self.key, "{}", self.message);
        self.keep();
    }

    pub(crate) fn keep(self) {
        RAISED.lock().add(self, Instant::now());
    }

    pub fn current() -> Vec<NoticeStatus> {
        RAISED.lock().current(Instant::now())
    }
}

impl Raised {
    fn add(&mut self, Notice { key, message, fix, is_lasting }: Notice, now: Instant) {
        self.forget_lapsed(now);
        let count = self.0.get(key).map_or(1, |(before, _)| before.count + 1);
        let last_ts = crate::clock::unix_ms();
        let status = NoticeStatus { key: key.to_owned(), message, fix, count, last_ts };
        self.0.insert(key, (status, (!is_lasting).then(|| now + SHOWN_FOR)));
    }

    fn current(&mut self, now: Instant) -> Vec<NoticeStatus> {
        self.forget_lapsed(now);
        self.0.values().map(|(status, _)| status.clone()).collect()
    }

    fn forget_lapsed(&mut self, now: Instant) {
        self.0.retain(|_, (_, lapses)| lapses.is_none_or(|it| now < it));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_notice_lapses_a_day_after_it_last_came_unless_it_is_lasting() {
        let (start, mut raised) = (Instant::now(), Raised::default());
        let after = |hours| start + Duration::from_hours(hours);
        let notice = |key| Notice::new(key, Text::EMPTY, Text::EMPTY);
        raised.add(notice("lasting").lasting(), start);
        raised.add(notice("passing"), start);
        raised.add(notice("passing"), after(20));
        let mut counts = |now| Vec::from_iter(raised.current(now).iter().map(|it| it.count));
        assert_eq!(counts(after(43)), [1, 2]);
        assert_eq!(counts(after(44)), [1]);
    }
}

//! Follows a cumulative register from poll to poll. A value that is off its course is suspect until
//! the next one bears it out, so one bad poll is never kept for a report.

use metergate_telemetry::Number;
use serde::{Deserialize, Serialize};

use crate::device::STAND_IN_LIMIT_MS;
use crate::register::{Movement, Register};

/// After a step of the clock, any time may have passed.
const UNKNOWN_SPAN_MS: i64 = 31 * 86_400_000;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Course {
    pub last: Seen,
    /// Some meters update a register far more rarely than it is polled.
    moved_ts: i64,
    #[serde(skip)]
    suspect: Option<Box<Seen>>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Seen {
    pub ts: i64,
    pub value: Number,
    /// Its time cannot be compared with a good one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub doubtful: bool,
}

#[derive(Clone, Copy)]
pub enum Finding {
    Follows,
    Suspect(Movement),
    /// With the last value before the break, and the first after it.
    BorneOut([Seen; 2]),
}

impl Course {
    pub fn new(first: Seen) -> Self {
        Self { last: first, moved_ts: first.ts, suspect: None }
    }

    pub fn follow(&mut self, register: Register, now: Seen) -> Finding {
        let idle_ms = (self.last.ts - self.moved_ts).clamp(0, STAND_IN_LIMIT_MS);
        let has_stepped = now.ts < self.last.ts || now.doubtful != self.last.doubtful;
        let span_ms = if has_stepped { UNKNOWN_SPAN_MS } else { now.ts - self.last.ts + idle_ms };
        let bears_out = |suspect: &Seen| {
            register.movement(suspect.value, now.value, now.ts - suspect.ts).is_plausible()
        };
        let finding =
            match (register.movement(self.last.value, now.value, span_ms), self.suspect.take()) {
                (Movement::Counted(_), _) => Finding::Follows,
                (_, Some(suspect)) if bears_out(&suspect) => {
                    Finding::BorneOut([self.last, *suspect])
                }
                (movement, _) => {
                    self.suspect = Some(now.into());
                    return Finding::Suspect(movement);
                }
            };
        if std::mem::replace(&mut self.last, now).value != now.value {
            self.moved_ts = now.ts;
        }
        finding
    }
}

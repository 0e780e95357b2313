//! What a step from one value of a cumulative register to the next can mean.

use metergate_telemetry::Number;

/// Meters update their registers in steps, so even two polls in one second may differ.
const SHORTEST_SPAN_MS: i64 = 60_000;

/// How many last digits from its end a register must be, for a 0 to count as a rollover.
const DIGITS_TO_ZERO: f64 = 100.0;

#[derive(Clone, Copy)]
pub struct Register {
    pub ratio: Number,
    /// In its own units an hour. It is only a threshold, so it need not be exact.
    pub(crate) max_rate: f64,
    pub(crate) wraps_at: Option<Number>,
}

/// Each with what was counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Movement {
    Counted(Number),
    RolledOver(Number),
    Jumped(Number),
    Fell,
}

impl Register {
    pub fn movement(&self, previous: Number, current: Number, span_ms: i64) -> Movement {
        let Some(rise) = current.checked_sub(previous) else { return Movement::Fell };
        let usual_limit = self.max_rate * span_ms.max(SHORTEST_SPAN_MS) as f64 / 3_600_000.0;
        if rise.digits >= 0 && rise.to_f64() <= usual_limit {
            return Movement::Counted(rise);
        }
        // A freeze and a poll of one register may differ in their decimals.
        let last_digit = Number::new(1, previous.exponent.max(current.exponent)).to_f64();
        let limit = usual_limit + last_digit;
        let across = self.wraps_at.and_then(|it| rise.checked_add(it)).filter(|it| it.digits > 0);
        match across {
            _ if rise.to_f64() > limit => Movement::Jumped(rise),
            _ if rise.digits >= 0 => Movement::Counted(rise),
            _ if previous.exponent != current.exponent
                && previous.cut_like(current) == current.cut_like(previous) =>
            {
                Movement::Counted(Number::integer(0))
            }
            // A meter that has restarted is far more likely to show just 0 than one that has rolled over.
            Some(rise) if current.digits == 0 && rise.to_f64() > DIGITS_TO_ZERO * last_digit => {
                Movement::Fell
            }
            Some(rise) if rise.to_f64() <= limit => Movement::RolledOver(rise),
            _ => Movement::Fell,
        }
    }
}

impl Movement {
    pub fn is_plausible(self) -> bool {
        matches!(self, Self::Counted(_) | Self::RolledOver(_))
    }
}

//! What one point's latest instants were last journaled with, so that a correction shows.

use metergate_telemetry::Value;
use serde::{Deserialize, Serialize};

const DIGITS: usize = 8;
const UNKNOWN: &str = "--------";

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Digests {
    newest: i64,
    step: i64,
    /// In hex, from the newest slot backwards.
    text: String,
}

impl Digests {
    /// `None` if it is not known what the slot had.
    pub(super) fn differs(&self, slot: i64, value: &Value) -> Option<bool> {
        let known = self.text.get(self.back(slot)?.checked_mul(DIGITS)?..)?.get(..DIGITS)?;
        (known != UNKNOWN).then(|| known != digest(value))
    }

    /// It keeps the latest `window` slots.
    pub(super) fn set(&mut self, slot: i64, step: i64, value: &Value, window: usize) {
        if self.text.is_empty() || step != self.step || (slot - self.newest) % step != 0 {
            *self = Self { newest: slot, step, text: String::new() };
        } else if slot > self.newest {
            let ahead = ((slot - self.newest) / step).min(window as i64);
            self.text.insert_str(0, &UNKNOWN.repeat(ahead as usize));
            self.text.truncate(window * DIGITS);
            self.newest = slot;
        }
        if let Some(back) = self.back(slot).filter(|back| *back < window) {
            self.text += &UNKNOWN.repeat((back + 1).saturating_sub(self.text.len() / DIGITS));
            self.text.replace_range(back * DIGITS..(back + 1) * DIGITS, &digest(value));
        }
    }

    fn back(&self, slot: i64) -> Option<usize> {
        let behind = self.newest - slot;
        (behind.checked_rem(self.step)? == 0).then(|| (behind / self.step).try_into().ok())?
    }
}

fn digest(value: &Value) -> String {
    format!("{:08x}", crc32fast::hash(value.to_string().as_bytes()))
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use metergate_telemetry::Number;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(metergate_test_support::seeded(256))]

        #[test]
        fn it_knows_the_last_value_of_each_slot_in_its_window_and_guesses_none(
            sets in prop::collection::vec((0i64..30, 0i128..3), 1..60),
        ) {
            let number = |it| Value::Number(Number::integer(it));
            let (mut digests, mut model) = (Digests::default(), HashMap::new());
            for (index, value) in sets {
                digests.set(15 * index, 15, &number(value), 10);
                model.insert(index, value);
            }
            let newest = *model.keys().max().unwrap();
            for index in -2..33 {
                let known = model.get(&index).filter(|_| index > newest - 10);
                prop_assert_eq!(digests.differs(15 * index, &number(1)), known.map(|it| *it != 1));
            }
        }
    }
}

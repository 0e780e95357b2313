//! The fields of frames that are not reads, for people to look at. No password is among them.

use metergate_telemetry::{Number, Value};

use crate::change::{FREEZE, RELAY, WRITE};
use crate::{DataId, Edition, Frame, Layout, Named, bcd};

const SECURITY: u8 = 0x03;
/// From this level on, a meter wants the utility's keys.
const CIPHER_LEVEL: u8 = 0x98;
const RELAY_CODES: [(u8, &str); 9] = [
    (0x1A, "trip"),
    (0x1B, "allow_close"),
    (0x1C, "close"),
    (0x1D, "trip_then_close"),
    (0x1E, "trip_then_allow_close"),
    (0x2A, "alarm"),
    (0x2B, "alarm_off"),
    (0x3A, "keep_power"),
    (0x3B, "keep_power_off"),
];

impl Frame {
    /// With the identifier that it is about. `None` for any other frame, or one that is too short.
    pub fn change_fields(&self) -> Option<(Option<DataId>, Named)> {
        let (id, data) = match self.control {
            WRITE | SECURITY => {
                DataId::split(Edition::Y2007, &self.data).map(|(id, rest)| (Some(id), rest))?
            }
            _ => (None, &self.data[..]),
        };
        let (mut fields, rest) = match self.control {
            SECURITY => (vec![digits("operator", data.get(..4)?)], &data[4..]),
            FREEZE => (vec![digits("freeze", data)], &[][..]),
            WRITE | 0x19..=RELAY => (
                vec![digits("level", data.get(..1)?), digits("operator", data.get(4..8)?)],
                &data[8..],
            ),
            _ => return None,
        };
        let written = id
            .filter(|_| self.control == WRITE)
            .and_then(Layout::of)
            .and_then(|it| it.decode(rest).ok());
        match (self.control, rest, written) {
            (_, [], _) => {}
            (WRITE | RELAY, ..) if data[0] == CIPHER_LEVEL => {
                fields.push(digits("ciphertext", rest))
            }
            (RELAY, &[code, n2, ref deadline @ ..], _)
                if let Ok(deadline) = deadline.try_into() =>
            {
                let action =
                    RELAY_CODES.iter().find(|it| it.0 == code).map(|it| Value::Text(it.1.into()));
                fields.extend([
                    ("action".into(), action),
                    ("n2".into(), Some(Value::Number(Number::integer(n2.into())))),
                    (
                        "valid_until".into(),
                        bcd::second_time(deadline).map(|it| Value::Text(it.to_string())),
                    ),
                ]);
            }
            (.., Some(values)) => fields.extend(values),
            _ => fields.push(digits("raw", rest)),
        }
        Some((id, fields))
    }
}

/// High digit first.
fn digits(name: &str, bytes: &[u8]) -> (String, Option<Value>) {
    let high_first = Vec::from_iter(bytes.iter().rev().copied());
    (name.to_owned(), Some(Value::Text(hex::encode_upper(high_first))))
}

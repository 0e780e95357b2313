//! A single-phase load that swings slowly. It depends only on the time, so it has a past.

use jiff::Timestamp;
use jiff::civil::{DateTime, datetime};
use jiff::tz::Offset;
use metergate_dlt645::bcd;

const CHINA_STANDARD_TIME: Offset = Offset::constant(8);
const INSTALLED: DateTime = datetime(2025, 1, 1, 0, 0, 0, 0);

pub(super) struct Sample {
    pub(super) volts: f64,
    pub(super) amperes: f64,
    pub(super) kilowatts: f64,
    pub(super) kilowatt_hours: f64,
}

impl Sample {
    pub(super) fn at(time: DateTime) -> Self {
        let seconds = time.duration_since(INSTALLED).as_secs_f64().max(0.0);
        let (volts, kilowatts) =
            (230.0 + 2.0 * (seconds / 7.0).sin(), 2.0 + (seconds / 10.0).sin());
        let kilowatt_seconds = 2.0 * seconds + 10.0 * (1.0 - (seconds / 10.0).cos());
        Self {
            volts,
            amperes: 1000.0 * kilowatts / volts,
            kilowatts,
            kilowatt_hours: kilowatt_seconds / 3600.0,
        }
    }
}

/// What the devices' clocks show.
pub(super) fn now() -> DateTime {
    CHINA_STANDARD_TIME.to_datetime(Timestamp::now())
}

/// As BCD of `length` bytes.
pub(super) fn digits(value: f64, decimals: i32, length: usize) -> Vec<u8> {
    bcd::encode((value * 10f64.powi(decimals)) as u64, length)
}

pub(super) fn minute_time(time: DateTime) -> Vec<u8> {
    bcd::encode_time(time).unwrap_or([0xEE; 6])[1..].to_vec()
}

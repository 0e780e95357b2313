//! The frames that change a meter. None of them erases it, or sets its address or its password.

use jiff::civil::{Date, DateTime, Time};
use metergate_telemetry::DayTable;

use crate::{Address, Frame, bcd};

pub(crate) const WRITE: u8 = 0x14;
pub(crate) const FREEZE: u8 = 0x16;
pub(crate) const RELAY: u8 = 0x1C;

/// Has no `Debug`, since it holds a secret.
#[derive(Clone, Copy)]
pub struct Credentials {
    pub level: u8,
    /// These two in wire order, low byte first.
    pub password: [u8; 3],
    pub operator: [u8; 4],
}

/// N1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RelayCode {
    Trip = 0x1A,
    /// A meter with a relay of its own then waits for its button.
    AllowClose = 0x1B,
    Close = 0x1C,
    KeepPower = 0x3A,
    Release = 0x3B,
}

/// A parameter of the 2007 edition, with the value to give it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    pub code: u32,
    pub value: Vec<u8>,
}

/// A frame that is sent at most once.
#[derive(Clone)]
pub struct Change(pub(crate) Frame);

impl Setting {
    pub const PERIOD_COUNT: u32 = 0x0400_0203;
    pub const TARIFF_COUNT: u32 = 0x0400_0204;

    pub fn count(code: u32, count: u8) -> Self {
        Self { code, value: bcd::encode(count.into(), 1) }
    }

    pub fn time(time: Time) -> Self {
        let parts = [time.second(), time.minute(), time.hour()];
        Self { code: 0x0400_0102, value: pairs(parts.map(i16::from)) }
    }

    pub fn date(date: Date) -> Self {
        let [weekday, day, month] =
            [date.weekday().to_sunday_zero_offset(), date.day(), date.month()].map(i16::from);
        Self { code: 0x0400_0101, value: pairs([weekday, day, month, date.year()]) }
    }

    /// It is filled up to `entries` with its last one, as the standard asks.
    pub fn day_table(code: u32, table: &DayTable, entries: usize) -> Self {
        let starts = table.starts();
        let filled =
            starts.iter().chain(starts.last().into_iter().cycle()).take(entries.max(starts.len()));
        let entry = |&(minute, tariff): &(u16, u8)| {
            pairs([tariff.into(), minute % 60, minute / 60].map(u16::cast_signed))
        };
        Self { code, value: filled.flat_map(entry).collect() }
    }
}

impl Change {
    /// The meter refuses it once its own clock is past `valid_until`. With none, or one that two
    /// digits cannot name, it is valid until 2099.
    pub fn relay(
        address: Address,
        credentials: Credentials,
        code: RelayCode,
        valid_until: Option<DateTime>,
    ) -> Self {
        let deadline =
            valid_until.and_then(bcd::encode_time).unwrap_or([0, 0, 0, 0x01, 0x01, 0x99]);
        Self(Frame {
            address,
            control: RELAY,
            data: [&credentials.to_wire()[..], &[code as u8, 0], &deadline].concat(),
        })
    }

    pub fn write(address: Address, credentials: Credentials, setting: &Setting) -> Self {
        let data =
            [&setting.code.to_le_bytes()[..], &credentials.to_wire(), &setting.value].concat();
        Self(Frame { address, control: WRITE, data })
    }

    /// Once, and at once.
    pub fn freeze(address: Address) -> Self {
        Self(Frame { address, control: FREEZE, data: vec![0x99; 4] })
    }

    /// Whether the frame is the meter's reply to it. A reply names nothing but the function.
    pub fn is_answered_by(&self, reply: &Frame) -> bool {
        reply.is_reply() && reply.function() == self.function() && reply.address == self.address
    }
}

impl std::ops::Deref for Change {
    type Target = Frame;

    fn deref(&self) -> &Frame {
        &self.0
    }
}

impl Credentials {
    fn to_wire(self) -> Vec<u8> {
        [&[self.level][..], &self.password, &self.operator].concat()
    }
}

fn pairs<const N: usize>(numbers: [i16; N]) -> Vec<u8> {
    numbers.into_iter().flat_map(|it| bcd::encode(it.unsigned_abs().into(), 1)).collect()
}

//! One slot of a terminal's archive (F10), as it is written.

use metergate_dlt645::{Address, Edition};

use crate::Part;

const BAUDS: [u16; 8] = [0, 600, 1200, 2400, 4800, 7200, 9600, 19200];
const PROTOCOL_1997: u8 = 1;
const PROTOCOL_2007: u8 = 30;

/// It has no `Debug`, since it holds the meter's password.
#[derive(Clone, PartialEq, Eq)]
pub struct ArchiveRecord(pub(crate) [u8; 27]);

impl ArchiveRecord {
    pub const BAUDS: &[u16] = BAUDS.split_at(1).1;

    /// A meter of 2007 at 2400 baud on port 2, with four tariffs and six digits before the point and two after.
    pub fn usual() -> Self {
        let mut bytes = [0; 27];
        (bytes[4], bytes[5], bytes[18], bytes[19]) = (0x62, PROTOCOL_2007, 4, 0x09);
        Self(bytes)
    }

    pub fn of(part: &Part) -> Option<Self> {
        part.bytes[..].try_into().ok().map(Self)
    }

    pub fn slot(&self) -> u16 {
        u16::from_le_bytes([self.0[0], self.0[1]])
    }

    /// 0 in a slot that is empty.
    pub fn pn(&self) -> u16 {
        u16::from_le_bytes([self.0[2], self.0[3]])
    }

    pub fn port(&self) -> u8 {
        self.0[4] & 0x1F
    }

    /// 0 leaves it to the terminal.
    pub fn baud(&self) -> u16 {
        BAUDS[usize::from(self.0[4] >> 5)]
    }

    /// `None` unless it is a DL/T 645 meter.
    pub fn edition(&self) -> Option<Edition> {
        match self.0[5] {
            PROTOCOL_1997 => Some(Edition::Y1997),
            PROTOCOL_2007 => Some(Edition::Y2007),
            _ => None,
        }
    }

    pub fn address(&self) -> Address {
        Address(std::array::from_fn(|index| self.0[6 + index]))
    }

    /// Another meter of the same kind. It has no password, and hangs on no collector.
    #[must_use]
    pub fn for_meter(mut self, slot: u16, pn: u16, address: Address) -> Self {
        self.0[..4].copy_from_slice([slot, pn].map(u16::to_le_bytes).as_flattened());
        self.0[6..18].copy_from_slice([address.0, [0; 6]].as_flattened());
        self.0[20..26].fill(0);
        self
    }

    /// What is `None` stays. `baud` must be one of [`Self::BAUDS`].
    #[must_use]
    pub fn with(mut self, port: Option<u8>, baud: Option<u16>, edition: Option<Edition>) -> Self {
        let speed =
            BAUDS.iter().position(|it| *it == baud.unwrap_or(self.baud())).unwrap_or(0) as u8;
        self.0[4] = speed << 5 | port.unwrap_or(self.port()) & 0x1F;
        self.0[5] = edition.map_or(self.0[5], |it| {
            if it == Edition::Y2007 { PROTOCOL_2007 } else { PROTOCOL_1997 }
        });
        self
    }

    /// Whether the same meter is reached in the same way. Terminals do not give the rest back alike.
    pub fn is_like(&self, other: &Self) -> bool {
        self.0[..12] == other.0[..12]
    }
}

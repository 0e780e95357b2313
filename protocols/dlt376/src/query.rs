//! Everything that this crate can ask of a terminal. There is no reset or erase among it, so none can be sent.

use crate::ArchiveRecord;
use jiff::civil::DateTime;
use metergate_dlt645::bcd;

use crate::{Afn, Identifier, Label};

const ARCHIVE: u16 = 10;
const SET_CLOCK: u16 = 31;
const FORWARD_BAUDS: [u16; 8] = [300, 600, 1200, 2400, 4800, 7200, 9600, 19200];
const EIGHT_BITS_EVEN_PARITY: u8 = 0x0B;
const IN_SECONDS: u8 = 0x80;
/// DL/T 645's 500 ms, in units of 10 ms.
const BYTE_TIMEOUT: u8 = 50;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request<const CHANGES: bool> {
    pub(crate) afn: Afn,
    pub(crate) data: Vec<u8>,
    /// Second, minute, hour and day by the terminal's clock. It drops the request if that is long ago.
    pub(crate) sent_at: Option<[u8; 4]>,
}

/// It changes nothing, and so may be sent again.
pub type Query = Request<false>;
pub type Change = Request<true>;

/// Where a meter hangs on its terminal, as the archive has it.
#[derive(Clone, Copy, Debug)]
pub struct MeterPort {
    pub port: u8,
    pub baud: u16,
}

impl Query {
    /// Current data, a parameter or the version.
    pub fn unit(afn: Afn, pn: u16, item: u16) -> Self {
        let is_read = [Afn::CONFIGURATION, Afn::PARAMETERS, Afn::CURRENT_DATA].contains(&afn);
        assert!(is_read, "AFN {:02X} is not a plain read", afn.0);
        Self::new(afn, pn, item, &[])
    }

    /// `None`, here and for the clock, outside the years 2000 to 2099.
    pub fn history(pn: u16, item: u16, label: Label) -> Option<Self> {
        Some(Self::new(Afn::HISTORY, pn, item, &label.encode()?))
    }

    pub fn archive(slots: &[u16]) -> Self {
        let count = slots.len() as u16;
        let words = [count].into_iter().chain(slots.iter().copied()).flat_map(u16::to_le_bytes);
        Self::new(Afn::PARAMETERS, 0, ARCHIVE, &Vec::from_iter(words))
    }

    /// `ring` is 1 for the important events and 2 for the others. `end` is not included.
    pub fn events(ring: u16, start: u8, end: u8) -> Self {
        Self::new(Afn::EVENTS, 0, ring, &[start, end])
    }

    /// The terminal waits for the meter for `seconds`, which is at most 127.
    pub fn forward(to: MeterPort, seconds: u8, request: &metergate_dlt645::Read) -> Self {
        Self::forwarding(to, seconds, request)
    }

    /// With its wake-up bytes, since the terminal may not know this protocol.
    pub fn forward_cjt188(to: MeterPort, seconds: u8, request: &metergate_cjt188::Read) -> Self {
        Self::forwarding_bytes(to, seconds, &request.bytes())
    }
}

impl Change {
    /// In the terminal's local time.
    pub fn set_clock(time: DateTime) -> Option<Self> {
        let mut bytes = bcd::encode_time(time)?;
        bytes[4] |= time.weekday().to_monday_one_offset().cast_unsigned() << 5;
        Some(Self::new(Afn::CONTROL, 0, SET_CLOCK, &bytes))
    }

    /// As [`Query::forward`]. `now` is by the terminal's own clock.
    pub fn forward_change(
        to: MeterPort,
        seconds: u8,
        change: &metergate_dlt645::Change,
        now: Option<DateTime>,
    ) -> Self {
        let sent_at = now.and_then(bcd::encode_time).and_then(|it| it.first_chunk().copied());
        Self { sent_at, ..Self::forwarding(to, seconds, change) }
    }

    /// Each record replaces whatever its slot holds.
    pub fn archive(records: &[ArchiveRecord]) -> Self {
        let count = (records.len() as u16).to_le_bytes();
        Self::new(
            Afn::SET_PARAMETERS,
            0,
            ARCHIVE,
            &Vec::from_iter(count.into_iter().chain(records.iter().flat_map(|it| it.0))),
        )
    }
}

impl<const CHANGES: bool> Request<CHANGES> {
    fn new(afn: Afn, pn: u16, item: u16, unit: &[u8]) -> Self {
        Self { afn, data: [&Identifier::single(pn, item).0, unit].concat(), sent_at: None }
    }

    fn forwarding(to: MeterPort, seconds: u8, frame: &metergate_dlt645::Frame) -> Self {
        let bytes = frame.encode();
        // The terminal wakes the meter itself.
        Self::forwarding_bytes(to, seconds, bytes.strip_prefix(&[0xFE; 4]).unwrap_or(&bytes))
    }

    fn forwarding_bytes(to: MeterPort, seconds: u8, bytes: &[u8]) -> Self {
        let speed = FORWARD_BAUDS.iter().position(|baud| *baud == to.baud).unwrap_or(3) as u8;
        let line =
            [to.port, speed << 5 | EIGHT_BITS_EVEN_PARITY, IN_SECONDS | seconds, BYTE_TIMEOUT];
        let length = (bytes.len() as u16).to_le_bytes();
        Self::new(Afn::FORWARD, 0, 1, &[&line[..], &length, bytes].concat())
    }
}

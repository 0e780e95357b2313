//! What concentrators have in common, whatever their protocol: a connection on which they also speak
//! unasked, and its tie to each terminal's actor.

mod attachment;
mod record_rate_limit;
mod socket;

use crc::{CRC_64_XZ, Crc};

pub(super) use self::attachment::{Attached, Attachment};
pub(super) use self::socket::{Ended, MAX_UNCONFIRMED, Sending, Socket, Wakeup, silent_for};

/// Stands for a report or an event in a note, so that a repeat is known.
pub(super) fn digest(parts: &[&[u8]]) -> u64 {
    static CRC: Crc<u64> = Crc::<u64>::new(&CRC_64_XZ);
    CRC.checksum(&parts.concat())
}

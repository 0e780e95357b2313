//! One request on its way over either route, and what it has met there.

use metergate_core::link::ExchangeCounts;
use metergate_modbus::{Mismatch, ReadShape, ReplyScanner};
use metergate_text::Text;

use super::channel::Channel;
use super::sending::Sending;

/// A device that counts one off must not have its late reply fit the next request.
pub(super) const TRANSACTION_STEP: u16 = 7;

pub(super) struct Call<'a> {
    pub(super) channel: &'a Channel,
    pub(super) sending: &'a mut Sending,
    pub(super) counts: &'a mut ExchangeCounts,
    /// `None` if any reply that fits will do.
    pub(super) usual_reads: Option<&'a [ReadShape]>,
    pub(super) is_live: bool,
    /// What the bytes of the latest exchange say of a reply that did not come.
    pub(super) diagnosis: Option<Text>,
    pub(super) mismatch: Option<Mismatch>,
}

impl Call<'_> {
    pub(super) fn note_bytes(&mut self, scanner: &ReplyScanner<'_>) {
        (self.diagnosis, self.mismatch) = (scanner.diagnosis(), scanner.mismatch());
    }
}

pub(super) fn is_exception(pdu: &[u8], codes: &[u8]) -> bool {
    matches!(pdu, [0x80..=0xFF, code] if codes.contains(code))
}

//! Turns the bytes that a link has carried into whole frames.

use std::time::Duration;

use metergate_core::link::Traced;
use metergate_core::protocol::decode::Hints;

use crate::drivers::explain;

/// How long the rest of an incomplete frame is waited for.
pub(crate) const PATIENCE: Duration = Duration::from_millis(500);
const MAX_PENDING_BYTES: usize = 16 << 10;
/// The first and last byte of the only frames that can arrive in pieces or several at once.
const MARKS: (u8, u8) = (0x68, 0x16);

#[derive(Default)]
pub(crate) struct Framer {
    pending: Option<Traced>,
}

impl Framer {
    /// Gives the frames that these bytes complete.
    pub(crate) fn take(&mut self, mut traced: Traced) -> Vec<Traced> {
        if let Some(start) =
            self.pending.take_if(|it| (it.kind, &it.peer) == (traced.kind, &traced.peer))
        {
            traced.bytes = [start.bytes, traced.bytes].concat();
        }
        let mut frames = Vec::from_iter(self.flush());
        let is_marked = |bytes: &[u8]| bytes.iter().find(|it| **it != 0xFE) == Some(&MARKS.0);
        while is_marked(&traced.bytes) && explain(&traced.bytes, Hints::default()).is_err() {
            let mut ends = (1..traced.bytes.len()).filter(|end| traced.bytes[end - 1] == MARKS.1);
            match ends.find(|end| explain(&traced.bytes[..*end], Hints::default()).is_ok()) {
                Some(end) => {
                    let bytes = traced.bytes.drain(..end).collect();
                    frames.push(Traced { bytes, peer: traced.peer.clone(), ..traced });
                }
                None if traced.bytes.len() < MAX_PENDING_BYTES => {
                    self.pending = Some(traced);
                    return frames;
                }
                None => break,
            }
        }
        frames.push(traced);
        frames
    }

    pub(crate) fn is_waiting(&self) -> bool {
        self.pending.is_some()
    }

    /// Gives up waiting.
    pub(crate) fn flush(&mut self) -> Option<Traced> {
        self.pending.take()
    }
}

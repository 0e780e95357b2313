use crate::{Frame, FrameError};

/// Cuts a byte stream into frames, passing over whatever fails a check.
///
/// Once `next_frame` has given `None`, less than one frame (16 KiB) is held.
#[derive(Debug, Default)]
pub struct Deframer {
    buffer: Vec<u8>,
    consumed: usize,
}

impl Deframer {
    pub fn push(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    pub fn next_frame(&mut self) -> Option<Frame> {
        loop {
            match Frame::decode(&self.buffer[self.consumed..]) {
                Ok((frame, length)) => {
                    self.consumed += length;
                    return Some(frame);
                }
                Err(FrameError::Incomplete) => {
                    // Splitting also gives the memory back, which counts with thousands of terminals.
                    if self.consumed > 0 {
                        self.buffer = self.buffer.split_off(std::mem::take(&mut self.consumed));
                    }
                    return None;
                }
                Err(_) => self.consumed += 1,
            }
        }
    }

    /// Whether the start of a frame is waiting for its rest.
    pub fn is_waiting(&self) -> bool {
        self.consumed < self.buffer.len()
    }

    /// A false header can announce 16 KiB and hide the frames behind it. Call this when the rest
    /// is overdue: if a whole frame lies further on, reading resumes there.
    pub fn skip_to_hidden_frame(&mut self) {
        let mut starts = self.consumed..self.buffer.len();
        if let Some(start) = starts.find(|&start| Frame::decode(&self.buffer[start..]).is_ok()) {
            self.consumed = start;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{Afn, Identifier, TerminalAddress};

    fn request(pn: u16) -> Frame {
        let terminal = TerminalAddress { region: 0x6816, number: 0x1668 };
        Frame::request(terminal, 2, Afn::CURRENT_DATA, 3, Identifier::single(pn, 129))
    }

    #[test]
    fn a_false_header_hides_frames_only_until_skipped() {
        let mut deframer = Deframer::default();
        deframer.push(&[0x68, 0xFE, 0xFF, 0xFE, 0xFF, 0x68]);
        deframer.push(&request(1).encode());
        assert_eq!(deframer.next_frame(), None);
        deframer.skip_to_hidden_frame();
        assert_eq!(deframer.next_frame(), Some(request(1)));
        assert!(!deframer.is_waiting());
    }

    #[test]
    fn a_slow_frame_is_not_skipped() {
        let bytes = request(1).encode();
        let mut deframer = Deframer::default();
        deframer.push(&bytes[..10]);
        deframer.skip_to_hidden_frame();
        deframer.push(&bytes[10..]);
        assert_eq!(deframer.next_frame(), Some(request(1)));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn frames_are_found_between_noise_however_the_stream_is_cut(
            parts in prop::collection::vec((prop::collection::vec(any::<u8>(), 0..40), 1u16..=2040), 1..8),
            chunk in 1usize..100,
        ) {
            let stream: Vec<u8> = parts.iter().flat_map(|(noise, pn)| [noise.clone(), request(*pn).encode()].concat()).collect();
            let mut deframer = Deframer::default();
            let mut found = Vec::new();
            for bytes in stream.chunks(chunk) {
                deframer.push(bytes);
                found.extend(std::iter::from_fn(|| deframer.next_frame()));
            }
            prop_assert_eq!(found, parts.iter().map(|(_, pn)| request(*pn)).collect::<Vec<_>>());
        }

        #[test]
        fn a_changed_byte_never_gives_a_frame(at in 0usize..20, flip in 1u8..) {
            let mut bytes = request(1).encode();
            bytes[at] ^= flip;
            prop_assert!(Frame::decode(&bytes).is_err());
        }

        #[test]
        fn the_buffer_stays_bounded(bytes in prop::collection::vec(prop::sample::select(&[0x68u8, 0xFF, 0x16]), 0..600)) {
            let mut deframer = Deframer::default();
            for _ in 0..40 {
                deframer.push(&bytes);
                while deframer.next_frame().is_some() {}
                prop_assert!(deframer.buffer.len() < 16383 + 8);
            }
        }
    }
}

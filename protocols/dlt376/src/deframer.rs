use crate::{AddressWidth, Frame, FrameError};

/// Cuts a byte stream into frames, passing over whatever fails a check.
///
/// Once `next_frame` has given `None`, less than one frame (16 KiB) is held.
#[derive(Debug, Default)]
pub struct Deframer {
    buffer: Vec<u8>,
    consumed: usize,
    width: AddressWidth,
}

impl Deframer {
    pub fn new(width: AddressWidth) -> Self {
        Self { width, ..Self::default() }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    pub fn next_frame(&mut self) -> Option<Frame> {
        loop {
            match Frame::decode(&self.buffer[self.consumed..], self.width) {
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

    /// The start of a frame that is waiting for its rest.
    pub fn waiting(&self) -> &[u8] {
        &self.buffer[self.consumed..]
    }

    /// Whether the start of a frame is waiting for its rest.
    pub fn is_waiting(&self) -> bool {
        self.consumed < self.buffer.len()
    }

    /// A false header can announce 16 KiB and hide the frames behind it. Call this when the rest
    /// is overdue: if a whole frame lies further on, reading resumes there.
    pub fn skip_to_hidden_frame(&mut self) {
        let is_frame = |start: &usize| Frame::decode(&self.buffer[*start..], self.width).is_ok();
        if let Some(start) = (self.consumed..self.buffer.len()).find(is_frame) {
            self.consumed = start;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{Afn, Peer, Query, TerminalAddress, peer};

    fn request(pn: u16) -> Frame {
        let address = TerminalAddress { region: 0x6816, number: 0x1668 };
        Peer { address, ..peer() }.frame(&Query::unit(Afn::CURRENT_DATA, pn, 129), 3, &[0; 16])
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
        #![proptest_config(metergate_test_support::seeded(256))]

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
        fn a_frame_comes_back_in_either_width(
            (control, afn, sequence, wide, protocol_id) in (any::<u8>(), 0u8..0x11, any::<u8>(), any::<bool>(), 1u8..4),
            rest in prop::collection::vec(any::<u8>(), 30..60),
        ) {
            let width = if wide { AddressWidth::Four } else { AddressWidth::Two };
            let (control, sequence) = (crate::Control(control), crate::Sequence(sequence));
            let bytes = Frame { control, afn: Afn(afn), sequence, width, protocol_id, data: rest, ..request(1) }.encode();
            let (frame, length) = Frame::decode(&bytes, width).unwrap();
            prop_assert_eq!((frame.terminal, frame.afn, length), (request(1).terminal, Afn(afn), bytes.len()));
            prop_assert_eq!(frame.encode(), bytes);
        }

        #[test]
        fn a_changed_byte_never_gives_a_frame(at in 0usize..20, flip in 1u8..) {
            let mut bytes = request(1).encode();
            bytes[at] ^= flip;
            prop_assert!(Frame::decode(&bytes, AddressWidth::Two).is_err());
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

use crate::{Frame, FrameError};

/// Cuts a byte stream into frames, passing over whatever fails a check.
///
/// Once `next_frame` has given `None`, less than one frame (16 KiB) is held.
#[derive(Clone, Debug, Default)]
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
            match Frame::decode(self.waiting()) {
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
                // Its header and its end fit. Passing over all of it checks no byte twice.
                Err(FrameError::Checksum { offset, .. }) => self.consumed += offset,
                Err(_) => self.consumed += 1,
            }
        }
    }

    /// The start of a frame that is waiting for its rest.
    pub fn waiting(&self) -> &[u8] {
        &self.buffer[self.consumed..]
    }

    /// A frame that was cut short hides those behind it. This gives up on it, and gives them.
    pub fn hidden_frames(&self) -> Vec<Frame> {
        let (mut frames, mut rest) = (Vec::new(), self.waiting());
        while let [_, tail @ ..] = rest {
            rest = match Frame::decode(rest) {
                Ok((frame, length)) => {
                    frames.push(frame);
                    &rest[length..]
                }
                Err(FrameError::Checksum { offset, .. }) => &rest[offset..],
                Err(_) => tail,
            };
        }
        frames
    }
}

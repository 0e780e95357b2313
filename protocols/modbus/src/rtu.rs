//! Picks the reply to one RTU request out of whatever else the line carries.

use crc::{CRC_16_MODBUS, Crc};
use metergate_text::{Text, text};

pub(crate) const CRC: Crc<u16> = Crc::<u16>::new(&CRC_16_MODBUS);
const EXCEPTION_FLAG: u8 = 0x80;
const EXCEPTION_LENGTH: usize = 5;
/// Unit, function, byte count and CRC.
const READ_OVERHEAD: usize = 5;
/// Unit, function, address, a value or count, and CRC.
const WRITE_REPLY_LENGTH: usize = 8;
const MASK_REPLY_LENGTH: usize = 10;
/// Four frames of the greatest length. Older bytes are forgotten.
const MAX_BUFFERED: usize = 1024;

/// Passes over noise, the request's own echo, other units' replies and replies of the wrong length.
#[derive(Debug)]
pub struct ReplyScanner {
    request: Vec<u8>,
    /// Unit, function, and the reply's byte count or the first byte of its address.
    header: [u8; 3],
    reply_length: usize,
    echo: Echo,
    buffer: Vec<u8>,
    received: usize,
    bad_crc: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Echo {
    /// The line was not declared to echo, but it might.
    Possible,
    Awaited,
    /// What follows is no echo, even if it looks like one.
    Over,
}

enum Found {
    Reply(usize),
    Skip(usize),
    BadCrc,
    NeedMore,
}

impl ReplyScanner {
    /// `None` unless `request` is a read or write frame. With `echo`, only what follows the
    /// request's echo can be the reply.
    ///
    /// The reply to a single write is a copy of the request, so for those `echo` must be right.
    pub fn new(request: &[u8], echo: bool) -> Option<Self> {
        let &[unit, function, address_high, _, count_high, count_low, _, _, ..] = request else {
            return None;
        };
        let count = usize::from(u16::from_be_bytes([count_high, count_low]));
        let third = match function {
            1 | 2 => count.div_ceil(8).try_into().ok()?,
            3 | 4 => (count * 2).try_into().ok()?,
            _ => address_high,
        };
        let echo = match function {
            _ if echo => Echo::Awaited,
            0x05 | 0x06 | 0x16 => Echo::Over,
            _ => Echo::Possible,
        };
        Some(Self {
            request: request.to_vec(),
            header: [unit, function, third],
            reply_length: frame_length(function, third)?,
            echo,
            buffer: Vec::new(),
            received: 0,
            bad_crc: false,
        })
    }

    /// The length of a successful reply.
    pub fn reply_length(&self) -> usize {
        self.reply_length
    }

    /// Whether the line handed the request back, although it was not declared to.
    pub fn saw_undeclared_echo(&self) -> bool {
        self.echo == Echo::Possible
            && self.buffer.windows(self.request.len()).any(|window| window == self.request)
    }

    /// Takes more bytes, and gives the reply frame once it is whole.
    pub fn push(&mut self, bytes: &[u8]) -> Option<&[u8]> {
        self.received += bytes.len();
        self.buffer.drain(..self.buffer.len().saturating_sub(MAX_BUFFERED));
        self.buffer.extend_from_slice(bytes);
        if self.echo == Echo::Awaited {
            let at = self
                .buffer
                .windows(self.request.len())
                .position(|window| window == self.request)?;
            self.buffer.drain(..at + self.request.len());
            self.received = self.buffer.len();
            self.echo = Echo::Over;
        }
        let mut at = 0;
        while at < self.buffer.len() {
            match self.examine(&self.buffer[at..]) {
                Found::Reply(length) => return Some(&self.buffer[at..at + length]),
                Found::Skip(length) => at += length,
                Found::BadCrc => {
                    self.bad_crc = true;
                    at += 1;
                }
                Found::NeedMore => break,
            }
        }
        None
    }

    /// What the bytes seen so far say about a reply that never came.
    pub fn diagnosis(&self) -> Option<Text> {
        if self.echo == Echo::Awaited {
            Some(text!(
                "the request was not echoed; check the link's `echo`",
                "未收到请求的回显，请检查链路的 `echo`"
            ))
        } else if self.bad_crc {
            Some(text!(
                "a reply failed its CRC; check wiring and termination",
                "应答的 CRC 校验失败，请检查接线和终端电阻"
            ))
        } else if self.received > 0 && self.buffer != self.request {
            Some(text!(
                "other bytes arrived; check baud, framing and wiring",
                "收到了无法识别的字节，请检查 baud、framing 和接线"
            ))
        } else {
            None
        }
    }

    fn examine(&self, rest: &[u8]) -> Found {
        // Some requests, or their first seven bytes, are also valid replies to themselves.
        if self.echo == Echo::Possible {
            if rest.starts_with(&self.request) {
                return Found::Skip(self.request.len());
            }
            if self.request.starts_with(rest) {
                return Found::NeedMore;
            }
        }
        let &[unit, function, count, ..] = rest else {
            return Found::NeedMore;
        };
        let Some(length) = frame_length(function, count) else {
            return Found::Skip(1);
        };
        let ours = [unit, function, count] == self.header
            || [unit, function] == [self.header[0], self.header[1] | EXCEPTION_FLAG];
        match (ours, rest.get(..length).map(has_valid_crc)) {
            (true, Some(true)) => Found::Reply(length),
            (true, Some(false)) => Found::BadCrc,
            (true, None) => Found::NeedMore,
            (false, Some(true)) => Found::Skip(length),
            (false, _) => Found::Skip(1),
        }
    }
}

fn frame_length(function: u8, third_byte: u8) -> Option<usize> {
    match function {
        1..=4 => Some(READ_OVERHEAD + usize::from(third_byte)),
        0x05 | 0x06 | 0x10 => Some(WRITE_REPLY_LENGTH),
        0x16 => Some(MASK_REPLY_LENGTH),
        EXCEPTION_FLAG.. => Some(EXCEPTION_LENGTH),
        _ => None,
    }
}

fn has_valid_crc(frame: &[u8]) -> bool {
    frame
        .split_last_chunk()
        .is_some_and(|(data, crc)| CRC.checksum(data) == u16::from_le_bytes(*crc))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const REQUEST: [u8; 8] = [0x01, 0x04, 0x00, 0x00, 0x00, 0x02, 0x71, 0xCB];
    const REPLY: [u8; 9] = [0x01, 0x04, 0x04, 0x43, 0x66, 0x33, 0x34, 0x1B, 0x38];

    fn sealed(data: &[u8]) -> Vec<u8> {
        [data, &CRC.checksum(data).to_le_bytes()].concat()
    }

    fn scan(request: &[u8], echo: bool, line: &[u8], chunk: usize) -> Option<Vec<u8>> {
        let mut scanner = ReplyScanner::new(request, echo).unwrap();
        line.chunks(chunk).find_map(|bytes| scanner.push(bytes).map(<[u8]>::to_vec))
    }

    #[test]
    fn an_exception_is_a_reply() {
        let exception = [0x01, 0x84, 0x02, 0xC2, 0xC1];
        assert_eq!(scan(&REQUEST, false, &exception, 1).unwrap(), exception);
    }

    #[test]
    fn frames_that_are_not_the_reply_are_passed_over() {
        let forged = sealed(&[1, 4, 4, 9, 9, 9, 9]);
        for other in [
            sealed(&[2, 4, 4, 1, 2, 3, 4]),
            sealed(&[1, 3, 4, 1, 2, 3, 4]),
            sealed(&[1, 4, 2, 1, 2]),
            sealed(&[&[2, 3, 10, 0], &forged[..]].concat()),
        ] {
            assert_eq!(scan(&REQUEST, false, &other, 64), None);
            assert_eq!(scan(&REQUEST, false, &[&other[..], &REPLY].concat(), 64).unwrap(), REPLY);
        }
    }

    #[test]
    fn no_echo_is_ever_taken_for_a_reply() {
        for offset in 0x0200..0x0400u16 {
            let [high, low] = offset.to_be_bytes();
            for request in [sealed(&[1, 3, high, low, 0, 1]), sealed(&[1, 1, high, low, 0, 20])] {
                assert_eq!(scan(&request, false, &request, 1), None);
                assert_eq!(scan(&request, true, &request, 1), None);
            }
        }
    }

    #[test]
    fn a_declared_echo_must_come_first() {
        let mut scanner = ReplyScanner::new(&REQUEST, true).unwrap();
        assert_eq!(scanner.push(&REPLY), None);
        assert!(scanner.diagnosis().unwrap().to_string().contains("echo"));
    }

    #[test]
    fn a_write_is_answered_by_what_follows_its_echo() {
        let single = sealed(&[1, 6, 0, 16, 0, 215]);
        assert_eq!(scan(&single, false, &single, 1).unwrap(), single);
        assert_eq!(scan(&single, true, &single, 1), None);
        assert_eq!(scan(&single, true, &single.repeat(2), 1).unwrap(), single);
        let (several, reply) =
            (sealed(&[1, 16, 0, 4, 0, 1, 2, 0, 9]), sealed(&[1, 16, 0, 4, 0, 1]));
        assert_eq!(scan(&several, false, &several, 1), None);
        assert_eq!(scan(&several, false, &[&several[..], &reply].concat(), 1).unwrap(), reply);
    }

    proptest! {
        #![proptest_config(metergate_test_support::seeded(256))]

        #[test]
        fn the_reply_is_found_behind_noise_and_echo(
            noise in prop::collection::vec(any::<u8>(), 0..1500),
            echoed: bool,
            declared: bool,
            chunk in 16usize..300,
        ) {
            let line = [&noise[..], if echoed { &REQUEST } else { &[] }, &REPLY].concat();
            prop_assert_eq!(scan(&REQUEST, echoed && declared, &line, chunk), Some(REPLY.to_vec()));
        }

        #[test]
        fn a_damaged_reply_is_never_given(at in 0..REPLY.len(), flip in 1u8..) {
            let mut reply = REPLY;
            reply[at] ^= flip;
            prop_assert_eq!(scan(&REQUEST, false, &reply, 1), None);
        }
    }
}

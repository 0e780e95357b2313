//! Picks the reply to one request out of whatever else the line carries.

use metergate_text::{Text, text};

use crate::framing::{Framing, Head, NoHead};
use crate::query::{EXCEPTION_FLAG, byte_count, reply_pdu_length};
use crate::{Query, REGISTER_BYTES, WIDE_REGISTER_BYTES};

/// At least two frames of the greatest length. Older bytes are forgotten.
const MAX_BUFFERED: usize = 1040;

/// How a link's frames look, and which of their fields its devices get wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dialect {
    pub framing: Framing,
    pub ignores_transaction: bool,
    pub ignores_unit: bool,
}

impl Dialect {
    pub const fn strict(framing: Framing) -> Self {
        Self { framing, ignores_transaction: false, ignores_unit: false }
    }

    /// Whether a reply says which request it answers.
    pub fn is_numbered(self) -> bool {
        self.framing == Framing::Tcp && !self.ignores_transaction
    }
}

/// All that kept a sound frame from being the reply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mismatch {
    pub transaction: bool,
    /// The unit that it named.
    pub unit: Option<u8>,
    /// The size of register that its length fits.
    pub register_bytes: Option<u8>,
}

/// Passes over noise, the request's own echo, other units' replies and replies of the wrong length.
#[derive(Debug)]
pub struct ReplyScanner<'a> {
    query: &'a Query,
    dialect: Dialect,
    transaction: u16,
    request: Vec<u8>,
    second_byte: u8,
    reply_length: usize,
    echo: Echo,
    buffer: Vec<u8>,
    reply_end: usize,
    received: usize,
    has_failed_check: bool,
    has_passed_a_frame: bool,
    mismatch: Option<Mismatch>,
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
    Reply(usize, Vec<u8>),
    OtherFrame(usize, Option<Mismatch>),
    Skip(usize),
    FailedCheck,
    NeedMore,
}

impl<'a> ReplyScanner<'a> {
    /// `None` unless `query` is a read or a write. With `echo`, only what follows the request's
    /// echo can be the reply.
    ///
    /// The reply to a single write is a copy of the request, so for those `echo` must be right.
    pub fn new(query: &'a Query, dialect: Dialect, transaction: u16, echo: bool) -> Option<Self> {
        let second_byte = query.second_reply_byte()?;
        let pdu_length = reply_pdu_length(query.function, second_byte)?;
        let echo = match query.function {
            _ if echo => Echo::Awaited,
            0x05 | 0x06 | 0x16 => Echo::Over,
            _ => Echo::Possible,
        };
        Some(Self {
            query,
            dialect,
            transaction,
            request: dialect.framing.seal(transaction, query.unit, &query.pdu()),
            second_byte,
            reply_length: dialect.framing.frame_length(pdu_length),
            echo,
            buffer: Vec::new(),
            reply_end: 0,
            received: 0,
            has_failed_check: false,
            has_passed_a_frame: false,
            mismatch: None,
        })
    }

    /// The frame to send.
    pub fn request(&self) -> &[u8] {
        &self.request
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

    /// Takes more bytes, and gives the reply's PDU once its frame is whole.
    pub fn push(&mut self, bytes: &[u8]) -> Option<Vec<u8>> {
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
                Found::Reply(length, pdu) => {
                    self.reply_end = at + length;
                    return Some(pdu);
                }
                Found::OtherFrame(length, mismatch) => {
                    (self.has_passed_a_frame, self.mismatch) = (true, mismatch);
                    at += length;
                }
                Found::Skip(length) => at += length,
                Found::FailedCheck => {
                    self.has_failed_check = true;
                    at += 1;
                }
                Found::NeedMore => break,
            }
        }
        None
    }

    /// As `push`, but a datagram is never the rest of the one before.
    pub fn push_datagram(&mut self, datagram: &[u8]) -> Option<Vec<u8>> {
        self.buffer.clear();
        self.push(datagram)
    }

    /// As `push`, where a DTU mixes these packets of its own into the stream. A TCP frame has no
    /// check, so a packet within one shows only by the frame's last bytes being left over.
    pub fn push_among(&mut self, bytes: &[u8], packets: [&[u8]; 2]) -> Option<Vec<u8>> {
        let (pdu, framing) = (self.push(bytes)?, self.dialect.framing);
        let (frame, rest) = self.buffer.split_at(self.reply_end);
        let is_within = |packet: &[u8]| {
            (1..=rest.len()).contains(&packet.len())
                && frame.windows(packet.len()).any(|it| it == packet)
                && !rest.starts_with(packet)
        };
        let is_doubtful = framing == Framing::Tcp
            && framing.head(rest).is_err()
            && packets.into_iter().any(is_within);
        (!is_doubtful).then_some(pdu)
    }

    /// Whether a sound frame has come that is not the reply.
    pub fn has_passed_a_frame(&self) -> bool {
        self.has_passed_a_frame
    }

    /// Of the latest such frame, if a setting would have made it the reply.
    pub fn mismatch(&self) -> Option<Mismatch> {
        self.mismatch
    }

    /// What the bytes seen so far say about a reply that never came.
    pub fn diagnosis(&self) -> Option<Text> {
        if self.echo == Echo::Awaited {
            return Some(text!(
                "the request was not echoed; check the link's `echo`",
                "未收到请求的回显，请检查链路的 `echo`"
            ));
        } else if self.received == 0 || self.buffer == self.request {
            return None;
        }
        Some(match (self.mismatch, self.dialect.framing) {
            (Some(mismatch), _) => mismatch.describe(),
            (_, framing) if self.has_failed_check => text!(
                "a reply failed its {check}; check wiring and termination",
                "应答的 {check} 校验失败，请检查接线和终端电阻",
                check = if framing == Framing::Ascii { "LRC" } else { "CRC" }
            ),
            (_, Framing::Tcp) if self.has_passed_a_frame => {
                text!("the reply does not match the request", "应答与请求不符")
            }
            (_, Framing::Tcp) => text!(
                "other bytes arrived; check `protocol`",
                "收到了无法识别的字节，请检查 `protocol`"
            ),
            _ => text!(
                "other bytes arrived; check baud, framing and wiring",
                "收到了无法识别的字节，请检查 baud、framing 和接线"
            ),
        })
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
        let framing = self.dialect.framing;
        let head = match framing.head(rest) {
            Ok(head) => head,
            Err(NoHead::CutShort) => return Found::NeedMore,
            Err(NoHead::Noise) => return Found::Skip(1),
        };
        let mismatch = self.compare(head);
        let is_ours = mismatch == Some(Mismatch::default());
        match (is_ours, rest.get(..head.length).map(|frame| framing.open(frame))) {
            (true, Some(Some(pdu))) => Found::Reply(head.length, pdu),
            (true, Some(None)) => Found::FailedCheck,
            (false, Some(Some(_))) => Found::OtherFrame(head.length, mismatch),
            // With no check, the registers within another TCP frame could pass for the reply.
            (_, None) if is_ours || framing == Framing::Tcp => Found::NeedMore,
            _ => Found::Skip(1),
        }
    }

    /// `None` if it answers another kind of request.
    fn compare(&self, head: Head) -> Option<Mismatch> {
        let Query { unit, function, .. } = *self.query;
        let register_bytes = if head.function == function | EXCEPTION_FLAG
            || (head.function, head.second_byte) == (function, self.second_byte)
        {
            None
        } else {
            let count = self.query.read_count().filter(|_| head.function == function)?;
            let fits =
                |size: &u8| byte_count(function, count, *size) == u16::from(head.second_byte);
            Some([REGISTER_BYTES, WIDE_REGISTER_BYTES].into_iter().find(fits)?)
        };
        Some(Mismatch {
            transaction: self.dialect.is_numbered() && head.transaction != Some(self.transaction),
            unit: (!self.dialect.ignores_unit && head.unit != unit).then_some(head.unit),
            register_bytes,
        })
    }
}

impl Mismatch {
    /// One such frame may only be a late reply, so the advice has its condition.
    fn describe(self) -> Text {
        match (self.transaction, self.unit, self.register_bytes) {
            (true, Some(unit), _) => text!(
                "a reply came from unit {unit} under another transaction id; if every reply does, set ignore = [\"transaction_id\", \"unit\"] on the link",
                "应答来自从站 {unit}，事务号也不符；若每次都如此，请在链路中设置 ignore = [\"transaction_id\", \"unit\"]"
            ),
            (true, ..) => text!(
                "a reply came under another transaction id; if every reply does, set ignore = [\"transaction_id\"] on the link",
                "应答的事务号与请求不符；若每次都如此，请在链路中设置 ignore = [\"transaction_id\"]"
            ),
            (_, Some(unit), _) => text!(
                "a reply came from unit {unit}; if every reply does, correct `address`, or set ignore = [\"unit\"] on the link",
                "应答来自从站 {unit}；若每次都如此，请改正 `address`，或在链路中设置 ignore = [\"unit\"]"
            ),
            (.., size) => text!(
                "a reply had {size} bytes to a register; if every reply does, set register_bytes = {size} on the device",
                "应答中每个寄存器有 {size} 字节；若每次都如此，请在设备中设置 register_bytes = {size}",
                size = size.unwrap_or(REGISTER_BYTES)
            ),
        }
    }
}

#[cfg(test)]
mod tests;

//! Reads A-XDR. It cannot panic, and no count can ask for more than the bytes that are left.

use jiff::civil::DateTime;
use metergate_text::text;

use crate::{Address, Interval, Oad};

/// Of arrays, structures and selectors within each other. Real ones reach five.
pub const MAX_DEPTH: u8 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", text!("{problem}, at byte {offset} of the message", "{problem}（消息的第 {offset} 字节）", problem = .problem, offset = .offset))]
pub struct DecodeError {
    pub problem: Problem,
    pub offset: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("{}", text!("it ends too soon", "数据不完整"))]
    Short,
    #[error("{}", text!("bytes are left over", "有多余的字节"))]
    LeftOver,
    #[error("{}", text!("{code:02X} is no known type or choice", "{code:02X} 不是已知的类型或选项", code = .0))]
    Unknown(u8),
    #[error("{}", text!("it is nested more than {MAX_DEPTH} deep", "嵌套超过 {MAX_DEPTH} 层"))]
    TooDeep,
    #[error("{}", text!("a count or a length is impossible", "数量或长度无效"))]
    Count,
}

pub(crate) type Result<T> = std::result::Result<T, DecodeError>;

pub(crate) struct Cursor<'a> {
    bytes: &'a [u8],
    pub(crate) offset: usize,
    depth: u8,
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, offset: 0, depth: 0 }
    }

    pub(crate) fn fail<T>(&self, problem: Problem) -> Result<T> {
        Err(DecodeError { problem, offset: self.offset })
    }

    pub(crate) fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        let Some(bytes) = self.bytes[self.offset..].get(..count) else {
            return self.fail(Problem::Short);
        };
        self.offset += count;
        Ok(bytes)
    }

    pub(crate) fn rest(&mut self) -> &'a [u8] {
        &self.bytes[std::mem::replace(&mut self.offset, self.bytes.len())..]
    }

    pub(crate) fn since(&self, offset: usize) -> &'a [u8] {
        &self.bytes[offset..self.offset]
    }

    pub(crate) fn end(&self) -> Result<()> {
        if self.offset == self.bytes.len() { Ok(()) } else { self.fail(Problem::LeftOver) }
    }

    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        Ok(self.take(N)?.try_into().expect("that many were taken"))
    }

    pub(crate) fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    pub(crate) fn word(&mut self) -> Result<u16> {
        self.array().map(u16::from_be_bytes)
    }

    /// A real terminal uses the long form also for small numbers.
    pub(crate) fn length(&mut self) -> Result<usize> {
        match self.byte()? {
            short @ ..=0x7F => Ok(short.into()),
            long @ 0x81..=0x84 => {
                let bytes = self.take(usize::from(long - 0x80))?;
                Ok(bytes.iter().fold(0, |length, byte| length << 8 | usize::from(*byte)))
            }
            0x80 | 0x85.. => self.fail(Problem::Count),
        }
    }

    pub(crate) fn octets(&mut self) -> Result<&'a [u8]> {
        let length = self.length()?;
        self.take(length)
    }

    /// An item that took no byte could be repeated for ever, so it is refused.
    pub(crate) fn list<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        for _ in 0..self.length()? {
            let start = self.offset;
            items.push(item(self)?);
            if self.offset == start {
                return self.fail(Problem::Count);
            }
        }
        Ok(items)
    }

    pub(crate) fn optional<T>(
        &mut self,
        item: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        match self.byte()? {
            0 => Ok(None),
            1 => item(self).map(Some),
            other => self.fail(Problem::Unknown(other)),
        }
    }

    pub(crate) fn nested<T>(&mut self, item: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_DEPTH {
            return self.fail(Problem::TooDeep);
        }
        self.depth += 1;
        let found = item(self);
        self.depth -= 1;
        found
    }

    pub(crate) fn oad(&mut self) -> Result<Oad> {
        self.array().map(u32::from_be_bytes).map(Oad)
    }

    pub(crate) fn interval(&mut self) -> Result<Interval> {
        Ok(Interval { unit: self.byte()?, count: self.word()? })
    }

    /// A TSA. `None` if it is empty, or if its two lengths disagree.
    pub(crate) fn address(&mut self) -> Result<Option<Address>> {
        let whole = self.octets()?.split_first();
        let fitting =
            whole.filter(|(flags, digits)| usize::from(*flags & 0x0F) + 1 == digits.len());
        Ok(fitting.and_then(|(_, digits)| Address::new(digits)))
    }

    /// A date_time_s. `None` if there is no such time.
    pub(crate) fn time(&mut self) -> Result<Option<DateTime>> {
        Ok(civil(self.word()?, self.array()?, 0))
    }

    /// A date_time, which also has a weekday and milliseconds.
    pub(crate) fn fine_time(&mut self) -> Result<Option<DateTime>> {
        let (year, [month, day, _, hour, minute, second]) = (self.word()?, self.array()?);
        Ok(civil(year, [month, day, hour, minute, second], self.word()?))
    }
}

fn civil(year: u16, rest: [u8; 5], milliseconds: u16) -> Option<DateTime> {
    let [month, day, hour, minute, second] = rest.map(u8::cast_signed);
    let year = i16::try_from(year).ok().filter(|year| *year > 0)?;
    let nanoseconds = i32::from(milliseconds).checked_mul(1_000_000)?;
    DateTime::new(year, month, day, hour, minute, second, nanoseconds).ok()
}

pub(crate) fn write_length(length: usize, out: &mut Vec<u8>) {
    match (u8::try_from(length), u16::try_from(length)) {
        (Ok(short @ ..0x80), _) => out.push(short),
        (Ok(byte), _) => out.extend([0x81, byte]),
        (_, Ok(word)) => out.extend([0x82].into_iter().chain(word.to_be_bytes())),
        _ => out.extend([0x84].into_iter().chain((length as u32).to_be_bytes())),
    }
}

pub(crate) fn write_list<T>(items: &[T], out: &mut Vec<u8>, write: impl Fn(&T, &mut Vec<u8>)) {
    write_length(items.len(), out);
    items.iter().for_each(|item| write(item, out));
}

pub(crate) fn write_octets(bytes: &[u8], out: &mut Vec<u8>) {
    write_length(bytes.len(), out);
    out.extend(bytes);
}

pub(crate) fn write_time(time: impl Into<Option<DateTime>>, out: &mut Vec<u8>) {
    let Some(time) = time.into() else { return out.extend([0xFF; 7]) };
    out.extend(time.year().to_be_bytes());
    let rest = [time.month(), time.day(), time.hour(), time.minute(), time.second()];
    out.extend(rest.map(i8::cast_unsigned));
}

pub(crate) fn write_fine_time(time: DateTime, out: &mut Vec<u8>) {
    write_time(time, out);
    out.insert(out.len() - 3, time.weekday().to_sunday_zero_offset().cast_unsigned());
    out.extend(time.millisecond().to_be_bytes());
}

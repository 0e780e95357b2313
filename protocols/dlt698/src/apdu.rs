//! The messages of both sides. Every byte must be accounted for, since one that is misread shifts the rest.

use jiff::civil::DateTime;

use crate::cursor::{Cursor, Problem, Result};
use crate::results::{one_or_list, or_refusal};
use crate::{Address, Dar, Data, Interval, MAX_APDU_BYTES, Oad, Query, Results};

pub(crate) const LINK: u8 = 0x01;
pub(crate) const CONNECT: u8 = 0x02;
pub(crate) const GET: u8 = 0x05;
pub(crate) const SET: u8 = 0x06;
pub(crate) const ACTION: u8 = 0x07;
pub(crate) const REPORT: u8 = 0x08;
pub(crate) const PROXY: u8 = 0x09;
pub(crate) const SECURITY: u8 = 0x10;
const ERROR: u8 = 0x6E;
/// Set in what a server sends, but the other way round in a link test.
pub(crate) const ANSWER: u8 = 0x80;
pub(crate) const NUMBER: u8 = 0x3F;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Apdu {
    pub service: u8,
    /// 0 for a service that has none.
    pub choice: u8,
    pub piid: u8,
    pub body: Body,
    /// What a server adds unasked to a reply.
    pub follow_on: Results,
    pub time_tag: Option<TimeTag>,
    pub wrapper: Option<Wrapper>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Body {
    LinkTest {
        kind: LinkTest,
        period_seconds: u16,
        time: Option<DateTime>,
    },
    /// When the test was sent, received and answered.
    LinkConfirm {
        result: u8,
        times: [Option<DateTime>; 3],
    },
    Connect {
        terms: Terms,
        mechanism: u8,
    },
    Connected {
        terms: Terms,
        result: u8,
    },
    Get(Vec<Oad>),
    GetRecords(Vec<Query>),
    GetBlockAfter(u16),
    Got(Results),
    Block {
        is_last: bool,
        number: u16,
        results: std::result::Result<Results, Dar>,
    },
    /// A SET or an ACTION.
    Change(Vec<(Oad, Data)>),
    Changed(Vec<(Oad, Dar)>),
    Report(Results),
    ReportConfirm(Vec<Oad>),
    /// For each meter behind a terminal, a request or its reply.
    Proxy(Vec<(Option<Address>, Body)>),
    /// Any frame, through one of a terminal's ports.
    Forward {
        port: Oad,
        frame: std::result::Result<Vec<u8>, Dar>,
    },
    /// 1 could not be parsed, and 2 is not supported.
    Error(u8),
    /// Of the whole message. Like `Encrypted`, it has no number.
    Refused(Dar),
    Encrypted,
    /// A service that is not decoded.
    Other(Vec<u8>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkTest {
    Login,
    Heartbeat,
    Logout,
}

/// Of an association.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms {
    pub version: u16,
    pub max_send: u16,
    pub max_receive: u16,
    pub window: u8,
    pub max_apdu: u16,
    pub timeout_seconds: u32,
}

/// The message is void once `validity` has passed since `sent`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeTag {
    pub sent: Option<DateTime>,
    pub validity: Interval,
}

/// What a plain message has been wrapped with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wrapper {
    Random(Vec<u8>),
    /// It cannot be checked without the keys. A server may leave it empty.
    Mac(Vec<u8>),
}

impl Apdu {
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let mut cursor = Cursor::new(bytes);
        if bytes.len() > MAX_APDU_BYTES {
            return cursor.fail(Problem::Count);
        } else if bytes.first().is_none_or(|service| service & !ANSWER != SECURITY) {
            return Self::decode_plain(bytes);
        }
        let service = cursor.byte()?;
        let bare = |body| Ok(Self::bare(service, 0, 0, body));
        let inner = match cursor.byte()? {
            0 => Self::decode_plain(cursor.octets()?)?,
            1 => return bare(Body::Encrypted),
            2 => return bare(Body::Refused(Dar(cursor.byte()?))),
            other => return cursor.fail(Problem::Unknown(other)),
        };
        let wrapper = read_wrapper(&mut cursor, service & ANSWER != 0)?;
        cursor.end().map(|()| Self { wrapper: Some(wrapper), ..inner })
    }

    fn decode_plain(bytes: &[u8]) -> Result<Self> {
        let cursor = &mut Cursor::new(bytes);
        let (service, choice, piid) = read_head(cursor)?;
        let Some(body) = read_body(cursor, service, choice)? else {
            return Ok(Self::bare(service, choice, piid, Body::Other(cursor.rest().to_vec())));
        };
        let mut apdu = Self::bare(service, choice, piid, body);
        if service & !ANSWER != LINK {
            if service & ANSWER != 0 {
                let either = |it: &mut Cursor<'_>| {
                    it.byte().and_then(|choice| Results::read_either(it, choice))
                };
                apdu.follow_on = cursor.optional(either)?.unwrap_or_default();
            }
            apdu.time_tag =
                cursor.optional(|it| Ok(TimeTag { sent: it.time()?, validity: it.interval()? }))?;
        }
        cursor.end().map(|()| apdu)
    }

    fn bare(service: u8, choice: u8, piid: u8, body: Body) -> Self {
        let (follow_on, time_tag, wrapper) = Default::default();
        Self { service, choice, piid, body, follow_on, time_tag, wrapper }
    }

    /// The message itself, if it has been wrapped in plain.
    pub fn unwrapped(bytes: &[u8]) -> &[u8] {
        match bytes {
            [service, 0, rest @ ..] if service & !ANSWER == SECURITY => {
                Cursor::new(rest).octets().unwrap_or(bytes)
            }
            _ => bytes,
        }
    }

    /// The service and the number, even of a message that cannot be decoded.
    pub(crate) fn head(bytes: &[u8]) -> Option<(u8, u8)> {
        let (service, _, piid) = read_head(&mut Cursor::new(Self::unwrapped(bytes))).ok()?;
        Some((service, piid & NUMBER))
    }

    pub fn is_a_report(bytes: &[u8]) -> bool {
        Self::head(bytes).is_some_and(|(service, _)| service == REPORT | ANSWER)
    }

    pub fn number(&self) -> u8 {
        self.piid & NUMBER
    }

    /// In a server's message.
    pub fn has_events_waiting(&self) -> bool {
        self.piid & 0x40 != 0
    }
}

impl Body {
    /// Of the whole request, so that it does not show what was asked.
    pub fn is_refusal(&self) -> bool {
        matches!(
            self,
            Self::Error(_)
                | Self::Refused(_)
                | Self::Encrypted
                | Self::Block { results: Err(_), .. }
        )
    }
}

fn read_head(cursor: &mut Cursor<'_>) -> Result<(u8, u8, u8)> {
    let service = cursor.byte()?;
    let choice = if (GET..=PROXY).contains(&(service & !ANSWER)) { cursor.byte()? } else { 0 };
    Ok((service, choice, cursor.byte()?))
}

fn read_body(cursor: &mut Cursor<'_>, service: u8, choice: u8) -> Result<Option<Body>> {
    let is_answer = service & ANSWER != 0;
    Ok(Some(match (service & !ANSWER, is_answer, choice) {
        (LINK, false, _) => {
            let kind = match cursor.byte()? {
                0 => LinkTest::Login,
                1 => LinkTest::Heartbeat,
                2 => LinkTest::Logout,
                other => return cursor.fail(Problem::Unknown(other)),
            };
            Body::LinkTest { kind, period_seconds: cursor.word()?, time: cursor.fine_time()? }
        }
        (LINK, true, _) => Body::LinkConfirm {
            result: cursor.byte()?,
            times: [cursor.fine_time()?, cursor.fine_time()?, cursor.fine_time()?],
        },
        (CONNECT, false, _) => {
            let (terms, mechanism) = (read_terms(cursor)?, cursor.byte()?);
            (0..mechanism.min(2)).try_for_each(|_| cursor.octets().map(drop))?;
            Body::Connect { terms, mechanism }
        }
        (CONNECT, true, _) => {
            let (_maker, terms, result) = (cursor.take(32)?, read_terms(cursor)?, cursor.byte()?);
            cursor.optional(|it| Ok((it.octets()?, it.octets()?)))?;
            Body::Connected { terms, result }
        }
        (GET, false, 1 | 2) => Body::Get(one_or_list(cursor, choice == 2, Cursor::oad)?),
        (GET, false, 3 | 4) => Body::GetRecords(one_or_list(cursor, choice == 4, Query::read)?),
        (GET, false, 5) => Body::GetBlockAfter(cursor.word()?),
        (GET, true, 1 | 2) => Body::Got(Results::read_values(cursor, choice == 2)?),
        (GET, true, 3 | 4) => Body::Got(Results::read_records(cursor, choice == 4)?),
        (GET, true, 5) => Body::Block {
            is_last: cursor.byte()? != 0,
            number: cursor.word()?,
            results: match cursor.byte()? {
                0 => Err(Dar(cursor.byte()?)),
                choice => Ok(Results::read_either(cursor, choice)?),
            },
        },
        (SET | ACTION, _, 1 | 2) => read_change(cursor, service, choice == 2)?,
        (REPORT, true, 1 | 2) => Body::Report(Results::read_either(cursor, choice)?),
        (REPORT, false, 1 | 2) => Body::ReportConfirm(cursor.list(Cursor::oad)?),
        (PROXY, _, 1 | 2 | 3 | 5) => read_proxy(cursor, is_answer, choice)?,
        (PROXY, false, 7) => {
            let (port, _line_and_timeouts) = (cursor.oad()?, cursor.take(9)?);
            Body::Forward { port, frame: Ok(cursor.octets()?.to_vec()) }
        }
        (PROXY, true, 7) => Body::Forward {
            port: cursor.oad()?,
            frame: or_refusal(cursor, Cursor::octets)?.map(<[u8]>::to_vec),
        },
        (ERROR, ..) => Body::Error(cursor.byte()?),
        _ => return Ok(None),
    }))
}

fn read_change(cursor: &mut Cursor<'_>, service: u8, is_list: bool) -> Result<Body> {
    if service & ANSWER == 0 {
        return one_or_list(cursor, is_list, |it| Ok((it.oad()?, Data::read(it)?)))
            .map(Body::Change);
    }
    let verdict = |it: &mut Cursor<'_>| {
        let verdict = (it.oad()?, Dar(it.byte()?));
        if service == ACTION | ANSWER {
            it.optional(Data::read)?;
        }
        Ok(verdict)
    };
    one_or_list(cursor, is_list, verdict).map(Body::Changed)
}

fn read_proxy(cursor: &mut Cursor<'_>, is_answer: bool, choice: u8) -> Result<Body> {
    let (skip_timeout, answer) = if is_answer { (0, ANSWER) } else { (2, 0) };
    cursor.take(skip_timeout)?;
    let target = |it: &mut Cursor<'_>| {
        let meter = it.address()?;
        it.take(if choice == 2 { 0 } else { skip_timeout })?;
        let body = match (choice, is_answer) {
            (1, false) => Body::Get(it.list(Cursor::oad)?),
            (1, true) => Body::Got(Results::read_values(it, true)?),
            (2, false) => Body::GetRecords(vec![Query::read(it)?]),
            (2, true) => Body::Got(Results::read_records(it, false)?),
            (3, _) => read_change(it, SET | answer, true)?,
            _ => read_change(it, ACTION | answer, true)?,
        };
        Ok((meter, body))
    };
    one_or_list(cursor, choice != 2, target).map(Body::Proxy)
}

fn read_terms(cursor: &mut Cursor<'_>) -> Result<Terms> {
    let (version, _conformance) = (cursor.word()?, cursor.take(24)?);
    Ok(Terms {
        version,
        max_send: cursor.word()?,
        max_receive: cursor.word()?,
        window: cursor.byte()?,
        max_apdu: cursor.word()?,
        timeout_seconds: cursor.array().map(u32::from_be_bytes)?,
    })
}

fn read_wrapper(cursor: &mut Cursor<'_>, is_answer: bool) -> Result<Wrapper> {
    if is_answer && cursor.byte()? == 0 {
        return Ok(Wrapper::Mac(Vec::new()));
    }
    let choice = cursor.byte()?;
    match (is_answer, choice) {
        (false, 1) => return Ok(Wrapper::Random(cursor.octets()?.to_vec())),
        (true, 0) => {}
        (false, 2) => _ = cursor.octets()?,
        (_, 0 | 1 | 3) => _ = (cursor.take(4)?, cursor.octets()?),
        _ => return cursor.fail(Problem::Unknown(choice)),
    }
    // The last choice names its key, and has no MAC.
    Ok(Wrapper::Mac(if choice == 3 { Vec::new() } else { cursor.octets()?.to_vec() }))
}

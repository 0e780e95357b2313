//! What a client sends, and which reply belongs to it. Reads and changes are different types, since only
//! a read may be sent again.

use jiff::civil::DateTime;
use metergate_telemetry::RelayOrder;

use crate::apdu::{ACTION, ANSWER, CONNECT, GET, LINK, NUMBER, PROXY, REPORT, SECURITY, SET};
use crate::cursor::{write_fine_time, write_list, write_octets, write_time};
use crate::objects::CLOCK;
use crate::{Address, Apdu, Body, Data, DecodeError, Oad, Query, Results, TimeTag};

const VERSION: u16 = 0x0010;
/// The longest that 2400 baud carries within the time that a line allows for a reply.
const FRAME_BYTES: u16 = 1024;
const APDU_BYTES: u16 = 8192;
const ASSOCIATION_SECONDS: u32 = 7200;
const CLOCK_IS_TRUSTED: u8 = 0x80;
const FIRST_RELAY: Oad = Oad(0xF205_0201);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Read {
    /// The public association, which needs no password.
    Connect,
    Values(Vec<Oad>),
    Records(Query),
    /// It keeps the number of the request that began the reply.
    BlockAfter {
        block: u16,
        number: u8,
    },
    Proxied(Proxy, Vec<Oad>),
}

/// A meter behind a terminal, and how long the terminal is to wait for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Proxy {
    pub meter: Address,
    pub seconds: u16,
}

#[derive(Debug)]
pub struct Change {
    service: u8,
    target: Oad,
    data: Data,
    pub time_tag: Option<TimeTag>,
    pub proxy: Option<Proxy>,
}

/// A message that is ready to leave.
#[derive(Clone, Debug)]
pub struct Request {
    pub bytes: Vec<u8>,
    pub service: u8,
    number: u8,
    awaited: Awaited,
    meter: Option<Address>,
}

#[derive(Clone, Debug)]
enum Awaited {
    Association,
    Results(Vec<Oad>),
    Block(u16),
    Verdict(Oad),
}

impl Read {
    /// With `random`, it goes in the security wrapper.
    pub fn request(&self, number: u8, random: Option<[u8; 16]>) -> Request {
        let number =
            NUMBER & if let Self::BlockAfter { number, .. } = self { *number } else { number };
        let (mut bytes, mut meter) = (Vec::new(), None);
        let awaited = match self {
            Self::Connect => {
                bytes.extend([CONNECT, number].into_iter().chain(VERSION.to_be_bytes()));
                bytes.extend([0xFF; 24].into_iter().chain(FRAME_BYTES.to_be_bytes().repeat(2)));
                bytes.extend([1].into_iter().chain(APDU_BYTES.to_be_bytes()));
                bytes.extend(ASSOCIATION_SECONDS.to_be_bytes().into_iter().chain([0]));
                Awaited::Association
            }
            Self::Values(oads) => {
                bytes.extend([GET, if oads.len() == 1 { 1 } else { 2 }, number]);
                match oads[..] {
                    [only] => only.write(&mut bytes),
                    _ => write_list(oads, &mut bytes, Oad::write),
                }
                Awaited::Results(oads.clone())
            }
            Self::Records(query) => {
                bytes.extend([GET, 3, number]);
                query.write(&mut bytes);
                Awaited::Results(vec![query.oad])
            }
            Self::BlockAfter { block, .. } => {
                bytes.extend([GET, 5, number].into_iter().chain(block.to_be_bytes()));
                Awaited::Block(block.wrapping_add(1))
            }
            Self::Proxied(proxy, oads) => {
                (bytes, meter) = (proxy.head(1, number), Some(proxy.meter));
                write_list(oads, &mut bytes, Oad::write);
                Awaited::Results(oads.clone())
            }
        };
        bytes.push(0);
        let service = bytes[0];
        if let Some(random) = random {
            write_octets(&std::mem::replace(&mut bytes, vec![SECURITY, 0]), &mut bytes);
            bytes.push(1);
            write_octets(&random, &mut bytes);
        }
        Request { bytes, service, number, awaited, meter }
    }
}

impl Proxy {
    /// Up to the meter's own list.
    fn head(self, choice: u8, number: u8) -> Vec<u8> {
        let mut bytes = vec![PROXY, choice, number];
        bytes.extend(self.seconds.to_be_bytes().into_iter().chain([1]));
        self.meter.write(&mut bytes);
        bytes.extend(self.seconds.to_be_bytes());
        bytes
    }
}

impl Change {
    fn new(service: u8, target: Oad, data: Data) -> Self {
        Self { service, target, data, time_tag: None, proxy: None }
    }

    pub fn set_clock(time: DateTime) -> Self {
        Self::new(SET, CLOCK, Data::Time(Some(time)))
    }

    /// The correction that a meter takes from anyone.
    pub fn broadcast_time(time: DateTime) -> Self {
        Self::new(ACTION, Oad(0x4000_7F00), Data::Time(Some(time)))
    }

    /// Without `closes_directly`, a close only allows the meter's button to close.
    pub fn relay(order: RelayOrder, closes_directly: bool) -> Self {
        let of_the_relay = |fields: &[Data]| {
            Data::Array(vec![Data::Structure([&[Data::Oad(FIRST_RELAY)], fields].concat())])
        };
        // No warning, for ever, and no close by itself.
        let trip = [Data::Integer(Data::U8, 0), Data::Integer(Data::U16, 0), Data::Bool(false)];
        let (method, data) = match order {
            RelayOrder::Trip => (0x8000_8100, of_the_relay(&trip)),
            RelayOrder::Close => {
                (0x8000_8200, of_the_relay(&[Data::Integer(Data::ENUM, closes_directly.into())]))
            }
            RelayOrder::KeepPower => (0x8001_7F00, Data::Null),
            RelayOrder::Release => (0x8001_8000, Data::Null),
        };
        Self::new(ACTION, Oad(method), data)
    }

    pub fn request(&self, number: u8) -> Request {
        let number = number & NUMBER;
        let mut bytes = match self.proxy {
            Some(proxy) => {
                [proxy.head(if self.service == SET { 3 } else { 5 }, number), vec![1]].concat()
            }
            None => vec![self.service, 1, number],
        };
        self.target.write(&mut bytes);
        self.data.write(&mut bytes);
        bytes.push(self.time_tag.is_some().into());
        if let Some(TimeTag { sent, validity }) = self.time_tag {
            write_time(sent, &mut bytes);
            validity.write(&mut bytes);
        }
        let (awaited, meter) = (Awaited::Verdict(self.target), self.proxy.map(|it| it.meter));
        Request { service: bytes[0], bytes, number, awaited, meter }
    }
}

impl Request {
    /// `reply` is what `bytes` decode to. One that cannot be decoded is known by its first bytes.
    pub fn is_answered_by(&self, bytes: &[u8], reply: &Result<Apdu, DecodeError>) -> bool {
        let head = Apdu::head(bytes);
        match reply.as_ref().map(|it| &it.body) {
            Ok(Body::Refused(_) | Body::Encrypted) => true,
            Ok(Body::Error(_)) => head.is_some_and(|(_, number)| number == self.number),
            _ if head != Some((self.service | ANSWER, self.number)) => false,
            Ok(Body::Proxy(replies)) => matches!(&replies[..], [(Some(meter), body)]
                if self.meter.map(Address::padded) == Some(meter.padded()) && self.awaits(body)),
            Ok(body) => self.awaits(body),
            Err(_) => true,
        }
    }

    fn awaits(&self, body: &Body) -> bool {
        let are_among =
            |results: &Results, oads: &[Oad]| results.oads().all(|it| oads.contains(&it));
        match (&self.awaited, body) {
            (Awaited::Association, Body::Connected { .. })
            | (Awaited::Results(_) | Awaited::Block(_), Body::Block { results: Err(_), .. }) => {
                true
            }
            // Servers count their blocks from 0 or from 1.
            (Awaited::Results(oads), Body::Got(results))
            | (Awaited::Results(oads), Body::Block { number: 0 | 1, results: Ok(results), .. }) => {
                are_among(results, oads)
            }
            (Awaited::Block(awaited), Body::Block { number, .. }) => number == awaited,
            (Awaited::Verdict(target), Body::Changed(verdicts)) => {
                matches!(verdicts[..], [(oad, _)] if oad == *target)
            }
            _ => false,
        }
    }
}

/// `test` is a link test that has been decoded. A terminal may set its clock by `now`.
pub fn confirm_link_test(test: &[u8], now: DateTime, is_trusted: bool) -> Vec<u8> {
    let test = Apdu::unwrapped(test);
    let piid = test.get(1).map_or(0, |piid| piid & !0x40);
    let mut bytes = vec![LINK | ANSWER, piid, if is_trusted { CLOCK_IS_TRUSTED } else { 0 }];
    let theirs = test.get(5..).unwrap_or_default();
    bytes.extend(theirs);
    for _ in 0..2 {
        // Its own time again, so that a terminal which ignores the flag is not set wrong.
        if is_trusted { write_fine_time(now, &mut bytes) } else { bytes.extend(theirs) }
    }
    bytes
}

pub fn confirm_report(report: &Apdu, results: &Results) -> Vec<u8> {
    let mut bytes = vec![REPORT, report.choice, report.piid & !0x40];
    write_list(&Vec::from_iter(results.oads()), &mut bytes, Oad::write);
    bytes.push(0);
    bytes
}

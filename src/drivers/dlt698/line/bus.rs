//! The wire to a meter on a line.

use std::sync::Arc;
use std::time::Duration;

use jiff::civil::DateTime;
use metergate_core::driver_context::DriverContext;
use metergate_core::link::{
    Dialogue, Exchange, ExchangeCounts, LinkError, Marker, SendPermit, Shape,
};
use metergate_core::settings::Endpoint;
use metergate_core::terminal::Fault;
use metergate_dlt698::objects::{ADDRESS, CLOCK, METER_NUMBER};
use metergate_dlt698::{
    Address, Apdu, Change, DecodeError, Deframer, Frame, Joined, Joiner, Read, Request, Server,
};
use metergate_text::{Text, text};

use crate::drivers::clock_setting::BroadcastClock;
use crate::drivers::dial_in::digest;
use crate::drivers::dlt698::client::{Reader, Wire, random_number};
use crate::drivers::meter_bus::{Bus, Timing};

pub(super) const TIMING: Timing =
    Timing { start_of_reply: 18, shortest_silence: Duration::from_millis(5) };
/// With the repeats of some.
const MAX_FRAGMENTS: usize = 300;

/// One meter on a bus.
pub(super) struct Station {
    pub(super) bus: Arc<Bus>,
    address: Address,
    /// Its own count, so that a number comes round as seldom as it can.
    number: u8,
    /// It answered last time.
    pub(super) is_live: bool,
}

pub(super) struct Question {
    pub(super) read: Read,
    pub(super) wraps: bool,
}

pub(super) struct Answer {
    bytes: Vec<u8>,
    pub(super) apdu: Result<Apdu, DecodeError>,
}

/// What one exchange has brought.
enum Part {
    Whole(Answer),
    /// A fragment, which wants this frame.
    Acknowledge(Frame),
    TooLong,
}

impl Station {
    pub(super) fn new(bus: Arc<Bus>, address: Address) -> Self {
        Self { bus, address, number: 0, is_live: false }
    }

    pub(super) fn take_counts(&self) -> ExchangeCounts {
        self.bus.line.take_counts(station(self.address))
    }

    fn next_number(&mut self) -> u8 {
        self.number = self.number.wrapping_add(1);
        self.number
    }

    fn bytes(&self, request: &Request) -> Vec<u8> {
        Frame::request(Server::single(self.address), request.bytes.clone()).encode_after_wake_up()
    }

    fn exchange_of<'a>(
        &'a self,
        shape: Shape,
        bytes: &'a [u8],
        station_is_live: bool,
    ) -> Exchange<'a> {
        Exchange { station_is_live, ..self.bus.exchange_of(station(self.address), shape, bytes) }
    }

    /// Finds the next part of the reply among noise, echoes, other meters' frames and late replies.
    fn scanner<'a>(
        &'a self,
        request: &'a Request,
        joiner: &'a mut Joiner,
    ) -> impl FnMut(&[u8]) -> Option<Part> + 'a {
        let mut deframer = Deframer::default();
        move |bytes| {
            deframer.push(bytes);
            let whole = Vec::from_iter(std::iter::from_fn(|| deframer.next_frame()));
            let frames = whole.into_iter().chain(deframer.hidden_frames());
            let mut own = frames.filter(|it| {
                it.control.is_from_server() && it.server.address.padded() == self.address
            });
            own.find_map(|frame| match joiner.take(&frame) {
                Joined::Whole(bytes) => {
                    let apdu = Apdu::decode(&bytes);
                    request
                        .is_answered_by(&bytes, &apdu)
                        .then_some(Part::Whole(Answer { bytes, apdu }))
                }
                Joined::Acknowledge(frame) => Some(Part::Acknowledge(frame)),
                Joined::TooLong => Some(Part::TooLong),
                Joined::Nothing => None,
            })
        }
    }

    async fn read_once(
        &mut self,
        question: &Question,
        may_be_ignored: bool,
    ) -> Result<Answer, LinkError> {
        let request = question.read.request(self.next_number(), question.wraps.then(random_number));
        let (shape, line, mut joiner) = (Self::shape(question), &self.bus.line, Joiner::default());
        let (mut bytes, mut goes_on) =
            (self.bytes(&request), matches!(question.read, Read::BlockAfter { .. }));
        for _ in 0..MAX_FRAGMENTS {
            let exchange = self.exchange_of(shape, &bytes, self.is_live && !may_be_ignored);
            let scanner = self.scanner(&request, &mut joiner);
            let part = match goes_on {
                true => line.follow_up(exchange, scanner).await?,
                false => line.exchange(exchange, scanner).await?,
            };
            match part {
                Part::Whole(answer) => return Ok(answer),
                Part::Acknowledge(frame) => (bytes, goes_on) = (frame.encode_after_wake_up(), true),
                Part::TooLong => break,
            }
        }
        Err(LinkError::Broken(text!("the reply has too many fragments", "应答的分帧过多")))
    }

    fn outcome(&mut self, answer: Result<Answer, LinkError>) -> Result<(Apdu, usize), Fault> {
        self.is_live = answer.is_ok();
        let Answer { bytes, apdu } = answer.map_err(|error| self.bus.fault(error))?;
        Ok((apdu.map_err(|error| Fault::BadReply(Text::of(error)))?, bytes.len()))
    }
}

impl Wire for &mut Station {
    async fn ask(&mut self, read: &Read, wraps: bool) -> Result<(Apdu, usize), Fault> {
        let (question, line) = (Question { read: read.clone(), wraps }, self.bus.line.clone());
        let answer = match read {
            // Any other request would end the reply that it belongs to.
            Read::BlockAfter { .. } => self.read_once(&question, false).await,
            // Its reply holds no value, and before it a meter may refuse every marker.
            Read::Connect => line.ask_once(*self, &question).await.map(|it| it.0),
            _ => line.read(*self, &question).await,
        };
        self.outcome(answer)
    }

    async fn change(
        &mut self,
        build: impl FnOnce() -> Result<Change, Fault> + Send,
        permit: SendPermit,
    ) -> Result<Apdu, Fault> {
        let request = build()?.request(self.next_number());
        let (bytes, mut joiner) = (self.bytes(&request), Joiner::default());
        // A read always comes first, and leaves nothing older outstanding if it is answered.
        if self.bus.line.owes_a_reply(station(self.address), request.service) {
            return Err(Fault::Unreachable(Text::of(LinkError::OutOfStep)));
        }
        let exchange =
            self.exchange_of(Shape { function: request.service, subject: 0 }, &bytes, true);
        let answer = {
            let mut scanner = self.scanner(&request, &mut joiner);
            let whole =
                |bytes: &[u8]| if let Part::Whole(it) = scanner(bytes)? { Some(it) } else { None };
            self.bus.line.change(exchange, permit, whole).await
        };
        Ok(self.outcome(answer.map(|it| it.0))?.0)
    }

    fn latency(&self) -> Duration {
        self.bus.timeout
    }
}

impl Dialogue for Station {
    type Request = Question;
    type Reply = Answer;

    fn station(&self) -> u64 {
        station(self.address)
    }

    fn timeout(&self) -> Duration {
        self.bus.timeout
    }

    /// There are only 64 numbers, and a mobile network can hold a reply back for longer than they last.
    fn is_numbered(&self) -> bool {
        !matches!(self.bus.endpoint, Endpoint::Dtu(_))
    }

    fn shape(question: &Question) -> Shape {
        let request = question.read.request(0, None);
        let subject = match &question.read {
            // A reply does not repeat which rows were asked for.
            Read::Records(query) => query.oad.0.into(),
            _ => digest(&[&request.bytes]),
        };
        Shape { function: request.service, subject }
    }

    fn frames(question: &Question, answer: &Answer) -> [impl AsRef<[u8]>; 2] {
        [question.read.request(0, None).bytes, answer.bytes.clone()]
    }

    fn is_refusal(answer: &Answer) -> bool {
        answer.apdu.as_ref().map_or(true, |it| it.body.is_refusal())
    }

    /// Every meter gives the first three in plain, unless it wants the last one first.
    fn markers(&self, question: &Question) -> Vec<Marker<Question>> {
        let reads = [ADDRESS, METER_NUMBER, CLOCK]
            .map(|oad| Read::Values(vec![oad]))
            .into_iter()
            .chain([Read::Connect]);
        let marker =
            |read| Marker { has_own_function: false, request: Question { read, wraps: false } };
        reads.filter(|read| *read != question.read).map(marker).collect()
    }

    async fn exchange(
        &mut self,
        question: &Question,
        may_be_ignored: bool,
    ) -> Result<Answer, LinkError> {
        self.read_once(question, may_be_ignored).await
    }
}

impl BroadcastClock for Reader<'_, &mut Station> {
    /// Meters of other protocols on the line do not hear it.
    fn audience(&self) -> String {
        format!("dlt698:{}", self.wire.bus.line.identity)
    }

    fn timeout(&self) -> Duration {
        self.wire.bus.timeout
    }

    async fn read_clock(&mut self) -> Result<Option<DateTime>, Fault> {
        self.clock().await
    }

    async fn broadcast(
        &mut self,
        context: &DriverContext,
        permit: SendPermit,
    ) -> Result<(), Fault> {
        let (bus, all) = (&self.wire.bus, Server::broadcast());
        let build = || {
            let message = Change::broadcast_time(context.time_to_set()?).request(0).bytes;
            Some(Frame::request(all, message).encode_after_wake_up())
        };
        let exchange =
            bus.exchange_of(station(all.address), Shape { function: 0, subject: 0 }, &[]);
        bus.line.broadcast(exchange, permit, build).await.map_err(|error| bus.fault(error))
    }
}

/// The top bit keeps a meter apart from other protocols' stations on the same line.
pub(super) fn station(address: Address) -> u64 {
    digest(&[address.bytes()]) | 1 << 63
}

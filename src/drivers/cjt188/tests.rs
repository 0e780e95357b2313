use metergate_cjt188::{Address, ByteOrder, DataId, Frame, Read, Station};
use metergate_core::chance::seeds;
use metergate_core::link::simulation::{Peers, Polled, TIMEOUT, gives_a_wrong_value};
use metergate_core::link::{Lines, Tap};
use metergate_core::settings::Endpoint;
use metergate_core::terminal::Fault;

use super::bus::{MeterDialogue, TIMING};
use super::meter_state::accepted;
use super::{MeterState, Numbering};
use crate::drivers::meter_bus::Bus;

/// A meter refuses this month, and has the others.
const NOT_HELD: DataId = DataId(0xD12B);
const IDS: [DataId; 3] = [DataId::CURRENT, DataId(0xD125), NOT_HELD];

/// Each value is the number of the request that it answers.
#[derive(Clone, Copy, Debug)]
struct Meters {
    echo_serial: bool,
    /// Otherwise any reply that fits is taken, after a fixed wait.
    checks_replies: bool,
}

impl Peers for Meters {
    type Master = (Bus, [MeterState; 2]);

    fn answer(&self, request: &[u8], number: u64) -> Vec<u8> {
        let (request, _) = Frame::decode(request).unwrap();
        let subject = request.subject().unwrap();
        let serial = if self.echo_serial { subject.serial } else { 0x03 };
        let (flags, data) = match subject.id {
            NOT_HELD => (0xC0, vec![serial, 0, 0]),
            DataId::ADDRESS => (0x80, [&request.data[..2], &[serial]].concat()),
            _ => (0x80, [&request.data[..2], &[serial], &number.to_le_bytes()].concat()),
        };
        Frame { control: request.control | flags, data, ..request }.encode(2)
    }

    /// Every run begins with the same SER, which is the worst that chance could do.
    fn start(&self, lines: &Lines, endpoint: &Endpoint) -> Self::Master {
        let state = |number| {
            let (address, order) = (Address([number; 7]), ByteOrder::LowFirst);
            let station = Station { type_code: 0x10, address, order, wake_up_bytes: 0 };
            MeterState::new(station, false, Numbering::beginning_at(0))
        };
        (
            Bus::new("bus", endpoint.clone(), TIMEOUT, (lines, Tap::default()), TIMING),
            [1, 2].map(state),
        )
    }

    async fn poll(&self, (bus, meters): &mut Self::Master, first: u64) -> Polled {
        let (mut bus, mut polled) = (&*bus, Polled::Whole);
        for meter in meters {
            for id in IDS {
                let reply = match (self.checks_replies, id) {
                    (true, DataId::CURRENT) => meter.current(&mut bus).await,
                    (true, _) => meter.ask(&mut bus, id).await,
                    (false, _) => {
                        let (to, numbering) = (meter.station, &mut meter.numbering);
                        let mut dialogue = MeterDialogue { bus, to, numbering, is_live: true };
                        let reply = bus.line.ask_once(&mut dialogue, &Read::new(to, id, 0)).await;
                        reply.map_err(|_| Fault::NoData).and_then(|it| accepted(it.0))
                    }
                };
                let is_fresh = |reply: &Frame| {
                    let value = reply.subject().unwrap().value.try_into().unwrap();
                    reply.address == meter.station.address && u64::from_le_bytes(value) >= first
                };
                polled = polled.max(match reply {
                    Ok(reply) if is_fresh(&reply) => Polled::Whole,
                    Err(Fault::Denied(_)) if id == NOT_HELD => Polled::Whole,
                    Ok(_) | Err(Fault::Denied(_)) => Polled::Wrong,
                    Err(_) => Polled::Partly,
                });
            }
        }
        polled
    }
}

#[tokio::test(start_paused = true)]
async fn on_a_bad_line_no_reply_is_taken_for_a_later_one_whether_or_not_meters_echo_ser() {
    for (echo_serial, checks_replies) in [(true, true), (false, true), (false, false)] {
        let (meters, mut wrong) = (Meters { echo_serial, checks_replies }, Vec::new());
        for seed in seeds(60) {
            wrong.extend(gives_a_wrong_value(&meters, seed, 6).await.then_some(seed));
        }
        let is_as_expected = if checks_replies { wrong.is_empty() } else { wrong.len() > 20 };
        assert!(is_as_expected, "{meters:?}: {wrong:?}");
    }
}

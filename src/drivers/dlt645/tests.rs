use metergate_core::chance::seeds;
use metergate_core::link::simulation::{Peers, Polled, TIMEOUT, gives_a_wrong_value};
use metergate_core::link::{Lines, Tap};
use metergate_core::settings::Endpoint;
use metergate_dlt645::{Address, Edition, Frame, Message, Read};

use super::Wire;
use super::bus::{MeterDialogue, TIMING};
use super::plan::id;
use crate::drivers::meter_bus::Bus;

const METERS: [&str; 2] = ["101", "102"];
/// A meter has the totals, and refuses the tariffs.
const IDS: [u32; 4] = [0x0001_0000, 0x0001_0100, 0x0002_0000, 0x0003_0000];

/// Each value is the number of the request that it answers.
struct Meters {
    /// Otherwise any reply that fits is taken, after a fixed wait.
    checks_replies: bool,
}

fn is_held(code: u32) -> bool {
    code & 0xFF00_FFFF == 0
}

impl Peers for Meters {
    type Master = Bus;

    fn answer(&self, request: &[u8], number: u64) -> Vec<u8> {
        let (request, _) = Frame::decode(&request[4..]).unwrap();
        let (control, data) = match request.message() {
            Message::Request { id, .. } if is_held(id.code) => {
                (0x91, [&request.data[..], &number.to_le_bytes()].concat())
            }
            _ => (0xD1, vec![2]),
        };
        Frame { control, data, ..request }.encode()
    }

    fn start(&self, lines: &Lines, endpoint: &Endpoint) -> Bus {
        Bus::new("bus", endpoint.clone(), TIMEOUT, (lines, Tap::default()), TIMING)
    }

    async fn poll(&self, bus: &mut Bus, first: u64) -> Polled {
        let (mut bus, mut polled) = (&*bus, Polled::Whole);
        for address in METERS.map(|it| it.parse::<Address>().unwrap()) {
            for code in IDS {
                let request = Read::new(address, id(Edition::Y2007, code, 0), 0);
                let mut dialogue = MeterDialogue { bus, address, is_live: true };
                let reply = match self.checks_replies {
                    true => bus.exchange(&request, true).await.ok(),
                    false => bus.line.ask_once(&mut dialogue, &request).await.ok().map(|it| it.0),
                };
                let is_fresh =
                    |value: &[u8]| u64::from_le_bytes(value.try_into().unwrap()) >= first;
                // A refusal that is taken for another request's says that the meter lacks a value.
                polled = polled.max(
                    match reply.as_ref().map(|it| (it.address == address, it.message())) {
                        Some((true, Message::Reply { value, .. })) if is_fresh(value) => {
                            Polled::Whole
                        }
                        Some((true, Message::Refusal(_))) if !is_held(code) => Polled::Whole,
                        Some(_) => Polled::Wrong,
                        None => Polled::Partly,
                    },
                );
            }
        }
        polled
    }
}

#[tokio::test(start_paused = true)]
async fn on_a_bad_line_no_meters_reply_is_taken_for_a_later_one_and_polling_resumes() {
    let mut wrong = [Vec::new(), Vec::new()];
    for seed in seeds(60) {
        for (checks_replies, wrong) in [true, false].into_iter().zip(&mut wrong) {
            wrong.extend(
                gives_a_wrong_value(&Meters { checks_replies }, seed, 8).await.then_some(seed),
            );
        }
    }
    assert_eq!(wrong[0], [0u64; 0]);
    assert!(wrong[1].len() > 20, "the control: {:?}", wrong[1]);
}

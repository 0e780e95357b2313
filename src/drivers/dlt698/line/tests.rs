use std::sync::Arc;

use metergate_core::chance::seeds;
use metergate_core::link::simulation::{Peers, Polled, TIMEOUT, gives_a_wrong_value};
use metergate_core::link::{Lines, Tap};
use metergate_core::settings::Endpoint;
use metergate_dlt698::{Apdu, Body, Dar, Data, Frame, Oad, Read, Results};

use super::bus::{Question, Station, TIMING};
use crate::drivers::dlt698::client::Wire;
use crate::drivers::meter_bus::Bus;

const METERS: [&str; 2] = ["101", "102"];
/// A meter has the totals, and answers the tariff with an error that does not say what was asked.
const OADS: [u32; 4] = [0x0010_0201, 0x0010_0202, 0x0020_0201, 0x0030_0201];

/// Each value is the number of the request that it answers.
struct Meters {
    /// Otherwise any reply with the right number is taken.
    checks_replies: bool,
}

impl Peers for Meters {
    type Master = Vec<Station>;

    fn answer(&self, request: &[u8], number: u64) -> Vec<u8> {
        let (frame, _) = Frame::decode(&request[4..]).unwrap();
        let Apdu { body, piid, .. } = Apdu::decode(&frame.payload).unwrap();
        let mut reply = vec![0x85, 1, piid];
        match body {
            Body::Get(oads) if oads[0].index() != 2 => {
                let value = Ok::<_, Dar>(Data::Integer(Data::U32, number.into()));
                Results { values: vec![(oads[0], value)], records: Vec::new() }.write(&mut reply);
            }
            _ => reply = vec![0xEE, piid, 255],
        }
        frame.answer([reply, vec![0, 0]].concat()).encode()
    }

    fn start(&self, lines: &Lines, endpoint: &Endpoint) -> Vec<Station> {
        let bus =
            Arc::new(Bus::new("bus", endpoint.clone(), TIMEOUT, (lines, Tap::default()), TIMING));
        METERS.map(|it| Station::new(bus.clone(), it.parse().unwrap())).into()
    }

    async fn poll(&self, stations: &mut Vec<Station>, first: u64) -> Polled {
        let mut polled = Polled::Whole;
        for mut station in stations {
            for oad in OADS.map(Oad) {
                let (read, line) = (Read::Values(vec![oad]), station.bus.line.clone());
                let reply = match self.checks_replies {
                    true => station.ask(&read, false).await.ok().map(|it| it.0),
                    false => {
                        let answer = line.ask_once(station, &Question { read, wraps: false }).await;
                        answer.ok().and_then(|it| it.0.apdu.ok())
                    }
                };
                let is_fresh =
                    |it: &Results| it.value(oad).and_then(Data::integer) >= Some(first.into());
                polled = polled.max(match reply.map(|it| it.body) {
                    Some(Body::Got(results)) if is_fresh(&results) => Polled::Whole,
                    Some(Body::Error(_)) if oad.index() == 2 => Polled::Whole,
                    Some(_) => Polled::Wrong,
                    None => Polled::Partly,
                });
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
    assert!(!wrong[1].is_empty(), "the control, in which the numbers alone must fail");
}

use std::sync::Arc;
use std::time::Duration;

use crc::{CRC_16_MODBUS, Crc};
use metergate_core::chance::seeds;
use metergate_core::link::simulation::{Peers, Polled, TIMEOUT, gives_a_wrong_value};
use metergate_core::link::{Lines, Tap};
use metergate_core::settings::Endpoint;
use metergate_modbus::{Block, Register, Table};

use super::client::{Channel, Client};
use super::config::ModbusTransport;

const UNITS: [u8; 2] = [1, 2];
/// Their replies look alike. The last is refused.
const OFFSETS: [u16; 4] = [100, 200, 300, 900];

/// Each pair of registers tells its unit and offset, and the request that it answers.
struct Units {
    is_constant: bool,
    /// Otherwise any reply that fits is taken, after a fixed wait.
    checks_replies: bool,
}

impl Peers for Units {
    type Master = [Client; 2];

    fn answer(&self, request: &[u8], number: u64) -> Vec<u8> {
        let &[unit, function, high, low, _, count, ..] = request else { panic!("{request:?}") };
        let offset = u16::from_be_bytes([high, low]);
        let words =
            [u16::from(unit) * 1000 + offset, if self.is_constant { 0 } else { number as u16 }];
        let data = words.iter().cycle().take(count.into()).flat_map(|it| it.to_be_bytes());
        let body = match (function, offset) {
            (3, ..900) => Vec::from_iter([unit, 3, 2 * count].into_iter().chain(data)),
            _ => vec![unit, function | 0x80, 2],
        };
        [&body[..], &Crc::<u16>::new(&CRC_16_MODBUS).checksum(&body).to_le_bytes()].concat()
    }

    fn start(&self, lines: &Lines, endpoint: &Endpoint) -> [Client; 2] {
        let (line, silence) = (endpoint.clone(), Duration::from_millis(2));
        let transport = ModbusTransport::Rtu { line, echo: false, silence };
        let channel = Arc::new(Channel::new("bus", transport, TIMEOUT, lines, Tap::default()));
        UNITS.map(|unit| {
            Client::new(channel.clone(), unit, self.checks_replies.then(|| vec![(3, 4)]))
        })
    }

    async fn poll(&self, clients: &mut [Client; 2], first: u64) -> Polled {
        let mut polled = Polled::Whole;
        for (unit, client) in UNITS.into_iter().zip(clients) {
            for offset in OFFSETS {
                let start = Register { table: Table::Holding, offset };
                let read = client.read(&Block { start, count: 2, members: Vec::new() }).await;
                let is_fresh = |number: u16| self.is_constant || u64::from(number) >= first;
                polled = polled.max(match read.as_deref() {
                    Ok(&[place, number])
                        if place == u16::from(unit) * 1000 + offset && is_fresh(number) =>
                    {
                        Polled::Whole
                    }
                    Ok(_) => Polled::Wrong,
                    Err(_) if offset == 900 => Polled::Whole,
                    Err(_) => Polled::Partly,
                });
            }
        }
        polled
    }
}

#[tokio::test(start_paused = true)]
async fn on_a_bad_line_no_modbus_value_lands_on_another_point_and_polling_resumes() {
    let mut wrong = [Vec::new(), Vec::new()];
    for seed in seeds(60) {
        for (checks_replies, wrong) in [true, false].into_iter().zip(&mut wrong) {
            let units = Units { is_constant: seed % 2 == 0, checks_replies };
            wrong.extend(gives_a_wrong_value(&units, seed, 8).await.then_some(seed));
        }
    }
    assert_eq!(wrong[0], [0u64; 0]);
    assert!(wrong[1].len() > 20, "the control: {:?}", wrong[1]);
}

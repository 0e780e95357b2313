use std::sync::Arc;

use crc::{CRC_16_MODBUS, Crc};
use metergate_core::chance::seeds;
use metergate_core::link::simulation::{Peers, Polled, TIMEOUT, gives_a_wrong_value};
use metergate_core::link::{Lines, Tap};
use metergate_core::settings::Endpoint;
use metergate_modbus::{Block, Dialect, Framing, Register, Table};

use super::channel::Channel;
use super::client::Client;
use super::transport::ModbusTransport;

const UNITS: [u8; 2] = [1, 2];
/// Their replies look alike. The last is refused.
const OFFSETS: [u16; 4] = [100, 200, 300, 900];
const RTU: Dialect = Dialect::strict(Framing::Rtu);
const TCP: Dialect = Dialect::strict(Framing::Tcp);

/// Each pair of words tells its unit and offset, and the request that it answers.
struct Units {
    /// They get wrong whatever it ignores.
    dialect: Dialect,
    register_bytes: u8,
    is_constant: bool,
    /// Otherwise any reply that fits is taken, after a fixed wait.
    checks_replies: bool,
}

impl Units {
    fn seal(&self, request: &[u8], body: Vec<u8>) -> Vec<u8> {
        match self.dialect.framing {
            Framing::Rtu => {
                [&body[..], &Crc::<u16>::new(&CRC_16_MODBUS).checksum(&body).to_le_bytes()].concat()
            }
            Framing::Ascii => {
                let sum = body.iter().map(|it| u32::from(*it)).sum::<u32>() as u8;
                format!(":{}{:02X}\r\n", hex::encode_upper(&body), sum.wrapping_neg()).into()
            }
            Framing::Tcp => {
                let transaction =
                    if self.dialect.ignores_transaction { &[0, 1] } else { &request[..2] };
                [transaction, &[0, 0, 0, body.len() as u8], &body].concat()
            }
        }
    }
}

impl Peers for Units {
    type Master = [Client; 2];

    fn answer(&self, request: &[u8], number: u64) -> Vec<u8> {
        let body = match self.dialect.framing {
            Framing::Rtu => request.to_vec(),
            Framing::Ascii => hex::decode(&request[1..13]).unwrap(),
            Framing::Tcp => request[6..].to_vec(),
        };
        let [unit, function, high, low, _, count, ..] = body[..] else { panic!("{request:?}") };
        let (offset, bytes) = (u16::from_be_bytes([high, low]), count * self.register_bytes);
        let words =
            [u16::from(unit) * 1000 + offset, if self.is_constant { 0 } else { number as u16 }];
        let data = words.iter().cycle().flat_map(|it| it.to_be_bytes()).take(bytes.into());
        let unit = if self.dialect.ignores_unit { 1 } else { unit };
        let body = match (function, offset) {
            (3, ..900) => Vec::from_iter([unit, 3, bytes].into_iter().chain(data)),
            _ => vec![unit, function | 0x80, 2],
        };
        self.seal(request, body)
    }

    fn start(&self, lines: &Lines, endpoint: &Endpoint) -> [Client; 2] {
        let transport = ModbusTransport::new(endpoint.clone(), self.dialect);
        let channel = Arc::new(Channel::new("bus", transport, TIMEOUT, lines, Tap::default()));
        UNITS.map(|unit| {
            Client::new(channel.clone(), unit, self.checks_replies.then(|| vec![(3, 4)]))
        })
    }

    async fn poll(&self, clients: &mut [Client; 2], first: u64) -> Polled {
        let (mut polled, register_bytes) = (Polled::Whole, self.register_bytes);
        for (unit, client) in UNITS.into_iter().zip(clients) {
            for offset in OFFSETS {
                let start = Register { table: Table::Holding, offset };
                let block = Block::new(start, (4 / register_bytes).into());
                let read = client.read(&Block { register_bytes, ..block }).await;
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

/// No value may land on another point, and polling must resume. Gives how often the control errs.
async fn simulate(dialect: Dialect, register_bytes: u8, count: u64) -> usize {
    let mut wrong = [Vec::new(), Vec::new()];
    for seed in seeds(count) {
        for (checks_replies, wrong) in [true, false].into_iter().zip(&mut wrong) {
            let units =
                Units { dialect, register_bytes, is_constant: seed % 2 == 0, checks_replies };
            wrong.extend(gives_a_wrong_value(&units, seed, 8).await.then_some(seed));
        }
    }
    assert_eq!(wrong[0], [0u64; 0], "{dialect:?}");
    wrong[1].len()
}

#[tokio::test(start_paused = true)]
async fn on_a_bad_line_no_modbus_value_lands_on_another_point_and_polling_resumes() {
    assert!(simulate(RTU, 2, 60).await > 20);
}

#[tokio::test(start_paused = true)]
async fn on_a_bad_line_none_does_in_ascii_or_from_wide_registers() {
    assert!(simulate(Dialect::strict(Framing::Ascii), 2, 30).await > 10);
    assert!(simulate(RTU, 4, 30).await > 10);
}

/// The control errs only on a reply from before a restart, whose id has come round again.
#[tokio::test(start_paused = true)]
async fn on_a_bad_line_none_does_in_tcp_frames_from_a_dtu() {
    for ignores_unit in [false, true] {
        simulate(Dialect { ignores_unit, ..TCP }, 2, 30).await;
    }
}

#[tokio::test(start_paused = true)]
async fn on_a_bad_line_none_does_when_checks_are_relaxed() {
    for dialect in [
        Dialect { ignores_transaction: true, ..TCP },
        Dialect { ignores_transaction: true, ignores_unit: true, ..TCP },
        Dialect { ignores_unit: true, ..RTU },
    ] {
        assert!(simulate(dialect, 2, 30).await > 10, "{dialect:?}");
    }
}

//! A single-phase DL/T 645-2007 meter, behind a serial server or the simulated concentrator.

mod control;

use jiff::ToSpan;
use metergate_dlt645::{Address, Edition, Frame, Message};
use tokio::net::TcpListener;

use crate::drivers::simulated_load::{self as load, Sample, digits, minute_time};
use crate::drivers::simulated_server;

pub(in crate::drivers) use self::control::PASSWORD;
use self::control::Settings;

pub(in crate::drivers) const ADDRESS: [u8; 6] = [0x02, 0x01, 0x00, 0x01, 0x26, 0x20];
const FREEZES: u8 = 62;
const NO_SUCH_DATA: u8 = 0x02;

pub(in crate::drivers) async fn serve(listener: TcpListener) {
    let mut meter = SimulatedMeter::new(ADDRESS);
    simulated_server::serve(listener, |bytes| meter.answer(bytes)).await;
}

pub(in crate::drivers) struct SimulatedMeter {
    address: Address,
    settings: Settings,
}

impl SimulatedMeter {
    pub(in crate::drivers) fn new(address: [u8; 6]) -> Self {
        Self { address: Address(address), settings: Settings::default() }
    }

    pub(in crate::drivers) fn answer(&mut self, bytes: &[u8]) -> Option<Vec<u8>> {
        let (request, _) = (0..bytes.len())
            .find_map(|start| Frame::decode(&bytes[start..]).ok())
            .filter(|it| it.0.address.covers(self.address))?;
        let answer = match request.message() {
            Message::Request { id, number: None } if id.edition == Edition::Y2007 => {
                let value = self
                    .settings
                    .value(id.code)
                    .or_else(|| value(id.code, self.settings.is_open()));
                value.map(|it| [request.data.clone(), it].concat()).ok_or(NO_SUCH_DATA)
            }
            _ if matches!(request.control, 0x14 | 0x16 | 0x1C) => {
                self.settings.change(&request).map(|()| Vec::new())
            }
            _ => return None,
        };
        let (flags, data) = answer.map_or_else(|error| (0xC0, vec![error]), |data| (0x80, data));
        Some(Frame { address: self.address, control: request.control | flags, data }.encode())
    }
}

fn value(code: u32, is_off: bool) -> Option<Vec<u8>> {
    let (now, mut sample) = (load::now(), Sample::at(load::now()));
    if is_off {
        (sample.amperes, sample.kilowatts) = (0.0, 0.0);
    }
    // A quarter of it in each tariff.
    let by_tariff = |Sample { kilowatt_hours: total, .. }| {
        [digits(total, 2, 4), digits(total / 4.0, 2, 4).repeat(4)].concat()
    };
    let frozen_at = |number: u8| now.date().saturating_sub(i16::from(number - 1).days()).into();
    Some(match code.to_be_bytes() {
        [0, 1, 0, 0] => digits(sample.kilowatt_hours, 2, 4),
        [0, 1, 0xFF, 0] => by_tariff(sample),
        [2, 1, 0xFF, 0] => [digits(sample.volts, 1, 2), vec![0xFF; 4]].concat(),
        [2, 2, 1, 0] => digits(sample.amperes, 3, 3),
        [2, 3, 0, 0] => digits(sample.kilowatts, 4, 3),
        [2, 6, 0, 0] => digits(1.0, 3, 2),
        [2, 0x80, 0, 2] => digits(50.0, 2, 2),
        [5, 6, 0, number @ 1..=FREEZES] => minute_time(frozen_at(number)),
        [5, 6, 1, number @ 1..=FREEZES] => by_tariff(Sample::at(frozen_at(number))),
        _ => return None,
    })
}

//! A water meter with a valve, behind a serial server.

use jiff::ToSpan;
use metergate_cjt188::{Address, DataId, Frame, valve_order};
use metergate_dlt645::bcd;
use metergate_telemetry::ValveOrder;
use tokio::net::TcpListener;

use crate::drivers::simulated_load::{self as load, Sample, digits};
use crate::drivers::simulated_server;

pub(in crate::drivers) const ADDRESS: Address = Address([0x03, 0x01, 0x00, 0x01, 0x26, 0x20, 0x00]);
const CUBIC_METRES: u8 = 0x2C;

pub(in crate::drivers) async fn serve(listener: TcpListener) {
    let mut is_closed = false;
    simulated_server::serve(listener, |bytes| answer(bytes, &mut is_closed)).await;
}

fn answer(bytes: &[u8], is_closed: &mut bool) -> Option<Vec<u8>> {
    let (request, _) = (0..bytes.len())
        .find_map(|start| Frame::decode(&bytes[start..]).ok())
        .filter(|it| [ADDRESS, Address::ANY].contains(&it.0.address))?;
    let (subject, now) = (request.subject()?, load::now());
    let volume =
        |at| [digits(Sample::at(at).kilowatt_hours / 20.0, 2, 4), vec![CUBIC_METRES]].concat();
    let settled = |number: u8| {
        let first = now.date().first_of_month();
        volume(first.saturating_sub(i16::from(number - 1).months()).into())
    };
    let value = match (request.control, subject.id, subject.value) {
        (Frame::READ, DataId::CURRENT, []) => {
            let time = [&bcd::encode_time(now)?[..], &[0x20]].concat();
            Some([volume(now), settled(1), time, vec![u8::from(*is_closed), 0]].concat())
        }
        (Frame::READ, id, []) => id.settlement_number().map(settled),
        (Frame::READ_ADDRESS, DataId::ADDRESS, []) => Some(Vec::new()),
        (Frame::WRITE, DataId::VALVE, [code]) => valve_order(*code).map(|order| {
            vec![u8::from(std::mem::replace(is_closed, order == ValveOrder::Close)), 0]
        }),
        _ => None,
    };
    let (flags, data) = match value {
        Some(value) => (0x80, [&request.data[..3], &value].concat()),
        None => (0xC0, vec![subject.serial, u8::from(*is_closed), 0]),
    };
    let control = request.control | flags;
    Some(Frame { type_code: 0x10, address: ADDRESS, control, data }.encode(3))
}

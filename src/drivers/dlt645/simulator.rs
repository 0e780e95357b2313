//! A single-phase DL/T 645-2007 meter, behind a serial server or the simulated concentrator.

use std::io;

use jiff::ToSpan;
use metergate_dlt645::{Address, Edition, Frame, Message, bcd};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::drivers::simulated_load::{self as load, Sample, digits, minute_time};

pub(in crate::drivers) const ADDRESS: [u8; 6] = [0x02, 0x01, 0x00, 0x01, 0x26, 0x20];
const FREEZES: u8 = 62;
const NO_SUCH_DATA: u8 = 0x02;

/// One connection at a time, as a serial server has it.
pub(in crate::drivers) async fn serve(listener: TcpListener) {
    while let Ok((stream, _)) = listener.accept().await {
        if let Err(error) = session(stream).await {
            tracing::debug!("simulated meter: {error}");
        }
    }
}

async fn session(mut stream: TcpStream) -> io::Result<()> {
    let mut buffer = [0; 256];
    while let length @ 1.. = stream.read(&mut buffer).await? {
        stream.write_all(&answer(ADDRESS, &buffer[..length]).unwrap_or_default()).await?;
    }
    Ok(())
}

pub(in crate::drivers) fn answer(address: [u8; 6], bytes: &[u8]) -> Option<Vec<u8>> {
    let (request, _) = (0..bytes.len()).find_map(|start| Frame::decode(&bytes[start..]).ok())?;
    let Message::Request { id, number: None } = request.message() else { return None };
    let (control, data) = match value(id.code) {
        Some(value) => (0x91, [request.data.clone(), value].concat()),
        None => (0xD1, vec![NO_SUCH_DATA]),
    };
    let is_ours = request.address.covers(Address(address)) && id.edition == Edition::Y2007;
    is_ours.then(|| Frame { address: Address(address), control, data }.encode())
}

fn value(code: u32) -> Option<Vec<u8>> {
    let (now, sample) = (load::now(), Sample::at(load::now()));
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
        [4, 0, 1, 1] => {
            [&[now.weekday().to_sunday_zero_offset() as u8], &bcd::encode_time(now)?[3..]].concat()
        }
        [4, 0, 1, 2] => bcd::encode_time(now)?[..3].to_vec(),
        [4, 0, 5, 0xFF] => vec![0; 14],
        [4, 1, 0, 1] => vec![4, 0, 0, 2, 0, 0x08, 1, 0, 0x19, 3, 0, 0x22],
        [5, 6, 0, number @ 1..=FREEZES] => minute_time(frozen_at(number)),
        [5, 6, 1, number @ 1..=FREEZES] => by_tariff(Sample::at(frozen_at(number))),
        _ => return None,
    })
}

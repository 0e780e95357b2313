//! A DL/T 376.1 terminal with one meter, which dials in, answers polls and reports unasked.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::Offset;
use metergate_dlt376::{
    Afn, Control, Deframer, Frame, Identifier, LinkTest, Sequence, TerminalAddress,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::Load;

pub(super) const ADDRESS: TerminalAddress = TerminalAddress { region: 0x4403, number: 7 };
const PN: u16 = 1;
const REDIAL_PAUSE: Duration = Duration::from_millis(200);
const REPORT_INTERVAL: Duration = Duration::from_secs(5);
const CHINA_STANDARD_TIME: Offset = Offset::constant(8);
const NO_DATA: u8 = 0xEE;

const LINK_TEST: Control = Control(0xC9);
const REPORT: Control = Control(0xC4);
const REPLY: Control = Control(0x88);
const DENIAL: Control = Control(0x89);
const SINGLE: u8 = 0x60;
const SINGLE_TO_CONFIRM: u8 = 0x70;

pub(super) async fn dial_for_ever(master: SocketAddr, load: Load) {
    loop {
        if let Err(error) = session(master, load).await {
            tracing::debug!("simulated terminal: {error}");
        }
        tokio::time::sleep(REDIAL_PAUSE).await;
    }
}

async fn session(master: SocketAddr, load: Load) -> io::Result<()> {
    let mut stream = TcpStream::connect(master).await?;
    stream.set_nodelay(true)?;
    stream
        .write_all(&frame(
            LINK_TEST,
            Afn::LINK_TEST,
            SINGLE_TO_CONFIRM,
            LinkTest::Login.identifier().0.to_vec(),
        ))
        .await?;
    let mut reports = tokio::time::interval(REPORT_INTERVAL);
    let (mut deframer, mut buffer, mut number) = (Deframer::default(), [0; 256], 0);
    loop {
        tokio::select! {
            _ = reports.tick() => {
                number = (number + 1) % 16;
                let data = unit(PN, 129, load).unwrap_or_default();
                stream.write_all(&frame(REPORT, Afn::CURRENT_DATA, SINGLE_TO_CONFIRM | number, data)).await?;
            }
            length = stream.read(&mut buffer) => match length? {
                0 => return Ok(()),
                length => deframer.push(&buffer[..length]),
            },
        }
        while let Some(request) = deframer.next_frame() {
            if request.control.starts_exchange() {
                stream.write_all(&answer(&request, load)).await?;
            }
        }
    }
}

fn answer(request: &Frame, load: Load) -> Vec<u8> {
    let sequence = SINGLE | request.sequence.number();
    let asked =
        request.data.first_chunk().and_then(|bytes| Identifier(*bytes).pairs().first().copied());
    match asked
        .filter(|_| request.afn == Afn::CURRENT_DATA)
        .and_then(|(pn, item)| unit(pn, item, load))
    {
        Some(data) => frame(REPLY, request.afn, sequence, data),
        None => frame(DENIAL, Afn::CONFIRM, sequence, Identifier::single(0, 2).0.to_vec()),
    }
}

/// An identifier and its unit, if the terminal has that item.
fn unit(pn: u16, item: u16, load: Load) -> Option<Vec<u8>> {
    let sample = load.sample();
    let absent = |length| vec![NO_DATA; length];
    let power = bcd(sample.kilowatts * 1e4, 3);
    let fields = match (pn, item) {
        (PN, 129) => vec![vec![0], bcd(sample.kilowatt_hours * 1e4, 5)],
        (PN, 25) => vec![
            power.repeat(2),
            absent(6 + 12),
            bcd(1000.0, 2).repeat(2),
            absent(4),
            bcd(sample.volts * 10.0, 2),
            absent(4),
            bcd(sample.amperes * 1e3, 3),
            absent(9 + 12),
        ],
        _ => return None,
    };
    let now = CHINA_STANDARD_TIME.to_datetime(Timestamp::now());
    let read_time = [now.minute(), now.hour(), now.day(), now.month(), (now.year() % 100) as i8];
    let read_time = read_time.into_iter().flat_map(|part| bcd(part.into(), 1));
    Some(
        Identifier::single(pn, item)
            .0
            .into_iter()
            .chain(read_time)
            .chain(fields.concat())
            .collect(),
    )
}

fn bcd(value: f64, length: u32) -> Vec<u8> {
    let pairs = (0..length).map(|place| (value as u64 / 100u64.pow(place) % 100) as u8);
    pairs.map(|pair| pair / 10 * 16 + pair % 10).collect()
}

fn frame(control: Control, afn: Afn, sequence: u8, data: Vec<u8>) -> Vec<u8> {
    let frame = Frame {
        protocol_id: 2,
        control,
        terminal: ADDRESS,
        master: 0,
        afn,
        sequence: Sequence(sequence),
        data,
        password: None,
        event_counters: None,
        time_label: None,
    };
    frame.encode()
}

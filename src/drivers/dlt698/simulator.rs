//! A DL/T 698.45 terminal with one single-phase meter, which dials in and answers.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use jiff::ToSpan;
use jiff::civil::DateTime;
use metergate_dlt698::objects::CLOCK;
use metergate_dlt698::terminal::{ARCHIVE, COLLECTED, METER, READ_TIME};
use metergate_dlt698::{
    Address, Apdu, Body, Column, Control, Dar, Data, Deframer, Frame, Oad, Query, Record, Results,
    Rows, Server, Store,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::drivers::simulated_load::{self as load, Sample};

const TERMINAL_NUMBER: &str = "440300000008";
const METER_NUMBER: &str = "202601000104";
const REDIAL_PAUSE: Duration = Duration::from_millis(200);
const HEARTBEAT_SECONDS: u8 = 60;

/// The link and the devices that read it, as TOML.
pub(in crate::drivers) fn configuration(master: SocketAddr, interval: &str) -> String {
    format!(
        r#"
[links.new-concentrators]
protocol = "dlt698"
listen = "{master}"

[terminals.riser-2]
link = "new-concentrators"
address = "{TERMINAL_NUMBER}"

[devices.shop-104]
link = "new-concentrators"
address = "{TERMINAL_NUMBER}"
meter = "{METER_NUMBER}"
interval = "{interval}"
history = ["day_end"]
horizon = "2d"
"#
    )
}

pub(in crate::drivers) async fn dial_for_ever(master: SocketAddr) {
    loop {
        if let Err(error) = session(master).await {
            tracing::debug!("simulated terminal: {error}");
        }
        tokio::time::sleep(REDIAL_PAUSE).await;
    }
}

async fn session(master: SocketAddr) -> io::Result<()> {
    let mut stream = TcpStream::connect(master).await?;
    stream.set_nodelay(true)?;
    let mut heartbeats = tokio::time::interval(Duration::from_secs(HEARTBEAT_SECONDS.into()));
    let (mut deframer, mut buffer, mut is_logged_in) = (Deframer::default(), [0; 256], false);
    loop {
        tokio::select! {
            _ = heartbeats.tick() => {
                let kind = std::mem::replace(&mut is_logged_in, true).into();
                // With no time of its own.
                let payload = [&[1, 0, kind, 0, HEARTBEAT_SECONDS][..], &[0xFF; 10]].concat();
                let server = Server::single(address(TERMINAL_NUMBER));
                stream.write_all(&Frame { control: Control::LINK_TEST, server, client: 0, payload }.encode()).await?;
            }
            length = stream.read(&mut buffer) => match length? {
                0 => return Ok(()),
                length => deframer.push(&buffer[..length]),
            },
        }
        while let Some(frame) = deframer.next_frame() {
            if let (Control::REQUEST, Ok(request)) = (frame.control, Apdu::decode(&frame.payload)) {
                stream.write_all(&frame.answer(answer(&request)).encode()).await?;
            }
        }
    }
}

fn address(number: &str) -> Address {
    number.parse().expect("it is an address")
}

fn answer(request: &Apdu) -> Vec<u8> {
    let mut reply = vec![request.service | 0x80, request.choice, request.piid];
    let values = |oads: &[Oad], value: fn(Oad) -> Option<Data>| {
        let values = oads.iter().map(|oad| (*oad, value(*oad).ok_or(Dar::UNDEFINED))).collect();
        Results { values, records: Vec::new() }
    };
    match (&request.body, request.choice) {
        (Body::Get(oads), 1) => values(oads, own_value).write(&mut reply),
        (Body::GetRecords(queries), 3) => {
            Results { values: Vec::new(), records: queries.iter().map(record).collect() }
                .write(&mut reply)
        }
        (Body::Proxy(meters), 1) if let [(meter, Body::Get(oads))] = &meters[..] => {
            // As a list of one meter, whose address has no tag.
            Data::Address(*meter).write(&mut reply);
            reply[3] = 1;
            reply.push(oads.len() as u8);
            let is_there = *meter == Some(address(METER_NUMBER));
            values(oads, if is_there { |oad| measured(oad, load::now()) } else { |_| None })
                .write(&mut reply);
        }
        _ => reply = vec![0xEE, request.piid, 255],
    }
    [reply, vec![0, 0]].concat()
}

fn own_value(oad: Oad) -> Option<Data> {
    let [baud, protocol] = [6, 3].map(|code| Data::Integer(Data::ENUM, code));
    let basics = vec![
        Data::Address(Some(address(METER_NUMBER))),
        baud,
        protocol,
        Data::Oad(Oad(0xF201_0201)),
    ];
    match oad {
        CLOCK => Some(Data::Time(Some(load::now()))),
        ARCHIVE => Some(Data::Array(vec![Data::Structure(vec![
            Data::Integer(Data::U16, 1),
            Data::Structure(basics),
        ])])),
        _ => None,
    }
}

fn measured(oad: Oad, time: DateTime) -> Option<Data> {
    let Sample { volts, amperes, kilowatts, kilowatt_hours: total } = Sample::at(time);
    let array = |tag, scale: f64, values: &[f64]| {
        Data::Array(values.iter().map(|it| Data::Integer(tag, (it * scale) as i128)).collect())
    };
    Some(match oad {
        // A quarter of it in each tariff.
        Oad(0x0010_0200) => {
            array(Data::U32, 100.0, &[total, total / 4.0, total / 4.0, total / 4.0, total / 4.0])
        }
        Oad(0x2000_0200) => array(Data::U16, 10.0, &[volts]),
        Oad(0x2001_0200) => array(Data::I32, 1000.0, &[amperes]),
        Oad(0x2004_0200) => array(Data::I32, 10_000.0, &[kilowatts; 2]),
        CLOCK | Store::TIME | READ_TIME => Data::Time(Some(time)),
        METER => Data::Address(Some(address(METER_NUMBER))),
        _ => return None,
    })
}

/// It has collected the meter's freeze of every midnight.
fn record(query: &Query) -> Record {
    let cell = |oad: &Oad, time| measured(*oad, time).unwrap_or(Data::Null);
    let row = |time| {
        Vec::from_iter(query.columns.iter().map(|column| match column {
            Column::Plain(oad) => cell(oad, time),
            Column::Record(oad, inner) if *oad == Store::Day.oad() => {
                Data::Array(inner.iter().map(|it| cell(it, time)).collect())
            }
            Column::Record(..) => Data::Null,
        }))
    };
    let rows = match (query.oad, &query.rows) {
        (COLLECTED, Rows::Collected { times: [Some(from), Some(until)], .. }) => {
            let midnights = from.start_of_day().series(1.day()).take(31);
            Ok(midnights
                .filter(|it| (from..until).contains(&it) && *it <= load::now())
                .map(row)
                .collect())
        }
        _ => Err(Dar::UNDEFINED),
    };
    Record { oad: query.oad, columns: query.columns.clone(), rows }
}

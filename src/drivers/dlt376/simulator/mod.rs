//! A DL/T 376.1 concentrator with one meter, which dials in, answers and reports unasked.

mod store;

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use metergate_dlt376::{
    AddressWidth, Afn, Control, Deframer, Frame, Identifier, LinkTest, Sequence, TerminalAddress,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use self::store::Store;

pub(in crate::drivers) use self::store::METER;

pub(in crate::drivers) const ADDRESS: TerminalAddress =
    TerminalAddress { region: 0x4403, number: 7 };
const REDIAL_PAUSE: Duration = Duration::from_millis(200);
const REPORT_INTERVAL: Duration = Duration::from_secs(5);

const LINK_TEST: Control = Control(0xC9);
const REPORT: Control = Control(0xC4);
const REPLY: Control = Control(0x88);
const DENIAL: Control = Control(0x89);
const EVENTS_WAITING: u8 = 0x20;
const SINGLE: u8 = 0x60;
const SINGLE_TO_CONFIRM: u8 = 0x70;

struct Session<'a> {
    stream: TcpStream,
    store: &'a Store,
    has_bad_habits: bool,
    frames_sent: usize,
}

pub(in crate::drivers) async fn dial_for_ever(master: SocketAddr, has_bad_habits: bool) {
    let store = Store::new(has_bad_habits);
    loop {
        let session = async {
            let stream = TcpStream::connect(master).await?;
            stream.set_nodelay(true)?;
            Session { stream, store: &store, has_bad_habits, frames_sent: 0 }.run().await
        };
        if let Err(error) = session.await {
            tracing::debug!("simulated terminal: {error}");
        }
        tokio::time::sleep(REDIAL_PAUSE).await;
    }
}

impl Session<'_> {
    async fn run(mut self) -> io::Result<()> {
        let login = LinkTest::Login.identifier().0.to_vec();
        self.send(frame(LINK_TEST, Afn::LINK_TEST, SINGLE_TO_CONFIRM, login)).await?;
        let mut reports = tokio::time::interval(REPORT_INTERVAL);
        let (mut deframer, mut buffer, mut number) = (Deframer::default(), [0; 256], 0);
        loop {
            tokio::select! {
                _ = reports.tick() => {
                    number = (number + 1) % 16;
                    let report = frame(REPORT, Afn::CURRENT_DATA, SINGLE_TO_CONFIRM | number, self.store.report());
                    // As if it had missed the confirm.
                    if self.has_bad_habits {
                        self.send(report.clone()).await?;
                    }
                    self.send(report).await?;
                }
                length = self.stream.read(&mut buffer) => match length? {
                    0 => return Ok(()),
                    length => deframer.push(&buffer[..length]),
                },
            }
            while let Some(request) = deframer.next_frame() {
                if request.control.starts_exchange() {
                    self.answer(&request).await?;
                }
            }
        }
    }

    async fn answer(&mut self, request: &Frame) -> io::Result<()> {
        let sequence = SINGLE | request.sequence.number();
        let verdict = |control, item| {
            frame(control, Afn::CONFIRM, sequence, Identifier::single(0, item).0.to_vec())
        };
        let mut reply =
            match request.units().units.first().and_then(|unit| self.store.unit(request.afn, unit))
            {
                Some(data) => frame(REPLY, request.afn, sequence, data),
                None if request
                    .units()
                    .units
                    .first()
                    .is_some_and(|unit| self.store.take(request.afn, unit)) =>
                {
                    verdict(REPLY, 1)
                }
                None => verdict(DENIAL, 2),
            };
        if self.has_bad_habits {
            match self.frames_sent % 5 {
                0 => reply.sequence.0 &= !0x40,
                1 => reply.control.0 |= 0x10,
                2 => reply.data.extend([0; 4]),
                3 => self.send(reply.clone()).await?,
                _ => {}
            }
        }
        self.send(reply).await
    }

    async fn send(&mut self, mut frame: Frame) -> io::Result<()> {
        frame.control.0 |= EVENTS_WAITING;
        frame.event_counters = Some(self.store.counters());
        self.frames_sent += 1;
        if !self.has_bad_habits {
            return self.stream.write_all(&frame.encode()).await;
        }
        for piece in [&[0x68, 0x16, 0xFE, 0xFE][..], &frame.encode()].concat().chunks(11) {
            self.stream.write_all(piece).await?;
            tokio::task::yield_now().await;
        }
        Ok(())
    }
}

fn frame(control: Control, afn: Afn, sequence: u8, data: Vec<u8>) -> Frame {
    Frame {
        protocol_id: 2,
        control,
        terminal: ADDRESS,
        width: AddressWidth::Two,
        master: 0,
        afn,
        sequence: Sequence(sequence),
        data,
        password: None,
        event_counters: None,
        time_label: None,
    }
}

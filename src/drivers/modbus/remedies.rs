//! Finds the keys that a unit needs by trying them, for `scan` and `doctor`. It only reads.

use std::time::Duration;

use humantime::format_duration;
use metergate_core::protocol::scan::Scan;
use metergate_core::protocol::serial_settings::Setting;
use metergate_core::settings::{Endpoint, SerialPort};
use metergate_modbus::{Block, Framing, Mismatch, WIDE_REGISTER_BYTES};
use metergate_text::{Text, text};
use tokio::time::sleep;

use super::channel::Channel;
use super::client::{Client, Failure};
use super::transport::ModbusTransport;

/// The `silence`s and the `connect_delay` that are tried and suggested.
const PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(1)];
pub(super) const CONNECT_DELAY: Duration = Duration::from_secs(3);
/// One as it is, and one more for each setting that a try can bring to light.
const MAX_TRIES: usize = 5;

/// A link as it is configured, and the read to try on it.
pub(super) struct Trial<'a> {
    pub(super) scan: &'a Scan,
    pub(super) own: &'a ModbusTransport,
    pub(super) timeout: Duration,
    pub(super) block: Block,
}

/// The settings with which a unit has answered twice in a row.
pub(super) struct Remedy {
    pub(super) transport: ModbusTransport,
    /// `None` if they are the configured ones.
    pub(super) advice: Option<Text>,
    pub(super) is_wide: bool,
}

#[derive(PartialEq)]
enum Heard {
    Answer,
    Mismatch(Mismatch),
    Nothing,
    NoLink,
}

impl Trial<'_> {
    /// For a unit that shows some sign of life.
    pub(super) async fn follow_clues(&self, unit: u8) -> Option<Remedy> {
        // It may have answered just now, and the first try waits only for the shorter pause.
        sleep(PAUSES[1] - PAUSES[0]).await;
        self.refine(self.own.clone(), unit).await.ok()
    }

    /// For a link on which nothing answers.
    pub(super) async fn guess(&self, units: &[u8]) -> Option<Remedy> {
        let mut is_refused = false;
        for guess in guesses(self.own) {
            for &unit in units {
                if is_refused && guess.endpoint == self.own.endpoint {
                    break;
                }
                match self.refine(guess.clone(), unit).await {
                    Ok(remedy) => return Some(remedy),
                    Err(Heard::NoLink) => is_refused |= guess.endpoint == self.own.endpoint,
                    Err(_) => {}
                }
            }
        }
        None
    }

    async fn refine(&self, mut transport: ModbusTransport, unit: u8) -> Result<Remedy, Heard> {
        let mut block = self.block.clone();
        for _ in 0..MAX_TRIES {
            let longer = longer_pause(&transport);
            let mismatch = match self.read_twice(&transport, unit, &block).await {
                [Heard::Answer, Heard::Answer] => return Ok(self.remedy(transport, unit, &block)),
                [Heard::Answer | Heard::Mismatch(_), Heard::Mismatch(it)] => it,
                [Heard::Answer | Heard::Mismatch(_), _] if longer.is_some() => {
                    transport.silence = longer;
                    continue;
                }
                [first, _] => return Err(first),
            };
            transport.dialect.ignores_transaction |= mismatch.transaction;
            transport.dialect.ignores_unit |= mismatch.unit.is_some();
            block.register_bytes = mismatch.register_bytes.unwrap_or(block.register_bytes);
        }
        Err(Heard::Nothing)
    }

    async fn read_twice(&self, transport: &ModbusTransport, unit: u8, block: &Block) -> [Heard; 2] {
        let (mut transport, pause) = (transport.clone(), transport.silence().max(PAUSES[0]));
        // The device may have one socket, which the next try needs.
        transport.pacing.closes_when_idle |= matches!(transport.endpoint, Endpoint::Socket(_));
        let (link, (lines, tap)) = (&self.scan.request.link, self.scan.access());
        let channel = Channel::new(link, transport, self.timeout, lines, tap);
        let mut client = Client::new(channel.into(), unit, None);
        let mut read = async || match client.read(block).await {
            _ if client.answered_last() => Heard::Answer,
            Err(Failure::Unsent(_)) => Heard::NoLink,
            _ => client.mismatch().map_or(Heard::Nothing, Heard::Mismatch),
        };
        sleep(pause).await;
        match read().await {
            first @ (Heard::Nothing | Heard::NoLink) => [first, Heard::Nothing],
            first => [first, read().await],
        }
    }

    fn remedy(&self, transport: ModbusTransport, unit: u8, block: &Block) -> Remedy {
        let (link, register_bytes) = (&self.scan.request.link, block.register_bytes);
        let keys = changed_keys(self.own, &transport).join("\n  ");
        let of_link = (!keys.is_empty()).then(|| {
            text!("In [links.{link}], set:\n  {keys}", "请在 [links.{link}] 中设置：\n  {keys}")
        });
        let of_device = (register_bytes != self.block.register_bytes).then(|| {
            text!(
                "On the device at address {unit}, set:\n  register_bytes = {register_bytes}",
                "请在地址为 {unit} 的设备中设置：\n  register_bytes = {register_bytes}"
            )
        });
        let advice =
            of_link.into_iter().chain(of_device).reduce(|a, b| text!("{a}\n{b}", "{a}\n{b}"));
        Remedy { transport, advice, is_wide: register_bytes == WIDE_REGISTER_BYTES }
    }
}

/// The next `silence` to try.
pub(super) fn longer_pause(transport: &ModbusTransport) -> Option<Duration> {
    PAUSES.into_iter().find(|pause| transport.silence() < *pause)
}

/// A frame of one kind is noise to a device that speaks another.
fn guesses(own: &ModbusTransport) -> Vec<ModbusTransport> {
    let with = |framing: Framing, endpoint: Endpoint| {
        let mut guess = ModbusTransport { endpoint, ..own.clone() };
        guess.dialect.framing = framing;
        guess.dialect.ignores_transaction &= framing == Framing::Tcp;
        guess.echo &= framing != Framing::Tcp;
        guess
    };
    let framings =
        [Framing::Tcp, Framing::Rtu, Framing::Ascii].map(|it| with(it, own.endpoint.clone()));
    let mut guesses = Vec::new();
    match &own.endpoint {
        Endpoint::Serial(port) => {
            let at = |name| Some(Endpoint::Serial(SerialPort::with_framing(port, name)?));
            let binary = if port.has_eight_bits() { Some(own.endpoint.clone()) } else { at("8E1") };
            guesses.extend(binary.map(|it| with(Framing::Rtu, it)));
            guesses.push(with(Framing::Ascii, own.endpoint.clone()));
            guesses.extend(
                at("7E1").filter(|it| *it != own.endpoint).map(|it| with(Framing::Ascii, it)),
            );
        }
        Endpoint::Socket(address) => {
            let mut patient = own.clone();
            patient.pacing.connect_delay = own.pacing.connect_delay.max(CONNECT_DELAY);
            guesses.extend([patient].into_iter().chain(framings));
            guesses.push(with(Framing::Tcp, Endpoint::Datagrams(address.clone())));
        }
        Endpoint::Datagrams(address) => {
            guesses.push(with(Framing::Tcp, Endpoint::Socket(address.clone())));
        }
        Endpoint::Dtu(_) => guesses.extend(framings),
    }
    guesses.retain(|guess| guess != own);
    guesses
}

/// As lines of the configuration.
fn changed_keys(own: &ModbusTransport, mended: &ModbusTransport) -> Vec<String> {
    let keys = |it: &ModbusTransport| {
        let ignored = [
            it.dialect.ignores_transaction.then_some("transaction_id"),
            it.dialect.ignores_unit.then_some("unit"),
        ];
        let framing = Setting::of(&it.endpoint).map(|it| it.framing).unwrap_or_default();
        [
            format!("protocol = \"{}\"", it.protocol()),
            format!("framing = \"{framing}\""),
            format!("connect_delay = \"{}\"", format_duration(it.pacing.connect_delay)),
            format!("silence = \"{}\"", format_duration(it.silence.unwrap_or_default())),
            format!("ignore = {:?}", Vec::from_iter(ignored.into_iter().flatten())),
        ]
    };
    let (before, after) = (keys(own), keys(mended));
    // The two protocols differ in their usual framing, so a change of protocol states it.
    let states_framing = before[0] != after[0] && Setting::of(&own.endpoint).is_some();
    let is_needed = |key: &String| !before.contains(key) || (states_framing && *key == after[1]);
    after.iter().filter(|key| is_needed(key)).cloned().collect()
}

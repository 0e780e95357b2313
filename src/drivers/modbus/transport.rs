//! How a link's frames look and travel.

use std::time::Duration;

use metergate_core::link::Pacing;
use metergate_core::protocol::serial_settings::variants;
use metergate_core::settings::field::{Field, Table};
use metergate_core::settings::{Endpoint, Result, transport};
use metergate_modbus::{Block, Dialect, Framing};
use metergate_text::text;

pub(super) const NETWORK_KEYS: &[&str] = &["silence", "connect_delay", "keep_open", "ignore"];
pub(super) const LINE_KEYS: &[&str] = &["silence", "connect_delay", "keep_open", "ignore", "echo"];
const LONGEST_SILENCE: Duration = Duration::from_secs(10);

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct ModbusTransport {
    pub(super) endpoint: Endpoint,
    pub(super) dialect: Dialect,
    pub(super) echo: bool,
    /// `None` for what the standard asks.
    pub(super) silence: Option<Duration>,
    pub(super) pacing: Pacing,
    /// No reply says which unit it is from, so the line keeps one account of what is owed.
    pub(super) has_anonymous_replies: bool,
}

impl ModbusTransport {
    pub(super) fn new(endpoint: Endpoint, dialect: Dialect) -> Self {
        let has_anonymous_replies = dialect.ignores_unit && !dialect.is_numbered();
        let (echo, silence, pacing) = Default::default();
        Self { endpoint, dialect, echo, silence, pacing, has_anonymous_replies }
    }

    pub(super) fn read_tcp(table: Table<'_>) -> Result<Self> {
        table.forbid(
            &["serial", "baud", "framing", "rs485"],
            text!(
                "modbus-tcp, which takes `connect` or `listen`",
                " modbus-tcp，此协议使用 `connect` 或 `listen`"
            ),
        )?;
        if table.get("listen").is_none() {
            table.require("connect")?;
        }
        Self::read(table, Endpoint::read(table, 0)?, Framing::Tcp)
    }

    pub(super) fn read_udp(table: Table<'_>) -> Result<Self> {
        table.only(
            &[&["protocol", "connect", "timeout"], NETWORK_KEYS].concat(),
            text!("modbus-udp, which takes `connect`", " modbus-udp，此协议使用 `connect`"),
        )?;
        let address = transport::connect_address(table.require("connect")?)?;
        Self::read(table, Endpoint::Datagrams(address), Framing::Tcp)
    }

    pub(super) fn read_rtu(table: Table<'_>) -> Result<Self> {
        Self::read(table, Endpoint::read(table, 9600)?, Framing::Rtu)
    }

    pub(super) fn read_ascii(table: Table<'_>) -> Result<Self> {
        Self::read(table, Endpoint::read_for_text(table, 9600)?, Framing::Ascii)
    }

    fn read(table: Table<'_>, endpoint: Endpoint, framing: Framing) -> Result<Self> {
        let mut dialect = Dialect::strict(framing);
        for field in table.list("ignore")? {
            match field.choice(&[("transaction_id", true), ("unit", false)])? {
                true if framing != Framing::Tcp => {
                    return Err(field.refuse(text!(
                        "is only in the frames of modbus-tcp and modbus-udp",
                        "只存在于 modbus-tcp 和 modbus-udp 的报文中"
                    )));
                }
                true => dialect.ignores_transaction = true,
                false => dialect.ignores_unit = true,
            }
        }
        let silence = |it: Field<'_>| it.duration(Duration::from_millis(1)..=LONGEST_SILENCE);
        Ok(Self {
            echo: table.read("echo", Field::flag)?.unwrap_or(false),
            silence: table.read("silence", silence)?,
            pacing: Pacing::read(table, &endpoint)?,
            ..Self::new(endpoint, dialect)
        })
    }

    /// The value of its `protocol` key.
    pub(super) fn protocol(&self) -> &'static str {
        match (self.dialect.framing, &self.endpoint) {
            (Framing::Rtu, _) => "modbus-rtu",
            (Framing::Ascii, _) => "modbus-ascii",
            (Framing::Tcp, Endpoint::Datagrams(_)) => "modbus-udp",
            (Framing::Tcp, _) => "modbus-tcp",
        }
    }

    /// On a serial bus 0 is the broadcast, which nothing answers.
    pub(super) fn lowest_address(&self) -> u8 {
        (self.dialect.framing != Framing::Tcp).into()
    }

    /// The units of a bus answer each in its own time, so not even their order tells them apart.
    pub(super) fn takes_one_unit(&self) -> bool {
        self.has_anonymous_replies && self.dialect.framing != Framing::Tcp
    }

    /// On a bus it is 3.5 characters, which the standard fixes at 1.75 ms above 19200 baud.
    pub(super) fn silence(&self) -> Duration {
        self.silence.unwrap_or(match &self.endpoint {
            _ if self.dialect.framing == Framing::Tcp => Duration::ZERO,
            Endpoint::Serial(it) if it.baud <= 19_200 => Duration::from_millis(38_500) / it.baud,
            _ => Duration::from_micros(1750),
        })
    }

    /// Of a read and its reply.
    pub(super) fn wire_time(&self, block: &Block) -> Duration {
        let length = |pdu: usize| self.dialect.framing.seal(0, 0, &vec![0; pdu]).len() as u32;
        self.endpoint.character_time() * (length(5) + length(2 + usize::from(block.shape().1)))
    }

    /// All that a read takes of the bus, but for the unit's turnaround.
    pub(super) fn read_time(&self, block: &Block) -> Duration {
        self.silence() + self.wire_time(block)
    }

    /// Itself, and then at each other setting of a serial port.
    pub(super) fn at_speeds(&self, bauds: &[u32]) -> Vec<Self> {
        let at = |endpoint| {
            let standard = Self { endpoint, silence: None, ..self.clone() };
            Self { silence: self.silence.map(|it| it.max(standard.silence())), ..standard }
        };
        let is_text = self.dialect.framing == Framing::Ascii;
        variants(&self.endpoint, bauds, is_text).into_iter().map(at).collect()
    }
}

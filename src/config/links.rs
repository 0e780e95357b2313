//! `[links.NAME]`: a protocol over a transport.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use ipnet::IpNet;
use tokio_serial::{Parity, StopBits};

use super::field::{Field, Table};
use super::{Device, Dlt376Link, ModbusLink, Result};

const KEYS: &[&str] = &[
    "protocol", "serial", "connect", "listen", "timeout", "baud", "framing", "allow", "echo",
    "silence",
];

pub(crate) struct Link {
    pub(crate) name: String,
    pub(crate) protocol: Protocol,
}

pub(crate) enum Protocol {
    Modbus(ModbusLink),
    Dlt376(Dlt376Link),
}

impl Link {
    pub(crate) fn devices(&self) -> Vec<&Device> {
        match &self.protocol {
            Protocol::Modbus(link) => link.units.iter().flat_map(|unit| unit.devices()).collect(),
            Protocol::Dlt376(link) => {
                link.terminals.iter().flat_map(|terminal| terminal.devices()).collect()
            }
        }
    }

    pub(super) fn warning(&self) -> Option<String> {
        match &self.protocol {
            Protocol::Dlt376(link) if link.listener.is_open_to_anyone() => Some(format!(
                "link {} takes connections from any address, and a login proves nothing: set `allow`",
                self.name
            )),
            _ if self.devices().is_empty() => Some(format!("link {} has no devices", self.name)),
            _ => None,
        }
    }
}

pub(super) fn read(field: Option<Field<'_>>) -> Result<Vec<Link>> {
    type Read = fn(Table<'_>) -> Result<Protocol>;
    let protocols: [(&str, Read); 3] = [
        ("modbus-tcp", |table| ModbusLink::read_tcp(table).map(Protocol::Modbus)),
        ("modbus-rtu", |table| ModbusLink::read_rtu(table).map(Protocol::Modbus)),
        ("dlt376", |table| Dlt376Link::read(table).map(Protocol::Dlt376)),
    ];
    let Some(field) = field else { return Ok(Vec::new()) };
    let mut links: Vec<Link> = Vec::new();
    for field in field.open_table()?.fields() {
        let table = field.table(KEYS)?;
        let link = Link {
            name: field.name()?,
            protocol: table.require("protocol")?.choice(&protocols)?(table)?,
        };
        if let Some(other) = links.iter().find(|other| collide(other, &link)) {
            return Err(
                field.error(format!("has the same name or listening port as link {}", other.name))
            );
        }
        links.push(link);
    }
    Ok(links)
}

fn collide(first: &Link, second: &Link) -> bool {
    if let (Protocol::Dlt376(a), Protocol::Dlt376(b)) = (&first.protocol, &second.protocol) {
        let (a, b) = (a.listener.address, b.listener.address);
        if a == b || (a.port() == b.port() && (a.ip().is_unspecified() || b.ip().is_unspecified()))
        {
            return true;
        }
    }
    first.name == second.name
}

pub(super) fn timeout(table: Table<'_>, default: Duration) -> Result<Duration> {
    let range = Duration::from_millis(10)..=Duration::from_mins(10);
    Ok(table.read("timeout", |field| field.duration(range))?.unwrap_or(default))
}

pub(super) fn connect_address(field: Field<'_>) -> Result<String> {
    let text = field.text()?;
    if is_host_and_port(&text) {
        Ok(text)
    } else {
        Err(field.refuse("is not a host and port such as \"192.0.2.10:502\""))
    }
}

pub(super) fn is_host_and_port(text: &str) -> bool {
    text.rsplit_once(':').is_some_and(|(host, port)| {
        let plain = |byte: u8| byte.is_ascii_alphanumeric() || b".-_:[]%".contains(&byte);
        !host.is_empty()
            && host.bytes().all(plain)
            && port.parse::<u16>().is_ok_and(|port| port > 0)
    })
}

#[derive(Clone)]
pub(crate) struct Listener {
    pub(crate) address: SocketAddr,
    allow: Option<Vec<IpNet>>,
}

impl Listener {
    pub(super) fn read(table: Table<'_>) -> Result<Self> {
        let network = |field: Field<'_>| {
            let single = field.text()?.parse::<IpAddr>().map(IpNet::from);
            single
                .or_else(|_| field.parse_as("an address or a network such as \"198.51.100.0/24\""))
        };
        let allow = |field: Field<'_>| match field.list()?.as_slice() {
            [] => Err(field
                .error("an empty list would refuse everyone; leave the key out to refuse no one")),
            networks => networks.iter().copied().map(network).collect(),
        };
        Ok(Self {
            address: table
                .require("listen")?
                .parse_as("an IP address and port such as \"0.0.0.0:9000\"")?,
            allow: table.read("allow", allow)?,
        })
    }

    pub(crate) fn allows(&self, peer: IpAddr) -> bool {
        self.allow.as_ref().is_none_or(|networks| {
            networks.iter().any(|network| network.contains(&peer.to_canonical()))
        })
    }

    fn is_open_to_anyone(&self) -> bool {
        self.allow.is_none() && !self.address.ip().is_loopback()
    }
}

/// The near end of a line on which one side talks at a time.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Endpoint {
    Serial(SerialPort),
    /// A serial server's host and port.
    Socket(String),
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct SerialPort {
    pub(crate) path: PathBuf,
    pub(crate) baud: u32,
    pub(crate) parity: Parity,
    pub(crate) stop_bits: StopBits,
}

impl SerialPort {
    pub(super) fn read(table: Table<'_>) -> Result<Self> {
        let framings = [
            ("8E1", (Parity::Even, StopBits::One)),
            ("8N1", (Parity::None, StopBits::One)),
            ("8O1", (Parity::Odd, StopBits::One)),
            ("8E2", (Parity::Even, StopBits::Two)),
            ("8N2", (Parity::None, StopBits::Two)),
            ("8O2", (Parity::Odd, StopBits::Two)),
        ];
        let (parity, stop_bits) =
            table.read("framing", |field| field.choice(&framings))?.unwrap_or(framings[0].1);
        Ok(Self {
            path: table.require("serial")?.path()?,
            baud: table.read("baud", |field| field.integer(300..=4_000_000))?.unwrap_or(9600),
            parity,
            stop_bits,
        })
    }

    /// The same for every name of one port, if the port is there.
    pub(crate) fn identity(&self) -> PathBuf {
        self.path.canonicalize().unwrap_or_else(|_| self.path.clone())
    }

    /// How long this many bytes take on the wire, at the longest framing.
    pub(crate) fn wire_time(&self, bytes: usize) -> Duration {
        Duration::from_secs(12 * bytes as u64) / self.baud
    }
}

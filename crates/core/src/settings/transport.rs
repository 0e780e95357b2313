//! How a link reaches its devices: `serial`, `connect` or `listen`.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use ipnet::IpNet;
use metergate_text::{Text, text};
use tokio_serial::{DataBits, Parity, StopBits};

use super::Result;
use super::field::{Field, Table};

/// The longest registration or heartbeat. DTUs take 40, and some 80.
pub const MAX_PACKET_BYTES: usize = 128;
pub const FRAMINGS: [(&str, Framing); 11] = [
    ("8E1", (DataBits::Eight, Parity::Even, StopBits::One)),
    ("8N1", (DataBits::Eight, Parity::None, StopBits::One)),
    ("8O1", (DataBits::Eight, Parity::Odd, StopBits::One)),
    ("8E2", (DataBits::Eight, Parity::Even, StopBits::Two)),
    ("8N2", (DataBits::Eight, Parity::None, StopBits::Two)),
    ("8O2", (DataBits::Eight, Parity::Odd, StopBits::Two)),
    ("7E1", (DataBits::Seven, Parity::Even, StopBits::One)),
    ("7O1", (DataBits::Seven, Parity::Odd, StopBits::One)),
    ("7N2", (DataBits::Seven, Parity::None, StopBits::Two)),
    ("7E2", (DataBits::Seven, Parity::Even, StopBits::Two)),
    ("7O2", (DataBits::Seven, Parity::Odd, StopBits::Two)),
];
/// The others can carry only text.
const BINARY_FRAMINGS: usize = 6;
const DIRECTIONS: [(&str, Rs485); 4] = [
    ("kernel", Rs485::Kernel { is_inverted: false }),
    ("rts", Rs485::Rts { is_inverted: false }),
    ("kernel-inverted", Rs485::Kernel { is_inverted: true }),
    ("rts-inverted", Rs485::Rts { is_inverted: true }),
];
const DTU_KEYS: [&str; 2] = ["registration", "heartbeat"];

pub type Framing = (DataBits, Parity, StopBits);

/// The near end of a line on which one side talks at a time.
#[derive(Clone, PartialEq, Eq)]
pub enum Endpoint {
    Serial(SerialPort),
    /// A serial server's host and port.
    Socket(String),
    /// A host and its UDP port.
    Datagrams(String),
    Dtu(Dtu),
}

#[derive(Clone, PartialEq, Eq)]
pub struct Dtu {
    pub listener: Listener,
    /// Either is empty if the DTU does not send it.
    pub registration: Vec<u8>,
    pub heartbeat: Vec<u8>,
}

impl Endpoint {
    pub fn read(table: Table<'_>, usual_baud: u32) -> Result<Self> {
        Self::read_among(table, usual_baud, &FRAMINGS[..BINARY_FRAMINGS], FRAMINGS[0].1)
    }

    /// For a protocol that needs only seven bits, and by default takes no more.
    pub fn read_for_text(table: Table<'_>, usual_baud: u32) -> Result<Self> {
        Self::read_among(table, usual_baud, &FRAMINGS, FRAMINGS[BINARY_FRAMINGS].1)
    }

    fn read_among(
        table: Table<'_>,
        usual_baud: u32,
        framings: &[(&str, Framing)],
        usual_framing: Framing,
    ) -> Result<Self> {
        let endpoint = match ["serial", "connect", "listen"].map(|key| table.get(key)) {
            [Some(_), None, None] => Self::Serial(SerialPort {
                path: table.require("serial")?.path()?,
                baud: table.read("baud", |it| it.integer(300..=4_000_000))?.unwrap_or(usual_baud),
                framing: table.read("framing", |it| it.choice(framings))?.unwrap_or(usual_framing),
                rs485: table.read("rs485", |it| it.choice(&DIRECTIONS))?,
            }),
            [None, Some(address), None] => Self::Socket(connect_address(address)?),
            [None, None, Some(_)] => {
                let [registration, heartbeat] = DTU_KEYS.map(|key| table.read(key, packet));
                Self::Dtu(Dtu {
                    listener: Listener::read(table)?,
                    registration: registration?.unwrap_or_default(),
                    heartbeat: heartbeat?.unwrap_or_default(),
                })
            }
            _ => {
                return Err(table.field.error(text!(
                    "needs one of `serial`, `connect` and `listen`",
                    "须设置 `serial`、`connect`、`listen` 中的一项，且只能一项"
                )));
            }
        };
        if !matches!(endpoint, Self::Serial(_)) {
            table.forbid(
                &["baud", "framing", "rs485"],
                text!(
                    "a socket; set it on the serial server or DTU",
                    "网络连接，请在串口服务器或 DTU 上设置"
                ),
            )?;
        }
        if !matches!(endpoint, Self::Dtu(_)) {
            table.forbid(
                &[&DTU_KEYS[..], &["allow"]].concat(),
                text!("a link without `listen`", "未设置 `listen` 的链路"),
            )?;
        }
        Ok(endpoint)
    }

    /// The same for every name of one line, if it is there.
    pub fn identity(&self) -> String {
        match self {
            Self::Serial(SerialPort { path, .. }) => {
                path.canonicalize().unwrap_or_else(|_| path.clone()).display().to_string()
            }
            Self::Socket(address) => address.clone(),
            Self::Datagrams(address) => format!("udp:{address}"),
            Self::Dtu(dtu) => {
                format!("{}/{}", dtu.listener.address, hex::encode(&dtu.registration))
            }
        }
    }

    /// How long this many bytes take on the wire, at the longest framing, where that is known.
    pub fn wire_time(&self, bytes: usize) -> Duration {
        match self {
            Self::Serial(port) => Duration::from_secs(12 * bytes as u64) / port.baud,
            Self::Socket(_) | Self::Datagrams(_) | Self::Dtu(_) => Duration::ZERO,
        }
    }

    /// Behind a socket it is taken to be that of 9600 baud, the commonest speed.
    pub fn character_time(&self) -> Duration {
        let Self::Serial(SerialPort { baud, framing: (data, parity, stop), .. }) = self else {
            return Duration::from_secs(10) / 9600;
        };
        let bits = 1 + u8::from(*data) + u8::from(*parity != Parity::None) + u8::from(*stop);
        Duration::from_secs(bits.into()) / *baud
    }

    /// For a port on which nothing answers. A USB adapter turns its own driver round.
    pub fn direction_hint(&self) -> Option<Text> {
        let Self::Serial(SerialPort { rs485: None, .. }) = self else { return None };
        let name = self.identity();
        (!name.contains("ttyUSB") && !name.contains("ttyACM")).then(|| {
            text!(
                "if the port is on the board itself, set rs485 = \"kernel\" or \"rts\" on the link",
                "若是板载串口，请在链路中设置 rs485 = \"kernel\" 或 \"rts\""
            )
        })
    }

    /// A mobile network needs seconds.
    pub fn usual_timeout(&self) -> Duration {
        Duration::from_secs(if matches!(self, Self::Dtu(_)) { 5 } else { 1 })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Serial(port) => port.path.display().fmt(formatter),
            Self::Socket(address) | Self::Datagrams(address) => address.fmt(formatter),
            Self::Dtu(dtu) => {
                text!("the DTU on {address}", "DTU（{address}）", address = dtu.listener.address)
                    .fmt(formatter)
            }
        }
    }
}

impl Dtu {
    /// Why the two cannot dial the same port, if they cannot.
    pub fn conflict(&self, other: &Self) -> Option<Text> {
        let (ours, theirs) = (&self.registration, &other.registration);
        if self.listener != other.listener {
            Some(text!(
                "`listen` and `allow` must be the same",
                "两者的 `listen` 和 `allow` 必须一致"
            ))
        } else if ours == theirs {
            (self.heartbeat != other.heartbeat).then_some(text!(
                "one DTU has one `heartbeat`",
                "同一台 DTU 只能有一种 `heartbeat`"
            ))
        } else {
            (ours.starts_with(theirs) || theirs.starts_with(ours)).then_some(text!(
                "each needs a `registration` that does not begin with the other's",
                "须各自设置 `registration`，且一个不能是另一个的前缀"
            ))
        }
    }
}

fn packet(field: Field<'_>) -> Result<Vec<u8>> {
    let text = field.text()?;
    let bytes = match text.strip_prefix("hex:") {
        Some(digits) => hex::decode(digits.replace(char::is_whitespace, "")).ok(),
        None => Some(text.into_bytes()),
    };
    bytes.filter(|bytes| (1..=MAX_PACKET_BYTES).contains(&bytes.len())).ok_or_else(|| {
        field.refuse(text!(
            "is not 1 to {MAX_PACKET_BYTES} bytes, as text or as \"hex:0A 1B\"",
            "须为 1 到 {MAX_PACKET_BYTES} 字节，写成文本或 \"hex:0A 1B\""
        ))
    })
}

pub fn connect_address(field: Field<'_>) -> Result<String> {
    let text = field.text()?;
    if is_host_and_port(&text) {
        Ok(text)
    } else if text.contains('@') {
        Err(field.error(text!(
            "takes a host and port alone, with no login",
            "只能写主机和端口，不能带用户名或密码"
        )))
    } else {
        Err(field.refuse(text!(
            "is not a host and port such as \"192.0.2.10:502\"",
            "不是主机加端口，应形如 \"192.0.2.10:502\""
        )))
    }
}

pub fn is_host_and_port(text: &str) -> bool {
    text.rsplit_once(':').is_some_and(|(host, port)| {
        let plain = |byte: u8| byte.is_ascii_alphanumeric() || b".-_:[]%".contains(&byte);
        !host.is_empty()
            && host.bytes().all(plain)
            && port.parse::<u16>().is_ok_and(|port| port > 0)
    })
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Listener {
    pub address: SocketAddr,
    allow: Option<Vec<IpNet>>,
}

impl Listener {
    #[cfg(feature = "test-util")]
    pub fn unbound() -> Self {
        Self { address: ([127, 0, 0, 1], 0).into(), allow: None }
    }

    pub fn read(table: Table<'_>) -> Result<Self> {
        let network = |field: Field<'_>| {
            let single = field.text()?.parse::<IpAddr>().map(IpNet::from);
            single.or_else(|_| {
                field.parse_as(text!(
                    "is not an address or a network such as \"198.51.100.0/24\"",
                    "不是 IP 地址或网段，应形如 \"198.51.100.0/24\""
                ))
            })
        };
        let allow = |field: Field<'_>| match field.list()?.as_slice() {
            [] => Err(field.error(text!(
                "an empty list would refuse everyone; leave the key out to refuse no one",
                "空列表会拒绝所有连接；如不作限制，请删除此项"
            ))),
            networks => networks.iter().copied().map(network).collect(),
        };
        Ok(Self {
            address: table.require("listen")?.parse_as(text!(
                "is not an IP address and port such as \"0.0.0.0:9000\"",
                "不是 IP 地址加端口，应形如 \"0.0.0.0:9000\""
            ))?,
            allow: table.read("allow", allow)?,
        })
    }

    pub fn allows(&self, peer: IpAddr) -> bool {
        self.allow.as_ref().is_none_or(|networks| {
            networks.iter().any(|network| network.contains(&peer.to_canonical()))
        })
    }

    /// Whether the two could not both be bound.
    pub fn overlaps(&self, other: &Self) -> bool {
        let (a, b) = (self.address, other.address);
        a == b || (a.port() == b.port() && (a.ip().is_unspecified() || b.ip().is_unspecified()))
    }

    pub fn is_open_to_anyone(&self) -> bool {
        self.allow.is_none() && !self.address.ip().is_loopback()
    }
}

#[derive(Clone, PartialEq, Eq)]
pub struct SerialPort {
    pub path: PathBuf,
    pub baud: u32,
    pub framing: Framing,
    pub rs485: Option<Rs485>,
}

/// Who turns an RS-485 driver on for a send, by raising RTS or, if inverted, by lowering it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rs485 {
    Kernel { is_inverted: bool },
    Rts { is_inverted: bool },
}

impl SerialPort {
    /// `name` is one of [`FRAMINGS`].
    pub fn with_framing(&self, name: &str) -> Option<Self> {
        let (_, framing) = FRAMINGS.iter().find(|it| it.0 == name)?;
        Some(Self { framing: *framing, ..self.clone() })
    }

    pub fn has_eight_bits(&self) -> bool {
        self.framing.0 == DataBits::Eight
    }
}

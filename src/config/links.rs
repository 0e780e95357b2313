//! `[links.NAME]`: a protocol over a transport.

use std::collections::HashMap;
use std::time::Duration;

use super::field::{Field, Table};
use super::{Device, Dlt376Link, Dlt645Link, Endpoint, ModbusLink, ModbusTransport, Result};
use super::{Fingerprint, Listener, SleeperLink, dlt376, modbus, sleepers};

pub(super) const COMMON_KEYS: &[&str] = &[
    "protocol",
    "serial",
    "connect",
    "listen",
    "timeout",
    "baud",
    "framing",
    "allow",
    "registration",
    "heartbeat",
];

pub(crate) struct Link {
    pub(crate) name: String,
    pub(crate) protocol: Protocol,
    /// Takes in its devices, if one of them cannot change without the link restarting.
    pub(crate) fingerprint: Fingerprint,
}

pub(crate) enum Protocol {
    Modbus(ModbusLink),
    Dlt376(Dlt376Link),
    Dlt645(Dlt645Link),
    Sleepers(SleeperLink),
}

impl Link {
    /// The devices of each.
    pub(crate) fn terminals(&self) -> Vec<Vec<&Device>> {
        match &self.protocol {
            Protocol::Modbus(link) => link.units.iter().map(|it| it.devices().collect()).collect(),
            Protocol::Dlt376(link) => {
                link.terminals.iter().map(|it| it.devices().collect()).collect()
            }
            Protocol::Dlt645(link) => link.meters.iter().map(|it| vec![&it.device]).collect(),
            Protocol::Sleepers(link) => link.devices.iter().map(|it| vec![&it.device]).collect(),
        }
    }

    pub(crate) fn devices(&self) -> Vec<&Device> {
        self.terminals().concat()
    }

    /// Once it has all its devices.
    pub(super) fn seal(&mut self) {
        let restarts_whole = match &self.protocol {
            Protocol::Sleepers(_) => true,
            Protocol::Dlt376(link) => !matches!(link.line, Endpoint::Dtu(_)),
            Protocol::Modbus(_) | Protocol::Dlt645(_) => false,
        };
        if restarts_whole {
            let devices = Vec::from_iter(self.devices().iter().map(|it| it.fingerprint));
            self.fingerprint = self.fingerprint.and(devices);
        }
    }

    pub(super) fn warning(&self) -> Option<String> {
        match self.endpoint() {
            Some(Endpoint::Dtu(dtu)) if dtu.listener.is_open_to_anyone() => Some(format!(
                "link {} takes connections from any address, and a login proves nothing: set `allow`",
                self.name
            )),
            _ if self.listener().is_some_and(|(it, is_udp)| is_udp && it.is_open_to_anyone()) => {
                Some(format!(
                    "link {} takes a packet forwarder at any address, which could divert its downlinks: set `allow`",
                    self.name
                ))
            }
            _ if let Protocol::Modbus(link) = &self.protocol
                && let Some([first, second]) = link.units.iter().find_map(|unit| unit.twins()) =>
            {
                Some(format!("{first} and {second} read the same registers at the same address"))
            }
            _ if self.devices().is_empty() => Some(format!("link {} has no devices", self.name)),
            _ => None,
        }
    }

    pub(crate) fn endpoint(&self) -> Option<&Endpoint> {
        match &self.protocol {
            Protocol::Modbus(ModbusLink { transport: ModbusTransport::Tcp(_), .. })
            | Protocol::Sleepers(_) => None,
            Protocol::Modbus(ModbusLink {
                transport: ModbusTransport::Rtu { line, .. }, ..
            })
            | Protocol::Dlt376(Dlt376Link { line, .. })
            | Protocol::Dlt645(Dlt645Link { line, .. }) => Some(line),
        }
    }

    /// With whether it is UDP.
    pub(crate) fn listener(&self) -> Option<(&Listener, bool)> {
        match (&self.protocol, self.endpoint()) {
            (Protocol::Sleepers(link), _) => link.listener(),
            (_, Some(Endpoint::Dtu(dtu))) => Some((&dtu.listener, false)),
            _ => None,
        }
    }

    /// Two links can conflict only if they have one of these in common.
    fn claims(&self) -> impl Iterator<Item = Claim> {
        let port = self.listener().map(|(it, _)| Claim::Port(it.address.port()));
        let serial = self.endpoint().filter(|it| matches!(it, Endpoint::Serial(_)));
        let serial = serial.map(|it| Claim::Serial(it.identity()));
        [Some(Claim::Name(self.name.clone())), port, serial].into_iter().flatten()
    }

    /// Why the two cannot both be there, if they cannot.
    fn conflict(&self, other: &Self) -> Option<String> {
        let name = &other.name;
        if self.name == *name {
            return Some(format!("has the same name as link {name}"));
        }
        if let Some((ours, theirs)) = self.listener().zip(other.listener())
            && (ours.1 == theirs.1 && ours.0.overlaps(theirs.0))
            && self.endpoint().and(other.endpoint()).is_none()
        {
            return Some(format!("has the same listening port as link {name}"));
        }
        let is_alone = [self, other].iter().any(|it| matches!(it.protocol, Protocol::Dlt376(_)));
        let alone =
            is_alone.then_some("dlt376 terminals speak unasked, and need it for themselves");
        match (self.endpoint()?, other.endpoint()?) {
            (Endpoint::Dtu(ours), Endpoint::Dtu(theirs))
                if ours.listener.overlaps(&theirs.listener) =>
            {
                let why = alone.or_else(|| ours.conflict(theirs))?;
                Some(format!("has the same listening port as link {name}: {why}"))
            }
            (ours @ Endpoint::Serial(_), theirs)
                if is_alone && ours.identity() == theirs.identity() =>
            {
                Some(format!("has the same serial port as link {name}: {}", alone?))
            }
            _ => None,
        }
    }
}

#[derive(PartialEq, Eq, Hash)]
enum Claim {
    Name(String),
    Port(u16),
    Serial(String),
}

pub(super) fn read(field: Option<Field<'_>>) -> Result<Vec<Link>> {
    type Read = fn(Table<'_>) -> Result<Protocol>;
    let wired: [(&str, (Read, &[&str])); 4] = [
        ("modbus-tcp", (|table| ModbusLink::read_tcp(table).map(Protocol::Modbus), &[])),
        (
            "modbus-rtu",
            (|table| ModbusLink::read_rtu(table).map(Protocol::Modbus), modbus::LINK_KEYS),
        ),
        ("dlt376", (|table| Dlt376Link::read(table).map(Protocol::Dlt376), dlt376::LINK_KEYS)),
        ("dlt645", (|table| Dlt645Link::read(table).map(Protocol::Dlt645), &[])),
    ];
    let protocols = [&wired[..], &sleepers::PROTOCOLS].concat();
    let keys: Vec<_> =
        protocols.iter().flat_map(|(_, (_, keys))| *keys).chain(COMMON_KEYS).copied().collect();
    let Some(field) = field else { return Ok(Vec::new()) };
    let mut links: Vec<Link> = Vec::new();
    let mut claimants = HashMap::<Claim, Vec<usize>>::new();
    for field in field.open_table()?.fields() {
        let table = field.table(&keys)?;
        let (read, own_keys) = table.require("protocol")?.choice(&protocols)?;
        table.only(&[COMMON_KEYS, own_keys].concat(), "this protocol")?;
        let link = Link {
            name: field.name()?,
            protocol: read(table)?,
            fingerprint: Fingerprint::of(field),
        };
        for claim in link.claims() {
            let rivals = claimants.entry(claim).or_default();
            if let Some(conflict) = rivals.iter().find_map(|rival| link.conflict(&links[*rival])) {
                return Err(field.error(conflict));
            }
            rivals.push(links.len());
        }
        links.push(link);
    }
    Ok(links)
}

pub(super) fn timeout(table: Table<'_>, default: Duration) -> Result<Duration> {
    let range = Duration::from_millis(10)..=Duration::from_mins(10);
    Ok(table.read("timeout", |field| field.duration(range))?.unwrap_or(default))
}

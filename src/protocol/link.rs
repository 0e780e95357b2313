//! A `[links.NAME]` with its devices, and which two of them cannot both be there.

use super::{LinkConfig, Protocol};
use crate::settings::{Device, Endpoint, Fingerprint, Listener};

pub(crate) struct Link {
    pub(crate) name: String,
    pub(crate) protocol: &'static Protocol,
    /// The value of its `protocol` key.
    pub(crate) variant: &'static str,
    pub(crate) config: Box<dyn LinkConfig>,
    /// Takes in its devices, if one of them cannot change without the link restarting.
    pub(crate) fingerprint: Fingerprint,
}

impl Link {
    pub(crate) fn devices(&self) -> Vec<&Device> {
        self.config.terminals().concat()
    }

    /// Once it has all its devices.
    pub(crate) fn seal(&mut self) {
        if self.config.restarts_whole() {
            let devices = Vec::from_iter(self.devices().iter().map(|it| it.fingerprint));
            self.fingerprint = self.fingerprint.and(devices);
        }
    }

    pub(crate) fn warning(&self) -> Option<String> {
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
            _ if let Some(warning) = self.config.warning() => Some(warning),
            _ if self.devices().is_empty() => Some(format!("link {} has no devices", self.name)),
            _ => None,
        }
    }

    pub(crate) fn endpoint(&self) -> Option<&Endpoint> {
        self.config.endpoint()
    }

    /// With whether it is UDP.
    pub(crate) fn listener(&self) -> Option<(&Listener, bool)> {
        match self.endpoint() {
            Some(Endpoint::Dtu(dtu)) => Some((&dtu.listener, false)),
            _ => self.config.other_listener(),
        }
    }

    /// Two links can conflict only if they have one of these in common.
    pub(crate) fn claims(&self) -> impl Iterator<Item = Claim> {
        let port = self.listener().map(|(it, _)| Claim::Port(it.address.port()));
        let serial = self.endpoint().filter(|it| matches!(it, Endpoint::Serial(_)));
        let serial = serial.map(|it| Claim::Serial(it.identity()));
        [Some(Claim::Name(self.name.clone())), port, serial].into_iter().flatten()
    }

    /// Why the two cannot both be there, if they cannot.
    pub(crate) fn conflict(&self, other: &Self) -> Option<String> {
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
        let alone = self.protocol.needs_its_line.or(other.protocol.needs_its_line);
        match (self.endpoint()?, other.endpoint()?) {
            (Endpoint::Dtu(ours), Endpoint::Dtu(theirs))
                if ours.listener.overlaps(&theirs.listener) =>
            {
                let why = alone.or_else(|| ours.conflict(theirs))?;
                Some(format!("has the same listening port as link {name}: {why}"))
            }
            (ours @ Endpoint::Serial(_), theirs)
                if alone.is_some() && ours.identity() == theirs.identity() =>
            {
                Some(format!("has the same serial port as link {name}: {}", alone?))
            }
            _ => None,
        }
    }
}

#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Claim {
    Name(String),
    Port(u16),
    Serial(String),
}

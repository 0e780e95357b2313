//! A `[links.NAME]` with its devices, and which two of them cannot both be there.

use metergate_text::{Text, text};

use super::{LinkConfig, Protocol};
use crate::settings::{Device, Endpoint, Fingerprint, Listener};

pub struct Link {
    pub name: String,
    pub protocol: &'static Protocol,
    /// The value of its `protocol` key.
    pub variant: &'static str,
    pub config: Box<dyn LinkConfig>,
    /// Those with `enabled = false`, which `config` does not have.
    pub disabled: Vec<Device>,
    /// Takes in its devices, if one of them cannot change without the link restarting.
    pub fingerprint: Fingerprint,
}

impl Link {
    pub fn devices(&self) -> Vec<&Device> {
        self.config.terminals().concat()
    }

    /// Whether the agent asks first, so that its devices can be searched for and tried.
    pub fn is_polled(&self) -> bool {
        self.protocol.is_polled && !self.config.takes_logins()
    }

    /// Once it has all its devices.
    pub fn seal(&mut self) {
        if self.config.restarts_whole() {
            let devices = Vec::from_iter(self.devices().iter().map(|it| it.fingerprint));
            self.fingerprint = self.fingerprint.and(devices);
        }
    }

    pub fn warning(&self) -> Option<Text> {
        match self.endpoint() {
            Some(Endpoint::Dtu(dtu)) if dtu.listener.is_open_to_anyone() => Some(text!(
                "link {name} takes connections from any address, and a login proves nothing: set `allow`",
                "链路 {name} 接受任何地址的连接，而登录不能证明身份：请设置 `allow`",
                name = self.name
            )),
            _ if let Some(warning) = self.config.warning(&self.name) => Some(warning),
            _ if self.devices().is_empty() => Some(text!(
                "link {name} has no devices",
                "链路 {name} 下没有设备",
                name = self.name
            )),
            _ => None,
        }
    }

    pub fn endpoint(&self) -> Option<&Endpoint> {
        self.config.endpoint()
    }

    /// With whether it is UDP.
    pub fn listener(&self) -> Option<(&Listener, bool)> {
        match self.endpoint() {
            Some(Endpoint::Dtu(dtu)) => Some((&dtu.listener, false)),
            _ => self.config.other_listener(),
        }
    }

    /// Two links can conflict only if they have one of these in common.
    pub fn claims(&self) -> impl Iterator<Item = Claim> {
        let port = self.listener().map(|(it, _)| Claim::Port(it.address.port()));
        let line = self.endpoint().map(|it| Claim::Line(it.identity()));
        [Some(Claim::Name(self.name.clone())), port, line].into_iter().flatten()
    }

    /// Why the two cannot both be there, if they cannot.
    pub fn conflict(&self, other: &Self) -> Option<Text> {
        let name = &other.name;
        if self.name == *name {
            return Some(text!("has the same name as link {name}", "与链路 {name} 同名"));
        }
        if let Some((ours, theirs)) = self.listener().zip(other.listener())
            && (ours.1 == theirs.1 && ours.0.overlaps(theirs.0))
            && self.endpoint().and(other.endpoint()).is_none()
        {
            return Some(text!(
                "has the same listening port as link {name}",
                "与链路 {name} 的监听端口相同"
            ));
        }
        let alone = self.protocol.needs_its_line.clone().or(other.protocol.needs_its_line.clone());
        let (ours, theirs) = (self.endpoint()?, other.endpoint()?);
        if let Some(why) = self.config.keeps_its_line().or_else(|| other.config.keeps_its_line())
            && std::ptr::eq(self.protocol, other.protocol)
            && ours.identity() == theirs.identity()
        {
            return Some(text!(
                "has the same line as link {name}: {why}",
                "与链路 {name} 共用线路：{why}"
            ));
        }
        match (ours, theirs) {
            (Endpoint::Dtu(ours), Endpoint::Dtu(theirs))
                if ours.listener.overlaps(&theirs.listener) =>
            {
                let why = match [self, other].map(|it| it.config.takes_logins()) {
                    [false, false] => ours.conflict(theirs)?,
                    [true, true] if self.variant != other.variant => ours.conflict(theirs)?,
                    _ => text!(
                        "terminals that log in can share it only with those of another protocol",
                        "会自行登录的终端只能与其他协议的终端共用端口"
                    ),
                };
                Some(text!(
                    "has the same listening port as link {name}: {why}",
                    "与链路 {name} 的监听端口相同：{why}"
                ))
            }
            (ours @ Endpoint::Serial(_), theirs)
                if alone.is_some() && ours.identity() == theirs.identity() =>
            {
                Some(text!(
                    "has the same serial port as link {name}: {alone}",
                    "与链路 {name} 的串口相同：{alone}",
                    alone = alone?
                ))
            }
            (Endpoint::Serial(port), Endpoint::Serial(other))
                if port.rs485 != other.rs485 && ours.identity() == theirs.identity() =>
            {
                Some(text!(
                    "has the same serial port as link {name}: `rs485` must be the same",
                    "与链路 {name} 的串口相同：两者的 `rs485` 必须一致"
                ))
            }
            _ => None,
        }
    }
}

#[derive(PartialEq, Eq, Hash)]
pub enum Claim {
    Name(String),
    Port(u16),
    Line(String),
}

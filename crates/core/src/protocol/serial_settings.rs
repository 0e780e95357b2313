//! The speeds and framings that a scan goes through.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::settings::{Endpoint, FRAMINGS, SerialPort};

/// A receiver needs only one stop bit, so 8N2 would find nothing that 8N1 does not.
const USUAL_FRAMINGS: &[&str] = &["8E1", "8N1", "8O1"];
const USUAL_TEXT_FRAMINGS: &[&str] = &["7E1", "8N1", "8E1", "7O1", "7N2"];

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setting {
    pub baud: u32,
    pub framing: String,
}

impl fmt::Display for Setting {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.baud, self.framing)
    }
}

impl Setting {
    pub fn of(endpoint: &Endpoint) -> Option<Self> {
        let Endpoint::Serial(port) = endpoint else { return None };
        let (name, _) = FRAMINGS.iter().find(|(_, it)| *it == port.framing)?;
        Some(Self { baud: port.baud, framing: (*name).to_owned() })
    }
}

/// The link's own setting comes first. Only a serial port has others.
pub fn variants(own: &Endpoint, bauds: &[u32], is_text: bool) -> Vec<Endpoint> {
    let mut all = vec![own.clone()];
    let Endpoint::Serial(port) = own else { return all };
    let framings = if is_text { USUAL_TEXT_FRAMINGS } else { USUAL_FRAMINGS };
    for &baud in std::iter::once(&port.baud).chain(bauds) {
        for port in framings.iter().filter_map(|name| port.with_framing(name)) {
            let variant = Endpoint::Serial(SerialPort { baud, ..port });
            if !all.contains(&variant) {
                all.push(variant);
            }
        }
    }
    all
}

//! The speeds and framings that a scan goes through.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::settings::{Endpoint, FRAMINGS, SerialPort};

/// A receiver needs only one stop bit, so 8N2 would find nothing that 8N1 does not.
const USUAL_FRAMINGS: usize = 3;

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
        let (name, _) = FRAMINGS.iter().find(|(_, it)| *it == (port.parity, port.stop_bits))?;
        Some(Self { baud: port.baud, framing: (*name).to_owned() })
    }
}

/// The link's own setting comes first. Only a serial port has others.
pub fn variants(own: &Endpoint, bauds: &[u32]) -> Vec<Endpoint> {
    let mut all = vec![own.clone()];
    let Endpoint::Serial(port) = own else { return all };
    for &baud in std::iter::once(&port.baud).chain(bauds) {
        for &(_, (parity, stop_bits)) in &FRAMINGS[..USUAL_FRAMINGS] {
            let variant = Endpoint::Serial(SerialPort { baud, parity, stop_bits, ..port.clone() });
            if !all.contains(&variant) {
                all.push(variant);
            }
        }
    }
    all
}

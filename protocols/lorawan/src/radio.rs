//! What a radio hears and sends.

use std::fmt;

use metergate_telemetry::Number;

use crate::Eui;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DataRate {
    Lora { spreading: u8, bandwidth_khz: u16 },
    Fsk { bits_per_second: u32 },
}

/// One frame as one radio heard it, with a good CRC.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packet {
    pub radio: Eui,
    /// That radio's microsecond counter at the end of the frame. It wraps every 72 minutes.
    pub tmst: u32,
    pub frequency_hz: u32,
    pub rate: DataRate,
    /// In dBm.
    pub rssi: Option<Number>,
    /// In dB.
    pub snr: Option<Number>,
    pub frame: Vec<u8>,
}

/// One frame to be sent when a radio's counter reaches `tmst`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transmission {
    pub tmst: u32,
    pub frequency_hz: u32,
    pub rate: DataRate,
    pub power_dbm: u8,
    pub frame: Vec<u8>,
}

impl Packet {
    /// What its radio's counter will show this much later.
    pub(crate) fn tmst_after(&self, seconds: u32) -> u32 {
        self.tmst.wrapping_add(seconds * 1_000_000)
    }
}

impl DataRate {
    pub const fn lora(spreading: u8, bandwidth_khz: u16) -> Self {
        Self::Lora { spreading, bandwidth_khz }
    }

    /// From text such as `SF7BW125`.
    pub(crate) fn parse_lora(text: &str) -> Option<Self> {
        let (spreading, bandwidth) = text.strip_prefix("SF")?.split_once("BW")?;
        Some(Self::lora(spreading.parse().ok()?, bandwidth.parse().ok()?))
    }
}

impl fmt::Display for DataRate {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lora { spreading, bandwidth_khz } => {
                write!(formatter, "SF{spreading}BW{bandwidth_khz}")
            }
            Self::Fsk { bits_per_second } => write!(formatter, "FSK {bits_per_second}"),
        }
    }
}

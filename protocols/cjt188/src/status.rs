//! The two status bytes. Only three of their bits are the standard's.

use metergate_text::{Text, text};

const VALVE_BITS: u16 = 0b011;
const BATTERY_LOW: u16 = 0b100;
/// What meters send for a byte that they do not keep.
const FILLER: u8 = 0xFF;

/// The first byte is the low one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status(pub u16);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Valve {
    Open,
    Closed,
    Fault,
}

impl Valve {
    pub fn name(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Closed => "closed",
            Self::Fault => "fault",
        }
    }

    pub fn text(self) -> Text {
        match self {
            Self::Open => text!("The valve is open", "阀门已开"),
            Self::Closed => text!("The valve is closed", "阀门已关"),
            Self::Fault => text!("The valve has a fault", "阀门异常"),
        }
    }
}

impl Status {
    /// It means nothing on a meter that has no valve. Sources disagree about the value 2.
    pub fn valve(self) -> Option<Valve> {
        match self.first_byte()? & VALVE_BITS {
            0 => Some(Valve::Open),
            1 => Some(Valve::Closed),
            3 => Some(Valve::Fault),
            _ => None,
        }
    }

    pub fn text(self, has_valve: bool) -> Text {
        let mut text = match self.first_byte().map(|it| it & BATTERY_LOW != 0) {
            Some(true) => text!("The battery is low", "电池欠压"),
            Some(false) => text!("The battery is good", "电池正常"),
            None => text!("The meter tells no status", "此表未提供状态"),
        };
        if has_valve {
            let unknown = text!("The valve's state is not known", "阀门状态未知");
            let valve = self.valve().map_or(unknown, Valve::text);
            text = text!("{valve}. {text}", "{valve}，{text}");
        }
        let kept = u16::from_le_bytes(self.0.to_le_bytes().map(|it| it * u8::from(it != FILLER)));
        let own = (3..16).filter(|bit| kept >> bit & 1 == 1).map(|bit| bit.to_string());
        match Vec::from_iter(own).join(", ") {
            bits if bits.is_empty() => text,
            bits => text!(
                "{text}. The maker's own bits {bits} are set",
                "{text}，厂商自定义的第 {bits} 位为 1"
            ),
        }
    }

    fn first_byte(self) -> Option<u16> {
        Some(self.0 & 0xFF).filter(|it| *it != u16::from(FILLER))
    }
}

//! What a frame of somebody else's making would do to a meter.

use metergate_telemetry::Control;
use metergate_text::{Text, text};

use crate::change::{FREEZE, RELAY, WRITE};
use crate::{Change, Frame};

/// A frame that may be passed on, with the entry of `control` that it needs besides.
pub struct Passthrough {
    pub change: Change,
    pub needs: Option<Control>,
}

impl Passthrough {
    /// At once or for a time.
    pub fn is_trip(&self) -> bool {
        self.change.control == RELAY && matches!(self.change.data.get(8), Some(0x1A | 0x1D | 0x1E))
    }

    /// The bytes must be exactly one request: a meter acts on any frame that it finds among them.
    pub fn parse(bytes: &[u8]) -> Result<Self, Text> {
        let bare = &bytes[bytes.iter().take_while(|byte| **byte == 0xFE).count()..];
        let (frame, length) = Frame::decode(bare).map_err(|error| {
            text!("it is not a DL/T 645 frame", "不是 DL/T 645 帧").because(error)
        })?;
        if length < bare.len() || (1..length).any(|at| Frame::decode(&bare[at..]).is_ok()) {
            return Err(text!(
                "it must be one frame, with nothing after or inside it",
                "只能是一帧，其后或其中不能有别的内容"
            ));
        } else if frame.control > 0x1F {
            return Err(text!("it is a reply, and not a request", "这是应答帧，不是请求帧"));
        }
        let forbidden = || {
            text!(
                "a frame that erases a meter, or sets its address, speed or password, is never sent",
                "清零，或修改电表地址、通信速率、密码的帧一律不下发"
            )
        };
        let needs = match (frame.control, &frame.data[..]) {
            // The first four are those of 1997.
            (0x0A | 0x0C | 0x0F | 0x10 | 0x15 | 0x17..=0x1B, _) => return Err(forbidden()),
            (RELAY, _) => Some(Control::Relay),
            (FREEZE, _) => Some(Control::Freeze),
            (0x08, _) => Some(Control::Clock),
            (WRITE, &[a, b, c, d, ..]) => match u32::from_le_bytes([a, b, c, d]) {
                // With the blocks that cover them.
                0x0400_0401
                | 0x0400_04FF
                | 0x0400_0700..=0x0400_07FF
                | 0x0400_0C00..=0x0400_0CFF
                | 0x0400_FF00..=0x0400_FFFF
                | 0x04FF_0000..=0x04FF_FFFF => {
                    return Err(forbidden());
                }
                0x0400_0101 | 0x0400_0102 | 0x0400_010C | 0x0400_01FF => Some(Control::Clock),
                0x0400_0106
                | 0x0400_0107
                | 0x0400_0200..=0x0400_02FF
                | 0x0400_0800..=0x0400_08FF
                | 0x0401_0000..=0x0403_FFFF => Some(Control::Tariff),
                // Ratios, settlement days and prices.
                0x0400_0306
                | 0x0400_0307
                | 0x0400_0B00..=0x0400_0BFF
                | 0x0405_0000..=0x0406_FFFF => Some(Control::Tariff),
                0x0400_1200..=0x0400_12FF => Some(Control::Freeze),
                // What the display shows.
                0x0400_0301..=0x0400_0305 | 0x0404_0000..=0x0404_FFFF => None,
                // Prepayment's limits and makers' own identifiers can all switch the relay.
                _ => Some(Control::Relay),
            },
            (0x04, &[low, high, ..]) => match u16::from_le_bytes([low, high]) {
                0xC032 | 0xC03F | 0xC0F0..=0xC0FF | 0xCFF0..=0xCFFF => return Err(forbidden()),
                0xC010..=0xC01F => Some(Control::Clock),
                0xC300..=0xC4FF => Some(Control::Tariff),
                _ => Some(Control::Relay),
            },
            // The reads of both editions. With data, 03 is a top-up or a refund.
            (0x01 | 0x02 | 0x11..=0x13, _) | (0x03, []) => None,
            _ => Some(Control::Relay),
        };
        Ok(Self { change: Change(frame), needs })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::Address;

    fn bytes(control: u8, data: &[u8]) -> Vec<u8> {
        Frame { address: Address([1, 0, 0, 0, 0, 0]), control, data: data.to_vec() }.encode()
    }

    #[test]
    fn a_frame_cannot_hide_another() {
        let erase = bytes(0x1A, &[2, 0, 0, 0, 0, 0, 0, 0]);
        let shifted = Vec::from_iter(erase.iter().map(|it| it.wrapping_sub(0x33)));
        for hiding in [bytes(0x11, &shifted), [bytes(0x11, &[0; 4]), erase].concat()] {
            assert!(
                Passthrough::parse(&hiding).is_err_and(|it| it.to_string().contains("one frame"))
            );
        }
    }

    proptest! {
        #![proptest_config(metergate_test_support::seeded(2000))]

        #[test]
        fn what_is_passed_is_sent_as_it_is_and_erases_nothing(control: u8, data in prop::collection::vec(any::<u8>(), 0..20)) {
            let given = bytes(control, &data);
            if let Ok(Passthrough { change, needs }) = Passthrough::parse(&given) {
                prop_assert_eq!(change.encode(), given);
                prop_assert!(![0x15, 0x17, 0x18, 0x19, 0x1A, 0x1B].contains(&(control & 0x1F)));
                prop_assert!(control & 0x1F != RELAY || needs == Some(Control::Relay));
            }
        }
    }
}

//! Blanks the passwords in frames that are to be shown or kept.

use std::ops::Range;

use crate::frame::{HEADER_LENGTH, OFFSET, SECOND_START_AT, START, checksum};

/// On the wire it reads as filler.
const BLANK: u8 = 0xFFu8.wrapping_add(OFFSET);
/// The three high bytes of the passwords' own identifiers, 04 00 0C xx, as they are on the wire.
const PASSWORD_ID: [u8; 3] = [0x0C + OFFSET, OFFSET, 0x04 + OFFSET];

/// In every frame among `bytes`, also one that is damaged or cut short. A valid one stays valid.
pub fn hide_passwords(bytes: &mut [u8]) {
    for at in 0..bytes.len() {
        let frame = &mut bytes[at..];
        let Some(header @ &[START, .., control, length]) = frame.first_chunk::<HEADER_LENGTH>()
        else {
            continue;
        };
        let (sum_at, data) = (HEADER_LENGTH + usize::from(length), &frame[HEADER_LENGTH..]);
        let secret = secret(control, data).filter(|_| header[SECOND_START_AT] == START);
        let Some(Range { start, end }) = secret else { continue };
        let was_valid = frame.get(sum_at).is_some_and(|sum| *sum == checksum(&frame[..sum_at]));
        let data = frame[HEADER_LENGTH..].iter_mut().take(end.min(length.into()));
        data.skip(start).for_each(|byte| *byte = BLANK);
        if was_valid {
            frame[sum_at] = checksum(&frame[..sum_at]);
        }
    }
}

impl crate::Frame {
    /// With its level.
    pub fn password(&self) -> Option<&[u8]> {
        let Range { start, end } = secret(self.control, &self.encode()[4 + HEADER_LENGTH..])?;
        self.data.get(start..end.min(self.data.len()))
    }
}

/// Where in its data a frame has a password.
fn secret(control: u8, data: &[u8]) -> Option<Range<usize>> {
    match control {
        // A write or a read of a password itself.
        0x14 | 0x91 if data.get(1..4) == Some(&PASSWORD_ID) => Some(4..usize::MAX),
        0x14 => Some(4..8),
        // Changing a password, and the replies that repeat the new one.
        0x0F | 0x8F | 0x18 | 0x98 => Some(0..usize::MAX),
        // Clearing, and the relay.
        0x19..=0x1C => Some(0..4),
        // A write of 1997.
        0x04 => Some(2..6),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Frame;

    #[test]
    fn no_part_of_a_password_is_left_and_the_frame_stays_valid() {
        let password = [0xA1, 0xA2, 0xA3, 0xA4];
        for (control, before) in [(0x14, &[1, 1, 0, 4][..]), (0x1C, &[]), (0x04, &[0x10, 0xC0])] {
            let data = [before, &password, &[7; 5]].concat();
            let bytes = Frame { address: "6816".parse().unwrap(), control, data }.encode();
            for length in 0..=bytes.len() {
                let mut shown = bytes[..length].to_vec();
                hide_passwords(&mut shown);
                assert!(password.iter().all(|it| !shown.contains(&it.wrapping_add(OFFSET))));
                let rest = shown.get(4..).and_then(|it| Frame::decode(it).ok());
                assert_eq!(
                    rest.is_some_and(|it| it.0.data.ends_with(&[7; 5])),
                    length == bytes.len()
                );
            }
        }
    }
}

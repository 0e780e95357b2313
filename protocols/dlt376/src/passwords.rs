//! Blanks the passwords in frames that are to be shown or kept: the meters' in an archive or in a
//! forwarded frame, and the terminal's own.

use crate::Identifier;
use crate::frame::{HEADER_LENGTH, START, decode_header};
use crate::{AddressWidth, Afn, Frame, Sequence};

const BLANK: u8 = 0xEE;
const ARCHIVE: u16 = 10;

/// In every frame among `bytes`, also one that is damaged or cut short. A valid one stays valid.
pub fn hide_passwords(bytes: &mut [u8], width: AddressWidth) {
    let mut at = 0;
    while at < bytes.len() {
        let rest = &mut bytes[at..];
        match Frame::decode(rest, width) {
            Ok((frame, length)) => {
                rest[..length].copy_from_slice(&frame.without_passwords().encode());
                at += length;
            }
            Err(_) => {
                hide_in_damaged(rest, width);
                at += 1;
            }
        }
    }
    metergate_dlt645::hide_passwords(bytes);
}

impl Frame {
    /// Parameters that are not understood may be an archive, so they are blanked too.
    pub fn without_passwords(&self) -> Self {
        let mut frame = self.clone();
        if holds_parameters(self.control.is_uplink(), self.afn) {
            let decoded = self.units();
            if decoded.undecoded.is_some() || decoded.units.iter().any(|it| it.item == ARCHIVE) {
                blank_parameters(&mut frame.data, self.sequence);
            }
        }
        metergate_dlt645::hide_passwords(&mut frame.data);
        // A terminal that is asked to switch a meter itself is given the meter's password.
        let switches = Identifier::single(0, 10).0;
        if self.afn == Afn::FORWARD && !self.control.is_uplink() && self.data.starts_with(&switches)
        {
            blank_parameters(&mut frame.data, self.sequence);
        }
        frame.password = self.password.map(|it| if it == [0; 16] { it } else { [BLANK; 16] });
        frame
    }
}

fn hide_in_damaged(bytes: &mut [u8], width: AddressWidth) -> Option<()> {
    let &[START, .., START] = bytes.first_chunk::<HEADER_LENGTH>()? else { return None };
    // The control byte, the region, the number and the master come before the AFN.
    let afn_at = HEADER_LENGTH + 4 + width as usize;
    let (&[afn, sequence], is_uplink) =
        (bytes.get(afn_at..)?.first_chunk()?, bytes[HEADER_LENGTH] & 0x80 != 0);
    // Its length may be what is damaged, so this goes on up to the next frame.
    let is_next = |at: &usize| decode_header(&bytes[*at..]).is_ok();
    let end = (afn_at + 2..bytes.len()).find(is_next).unwrap_or(bytes.len());
    holds_parameters(is_uplink, Afn(afn))
        .then(|| blank_parameters(&mut bytes[afn_at + 2..end], Sequence(sequence)))
}

fn holds_parameters(is_uplink: bool, afn: Afn) -> bool {
    afn == Afn::SET_PARAMETERS || (is_uplink && afn == Afn::PARAMETERS)
}

/// The identifier stays. A later frame of a reply may have none.
fn blank_parameters(data: &mut [u8], sequence: Sequence) {
    data.iter_mut().skip(if sequence.is_first() { 4 } else { 0 }).for_each(|byte| *byte = BLANK);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::uplink;

    #[test]
    fn an_archive_shows_no_password_however_it_is_damaged() {
        let entry = [&[1, 0, 1, 0, 0x62, 30, 1, 1, 0, 0, 0, 0][..], b"secret", &[0; 9]].concat();
        for more in [&[][..], &[1]] {
            let data = [&[0, 0, 2, 1, 1, 0], &entry[..], more].concat();
            let whole = uplink(Afn::PARAMETERS, data).encode();
            let cut = (0..=whole.len()).map(|length| whole[..length].to_vec());
            let flipped = [1, 3, 15, 20, whole.len() - 2].map(|at| {
                let mut bytes = whole.clone();
                bytes[at] ^= 0x10;
                bytes
            });
            for mut bytes in cut.chain(flipped) {
                let was_valid = Frame::decode(&bytes, AddressWidth::Two).is_ok();
                hide_passwords(&mut bytes, AddressWidth::Two);
                assert!(!bytes.windows(2).any(|it| it == b"se" || it == b"et"), "{bytes:02X?}");
                assert!(!was_valid || Frame::decode(&bytes, AddressWidth::Two).is_ok());
            }
        }
    }
}

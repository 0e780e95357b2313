//! Blanks the passwords in frames that are to be shown or kept. It goes by what stands before a password,
//! so that it also works on a frame that is damaged or cut short.

use crate::Control;
use crate::apdu::CONNECT;
use crate::frame::{SCRAMBLE, checksum, payload_range};

const BLANK: u8 = 0xFF;
/// In a CONNECT, where the mechanism stands. Mechanism 1 is a password.
const MECHANISM_AT: usize = 39;

/// In every frame among `bytes`. A valid one stays valid.
pub fn hide_passwords(bytes: &mut [u8]) {
    in_each_frame(bytes, |_, payload| hide_passwords_in_message(payload));
}

/// For a terminal's bytes, whose archive may lie in a frame with a damaged header, or be cut anywhere into
/// fragments. A fragment's data is therefore blanked whole.
pub fn hide_passwords_of_a_terminal(bytes: &mut [u8]) {
    in_each_frame(bytes, |control, payload| match control.is_fragment() {
        true => payload.iter_mut().skip(2).for_each(|byte| *byte = BLANK),
        false => hide_passwords_in_message(payload),
    });
    hide_passwords_in_message(bytes);
}

fn in_each_frame(bytes: &mut [u8], hide: impl Fn(Control, &mut [u8])) {
    let mut at = 0;
    while at < bytes.len() {
        let frame = &mut bytes[at..];
        at += 1;
        let Ok(range) = payload_range(frame) else { continue };
        let (sum_at, end) = (range.end, range.end.min(frame.len()));
        let sum = |frame: &[u8]| checksum(&frame[..end]).to_le_bytes();
        let was_valid = frame.get(sum_at..sum_at + 2).is_some_and(|it| *it == sum(frame));
        let control = Control(frame[3]);
        let added = if control.is_scrambled() { SCRAMBLE } else { 0 };
        let payload = &mut frame[range.start..end];
        payload.iter_mut().for_each(|byte| *byte = byte.wrapping_sub(added));
        hide(control, payload);
        payload.iter_mut().for_each(|byte| *byte = byte.wrapping_add(added));
        if was_valid {
            let sum = sum(frame);
            frame[sum_at..sum_at + 2].copy_from_slice(&sum);
            at += sum_at;
        }
    }
}

pub fn hide_passwords_in_message(bytes: &mut [u8]) {
    if bytes.first() == Some(&CONNECT) && bytes.get(MECHANISM_AT) == Some(&1) {
        blank(&mut bytes[MECHANISM_AT + 1..]);
    }
    for at in 0..bytes.len() {
        match &mut bytes[at..] {
            // In the archive it follows the meter's port, and in a close the relay and the order.
            [0x51, 0xF2, _, _, _, 0x09, password @ ..]
            | [0x51, 0xF2, 0x05, _, _, 0x16, _, 0x0A | 0x09, password @ ..] => blank(password),
            _ => {}
        }
    }
}

/// `bytes` begin with the password's length.
fn blank(bytes: &mut [u8]) {
    let head = match bytes.first() {
        Some(long @ 0x81..=0x82) => 1 + usize::from(long - 0x80),
        _ => 1,
    };
    let length = bytes.get(head - 1).copied().unwrap_or_default();
    bytes.iter_mut().skip(head).take(length.into()).for_each(|byte| *byte = BLANK);
}

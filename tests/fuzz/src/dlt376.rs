#![no_main]

use metergate_dlt376::{AddressWidth, ConfirmStyle, Deframer, Frame};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((choice, body)) = bytes.split_first() else { return };
    let width = if choice & 4 == 0 { AddressWidth::Two } else { AddressWidth::Four };
    // The bytes as a stream, and then as the body of a frame, whose checksum chance never meets.
    let [low, high] = ((body.len() as u16) << 2 | u16::from(choice & 3)).to_le_bytes();
    let sum = body.iter().fold(0u8, |sum, byte| sum.wrapping_add(*byte));
    let framed = [&[0x68, low, high, low, high, 0x68], body, &[sum, 0x16]].concat();
    let mut deframer = Deframer::new(width);
    for piece in [body, &framed] {
        deframer.push(piece);
        deframer.skip_to_hidden_frame();
        while let Some(frame) = deframer.next_frame() {
            examine(&frame);
        }
    }
});

fn examine(frame: &Frame) {
    assert_eq!(Frame::decode(&frame.encode(), frame.width).unwrap().0, *frame);
    frame.confirm(ConfirmStyle::ByIdentifier).encode();
    let _ = (frame.counters(), frame.answers(frame, 0), frame.verdict_on(frame));
    let decoded = frame.units();
    assert!(decoded.undecoded.is_none_or(|undecoded| frame.data.ends_with(&undecoded.bytes)));
    for mut unit in decoded.units {
        let _ = (unit.frozen(), unit.forwarded(), unit.name_tariff_periods(1));
    }
}

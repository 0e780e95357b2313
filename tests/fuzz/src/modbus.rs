#![no_main]

use metergate_modbus::{Dialect, Frame, Framing, Query, ReplyScanner};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = (Frame::decode(bytes), Frame::decode_ascii(bytes));
    let Some((&[choice, unit, function, high, low, count], line)) = bytes.split_first_chunk()
    else {
        return;
    };
    let is_set = |bit: u8| choice >> bit & 1 == 1;
    let framing = [Framing::Rtu, Framing::Ascii, Framing::Tcp][usize::from(choice >> 4) % 3];
    let dialect = Dialect { framing, ignores_transaction: is_set(1), ignores_unit: is_set(2) };
    let (address, register_bytes) = (u16::from_be_bytes([high, low]), 2 << u8::from(is_set(3)));
    let query = Query { unit, function, address, data: vec![0, count], register_bytes };
    let Some(mut scanner) = ReplyScanner::new(&query, dialect, 0, is_set(0)) else { return };
    for piece in line.chunks(usize::from(choice) + 1) {
        if let Some(pdu) = scanner.push_among(piece, [b"", b"Q"]) {
            assert_eq!(pdu[0] & 0x7F, function & 0x7F);
        }
    }
});

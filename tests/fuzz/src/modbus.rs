#![no_main]

use metergate_modbus::{Frame, ReplyScanner};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = Frame::decode(bytes);
    let Some((&[choice, ref request @ ..], line)) = bytes.split_first_chunk::<9>() else { return };
    let Some(mut scanner) = ReplyScanner::new(request, choice & 1 == 1) else { return };
    for piece in line.chunks(usize::from(choice) + 1) {
        if let Some(reply) = scanner.push(piece) {
            assert_eq!(Frame::decode(reply).unwrap().unit, request[0]);
        }
    }
});

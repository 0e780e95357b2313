#![no_main]

use metergate_cjt188::{Address, ByteOrder, DataId, Dialect, Frame, Read, ReplyScanner, Station};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&control, data)) = bytes.split_first() else { return };
    let (type_code, address) = (0x10, Address::ANY);
    let to = Station { type_code, address, order: ByteOrder::LowFirst, wake_up_bytes: 4 };
    let request = Read::new(to, DataId::CURRENT, 0);
    let mut scanner = ReplyScanner::new(&request, control % 2 == 0);
    let mut found = data.chunks(usize::from(control) + 1).filter_map(|piece| scanner.push(piece));
    assert!(found.all(|reply| reply.is_reply()));

    let data = data.iter().copied().take(255).collect();
    let frame = Frame { type_code, address, control, data };
    assert_eq!(Frame::decode(&frame.encode(0)).unwrap().0, frame);
    for unit_first in [false, true] {
        let readout = Dialect { unit_first, ..Dialect::default() }.read(&frame);
        readout.ok().and_then(|it| it.status).map(|status| status.text(true));
    }
});

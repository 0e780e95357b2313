#![no_main]

use metergate_dlt645::{Address, Frame, Layout, Message, ReplyScanner, tariff};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&control, data)) = bytes.split_first() else { return };
    let address = Address([0xAA; 6]);
    let request = metergate_dlt645::Read::new(address, "00010000".parse().unwrap(), 0);
    let mut scanner = ReplyScanner::new(&request);
    let mut found = data.chunks(usize::from(control) + 1).filter_map(|piece| scanner.push(piece));
    assert!(found.all(|reply| reply.is_reply()));

    let frame = Frame { address, control, data: data.iter().copied().take(255).collect() };
    assert_eq!(Frame::decode(&frame.encode()[4..]).unwrap().0, frame);
    if let Message::Reply { id, value, .. } = frame.message()
        && let Some(Ok(values)) = Layout::of(id).map(|layout| layout.decode(value))
    {
        tariff::periods(tariff::entries(&values, 14));
    }
});

#![no_main]

use metergate_dlt698::objects::{self, Scalers};
use metergate_dlt698::{Apdu, Body, Deframer, Frame, Joiner, Read, Results, terminal};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // The bytes as a stream, and then as a message, since chance never meets a frame's checksums.
    let (mut deframer, mut joiner) = (Deframer::default(), Joiner::default());
    deframer.push(bytes);
    let frames = Vec::from_iter(std::iter::from_fn(|| deframer.next_frame()));
    for frame in frames.into_iter().chain(deframer.hidden_frames()) {
        assert_eq!(Frame::decode(&frame.encode()).unwrap().0, frame);
        joiner.take(&frame);
    }
    metergate_dlt698::hide_passwords_of_a_terminal(&mut bytes.to_vec());
    let apdu = Apdu::decode(bytes);
    Read::Values(vec![objects::CLOCK]).request(0, None).is_answered_by(bytes, &apdu);
    if let Ok(apdu) = apdu {
        examine(&apdu.follow_on);
        if let Body::Got(results) | Body::Report(results) = &apdu.body {
            metergate_dlt698::confirm_report(&apdu, results);
            examine(results);
        }
    }
});

fn examine(results: &Results) {
    let scalers = Scalers::default();
    for (oad, data) in results.values.iter().filter_map(|it| Some((it.0, it.1.as_ref().ok()?))) {
        let _ = (objects::values(oad, data, &scalers), data.to_string());
    }
    results.records.iter().for_each(|record| record.sorted_rows(&scalers).for_each(drop));
    let _ = (terminal::archive(results), terminal::collected_columns(results));
    results.write(&mut Vec::new());
}

#![no_main]

mod tree;

use std::time::Instant;

use metergate_lorawan::*;

const ENTRY: tree::Grammar = tree::Grammar {
    names: "rssi lsnr rssic rsig size powe",
    scalars: r#"null -120 7.5 -1e30000 1e-30000 99999999999999999999999999999999999999 "x""#,
    separator: ':',
};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(frame) = Frame::decode(bytes) {
        assert_eq!(frame.encode(), bytes);
        let _ = (frame.fields(), Frame::recognise(bytes));
    }
    if let Ok(datagram) = Datagram::decode(bytes) {
        Datagram::decode(&datagram.encode()).unwrap();
    }

    let choices = &mut bytes.iter().copied();
    let text = format!(
        r#"{{"rxpk":[{{"stat":1,"tmst":4294967295,"data":"","freq":{},"datr":{},{}}}]}}"#,
        tree::pick("486.3 470 868.1 903.9 914.2 0 -1 1e30000 1e-30000", choices),
        tree::pick(r#""SF7BW125" "SF12BW125" "SF8BW500" "SF255BW0" "SF0BW125" 50000"#, choices),
        ENTRY.members(choices, 0),
    );
    let push = Datagram::decode(&[&[2, 0, 0, 0], &[0; 8][..], text.as_bytes()].concat());
    if let Ok(Datagram { message: Message::PushData { mut packets, .. }, .. }) = push
        && let Some(packet) = packets.pop()
    {
        serve(packet, tree::pick("CN470 EU868 US915", choices).parse().unwrap(), choices.collect());
    }
});

/// The bytes as a frame, which cannot be genuine, and then inside a frame that is.
fn serve(packet: Packet, region: Region, bytes: Vec<u8>) {
    let (nwk_s_key, app_s_key) = (Key::new([1; 16]), Key::new([2; 16]));
    let credentials =
        Credentials::Abp { dev_addr: DevAddr(0), nwk_s_key, app_s_key, allow_counter_reset: true };
    let device = Device { dev_eui: Eui(0), credentials };
    let (mut sensor, plan) = (Sensor::new(device.clone()), Plan::new(region, None).unwrap());
    let at = Instant::now();
    let receive = |state: &State, frame: &[u8]| {
        let packet = Packet { frame: frame.to_vec(), ..packet.clone() };
        let reception = Reception { packet, can_reply: true, radios: 1, at };
        device.receive(state, &plan, &reception, Some(1_790_000_000_000))
    };
    assert!(receive(&State::default(), &bytes).is_err());

    let Some((&port, payload)) = bytes.split_first() else { return };
    let Some(frame) = sensor.uplink(port, payload, true) else { return };
    let downlink = Downlink { id: "", port, payload, is_confirmed: true, has_more: false };
    let step = receive(&State::default(), &frame).unwrap().finish(Some(downlink));
    if let Some(transmission) = step.reply.and_then(|mut reply| reply.take_window(at)) {
        sensor.receive(&transmission.frame).unwrap();
    }
    assert_eq!(receive(&step.state, &frame).unwrap().event, Event::Retransmission);
}

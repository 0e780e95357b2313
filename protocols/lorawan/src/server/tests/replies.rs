use std::time::Duration;

use super::*;
use crate::frame::ADR_ACK_REQ;
use crate::server::device::MAX_REPEATED_ACKS;

fn delivery(step: &Step) -> Option<Delivery> {
    uplink(step).receipt.map(|receipt| receipt.delivery)
}

#[test]
fn rx2_follows_a_refused_or_missed_rx1_across_the_wrap() {
    let mut bench = Bench::abp(false);
    let at = bench.reception.at;
    let reply = bench.speak(command(b"x")).reply.unwrap();
    let place = |it: Transmission| (it.tmst, it.frequency_hz);
    let mut refused = reply.clone();
    assert_eq!(refused.take_window(at).map(place), Some((532_704, 506_700_000)));
    assert_eq!(refused.take_window(at).map(place), Some((1_532_704, 505_300_000)));
    assert_eq!(refused.take_window(at), None);
    let after = |ms| reply.clone().take_window(at + Duration::from_millis(ms)).map(place);
    assert_eq!((after(950), after(1950)), (Some((1_532_704, 505_300_000)), None));

    let mut accept = Bench::joined().join(2).unwrap().reply.unwrap();
    assert_eq!(accept.take_window(at).unwrap().tmst, TMST.wrapping_add(5_000_000));
    assert_eq!(accept.take_window(at).unwrap().tmst, TMST.wrapping_add(6_000_000));
}

#[test]
fn a_retransmission_is_acknowledged_a_few_times() {
    let mut bench = Bench::joined();
    let frame = bench.sensor.uplink(2, b"data", true).unwrap();
    let acks = (0..10).filter(|_| {
        let step = bench.offer(&frame, None).unwrap();
        matches!(bench.hear(step), Some(Heard::Downlink { acknowledges: true, port: None, .. }))
    });
    assert_eq!(acks.count(), 1 + usize::from(MAX_REPEATED_ACKS));
    assert_eq!(bench.offer(&frame, command(b"x")).unwrap().left_out, Some(LeftOut::NotAnUplink));
}

#[test]
fn a_receipt_says_only_what_is_known() {
    let mut bench = Bench::joined();
    let step = bench.speak(command(b"on"));
    assert_eq!(bench.state.awaited.as_deref(), Some("cmd"));
    let heard = bench.hear(step);
    assert!(
        matches!(heard, Some(Heard::Downlink { port: Some(5), payload, .. }) if payload == b"on")
    );
    assert_eq!(delivery(&bench.speak(command(b"unheard"))), Some(Delivery::Acknowledged));

    let step = bench.speak(command(b"heard"));
    assert_eq!(delivery(&step), Some(Delivery::Missed));
    bench.hear(step).unwrap();
    let _lost = bench.sensor.uplink(2, b"data", false);
    assert_eq!(delivery(&bench.speak(command(b"x"))), Some(Delivery::Unknown));

    let step = bench.join(2).unwrap();
    bench.hear(step).unwrap();
    assert_eq!(delivery(&bench.speak(None)), Some(Delivery::Unknown));
    assert_eq!(delivery(&bench.speak(None)), None);
}

#[test]
fn a_downlink_goes_only_where_it_fits() {
    let mut bench = Bench::abp(false);
    let at = bench.reception.at;
    let step = bench.speak(command(&[0; 116]));
    assert_eq!((step.left_out, step.reply), (Some(LeftOut::TooLong(115)), None));
    assert_eq!(bench.state.awaited.as_deref(), None);

    let asking = crafted(1, |it| it.options = vec![0x02]);
    let mut reply = bench.offer(&asking, command(&[0; 115])).unwrap().reply.unwrap();
    assert_eq!(reply.take_window(at).unwrap().frame.len(), 13 + 115);
    assert_eq!(reply.take_window(at), None, "RX2 allows 51");

    bench.state.session.as_mut().unwrap().next_down = u32::MAX;
    let step = bench.offer(&crafted(2, |it| it.is_confirmed = true), command(b"x")).unwrap();
    assert_eq!((step.left_out, step.reply), (Some(LeftOut::CountersExhausted), None));
    bench.reception.can_reply = false;
    let step = bench.offer(&crafted(3, |_| {}), command(b"x")).unwrap();
    assert_eq!(step.left_out, Some(LeftOut::NoWindow));
}

#[test]
fn mac_commands_are_answered_up_to_the_first_unknown() {
    let mut bench = Bench::abp(false);
    let answers = |bench: &mut Bench, frame: Vec<u8>| {
        let step = bench.offer(&frame, None).unwrap();
        let port = uplink(&step).port;
        match bench.hear(step) {
            Some(Heard::Downlink { mac_commands, .. }) => (port, Some(hex::encode(mac_commands))),
            _ => (port, None),
        }
    };
    let with = |counter, options: &[u8]| crafted(counter, |it| it.options = options.to_vec());
    // 7.5 dB is 20 above the floor of SF9. The GPS time is 1474035218 s and a half.
    let both = Some("0214020d12fedb5780".into());
    assert_eq!(answers(&mut bench, with(0, &[6, 2, 2, 0x0D, 2, 2])), (Some(1), both));
    assert_eq!(answers(&mut bench, with(1, &[0x80, 2])), (Some(1), None));
    bench.unix_ms = None;
    assert_eq!(answers(&mut bench, with(2, &[0x0D])), (Some(1), None));
    let demanding = crafted(3, |it| it.flags = ADR_ACK_REQ);
    assert_eq!(answers(&mut bench, demanding), (Some(1), Some(String::new())));
    let on_port_0 = DataFrame { port: Some(0), ..DataFrame::new(true, DevAddr(7)) };
    let on_port_0 = on_port_0.seal(&abp_keys(), 4, &[2]);
    assert_eq!(answers(&mut bench, on_port_0), (None, Some("021402".into())));
}

#[test]
fn a_join_accept_repeats_the_regions_rx2_rate() {
    let mut bench = Bench::joined();
    bench.plan = Plan::new(Region::Us915, Some("8-15,65")).unwrap();
    bench.reception.packet.frequency_hz = 903_900_000;
    let sent = bench.join(2).unwrap().reply.unwrap().take_window(bench.reception.at).unwrap();
    let accept = crate::join::JoinAccept::open(&sent.frame[1..], &Key::new([3; 16])).unwrap();
    assert_eq!((accept.dl_settings, accept.cf_list), (8, bench.plan.cf_list()));
    assert!(accept.dev_addr.0 < 0x0200_0000);
}

use std::collections::HashSet;

use proptest::prelude::*;

use super::*;

#[test]
fn a_replay_is_refused_and_the_next_uplink_is_not() {
    let mut bench = Bench::joined();
    let frames = [b"a", b"b", b"c"].map(|it| bench.sensor.uplink(2, it, false).unwrap());
    let first = bench.accept(&frames[0]).unwrap();
    assert_eq!((first.counter, first.starts_session, &first.payload[..]), (0, true, &b"a"[..]));
    bench.accept(&frames[1]).unwrap();
    assert_eq!(bench.accept(&frames[0]), Err(Refusal::Replay));
    assert_eq!(bench.join(1).unwrap_err(), Refusal::Replay);
    let again = bench.offer(&frames[1], None).unwrap();
    assert_eq!((again.event, again.reply), (Event::Retransmission, None));
    assert_eq!(bench.accept(&frames[2]).unwrap().counter, 2);
    assert_eq!(bench.accept(&crafted(0, |_| {})), Err(Refusal::NotOurs));
}

#[test]
fn the_old_session_lasts_until_the_new_one_is_used() {
    let mut bench = Bench::joined();
    let _ = bench.speak(None);
    let _lost = bench.join(2).unwrap();
    assert!(!uplink(&bench.speak(None)).starts_session);
    let old = bench.sensor.uplink(2, b"old", false).unwrap();
    let step = bench.join(3).unwrap();
    bench.hear(step).unwrap();
    assert!(uplink(&bench.speak(None)).starts_session);
    assert_eq!(bench.accept(&old), Err(Refusal::Forged));
}

#[test]
fn join_nonces_rise_after_a_wipe_and_the_state_stays_small() {
    let mut bench = Bench::joined();
    let before = bench.state.last_join_nonce;
    (bench.state, bench.unix_ms) = (State::default(), Some(NOW_MS + 60_000));
    let _ = bench.join(1).unwrap();
    assert!(bench.state.last_join_nonce > before);
    for dev_nonce in 60_000..60_300 {
        let _ = bench.join(dev_nonce).unwrap();
    }
    assert!(serde_json::to_vec(&bench.state).unwrap().len() < 2000);
    bench.state.forget_nonces();
    assert!(bench.join(60_299).is_ok());
    bench.state.last_join_nonce = 0xFF_FFFF;
    assert_eq!(bench.join(5).unwrap_err(), Refusal::JoinsExhausted);
}

#[test]
fn counters_carry_past_16_bits_and_never_wrap() {
    let mut bench = Bench::abp(false);
    for (counter, missed) in [(65_534, 0), (65_536, 1), (130_000, 64_463), (131_073, 1072)] {
        let uplink = bench.accept(&crafted(counter, |_| {})).unwrap();
        assert_eq!((uplink.counter, uplink.missed), (counter, missed));
    }
    for old in [0, 130_000] {
        assert_eq!(bench.accept(&crafted(old, |_| {})), Err(Refusal::Replay));
    }
    bench.state.session.as_mut().unwrap().last_up = u32::MAX;
    assert_eq!(bench.accept(&crafted(0, |_| {})), Err(Refusal::Replay));
}

#[test]
fn a_counter_reset_needs_leave_and_does_not_reset_the_downlinks() {
    let mut strict = Bench::abp(false);
    strict.accept(&crafted(0, |_| {})).unwrap();
    assert_eq!(strict.accept(&crafted(0, |it| it.port = Some(9))), Err(Refusal::Replay));

    let mut bench = Bench::abp(true);
    bench.accept(&crafted(500, |it| it.is_confirmed = true)).unwrap();
    assert_eq!(bench.accept(&crafted(400, |_| {})), Err(Refusal::Replay));
    let step = bench.speak(command(b"x"));
    assert!(uplink(&step).starts_session);
    assert!(matches!(bench.hear(step), Some(Heard::Downlink { counter: 1, .. })));
}

#[test]
fn new_credentials_start_afresh_and_are_never_shown() {
    let mut old = Bench::joined();
    let _ = old.speak(None);
    let mut new = Bench::new(Credentials::Otaa { app_key: Key::new([171; 16]) });
    new.state = old.state;
    assert!(new.join(1).is_ok());
    assert!(!format!("{:?}", new.device).contains("171"));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, ..metergate_test_support::seeded(256) })]

    #[test]
    fn no_changed_bit_is_accepted(bit: prop::sample::Index, is_join: bool) {
        let mut bench = Bench::joined();
        let sensor = &mut bench.sensor;
        let frame = if is_join { sensor.join_request(9) } else { sensor.uplink(2, b"data", true) };
        let mut frame = frame.unwrap();
        let bit = bit.index(frame.len() * 8);
        frame[bit / 8] ^= 1 << (bit % 8);
        prop_assert!(bench.offer(&frame, None).is_err());
    }

    #[test]
    fn no_uplink_or_downlink_counter_comes_twice(
        moves in prop::collection::vec((0..4, any::<bool>(), any::<prop::sample::Index>()), 1..30),
    ) {
        let mut bench = Bench::abp(false);
        let mut sent = vec![bench.sensor.uplink(2, b"data", true).unwrap()];
        let (mut ups, mut downs) = (HashSet::new(), HashSet::new());
        for (kind, flag, index) in moves {
            if kind < 2 {
                sent.push(bench.sensor.uplink(2, b"data", flag).unwrap());
            }
            let frame = if kind % 2 == 0 { sent.last().unwrap() } else { index.get(&sent) };
            let Ok(step) = bench.offer(frame, command(b"x").filter(|_| !flag)) else { continue };
            if let Event::Uplink(uplink) = &step.event {
                prop_assert!(ups.insert(uplink.counter));
            }
            if step.reply.is_some() {
                let Some(Heard::Downlink { counter, .. }) = bench.hear(step) else { panic!() };
                prop_assert!(downs.insert(counter));
            }
        }
    }
}

use proptest::prelude::*;

use super::*;

const FRAMINGS: [Framing; 3] = [Framing::Rtu, Framing::Ascii, Framing::Tcp];
const RTU: Dialect = Dialect::strict(Framing::Rtu);
const TCP: Dialect = Dialect::strict(Framing::Tcp);
const TRANSACTION: u16 = 0x1234;
const PDU: [u8; 6] = [0x04, 0x04, 0x43, 0x66, 0x33, 0x34];

fn query(function: u8, address: u16, data: &[u8]) -> Query {
    Query { unit: 1, function, address, data: data.into(), register_bytes: REGISTER_BYTES }
}

fn read() -> Query {
    query(4, 0, &[0, 2])
}

fn scanner(query: &Query, dialect: Dialect) -> ReplyScanner<'_> {
    ReplyScanner::new(query, dialect, TRANSACTION, false).unwrap()
}

fn scan(query: &Query, framing: Framing, echo: bool, line: &[u8], chunk: usize) -> Option<Vec<u8>> {
    let mut scanner =
        ReplyScanner::new(query, Dialect::strict(framing), TRANSACTION, echo).unwrap();
    line.chunks(chunk).find_map(|bytes| scanner.push(bytes))
}

fn sealed(framing: Framing, pdu: &[u8]) -> Vec<u8> {
    framing.seal(TRANSACTION, 1, pdu)
}

#[test]
fn each_framing_wraps_a_request() {
    let [rtu, ascii, tcp] = FRAMINGS.map(|it| sealed(it, &read().pdu()));
    assert_eq!(rtu, [1, 4, 0, 0, 0, 2, 0x71, 0xCB]);
    assert_eq!(ascii, b":010400000002F9\r\n");
    assert_eq!(tcp, [0x12, 0x34, 0, 0, 0, 6, 1, 4, 0, 0, 0, 2]);
}

#[test]
fn an_exception_is_a_reply() {
    for framing in FRAMINGS {
        assert_eq!(
            scan(&read(), framing, false, &sealed(framing, &[0x84, 2]), 1).unwrap(),
            [0x84, 2]
        );
    }
}

#[test]
fn frames_that_are_not_the_reply_are_passed_over() {
    for framing in FRAMINGS {
        let forged = sealed(framing, &[4, 4, 9, 9, 9, 9]);
        for other in [
            framing.seal(TRANSACTION, 2, &[4, 4, 1, 2, 3, 4]),
            sealed(framing, &[3, 4, 1, 2, 3, 4]),
            sealed(framing, &[4, 2, 1, 2]),
            framing.seal(1, 2, &[&[3, forged.len() as u8 + 2, 0], &forged[..], &[0]].concat()),
        ] {
            let chunk = if framing == Framing::Rtu { 64 } else { 1 };
            assert_eq!(scan(&read(), framing, false, &other, chunk), None);
            let both = [other, sealed(framing, &PDU)].concat();
            assert_eq!(scan(&read(), framing, false, &both, chunk).unwrap(), PDU);
        }
    }
}

#[test]
fn each_relaxed_check_lets_only_its_own_fault_pass() {
    let query = read();
    for (transaction, unit) in [(TRANSACTION, 1), (0, 1), (TRANSACTION, 9), (0, 9)] {
        for ignored in 0..4 {
            let (ignores_transaction, ignores_unit) = (ignored & 1 != 0, ignored & 2 != 0);
            let mut scanner = scanner(&query, Dialect { ignores_transaction, ignores_unit, ..TCP });
            let left = Mismatch {
                transaction: transaction == 0 && !ignores_transaction,
                unit: (unit == 9 && !ignores_unit).then_some(9),
                register_bytes: None,
            };
            let is_taken = scanner.push(&Framing::Tcp.seal(transaction, unit, &PDU)).is_some();
            assert_eq!(is_taken, left == Mismatch::default());
            assert_eq!(scanner.mismatch(), (!is_taken).then_some(left));
        }
    }
}

#[test]
fn a_reply_of_twice_the_length_fits_only_wide_registers() {
    let (narrow, reply) = (query(4, 0, &[0, 1]), sealed(Framing::Rtu, &PDU));
    let mut refusing = scanner(&narrow, RTU);
    assert_eq!(refusing.push(&reply), None);
    assert!(refusing.diagnosis().unwrap().to_string().contains("register_bytes = 4"));
    let wide = Query { register_bytes: WIDE_REGISTER_BYTES, ..narrow.clone() };
    assert_eq!(scanner(&wide, RTU).push(&reply).unwrap(), PDU);
}

#[test]
fn a_short_datagram_is_not_filled_up_from_the_next() {
    let (query, reply) = (read(), sealed(Framing::Tcp, &PDU));
    let mut scanner = scanner(&query, TCP);
    assert_eq!(scanner.push_datagram(&reply[..10]), None);
    assert_eq!(scanner.push_datagram(&reply).unwrap(), PDU);
}

#[test]
fn a_heartbeat_within_a_tcp_frame_never_becomes_a_value() {
    let (query, reply) = (read(), sealed(Framing::Tcp, &PDU));
    for at in 0..=reply.len() {
        let line = [&reply[..at], b"Q", &reply[at..]].concat();
        let found = scanner(&query, TCP).push_among(&line, [b"", b"Q"]);
        assert_eq!(found, [0, reply.len()].contains(&at).then(|| PDU.to_vec()), "{at}");
    }
}

#[test]
fn no_echo_is_ever_taken_for_a_reply() {
    for framing in FRAMINGS {
        for offset in 0x0200..0x0400u16 {
            for query in [query(3, offset, &[0, 1]), query(1, offset, &[0, 20])] {
                let request = sealed(framing, &query.pdu());
                assert_eq!(scan(&query, framing, false, &request, 1), None);
                assert_eq!(scan(&query, framing, true, &request, 1), None);
            }
        }
    }
}

#[test]
fn a_declared_echo_must_come_first() {
    let query = read();
    let mut scanner = ReplyScanner::new(&query, RTU, 0, true).unwrap();
    assert_eq!(scanner.push(&sealed(Framing::Rtu, &PDU)), None);
    assert!(scanner.diagnosis().unwrap().to_string().contains("echo"));
}

#[test]
fn a_write_is_answered_by_what_follows_its_echo() {
    for framing in FRAMINGS {
        let single = query(6, 16, &[0, 215]);
        let frame = sealed(framing, &single.pdu());
        assert_eq!(scan(&single, framing, false, &frame, 1).unwrap(), single.pdu());
        assert_eq!(scan(&single, framing, true, &frame, 1), None);
        assert_eq!(scan(&single, framing, true, &frame.repeat(2), 1).unwrap(), single.pdu());
        let (several, reply) = (query(16, 4, &[0, 1, 2, 0, 9]), [16, 0, 4, 0, 1]);
        let echo = sealed(framing, &several.pdu());
        assert_eq!(scan(&several, framing, false, &echo, 1), None);
        let both = [echo, sealed(framing, &reply)].concat();
        assert_eq!(scan(&several, framing, false, &both, 1).unwrap(), reply);
    }
}

proptest! {
    #![proptest_config(metergate_test_support::seeded(256))]

    #[test]
    fn the_reply_is_found_behind_noise_and_echo(
        framing in prop::sample::select(&FRAMINGS),
        noise in prop::collection::vec(any::<u8>(), 0..1500),
        echoed: bool,
        declared: bool,
        chunk in 16usize..300,
    ) {
        let echo = if echoed { sealed(framing, &read().pdu()) } else { Vec::new() };
        let line = [noise, echo, sealed(framing, &PDU)].concat();
        let found = scan(&read(), framing, echoed && declared, &line, chunk);
        prop_assert_eq!(found, Some(PDU.to_vec()));
    }

    #[test]
    fn a_damaged_reply_gives_no_other_value(
        framing in prop::sample::select(&FRAMINGS[..2]),
        at: prop::sample::Index,
        flip in 1u8..,
    ) {
        let mut reply = sealed(framing, &PDU);
        let at = at.index(reply.len());
        reply[at] ^= flip;
        // A hex digit in the other case is no damage.
        let is_sound = framing == Framing::Ascii && reply.eq_ignore_ascii_case(&sealed(framing, &PDU));
        prop_assert_eq!(scan(&read(), framing, false, &reply, 1), is_sound.then(|| PDU.to_vec()));
    }
}

use jiff::civil::datetime;
use metergate_telemetry::RelayOrder;
use proptest::prelude::*;

use crate::objects::{self, Scalers};
use crate::*;

const ENERGY: Oad = Oad(0x0010_0200);

fn bytes(most: usize) -> impl Strategy<Value = Vec<u8>> {
    // Small numbers are tags and counts, and lead the parser further than chance would.
    prop::collection::vec(
        prop_oneof![3 => 0u8..7, 1 => 0x50u8..0x61, 1 => Just(0x68), 2 => any::<u8>()],
        0..most,
    )
}

fn address() -> impl Strategy<Value = Address> {
    prop::collection::vec(any::<u8>(), 1..=16).prop_map(|it| Address::new(&it).unwrap())
}

fn frame() -> impl Strategy<Value = Frame> {
    (any::<[u8; 3]>(), address(), bytes(300)).prop_map(
        |([control, flags, client], address, payload)| Frame {
            control: Control(control),
            server: Server::from_flags(flags, address),
            client,
            payload,
        },
    )
}

fn data() -> impl Strategy<Value = Data> {
    let leaf = prop_oneof![
        Just(Data::Null),
        any::<bool>().prop_map(Data::Bool),
        any::<i32>().prop_map(|it| Data::Integer(Data::I32, it.into())),
        any::<u64>().prop_map(|it| Data::Integer(0x15, it.into())),
        any::<i16>().prop_map(|it| Data::Integer(Data::I16, it.into())),
        any::<[u8; 2]>().prop_map(|it| Data::Bits(13, it.into())),
        bytes(300).prop_map(Data::Octets),
        address().prop_map(|it| Data::Address(Some(it))),
        address().prop_map(|it| Data::Meters(Meters::Addresses(vec![it]))),
        (1i16..9999, 1i8..29, 0i8..60).prop_map(|(year, day, second)| Data::Time(Some(datetime(
            year, 2, day, 23, 5, second, 0
        )))),
        any::<u32>().prop_map(|it| Data::Column(Column::Record(Oad(it), vec![ENERGY]))),
    ];
    leaf.prop_recursive(4, 24, 5, |inner| {
        let items = || prop::collection::vec(inner.clone(), 0..5);
        prop_oneof![items().prop_map(Data::Array), items().prop_map(Data::Structure)]
    })
}

fn reply(choice: u8, number: u8, results: &Results) -> Vec<u8> {
    let mut bytes = vec![0x85, choice, number];
    results.write(&mut bytes);
    [bytes, vec![0, 0]].concat()
}

fn one_value(oad: Oad, data: Data) -> Results {
    Results { values: vec![(oad, Ok(data))], records: Vec::new() }
}

fn examine(bytes: &[u8]) {
    hide_passwords_in_message(&mut bytes.to_vec());
    if let Ok(Apdu { body: Body::Got(it) | Body::Report(it), .. }) = Apdu::decode(bytes) {
        let _ = (terminal::archive(&it), terminal::collected_columns(&it));
        it.records.iter().for_each(|it| it.sorted_rows(&Scalers::default()).for_each(drop));
    }
}

proptest! {
    #![proptest_config(metergate_test_support::seeded(256))]

    #[test]
    fn a_frame_is_found_behind_any_bytes_in_any_split(noise in bytes(600), frame in frame(), chunk in 1usize..200) {
        let (mut deframer, mut joiner, mut found) = (Deframer::default(), Joiner::default(), Vec::new());
        let mut stream = [noise, frame.encode()].concat();
        for piece in stream.chunks(chunk) {
            deframer.push(piece);
            found.extend(std::iter::from_fn(|| deframer.next_frame()));
        }
        found.extend(deframer.hidden_frames());
        prop_assert_eq!(found.last(), Some(&frame));
        joiner.take(&frame);
        hide_passwords(&mut stream);
    }

    #[test]
    fn no_message_panics(service in 0u8..0x11, choice in 0u8..8, rest in bytes(80)) {
        for service in [service, service | 0x80] {
            examine(&[&[service, choice, 1][..], &rest].concat());
        }
    }

    #[test]
    fn a_reply_decodes_to_what_was_encoded_and_not_when_cut(data in data(), at in any::<prop::sample::Index>(), flip in 1u8..) {
        let columns = vec![Column::Plain(ENERGY), Column::Record(Store::Day.oad(), vec![Store::TIME, ENERGY])];
        let record = Record { oad: terminal::COLLECTED, columns, rows: Ok(vec![vec![data.clone(); 2]]) };
        for (choice, results) in [(1, one_value(ENERGY, data)), (3, Results { values: Vec::new(), records: vec![record] })] {
            let mut bytes = reply(choice, 7, &results);
            prop_assert_eq!(Apdu::decode(&bytes).unwrap().body, Body::Got(results));
            let at = at.index(bytes.len());
            prop_assert!(Apdu::decode(&bytes[..at]).is_err());
            bytes[at] ^= flip;
            examine(&bytes);
        }
    }

    #[test]
    fn a_request_decodes_to_what_was_asked(value in data(), meter in address(), number in 0u8..64, random in any::<Option<[u8; 16]>>()) {
        let query = Query { oad: ENERGY, rows: Rows::Equal(Store::TIME, value), columns: Vec::new() };
        let (proxy, oads) = (Proxy { meter, seconds: 9 }, vec![ENERGY, objects::CLOCK]);
        for (read, body) in [
            (Read::Values(oads.clone()), Body::Get(oads.clone())),
            (Read::Records(query.clone()), Body::GetRecords(vec![query])),
            (Read::BlockAfter { block: 300, number }, Body::GetBlockAfter(300)),
            (Read::Proxied(proxy, oads.clone()), Body::Proxy(vec![(Some(meter), Body::Get(oads))])),
        ] {
            let apdu = Apdu::decode(&read.request(number, random).bytes).unwrap();
            prop_assert_eq!((apdu.number(), apdu.wrapper.is_some(), apdu.body), (number, random.is_some(), body));
        }
        let mut trip = Change::relay(RelayOrder::Trip, true);
        (trip.proxy, trip.time_tag) = (Some(proxy), Some(TimeTag { sent: None, validity: Interval::seconds(5) }));
        prop_assert_eq!(Apdu::decode(&trip.request(number).bytes).unwrap().time_tag, trip.time_tag);
    }
}

#[test]
fn nesting_past_the_limit_is_refused_in_every_type_that_nests() {
    let selector = [0x5A, 1, 0, 0, 0, 0];
    for level in [&[1, 1][..], &[2, 1], &[0x58, 0, 0], &selector, &[0x5C, 5, 1, 0, 0]] {
        let problem = |depth: usize| {
            let bytes =
                [&[0x85, 1, 0, 0, 0x10, 2, 0, 1], &level.repeat(depth)[..], &[0; 3]].concat();
            Apdu::decode(&bytes).err().map(|it| it.problem)
        };
        let problems = [MAX_DEPTH.into(), usize::from(MAX_DEPTH) + 1, 5000].map(problem);
        assert_eq!(problems, [None, Some(Problem::TooDeep), Some(Problem::TooDeep)], "{level:?}");
    }
}

#[test]
fn a_count_or_a_length_cannot_ask_for_unbounded_work() {
    let rows_of_no_columns = [0x85, 3, 0, 0x50, 4, 2, 0, 0, 1, 0x84, 0xFF, 0xFF, 0xFF, 0xFF, 0, 0];
    assert_eq!(Apdu::decode(&rows_of_no_columns).unwrap_err().problem, Problem::Count);
    for size in [1, 16_000] {
        let (mut joiner, server) = (Joiner::default(), Server::broadcast());
        let is_too_long = |number: u16| {
            let head = if number == 0 { 0 } else { 0xC000 | number };
            let payload = [&head.to_le_bytes()[..], &vec![0; size]].concat();
            joiner.take(&Frame { control: Control(0xE3), server, client: 0, payload })
                == Joined::TooLong
        };
        assert_eq!((0..1000).position(is_too_long), Some(if size == 1 { 256 } else { 2 }));
    }
}

#[test]
fn a_reply_must_have_the_number_and_the_objects_of_its_request() {
    let request = Read::Values(vec![ENERGY]).request(5, None);
    let answers = |bytes: &[u8]| request.is_answered_by(bytes, &Apdu::decode(bytes));
    assert!(answers(&reply(1, 5 | 0x40, &one_value(ENERGY, Data::Null))));
    assert!(answers(&[0xEE, 5, 2, 0, 0]) && answers(&[0x85, 1, 5, 0, 0x10, 2, 0, 1, 0x7F]));
    assert!(!answers(&reply(1, 4, &one_value(ENERGY, Data::Null))));
    assert!(!answers(&reply(1, 5, &one_value(objects::CLOCK, Data::Null))));
    assert!(!answers(&[0xEE, 4, 2, 0, 0]) && !answers(&request.bytes));
}

#[test]
fn filler_and_strange_shapes_give_no_value() {
    let values = |oad, data| objects::values(Oad(oad), &data, &Scalers::default());
    let number = |it| Data::Integer(Data::U32, it);
    assert_eq!(values(0x0010_0201, number(0xFFFF_FFFF)).unwrap()[0].1, None);
    assert_eq!(values(0x0010_0201, Data::Array(vec![number(1)])), None);
    assert_eq!(values(0x0010_2200, number(1)), None);
    assert_eq!(values(0x2000_0200, Data::Array(vec![number(1); 4])), None);
}

#[test]
fn a_fragment_is_joined_only_to_the_one_before_it_from_the_same_sender() {
    let fragment = |address: &str, control, head: u16| Frame {
        control: Control(control),
        server: Server::single(address.parse().unwrap()),
        client: 0,
        payload: [&head.to_le_bytes()[..], &[control]].concat(),
    };
    let mut joiner = Joiner::default();
    joiner.take(&fragment("1", 0xE3, 7));
    for other in
        [fragment("2", 0xE3, 0x4008), fragment("1", 0xA3, 0x4008), fragment("1", 0xE3, 0x4009)]
    {
        assert_eq!(joiner.take(&other), Joined::Nothing);
    }
    assert_eq!(joiner.take(&fragment("1", 0xE3, 0x4008)), Joined::Whole(vec![0xE3; 2]));
}

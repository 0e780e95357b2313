use metergate_dlt645::bcd;
use metergate_telemetry::Number;
use proptest::prelude::*;

use crate::frame::LONGEST_FRAME;
use crate::units::{Dimension, convert};
use crate::*;

fn request(address: &str, id: DataId, serial: u8) -> Read {
    let (address, order) = (address.parse().unwrap(), ByteOrder::LowFirst);
    Read::new(Station { type_code: 0x10, address, order, wake_up_bytes: 4 }, id, serial)
}

fn reply(to: &Frame, value: &[u8]) -> Frame {
    Frame { control: to.control | 0x80, data: [&to.data, value].concat(), ..*to }
}

/// The values that it gives, and its doubts.
fn read(dialect: Dialect, id: DataId, value: &str) -> (String, String) {
    let value = hex::decode(value.replace(' ', "")).unwrap();
    let readout = dialect.read(&reply(&request("1", id, 0), &value)).unwrap();
    let values = readout.values.iter().filter(|it| it.0 != "status_word");
    let values = values.filter_map(|(name, it)| Some(format!("{name}={}", it.as_ref()?)));
    (Vec::from_iter(values).join(" "), readout.doubts.iter().map(ToString::to_string).collect())
}

fn water(dialect: Dialect, volumes: &str) -> (String, String) {
    read(dialect, DataId::CURRENT, &format!("{volumes} 00000000000000 0000"))
}

#[test]
fn an_address_has_fourteen_hex_digits_and_no_wildcard() {
    assert_eq!("1234567890abcd".parse(), Ok(Address([0xCD, 0xAB, 0x90, 0x78, 0x56, 0x34, 0x12])));
    assert_eq!("161".parse::<Address>().unwrap().to_string(), "00000000000161");
    for text in ["", "AAAAAAAAAAAAAA", "AA12345678", "123456789012345", "一"] {
        assert_eq!(text.parse::<Address>(), Err(AddressError), "{text}");
    }
}

#[test]
fn each_unit_code_has_its_factor_and_its_dimension() {
    use Dimension::{Energy, Flow, Power, Volume};
    let converted =
        |code, dimension| convert(Number::new(1234, -2), code, dimension).map(|it| it.to_string());
    for (code, dimension, expected) in [
        (0x01, Energy, "0.000003427778"),
        (0x02, Energy, "0.01234"),
        (0x05, Energy, "12.34"),
        (0x08, Energy, "12340"),
        (0x0A, Energy, "1234000"),
        (0x0B, Energy, "0.003427778"),
        (0x0E, Energy, "3.427778"),
        (0x11, Energy, "3427.778"),
        (0x13, Energy, "342777.778"),
        (0x14, Power, "0.01234"),
        (0x1A, Power, "12340"),
        (0x29, Volume, "0.01234"),
        (0x2B, Volume, "1.234"),
        (0x2C, Volume, "12.34"),
        (0x32, Flow, "0.01234"),
        (0x35, Flow, "12.34"),
    ] {
        let all = [Energy, Power, Volume, Flow].into_iter().filter_map(|it| converted(code, it));
        assert_eq!(converted(code, dimension).as_deref(), Some(expected), "{code:02X}");
        assert_eq!(all.count(), 1, "{code:02X}");
    }
}

#[test]
fn a_field_that_cannot_be_trusted_is_left_out_alone_with_its_reason() {
    let usual = Dialect::default();
    for (volume, reason) in [
        ("50340100 00", "unit code 00"),
        ("50340100 05", "unit code 05"),
        ("5A340100 2C", "5A340100 is no reading"),
        ("FFFFFFFF 2C", "no reading"),
        ("99999999 2C", "no reading"),
    ] {
        let (values, doubts) = water(usual, &format!("{volume} 00010000 2C"));
        assert_eq!(values, "settlement_volume=1.00", "{volume}");
        assert!(doubts.contains(reason), "{doubts}");
    }
    for unkept in ["00000000 00", "FFFFFFFF FF"] {
        let found = water(usual, &format!("50340100 2C {unkept}"));
        assert_eq!(found, ("volume=134.50".to_owned(), String::new()));
    }
    let in_litres = Dialect { volume_unit: Some(0x29), ..usual };
    assert_eq!(water(in_litres, "50340100 2C FFFFFFFF FF").0, "volume=0.13450");
    assert_eq!(read(usual, DataId::CURRENT, "50340100 29 0000").0, "");
    assert_eq!(read(usual, DataId::CURRENT, "50340100 2C 0000").0, "volume=134.50");
}

#[test]
fn unit_codes_on_the_other_side_give_no_quantity_even_where_one_would_parse() {
    // Read the usual way, the first two fields would be 12345.05 kWh.
    let heat = "05 45230105 05 45230105 17 00000000 35 00000000 2C 00010000";
    let value = format!("{heat} 005000 004000 010000 00000000000000 0000");
    let (values, doubts) = read(Dialect::default(), DataId::CURRENT, &value);
    assert_eq!(values, "supply_temperature=50.00 return_temperature=40.00 operating_hours=1");
    assert!(doubts.contains("unit_first = true"), "{doubts}");
    let dialect = Dialect { unit_first: true, ..Dialect::default() };
    assert!(read(dialect, DataId::CURRENT, &value).0.contains(" heat_energy=50123.45 "));
}

#[test]
fn a_settlement_is_a_volume_or_an_energy_by_its_unit() {
    let month = |value| read(Dialect::default(), DataId::settlement(12).unwrap(), value).0;
    assert_eq!(month("50340100 2C"), "settled_12_volume=134.50");
    assert_eq!(month("50340100 08"), "settled_12_heat_energy=134500");
    assert_eq!(month("50340100 17"), "");
    assert_eq!([0, 1, 13].map(DataId::settlement), [None, Some(DataId(0xD120)), None]);
}

#[test]
fn encrypted_vendors_and_unknown_replies_give_nothing() {
    let asked = request("1", DataId::CURRENT, 0);
    let sound = reply(&asked, &[0; 19]);
    for (frame, reason) in [
        (Frame { control: 0x89, ..sound.clone() }, "encrypted"),
        (Frame { control: 0xA1, ..sound }, "control code A1"),
        (reply(&asked, &[0; 20]), "23 data bytes"),
    ] {
        assert!(frame.answers(&asked));
        assert!(Dialect::default().read(&frame).unwrap_err().to_string().contains(reason));
    }
}

#[test]
fn a_reply_must_match_address_function_identifier_and_serial() {
    let asked = request("6816", DataId::CURRENT, 7);
    let finds = |frame: &Frame| ReplyScanner::new(&asked, true).push(&frame.encode(0)).is_some();
    let with = |control, data: &[u8]| Frame { control, data: data.to_vec(), ..*asked };
    assert!(finds(&Frame { type_code: 0x25, ..with(0x81, &[0x90, 0x1F, 7]) }));
    assert!(finds(&with(0xC1, &[7, 0, 0])) && finds(&with(0xC1, &[0x1F, 0x90, 7])));
    for other in [
        Frame::clone(&asked),
        reply(&request("6817", DataId::CURRENT, 7), &[]),
        reply(&request("6816", DataId(0xD120), 7), &[]),
        with(0x81, &[0x1F, 0x90, 6]),
        with(0xC1, &[6, 0, 7]),
        with(0xC4, &[7, 0, 0]),
    ] {
        assert!(!finds(&other), "{other:?}");
    }
}

#[test]
fn the_status_is_put_into_words_and_filler_is_no_alarm() {
    let words = |word, has_valve| Status(word).text(has_valve).to_string();
    assert_eq!(words(0xFF05, true), "The valve is closed. The battery is low");
    assert_eq!(words(0x010B, false), "The battery is good. The maker's own bits 3, 8 are set");
    assert_eq!([2, 3, 0xFF].map(|it| Status(it).valve()), [None, Some(Valve::Fault), None]);
}

proptest! {
    #![proptest_config(metergate_test_support::seeded(256))]

    #[test]
    fn the_reply_is_found_behind_an_echo_and_noise_in_a_bounded_window(
        noise in prop::collection::vec(prop_oneof![Just(0x68u8), any::<u8>()], 0..700),
        value in prop::collection::vec(any::<u8>(), 0..=252),
        chunk in 1usize..300,
    ) {
        let asked = request("6816", DataId::CURRENT, 0x68);
        let answer = reply(&asked, &value);
        let stream = [asked.bytes(), noise, answer.encode(13)].concat();
        let mut scanner = ReplyScanner::new(&asked, true);
        prop_assert_eq!(stream.chunks(chunk).find_map(|bytes| scanner.push(bytes)), Some(answer));
        prop_assert!(scanner.window.len() <= LONGEST_FRAME);
    }

    #[test]
    fn a_changed_byte_never_gives_a_frame(at in 0usize..21, flip in 1u8..) {
        let mut bytes = reply(&request("6816", DataId::CURRENT, 0), &[1, 2, 3, 4, 5]).encode(0);
        bytes[at] ^= flip;
        prop_assert!(Frame::decode(&bytes).is_err());
    }

    #[test]
    fn any_bytes_of_a_known_length_are_read_and_a_missing_volume_has_a_reason(
        bytes in prop::collection::vec(prop_oneof![0u8..0x38, any::<u8>()], 43),
        length in prop::sample::select(&[6usize, 7, 19, 43][..]),
        unit_first: bool,
    ) {
        let frame = reply(&request("1", DataId::CURRENT, 0), &bytes[..length]);
        let readout = Dialect { unit_first, ..Dialect::default() }.read(&frame).unwrap();
        let volume = readout.values.iter().find(|it| it.0 == "volume").unwrap();
        prop_assert!(volume.1.is_some() || !readout.doubts.is_empty());
        prop_assert_eq!(readout.status.unwrap().0.to_le_bytes(), &bytes[length - 2..length]);
    }

    #[test]
    fn a_register_in_joules_can_be_had_back_exactly(digits in 0u64..99_999_999, code in 0x0Bu8..=0x13) {
        let value = hex::encode(bcd::encode(digits, 4)) + &format!("{code:02X}");
        let (found, _) = read(Dialect::default(), DataId(0xD120), &value);
        let kwh: Number = found.split_once('=').unwrap().1.parse().unwrap();
        let joules = kwh.checked_mul(Number::integer(3_600_000)).unwrap();
        let last_digit = Number::new(1, i16::from(code - 0x0B) + 1);
        prop_assert_eq!(joules.rounded_quotient(last_digit), Some(digits.into()));
    }
}

use proptest::prelude::*;

use super::{decoded, written};
use crate::Profile;

fn profile(uplink: &str) -> Profile {
    Profile::parse(&format!("uplinks = [{{ {uplink} }}]")).unwrap()
}

#[test]
fn the_words_of_modbus_points_mean_the_same() {
    for (keys, payload, expected) in [
        ("type = 'sm16'", "81F4 0000", "-500"),
        ("type = 'mod10k32', order = 'CDAB'", "162E 04D2", "12345678"),
        ("type = 'u16', scale_register = { at = 2 }, scale = 2", "A122 FE00", "825.00"),
        ("scale = 0.5, min = 0, max = 100", "C8 000000", "100.0"),
    ] {
        let profile = profile(&format!("length = 4, points = [{{ name = 'p', at = 0, {keys} }}]"));
        assert_eq!(decoded(&profile, None, payload), format!(r#"{{"p":{expected}}}"#));
    }
    for (keys, cause) in [
        ("max = 100", "255 is above its `max` of 100"),
        ("type = 'mod10k32'", "more than 9999"),
        ("scale_register = { at = 1 }", "holds -128"),
    ] {
        let profile = profile(&format!("length = 4, points = [{{ name = 'p', at = 0, {keys} }}]"));
        let decoded = profile.decode(None, &[0xFF, 0x80, 0, 0]).unwrap();
        assert!(
            decoded.readings.is_empty() && decoded.left_out.unwrap().to_string().contains(cause)
        );
    }
}

#[test]
fn a_date_is_read_in_its_own_order_or_refused() {
    let read = |keys: &str, payload: &str| {
        let uplink =
            format!("length = 8, time = {{ at = 1, {keys} }}, points = [{{ name = 'p', at = 0 }}]");
        let profile = Profile::parse(&format!("uplinks = [{{ {uplink} }}]"));
        profile.map_or_else(|it| it.to_string(), |it| decoded(&it, None, &format!("01{payload}")))
    };
    for (keys, payload, expected) in [
        ("type = 'bcd48'", "261130235859 00", "2026-11-30T23:58:59"),
        ("type = 'bcd56', order = 'little'", "595823 3011 2620", "2026-11-30T23:58:59"),
        ("format = 'mmhh??DDMMYY'", "5823 07 301126 00", "2026-11-30T23:58:00"),
        ("format = 'YYYYMMDD', type = 'u32'", "07EA0B1E 000000", "2026-11-30T00:00:00"),
        ("type = 'bcd48'", "261131000000 00", "no valid time"),
        ("type = 'bcd48'", "000101000500 00", "no valid time"),
        ("type = 'bcd48'", "FFFFFFFFFFFF 00", "no valid time"),
        ("type = 'bcd32'", "", "have a `format`"),
        ("format = 'YYMMDDmm'", "", "`format` must"),
        ("format = 'YYMMDDhhMM'", "", "`format` must"),
        ("format = 'Y年MMDD'", "", "`format` must"),
        ("format = 'YYMMDD', type = 'u32'", "", "bcd24 or u24"),
        ("format = 'YYYYMMDDhhmmss??'", "", "reaches past"),
    ] {
        let found = read(keys, payload);
        assert!(found.contains(expected), "{keys}: {found}");
    }
}

/// The check values of the catalogue of CRC algorithms, for the text 123456789.
const CHECKS: [(&str, &str); 8] = [
    ("sum8", "DD"),
    ("sum16", "01DD"),
    ("xor8", "31"),
    ("crc16-modbus", "374B"),
    ("crc16-xmodem", "31C3"),
    ("crc16-ccitt-false", "29B1"),
    ("crc16-kermit", "2189"),
    ("crc16-x25", "906E"),
];

proptest! {
    #![proptest_config(metergate_test_support::seeded(128))]

    #[test]
    fn a_frame_with_one_wrong_bit_gives_no_value(
        (name, check) in prop::sample::select(&CHECKS),
        (at, bit) in (1usize..11, 0u8..8),
    ) {
        let profile = Profile::parse(&format!(
            "uplinks = [{{ length = 10, checksum = {{ type = '{name}', from = 1, after = 1 }}, points = [{{ name = 'p', at = 9 }}] }}]
            writes = [{{ name = 'p', prefix = '683132333435363738', checksum = {{ type = '{name}', from = 1 }}, suffix = '16' }}]"
        )).unwrap();
        let frame = format!("68313233343536373839{check}16");
        prop_assert_eq!(decoded(&profile, None, &frame), r#"{"p":57}"#);
        prop_assert_eq!(&written(&profile, "p", "57"), &frame);
        let mut damaged = hex::decode(frame).unwrap();
        damaged[at] ^= 1u8 << bit;
        prop_assert!(decoded(&profile, None, &hex::encode(damaged)).starts_with("the checksum is"));
    }
}

use metergate_telemetry::{Number, Value};
use proptest::prelude::*;

use super::{decoded, written};
use crate::Profile;

fn one_point(length: usize, keys: &str) -> String {
    format!("[[uplinks]]\nlength = {length}\npoints = [\n{{ name = 'x', at = 0, {keys} }}]\n")
}

/// Its fenced blocks of one language.
fn from_manual(fence: &str) -> Vec<String> {
    let manual = std::fs::read_to_string("../../docs/reference/payloads.md").unwrap();
    let blocks = manual.split("```").filter_map(|block| block.strip_prefix(fence));
    blocks.map(|block| block.trim().to_owned()).collect()
}

#[test]
fn the_manuals_examples_do_what_it_says_also_from_a_windows_editor() {
    let (files, results) = (from_manual("toml"), from_manual("text"));
    assert_eq!((files.len(), results.len()), (3, 3));
    for (file, results) in files.iter().zip(results) {
        let profile = Profile::parse(file).unwrap();
        let from_windows = format!("\u{FEFF}{}", file.replace('\n', "\r\n"));
        assert_eq!(Profile::parse(&from_windows).as_ref(), Ok(&profile));
        for line in results.lines() {
            let (payload, values) = line.split_once(" gives ").unwrap();
            assert_eq!(decoded(&profile, None, payload), values);
        }
    }
    let meter = Profile::parse(&files[0]).unwrap();
    assert_eq!(meter.read().map(|it| (it.port, it.is_repeatable)), Some((Some(10), true)));
    assert_eq!(written(&meter, "report_interval", "3600"), "A2003C");
    assert_eq!(written(&meter, "report_interval", "90"), "goes in steps of 60");
    assert_eq!(written(&meter, "report_interval", "1e30000"), "takes 60 to 86400");
    assert_eq!(written(&meter, "report_interval", "\"60\""), "takes a number");
    assert_eq!(written(&meter, "valve_open", "true"), "A301");
    assert!(!meter.write("valve_open", &Value::Bool(true)).unwrap().is_repeatable);
}

#[test]
fn each_encoding_gives_its_exact_value() {
    for (keys, payload, expected) in [
        ("type = 'u32', order = 'CDAB'", "03040102", "16909060"),
        ("type = 'u32', order = 'BADC'", "02010403", "16909060"),
        ("type = 'u64'", "ffffffffffffffff", "18446744073709551615"),
        ("type = 'i64'", "8000000000000000", "-9223372036854775808"),
        ("type = 'i16', bits = '4-15'", "ffe7", "-2"),
        ("type = 's16', scale = 0.10", "8019", "-2.50"),
        ("type = 'bcd32', order = 'little', scale = 1e-4", "00799200", "92.7900"),
        ("type = 'sbcd16'", "9234", "-1234"),
        ("type = 'f32'", "43663333", "230.2"),
        ("scale = 0.123456789012345678, offset = '-40'", "01", "-39.876543210987654322"),
        ("type = 'bool', bits = '7'", "7f", "false"),
        ("type = 'bcd16'", "12e4", ""),
        ("type = 'f32'", "7fc00000", ""),
        ("type = 'f32', no_value = -9999", "c61c3c00", ""),
        ("type = 'i16', no_value = [-32768]", "8000", ""),
        ("type = 'bcd16', no_value = 9999", "9999", ""),
    ] {
        let profile = Profile::parse(&one_point(payload.len() / 2, keys)).unwrap();
        let found = decoded(&profile, None, payload);
        assert_eq!(found.trim_start_matches("{\"x\":").trim_end_matches('}'), expected, "{keys}");
    }
}

#[test]
fn a_fault_is_named_with_its_line() {
    let items = |items: &str| format!("[[uplinks]]\nitems = [\n{items}]");
    let write = |keys: &str| format!("{}[[writes]]\nname = 'y'\n{keys}", one_point(1, "unit = ''"));
    for (file, expected) in [
        (String::new(), "line 1: missing key `uplinks`"),
        (one_point(1, "scael = 1"), "line 4: unknown key `scael`"),
        (one_point(1, "type = 'u12'"), "line 4: `type` must be"),
        (one_point(1, "type = 'u16'"), "line 4: it reaches past the `length` of 1"),
        (one_point(1, "bits = '8'"), "line 4: `bits` must be"),
        (one_point(1, "scale = 0.0"), "line 4: `scale` would make"),
        (one_point(1, "scale = nan"), "line 4: `scale` must be a decimal"),
        (one_point(1, "no_value = '0x7FFF'"), "line 4: `no_value` takes"),
        (one_point(2, "type = 'i16', no_value = 0x8000"), "line 4: `no_value` takes"),
        (one_point(3, "type = 'u24', order = 'CDAB'"), "line 4: with an odd number"),
        (one_point(1, "when = [{ at = 1, is = 0 }]"), "line 4: it reaches past"),
        (one_point(1, "unit = '' },\n{ name = 'x', at = 0"), "line 5: an earlier point"),
        (one_point(0, "unit = ''"), "line 1: it needs `length` or `items`"),
        (one_point(1, "unit = ''") + "repeat = true", "line 1: records that `repeat`"),
        (one_point(1, "unit = ''") + "time = { at = 0 }", "line 1: its time reaches past"),
        (items("{ tag = '1' }"), "line 3: `tag` must be"),
        (items("{ tag = '01' }"), "line 3: it needs `points`"),
        (items("{ tag = '??', stop = true },\n{ tag = '0102', length = 1 }"), "line 4: an earlier"),
        (items("{ tag = '01', points = [{ name = '{channel}', at = 0 }] }"), "line 3: the only"),
        (write("max = 256"), "line 5: `min` and `max` must be in that order, and from 0 to 255"),
        (write("port = 0"), "line 5: `port` must be"),
        (write("[[writes]]\nname = 'y'"), "line 7: an earlier write"),
    ] {
        let error = Profile::parse(&file).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{file}\n{error}");
    }
}

proptest! {
    #![proptest_config(metergate_test_support::seeded(256))]

    #[test]
    fn whatever_is_written_decodes_to_the_same_value(
        family in prop::sample::select(&["u", "i", "s", "bcd", "sbcd"][..]),
        order in prop::sample::select(&["big", "little", "CDAB", "BADC"][..]),
        size in prop::sample::select(&[1, 2, 4, 6, 8][..]),
        raw: i64, shift in 0..64,
    ) {
        let keys = format!("type = '{family}{}', order = '{order}', scale = -0.25", size * 8);
        let file = format!("writes = [{{ name = 'x', {keys} }}]\n{}", one_point(size, &keys));
        let profile = Profile::parse(&file).unwrap();
        let value = Value::Number(Number::new(i128::from(raw >> shift) * 25, -2));
        match profile.write("x", &value) {
            Ok(downlink) => {
                let decoded = profile.decode(None, &downlink.payload).unwrap();
                prop_assert_eq!(&decoded.readings[0].values.0[0].1, &value);
            }
            Err(error) => prop_assert!(error.to_string().contains(" to "), "{}", error),
        }
    }
}

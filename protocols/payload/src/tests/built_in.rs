use std::sync::LazyLock;

use proptest::prelude::*;

use super::{decoded, written};
use crate::Profile;

fn check(name: &str, port: u8, cases: &[(&str, &str)]) -> Profile {
    let profile = Profile::built_in(name).unwrap();
    for (payload, expected) in cases {
        assert_eq!(decoded(&profile, Some(port), payload), *expected, "{payload}");
    }
    profile
}

#[test]
fn milesight_keeps_stored_readings_apart() {
    let cases = [
        (
            "0367 9cff 20ce 9e744663 1001 5d 00 0468 65",
            r#"{"temperature":-10.0,"humidity":50.5} 1665561758000:{"temperature":27.2,"humidity":46.5}"#,
        ),
        ("ff0bff ff0101 ff166136c40091605408 ff090300 ff0a0101 ff0f00", ""),
        ("017564 fe03b004", r#"{"battery_percent":100}"#),
        ("017564 20ce 00000000 1001 5d 00", "the stored reading at byte 3 has no valid time"),
        ("017564 0367 34", "the item at byte 3 is cut short"),
        ("017564 03", "the item at byte 3 is cut short"),
        ("017564 017563", "battery_percent comes twice, with different values"),
        ("", "the profile has no layout for 0 bytes"),
    ];
    let profile = check("milesight-em300-th", 1, &cases);
    assert_eq!(profile.decode(None, &[0xFE, 3, 0xB0, 4]).unwrap().unread, 4);
    assert_eq!(written(&profile, "report_interval", "1200"), "FF03B004");
    assert_eq!(written(&profile, "report_interval", "65536"), "takes 1 to 65535");
    assert_eq!(written(&profile, "temperature", "1"), "is not among the profile's writes");
}

#[test]
fn lht65_gives_no_value_that_it_cannot_be_sure_of() {
    let own = r#"{"battery_voltage":3.062,"battery_status":3,"temperature":28.29,"humidity":88.6"#;
    let (alone, counted) = (format!("{own}}}"), format!(r#"{own},"ext_count":65537}}"#));
    let refused = "the payload meets the `when` of no layout in the profile";
    let cases = [
        ("cbf6 0b0d 0376 01 7fff 7fff", &alone[..]),
        ("cbf6 0b0d 0376 85 0000 7fff", &alone),
        ("cbf6 0b0d 0376 08 0001 0001", &counted),
        ("cbf6 0b0d 0376 02 fc18 7fff", &format!(r#"{own},"ext_temperature":-10.00}}"#)),
        (
            "cbf6 0b0d 0376 0b 0834 01f4",
            &format!(r#"{own},"ext_temperature":21.00,"ext_humidity":50.0}}"#),
        ),
        (
            "0834 0b0d c376 0a 6553f100",
            r#"{"battery_status":3,"temperature":28.29,"humidity":88.6,"ext_temperature":21.00}"#,
        ),
        (
            "0add 0b0d c376 09 61cd 4edd",
            r#"{"battery_status":3,"temperature":28.29,"humidity":88.6,"ext_temperature":27.81}"#,
        ),
        ("0add 0b0d 0376 41 61cd 4edd", refused),
        ("0add 0b0d 0376 81 61cd 4edd", refused),
        ("cbf6 0b0d 0376 0f 0000 0000", refused),
        ("cbf6 0b0d 0376 01 7fff 7fff 00", "the profile has no layout for 12 bytes"),
    ];
    let profile = check("dragino-lht65", 2, &cases);
    assert_eq!(written(&profile, "report_interval", "3600"), "01000E10");
}

#[test]
fn lpp_uses_the_standard_units_and_refuses_a_lookalike() {
    let cases = [
        ("0173 2794 0280 04d2", r#"{"pressure_1":101.32,"active_power_2":1.234}"#),
        ("01755c 03673401 046865", "the item at byte 4, which begins 6734, is not in the profile"),
    ];
    let profile = check("cayenne-lpp", 1, &cases);
    assert_eq!(profile.unit("pressure_12"), Some("kPa"));
    assert!(!profile.has_point("pressure_012") && !profile.has_point("pressure"));
}

static ALL: LazyLock<Vec<Profile>> =
    LazyLock::new(|| Profile::built_in_names().flat_map(Profile::built_in).collect());

proptest! {
    #![proptest_config(metergate_test_support::seeded(256))]

    #[test]
    fn any_payload_gives_declared_points_or_an_error(
        payload in prop::collection::vec(
            prop_oneof![any::<u8>(), prop::sample::select(&[0, 1, 3, 0x67, 0x75, 0xFF][..])],
            0..13,
        ),
    ) {
        for profile in ALL.iter() {
            for reading in profile.decode(None, &payload).unwrap_or_default().readings {
                prop_assert!(reading.values.0.iter().all(|(name, _)| profile.has_point(name)));
            }
        }
    }
}

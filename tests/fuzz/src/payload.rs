#![no_main]

mod tree;

use std::sync::LazyLock;

use metergate_payload::Profile;
use metergate_telemetry::{Number, Value};

const KEYS: tree::Grammar = tree::Grammar {
    names: "order bits scale offset no_value when at is min max scale_register format",
    scalars: r#""little" "CDAB" "0" "0-3" "7-63" "0xFF" "YYMMDDhh" -1 0.1 -999999999999999999e18 1e-18"#,
    separator: '=',
};

static BUILT_IN: LazyLock<Vec<Profile>> =
    LazyLock::new(|| Profile::built_in_names().flat_map(Profile::built_in).collect());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for profile in BUILT_IN.iter() {
        for reading in profile.decode(None, bytes).unwrap_or_default().readings {
            assert!(reading.values.0.iter().all(|(name, _)| profile.has_point(name)));
        }
    }
    if let Ok(text) = str::from_utf8(bytes) {
        let _ = Profile::parse(text);
    }

    let choices = &mut bytes.iter().copied();
    let kind =
        tree::pick("u8 i16 s24 u64 i64 s64 bcd64 sbcd16 bcd48 mod10k48 f32 f64 bool", choices);
    let keys = format!("type='{kind}',{}", KEYS.members(choices, 0));
    let points = format!("points=[{{name='x',at=0,{keys}}}]");
    let file = match choices.next().unwrap_or(0) % 4 {
        0 => format!("uplinks=[{{length=8,{points}}}]"),
        1 => format!("uplinks=[{{skip=1,items=[{{tag='??',{points}}}]}}]"),
        2 => format!("uplinks=[{{length=8,repeat=true,time={{at=0,{keys}}}}}]"),
        _ => format!("uplinks=[{{length=1}}]\nwrites=[{{name='x',{keys}}}]"),
    };
    let Ok(profile) = Profile::parse(&file) else { return };
    let payload: Vec<u8> = choices.collect();
    let _ = profile.decode(None, &payload);
    if let Some((&exponent, digits)) = payload.split_first() {
        let digits = digits.iter().fold(0i128, |sum, byte| sum << 8 | i128::from(*byte));
        let number = Number::new(digits, exponent.cast_signed().into());
        let _ = profile.write("x", &Value::Number(number));
    }
});

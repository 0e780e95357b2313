#![no_main]

use metergate_telemetry::{Command, Number, Values};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = serde_json::from_str::<Command>(text);
    if let Ok(values) = serde_json::from_str::<Values>(text) {
        serde_json::to_string(&values).unwrap();
    }
    if let Ok(number) = text.parse::<Number>() {
        let _ = (number.to_string(), number.normalized(), number.rounded(2));
    }
});

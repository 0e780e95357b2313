mod built_in;
mod files;
mod vectors;
mod water_meters;

use crate::{Profile, Time};

/// Each reading as JSON, after its time if it is a stored one; or else the error.
fn decoded(profile: &Profile, port: Option<u8>, payload: &str) -> String {
    let payload = hex::decode(payload.replace(' ', "")).unwrap();
    let text = |reading: &crate::Reading| {
        let time = match reading.stored_at {
            Some(Time::UnixMs(ms)) => format!("{ms}:"),
            Some(Time::Local(time)) => format!("{time}:"),
            None => String::new(),
        };
        time + &serde_json::to_string(&reading.values).unwrap()
    };
    match profile.decode(port, &payload) {
        Ok(decoded) => decoded.readings.iter().map(text).collect::<Vec<_>>().join(" "),
        Err(error) => error.to_string(),
    }
}

fn written(profile: &Profile, name: &str, json: &str) -> String {
    match profile.write(name, &serde_json::from_str(json).unwrap()) {
        Ok(downlink) => hex::encode_upper(downlink.payload),
        Err(error) => error.to_string(),
    }
}

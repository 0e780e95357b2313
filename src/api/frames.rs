//! A link's frames as they pass, decoded, and with passwords blanked.

use std::collections::HashMap;

use metergate_core::link::{Sighting, Traced};
use metergate_core::protocol::decode::Hints;
use metergate_text::Language;
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast::error::RecvError;

use super::reader::Reader;
use super::routes::Outcome;
use super::streaming::{TRACES, lines, place};
use crate::drivers::{explain, hide_secrets};
use crate::trace::{Framer, PATIENCE};

const MAX_PEERS: usize = 1000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum Line {
    Frame(Frame),
    Missed(u64),
}

#[derive(Serialize)]
struct Frame {
    #[serde(flatten)]
    traced: Traced,
    /// Its fields, or why it has none, or the frame itself if it is JSON.
    text: String,
    valid: bool,
}

/// Tells one device's frames from those of the others on its link.
struct Sieve {
    /// The parts of its `source`, one of which is its address.
    names: Vec<String>,
    /// By peer, whether its last frame with an address was the device's.
    last: HashMap<String, bool>,
}

impl Sieve {
    fn passes(&mut self, frame: &Frame, address: Option<String>) -> bool {
        let peer = &frame.traced.peer;
        let Some(address) = address else {
            let is_text = frame.text.trim_start().starts_with(['{', '[']);
            let whole = format!("{peer} {}", frame.text).to_lowercase();
            return match is_text {
                true => self.names.iter().any(|it| whole.contains(it)),
                // A timeout or damaged bytes belong to whoever was last asked.
                false => self.last.get(peer).is_none_or(|it| *it),
            };
        };
        let is_its = self.names.contains(&bare(&address));
        if self.last.len() == MAX_PEERS {
            self.last.clear();
        }
        self.last.insert(peer.clone(), is_its);
        is_its
    }
}

fn bare(address: &str) -> String {
    address.trim_start_matches('0').to_lowercase()
}

fn decode(traced: Traced, language: Language) -> (Frame, Option<String>) {
    let json =
        str::from_utf8(&traced.bytes).ok().filter(|it| it.trim_start().starts_with(['{', '[']));
    let (text, valid, address) = match json {
        Some(json) => (json.to_owned(), true, None),
        None if traced.kind == Sighting::Timeout => (String::new(), false, None),
        None => match explain(&traced.bytes, Hints::default()) {
            Ok(fields) => (fields.render(language), true, fields.address()),
            Err(failure) => (failure.describe().into_string(language), false, None),
        },
    };
    (Frame { traced, text, valid }, address)
}

pub(super) async fn follow(reader: Reader) -> Outcome {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase", deny_unknown_fields)]
    struct Filter {
        device_id: Option<String>,
    }
    reader.must_write()?;
    let (link, Filter { device_id }) = (reader.link()?, reader.query()?);
    let target = device_id.map(|id| reader.agent.command_service.target(&id)).transpose()?;
    let mut sieve = target.map(|it| {
        let source = it.device().origin.source.clone().unwrap_or_default();
        let parts = source.split('/').filter(|it| *it != link);
        Sieve { names: parts.map(bare).collect(), last: HashMap::new() }
    });
    let (place, voice) = (place(&TRACES).await?, reader.voice);
    let mut tap = reader.agent.context.taps.of(&link).listen();
    Ok(lines(voice, place, |lines| async move {
        let mut framer = Framer::default();
        loop {
            let frames = match tokio::time::timeout(PATIENCE, tap.recv()).await {
                Ok(Ok(mut traced)) => {
                    hide_secrets(&mut traced.bytes);
                    framer.take(traced)
                }
                Ok(Err(RecvError::Lagged(missed))) => {
                    lines.send(Line::Missed(missed)).await;
                    continue;
                }
                Ok(Err(RecvError::Closed)) => return,
                Err(_) => Vec::from_iter(framer.flush()),
            };
            for traced in frames {
                let (frame, address) = decode(traced, voice.language);
                if sieve.as_mut().is_none_or(|it| it.passes(&frame, address)) {
                    lines.send(Line::Frame(frame)).await;
                }
            }
        }
    }))
}

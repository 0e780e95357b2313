//! What a bundle would change on each gateway, key by key. Gateways with the same changes are listed together.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use metergate_bundle::Manifest;
use metergate_telemetry::gateway::GatewayAction;
use serde::Serialize;
use serde_json::{Value, json};

use super::member::Member;
use super::rollouts::{Bundle, Rollouts};
use crate::refusal::Refusal;

/// Of gateways whose configuration no bundle here has given. Each answer costs its SIM some bytes.
const MAX_ASKED: usize = 200;
const ANSWER_PATIENCE: Duration = Duration::from_secs(20);
const MAX_LINES: usize = 200;
const HIDDEN: &str = "\"(hidden)\"";

/// By file and by key, its value as text.
type Settings = BTreeMap<String, BTreeMap<String, String>>;

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
struct Change {
    /// If not, the lines are all that the bundle sets.
    is_compared: bool,
    lines: Vec<String>,
    lines_left_out: usize,
    /// Their architectures.
    binaries: Vec<String>,
}

impl Rollouts {
    pub(super) fn changes(
        &self,
        bundle: &mut Bundle,
        members: &[Member],
    ) -> Result<Value, Refusal> {
        let (mut earlier, mut groups, mut asked) =
            (HashMap::new(), BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for member in members {
            let manifest = bundle.signed(&member.key, false)?.unverified()?;
            let known = self.delivered(member, &mut earlier);
            if known.is_none()
                && !manifest.files.is_empty()
                && asked.len() < MAX_ASKED
                && self.is_up(member)
            {
                let sent = self.relay.send_to_gateway(
                    &member.key,
                    GatewayAction::GetConfig,
                    None,
                    Some("hub".to_owned()),
                );
                asked.push((member, manifest, self.parts.runtime.block_on(sent)?));
            } else {
                groups.entry(Change::between(known, &manifest)).or_default().push(&member.key.1);
            }
        }
        let end = Instant::now() + ANSWER_PATIENCE;
        for (member, manifest, cmd_id) in asked {
            let wait_ms = end.saturating_duration_since(Instant::now()).as_millis() as u64;
            let answer = self
                .parts
                .runtime
                .block_on(self.relay.await_gateway(None, &cmd_id, wait_ms))
                .unwrap_or_default();
            let known = answer.result["files"]
                .as_object()
                .map(|files| files.iter().map(|(name, it)| (name.clone(), flatten(it))).collect());
            groups.entry(Change::between(known, &manifest)).or_default().push(&member.key.1);
        }
        let entry = |(change, gateways): (Change, Vec<&String>)| {
            let mut entry = json!(change);
            entry["gatewayIds"] = json!(gateways);
            entry
        };
        Ok(groups.into_iter().map(entry).collect())
    }

    /// If the gateway runs a whole configuration of an earlier bundle, unedited.
    fn delivered(
        &self,
        member: &Member,
        earlier: &mut HashMap<u64, Option<Bundle>>,
    ) -> Option<Settings> {
        let number = self
            .parts
            .statuses
            .heartbeat(&member.key)?
            .said()
            .running_with
            .update
            .filter(|it| !it.drift)?
            .config?;
        let bundle = earlier.entry(number).or_insert_with(|| self.bundle(number).ok()).as_mut()?;
        Some(settings(
            &bundle
                .signed(&member.key, false)
                .ok()?
                .unverified()
                .ok()
                .filter(Manifest::is_whole)?,
        ))
    }
}

impl Change {
    fn between(known: Option<Settings>, manifest: &Manifest) -> Self {
        let (is_compared, mut before, after) = (
            known.is_some() || manifest.files.is_empty(),
            known.unwrap_or_default(),
            settings(manifest),
        );
        before.retain(|name, _| manifest.is_whole() || after.contains_key(name));
        let pairs = |it: Settings| {
            BTreeMap::from_iter(it.into_iter().flat_map(|(file, keys)| {
                keys.into_iter().map(move |(key, value)| (format!("{file}: {key}"), value))
            }))
        };
        let (mut before, mut lines) = (pairs(before), Vec::new());
        for (key, new) in pairs(after) {
            match before.remove(&key) {
                Some(old) if old == new => {}
                Some(old) if old == HIDDEN => lines.push(format!("? {key}")),
                Some(old) => lines.push(format!("~ {key} = {old} -> {new}")),
                None => lines.push(format!("+ {key} = {new}")),
            }
        }
        // What goes matters most, so it is not what is left out.
        lines.splice(..0, before.into_iter().map(|(key, old)| format!("- {key} = {old}")));
        let lines_left_out = lines.len().saturating_sub(MAX_LINES);
        lines.truncate(MAX_LINES);
        Self {
            is_compared,
            lines,
            lines_left_out,
            binaries: manifest.binaries.keys().cloned().collect(),
        }
    }
}

fn settings(manifest: &Manifest) -> Settings {
    let parsed = |text: &str| toml::from_str::<Value>(text).unwrap_or_default();
    manifest.files.iter().map(|(name, text)| (name.clone(), flatten(&parsed(text)))).collect()
}

/// A gateway gives every value as text, so numbers are compared as what they spell.
fn flatten(file: &Value) -> BTreeMap<String, String> {
    let (mut flat, mut open) = (BTreeMap::new(), vec![(String::new(), file)]);
    while let Some((key, value)) = open.pop() {
        match value {
            Value::Object(fields) => {
                open.extend(fields.iter().map(|(name, it)| (format!("{key}.{name}"), it)))
            }
            Value::Array(items) if !items.is_empty() => open
                .extend(items.iter().zip(1..).map(|(it, place)| (format!("{key}[{place}]"), it))),
            _ => {
                let spelt = value
                    .as_str()
                    .and_then(|it| serde_json::from_str::<Value>(it).ok())
                    .filter(|it| it.is_number() || it.is_boolean());
                // A meter's number can have more digits than a float.
                let spelt = spelt
                    .filter(|it| !it.is_f64() || value.as_str().is_some_and(|it| it.contains('.')));
                flat.insert(
                    key.trim_start_matches('.').to_owned(),
                    spelt.as_ref().unwrap_or(value).to_string(),
                );
            }
        }
    }
    flat
}

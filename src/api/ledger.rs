//! The devices as a spreadsheet, and changes to them. A change is shown first, and made only when
//! the caller sends the `digest` of what it was shown.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use axum::body::{Body, Bytes};
use metergate_core::command::Refusal;
use metergate_core::settings::document::Document;
use metergate_sheet::{Encoding, MAX_FILE_BYTES};
use metergate_text::{Text, text};
use serde::{Deserialize, Serialize};

use super::configuration::{self, unusable};
use super::reader::{Reader, invalid, receive};
use super::report::Sheet;
use super::routes::Outcome;
use super::streaming::{CONFIGURATION, apart, file, place};
use super::{AgentHandle, Reloaded};
use crate::ledger::{self, Home, Source};

const MAX_NAME_CHARS: usize = 100;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    /// What problems call the file.
    name: Option<String>,
    encoding: Option<String>,
    sheet: Option<String>,
    digest: Option<String>,
}

#[derive(Serialize)]
struct Proposal {
    problems: Vec<Text>,
    notes: Vec<Text>,
    changes: Vec<Text>,
    file: String,
    digest: String,
    applied: Option<Reloaded>,
    #[serde(skip)]
    files: BTreeMap<PathBuf, String>,
}

struct Draft {
    home: Home,
    /// Its `toml` is the whole new text of that file.
    outcome: ledger::Outcome,
    /// The main file's new text, if its devices move.
    main: Option<String>,
}

type Propose = fn(&Reader, &Document, &Options, &Bytes) -> Result<Draft, Refusal>;

pub(super) async fn export(reader: Reader) -> Outcome {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Selection {
        format: Sheet,
    }
    let (sheet, kind) = reader.query::<Selection>()?.format.kind();
    let writing = move |out: &mut dyn Write| {
        let document = configuration::document(&reader.agent)?;
        Ok(ledger::write(&document, out, sheet, reader.voice.language)?)
    };
    file(place(&CONFIGURATION).await?, kind, Box::new(writing)).await
}

pub(super) async fn import(reader: Reader, body: Body) -> Outcome {
    change(reader, body, |Reader { agent, .. }, document, options, bytes| {
        let home = ledger::home(document, "devices").map_err(unusable)?;
        let name = options.name.as_deref().unwrap_or("ledger").chars().take(MAX_NAME_CHARS);
        let name = String::from_iter(name);
        let encoding = options.encoding.as_deref().map(str::parse::<Encoding>).transpose();
        let source = Source {
            name: Path::new(&name),
            bytes,
            encoding: encoding.map_err(Refusal::Invalid)?.unwrap_or_default(),
            sheet: options.sheet.as_deref(),
        };
        let main = ledger::without_devices(&main_text(agent)?);
        let emptied = main.as_ref().map(|_| agent.config_path.as_path());
        let outcome = ledger::import_moving(document, &source, Some(&home.file), emptied);
        let mut outcome = outcome.map_err(unusable)?;
        outcome.notes.extend(emptied.map(|_| {
            text!(
                "the devices of the main file move to the ledger's file, without their comments",
                "主配置文件中的设备将移入台账对应的文件，其注释不予保留"
            )
        }));
        Ok(Draft { home, outcome, main })
    })
    .await
}

pub(super) async fn add(reader: Reader, body: Body) -> Outcome {
    change(reader, body, |reader, document, _, bytes| {
        let toml = str::from_utf8(bytes).map_err(invalid)?;
        let (kind, mut outcome) = ledger::add(document, toml).map_err(unusable)?;
        let home = ledger::home(document, kind).map_err(unusable)?;
        if let Some(old) = configuration::text(&reader.agent, &home.file)? {
            outcome.toml = format!("{old}\n{}", outcome.toml);
        }
        Ok(Draft { home, outcome, main: None })
    })
    .await
}

async fn change(reader: Reader, body: Body, propose: Propose) -> Outcome {
    if !reader.may_configure {
        return Err(Refusal::NeedsConfigToken);
    }
    let (options, place): (Options, _) = (reader.query()?, place(&CONFIGURATION).await?);
    let bytes = receive(body, MAX_FILE_BYTES).await?.ok_or_else(|| {
        let most = MAX_FILE_BYTES >> 20;
        invalid(text!("the file is larger than {most} MiB", "文件超过 {most} MiB"))
    })?;
    let (agent, voice, caller) =
        (reader.agent.clone(), reader.voice, reader.caller.identity.clone());
    let shown = options.digest.clone();
    // In a task of its own, so that a caller that leaves cannot stop it half way.
    let work = tokio::spawn(async move {
        let _place = place;
        let mut proposal = apart(move || proposal(&reader, &options, &bytes, propose)).await?;
        if let Some(shown) = shown {
            if shown != proposal.digest {
                return Err(Refusal::ConfigurationChanged);
            } else if let Some(problem) = proposal.problems.first() {
                return Err(Refusal::Configuration(problem.clone()));
            }
            let files = std::mem::take(&mut proposal.files);
            proposal.applied = Some(configuration::change(&agent, files).await?);
            tracing::info!(caller, file = proposal.file, "changed the devices");
        }
        Ok(voice.json(&proposal))
    });
    work.await.map_err(|_| Refusal::Stopping)?
}

fn proposal(
    reader: &Reader,
    options: &Options,
    bytes: &Bytes,
    propose: Propose,
) -> Result<Proposal, Refusal> {
    let (agent, document) = (&reader.agent, configuration::document(&reader.agent)?);
    let Draft { home: Home { file, include }, outcome, main } =
        propose(reader, &document, options, bytes)?;
    let ledger::Outcome { problems, notes, changes, toml } = outcome;
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(bytes);
    hasher.update(document.hash().as_bytes());
    changes.iter().for_each(|it| hasher.update(it.to_string().as_bytes()));
    let mut files = BTreeMap::from([(file.clone(), toml)]);
    if include.is_some() || main.is_some() {
        let main = main.map_or_else(|| main_text(agent), Ok)?;
        files.insert(agent.config_path.clone(), include.unwrap_or_default() + &main);
    }
    let (file, digest) = (file.display().to_string(), format!("{:08x}", hasher.finalize()));
    Ok(Proposal { problems, notes, changes, file, digest, applied: None, files })
}

fn main_text(agent: &AgentHandle) -> Result<String, Refusal> {
    let text = configuration::text(agent, &agent.config_path)?.unwrap_or_default();
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

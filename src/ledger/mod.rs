//! The spreadsheet in which a site keeps its meters, to and from the configuration's devices.

mod cells;
mod changes;
mod checks;
mod columns;
mod device;
mod home;
mod lines;
mod nodes;
mod writing;

use std::collections::{HashMap, HashSet};
use std::path::Path;

use metergate_core::protocol::Link;
use metergate_core::settings::document::{Content, Document, Node};
use metergate_core::settings::field::Field;
use metergate_core::settings::{Gateway, Result};
use metergate_sheet::Encoding;
use metergate_text::{Text, text};

pub(crate) use self::home::{Home, add, home, without_devices};
use self::lines::Line;
use self::nodes::{Entries, section};
pub(crate) use self::writing::write;

pub(crate) struct Source<'a> {
    pub(crate) name: &'a Path,
    pub(crate) bytes: &'a [u8],
    pub(crate) encoding: Encoding,
    pub(crate) sheet: Option<&'a str>,
}

#[derive(Default)]
pub(crate) struct Outcome {
    /// With any, the rest is of no use.
    pub(crate) problems: Vec<Text>,
    pub(crate) notes: Vec<Text>,
    pub(crate) changes: Vec<Text>,
    pub(crate) toml: String,
}

impl Outcome {
    fn note(&mut self, note: Text) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}

/// `output` is the file whose devices the ledger's are to replace.
pub(crate) fn import(
    document: &Document,
    source: &Source<'_>,
    output: Option<&Path>,
) -> Result<Outcome> {
    import_moving(document, source, output, None)
}

/// The devices of `emptied` are replaced too. The caller takes them out of that file.
pub(crate) fn import_moving(
    document: &Document,
    source: &Source<'_>,
    output: Option<&Path>,
    emptied: Option<&Path>,
) -> Result<Outcome> {
    let (root, mut outcome) = (document.root().open_table()?, Outcome::default());
    Gateway::read(root.require("gateway")?)?;
    let mut links = crate::config::links::read(root.get("links"))?;
    let configured = section(document, "devices")?;
    let old =
        configured.iter().map(|it| Ok((it.name()?, *it))).collect::<Result<HashMap<_, _>>>()?;
    let lines = match metergate_sheet::read(
        source.bytes,
        source.encoding,
        source.sheet,
        &columns::is_ledger,
    ) {
        Ok(grid) => lines::read(&grid, &mut outcome),
        Err(problem) => return Ok(Outcome { problems: vec![problem], ..outcome }),
    };
    let (mut ids, mut entries) = (Vec::new(), Entries::new());
    for (id, lines) in by_device(lines, &links, &old, &mut outcome) {
        let old = old.get(&id).copied();
        match device::build(&source.name.display().to_string(), &lines, old) {
            Ok(node) => {
                entries.push((old.map_or(nodes::escaped(&id), |it| it.key.to_owned()), node));
                ids.push(id);
            }
            Err(problem) => outcome.problems.push(problem),
        }
    }
    let new = Vec::from_iter(entries.iter().map(|(key, node)| document.field(key, node)));
    let listed = HashSet::<&str>::from_iter(new.iter().map(|it| it.key));
    let is_replaced =
        |it: &Field<'_>| output.iter().chain(&emptied).any(|file| stands_in(*it, file));
    let (removed, kept): (Vec<_>, Vec<_>) =
        configured.iter().filter(|it| !listed.contains(it.key)).copied().partition(is_replaced);
    if let Some(output) = output {
        let elsewhere = configured.iter().filter(|it| listed.contains(it.key) && !is_replaced(it));
        outcome.problems.extend(check_output(document, output, elsewhere)?);
    }
    outcome.problems.extend(checks::duplicates(&links, &old, &kept, &new));
    outcome.problems.extend(checks::as_configuration(document, &mut links, &kept, &new)?);

    let (mut added, mut changed) = (0, 0);
    for (id, field) in ids.iter().zip(&new) {
        let changes = match old.get(id) {
            Some(old) => changes::between(id, *old, *field),
            None => vec![Text::of(format_args!("+ {id}"))],
        };
        *(if old.contains_key(id) { &mut changed } else { &mut added }) +=
            usize::from(!changes.is_empty());
        outcome.changes.extend(changes);
    }
    outcome.changes.extend(removed.iter().map(|it| Text::of(format_args!("- {}", it.key))));
    outcome.changes.extend(
        kept.iter().map(|it| text!("? {id}: not in the ledger", "? {id}：不在台账中", id = it.key)),
    );
    outcome.changes.push(text!(
        "Added: {added}, changed: {changed}, removed: {removed}, unchanged: {unchanged}.",
        "新增 {added} 台，修改 {changed} 台，删除 {removed} 台，未变 {unchanged} 台。",
        removed = removed.len(),
        unchanged = new.len() - added - changed
    ));
    if output.is_none() && entries.iter_mut().map(|it| hide_secrets(&mut it.1)).sum::<usize>() > 0 {
        outcome.note(text!(
            "passwords and keys are not shown; --output keeps them",
            "密码和密钥不予显示；用 --output 写入文件时会保留"
        ));
    }
    outcome.toml = Vec::from_iter(entries.iter().map(|it| table("devices", it))).join("\n");
    Ok(outcome)
}

/// Whether any of the configuration's devices stand in `file`.
pub(crate) fn is_included(document: &Document, file: &Path) -> Result<bool> {
    Ok(section(document, "devices")?.into_iter().any(|it| stands_in(it, file)))
}

fn stands_in(device: Field<'_>, file: &Path) -> bool {
    // A file that only a bundle or the page has brought is not on the disk.
    let identity = |it: &Path| it.canonicalize().or_else(|_| std::path::absolute(it)).ok();
    identity(Path::new(device.node.place.file())) == identity(file)
}

/// It is written anew, so it may hold nothing but devices, and must be where those of the ledger stand.
fn check_output<'a>(
    document: &Document,
    output: &Path,
    elsewhere: impl Iterator<Item = &'a Field<'a>>,
) -> Result<Vec<Text>> {
    let name = output.display();
    if document.files.has(&std::path::absolute(output).unwrap_or_default())
        && let Content::Table(sections) = Node::load(output, &document.files)?.content
        && sections.iter().any(|it| it.0 != "devices")
    {
        return Ok(vec![text!(
            "{name} holds more than devices, so it is not overwritten: give the ledger a file of its own",
            "{name} 中还有设备以外的配置，不会覆盖：请为台账单独指定一个文件"
        )]);
    }
    Ok(Vec::from_iter(elsewhere.map(|it| {
        it.error(text!(
            "is in the ledger too: move it from here to {name}",
            "台账中也有此设备：请把它从这里移到 {name}"
        ))
        .0
    })))
}

/// In the ledger's order, each with its rows, oldest first.
fn by_device(
    lines: Vec<Line>,
    links: &[Link],
    old: &HashMap<String, Field<'_>>,
    outcome: &mut Outcome,
) -> Vec<(String, Vec<Line>)> {
    let by_whereabouts = HashMap::<_, _>::from_iter(
        old.iter().map(|(id, it)| (checks::whereabouts(links, *it), id)),
    );
    let (mut devices, mut places) = (Vec::<(String, Vec<Line>)>::new(), HashMap::new());
    for mut line in lines {
        let configured = || nodes::text_of(*old.get(line.get("id")?)?, "link");
        let link = match line.get("link").map(str::to_owned).or_else(configured) {
            Some(name) => links.iter().find(|link| link.name == name),
            None => links.first().filter(|_| links.len() == 1),
        };
        if let Err(why) = device::complete(&mut line, link) {
            outcome.problems.push(line.problem(why));
        }
        let id = match line.cells.get("id") {
            Some(Some(id)) => id.clone(),
            Some(None) => {
                outcome
                    .problems
                    .push(line.problem(text!("its device's id is empty", "设备编号为空")));
                continue;
            }
            None => {
                outcome.note(text!(
                    "there is no column Device, so ids are made of addresses; with one, a device keeps its id when its address changes",
                    "没有“设备编号”列，编号按地址生成；加上此列后，地址变更时设备编号可保持不变"
                ));
                let known = by_whereabouts
                    .get(&checks::whereabouts_of(links, |key| line.get(key).map(str::to_owned)));
                let place = checks::place_key(links, line.get("link"));
                let parts = ["link", "address", place].into_iter().filter_map(|key| line.get(key));
                known.map_or(Vec::from_iter(parts).join("-"), |id| (*id).clone())
            }
        };
        let place = *places.entry(id.clone()).or_insert(devices.len());
        devices.extend((place == devices.len()).then_some((id, Vec::new())));
        devices[place].1.push(line);
    }
    name_parents_by_id(&mut devices);
    devices
        .iter_mut()
        .for_each(|(_, lines)| lines.sort_by(|a, b| a.get("from").cmp(&b.get("from"))));
    devices
}

/// People write a parent's name as readily as its id.
fn name_parents_by_id(devices: &mut [(String, Vec<Line>)]) {
    let mut ids = HashMap::<String, Option<String>>::new();
    for (id, lines) in devices.iter() {
        if let Some(name) = lines.iter().rev().find_map(|it| it.get("name")) {
            ids.entry(name.to_owned()).and_modify(|it| *it = None).or_insert(Some(id.clone()));
        }
    }
    ids.extend(devices.iter().map(|(id, _)| (id.clone(), None)));
    for line in devices.iter_mut().flat_map(|it| &mut it.1) {
        if let Some(Some(id)) = line.get("parent").and_then(|it| ids.get(it)) {
            line.cells.insert("parent", Some(id.clone()));
        }
    }
}

/// Gives their number. What takes their place is refused by `check`, so none is lost unnoticed.
fn hide_secrets(device: &mut Node) -> usize {
    let Content::Table(entries) = &mut device.content else { return 0 };
    let secrets = entries.iter_mut().filter(|(key, node)| {
        (key == "password" || key.ends_with("_key")) && !nodes::to_toml(node).contains("${")
    });
    secrets.map(|(_, node)| node.content = Content::Text("(not shown)".to_owned())).count()
}

fn table(section: &str, (id, node): &(String, Node)) -> String {
    let entries = if let Content::Table(entries) = &node.content { &entries[..] } else { &[] };
    let assignments = String::from_iter(entries.iter().map(|it| nodes::assignment(it) + "\n"));
    format!("[{section}.{}]\n{assignments}", nodes::key(id))
}

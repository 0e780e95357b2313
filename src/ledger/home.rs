//! The file that devices go into when nobody names one, and devices that are added as TOML.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use metergate_core::settings::document::{Content, Document, Node};
use metergate_core::settings::{ConfigError, Result};
use metergate_text::{Text, text};

use super::nodes::{assignment, section, to_toml};
use super::{Outcome, checks};

/// For a main file that includes nothing.
const FIRST_PATTERN: &str = "site-*.toml";

pub(crate) struct Home {
    pub(crate) file: PathBuf,
    /// The line that the main file must begin with, if it includes nothing yet.
    pub(crate) include: Option<String>,
}

/// An included file that holds only `[kind]`: the one with the most, or else a new one.
pub(crate) fn home(document: &Document, kind: &str) -> Result<Home> {
    let root = document.root().open_table()?;
    if root.get("include").is_none() {
        let file = document.directory.join(FIRST_PATTERN.replace('*', kind));
        return Ok(Home { file, include: Some(format!("include = [\"{FIRST_PATTERN}\"]\n")) });
    }
    let mut counts = HashMap::<_, usize>::new();
    for field in section(document, kind)? {
        *counts.entry(field.node.place.file()).or_default() += 1;
    }
    let mut used = Vec::from_iter(counts);
    used.sort_by_key(|(file, count)| (std::cmp::Reverse(*count), *file));
    let patterns = root.list("include")?.into_iter().filter_map(|it| it.text().ok());
    let named = patterns.map(|it| it.replacen('*', kind, 1));
    let named = named.filter(|it| !it.contains(['*', '?', '[']));
    let used = used.into_iter().map(|it| PathBuf::from(it.0));
    let mut candidates = used.chain(named.map(|it| document.directory.join(it)));
    let file =
        candidates.find(|file| holds_only(document, file, kind)).ok_or(ConfigError(text!(
            "no included file holds only `[{kind}]`: make an empty one, and name it in `include`",
            "没有只含 `[{kind}]` 的被包含文件：请新建一个空文件，并把它加入 `include`"
        )))?;
    Ok(Home { file, include: None })
}

fn holds_only(document: &Document, file: &Path, kind: &str) -> bool {
    match Node::load(file, &document.files).map(|it| it.content) {
        Ok(Content::Table(sections)) => sections.iter().all(|it| it.0 == kind),
        _ => !document.files.has(file),
    }
}

/// A file's text without its devices, if it has any and all else in it stays as it is.
pub(crate) fn without_devices(text: &str) -> Option<String> {
    let (mut kept, mut comments, mut is_device) = (String::new(), String::new(), false);
    for line in text.split_inclusive('\n') {
        if let Some(header) = line.trim_start().strip_prefix('[') {
            let name = header.trim_start_matches(['[', ' ']).split(['.', ']', ' ']).next();
            is_device = name == Some("devices");
        }
        // A comment goes with what follows it.
        comments.push_str(line);
        if !line.trim().is_empty() && !line.trim_start().starts_with('#') {
            kept.extend(Some(std::mem::take(&mut comments)).filter(|_| !is_device));
        }
    }
    kept.push_str(&comments);
    let sections = |text: &str| match Node::parse("", text).ok()?.content {
        Content::Table(sections) => Some(Vec::from_iter(sections.iter().map(assignment))),
        _ => None,
    };
    let (mut before, after) = (sections(text)?, sections(&kept)?);
    before.remove(before.iter().position(|it| it.starts_with("devices = "))?);
    (before == after).then_some(kept)
}

/// Checks new devices or terminals, such as a scan has found. It gives which of the two they are.
pub(crate) fn add(document: &Document, toml: &str) -> Result<(&'static str, Outcome)> {
    let root = Node::parse("TOML", toml)?;
    let kind = match &root.content {
        Content::Table(it) if it.len() == 1 && it[0].0 == "terminals" => "terminals",
        Content::Table(it) if it.len() == 1 && it[0].0 == "devices" => "devices",
        _ => {
            return Err(ConfigError(text!(
                "only `[devices]` or only `[terminals]` can be added",
                "只能添加 `[devices]`，或只添加 `[terminals]`"
            )));
        }
    };
    // A variable could show a secret as a device's name.
    if to_toml(&root).replace("$${", "").contains("${") {
        return Err(ConfigError(text!("variables cannot be used here", "此处不能使用变量")));
    }
    let table = document.field("", &root).open_table()?.require(kind)?.open_table()?;
    let (new, kept) = (Vec::from_iter(table.fields()), section(document, kind)?);
    let old = kept.iter().map(|it| Ok((it.name()?, *it))).collect::<Result<HashMap<_, _>>>()?;
    let mut outcome = Outcome::default();
    for field in &new {
        let id = field.name()?;
        if old.contains_key(&id) {
            outcome.problems.push(field.error(text!("is configured already", "已在配置中")).0);
        }
        outcome.changes.push(Text::of(format_args!("+ {id}")));
    }
    if kind == "devices" && outcome.problems.is_empty() {
        let mut links = crate::config::links::read(document.root().open_table()?.get("links"))?;
        outcome.problems.extend(checks::duplicates(&links, &old, &kept, &new));
        outcome.problems.extend(checks::as_configuration(document, &mut links, &kept, &new)?);
    }
    let tables = table.fields().map(|it| super::table(kind, &(it.key.to_owned(), it.node.clone())));
    outcome.toml = Vec::from_iter(tables).join("\n");
    Ok((kind, outcome))
}

#[cfg(test)]
mod tests {
    use super::without_devices;

    #[test]
    fn only_the_devices_and_their_comments_leave_a_file() {
        let text = "[gateway]\nid = 1\n\n# Shop\n[devices.a]\nct = 4\n[[devices.a.meters]]\n\n# Bus\n[links.b]\n";
        assert_eq!(without_devices(text).unwrap(), "[gateway]\nid = 1\n\n# Bus\n[links.b]\n");
    }

    #[test]
    fn a_file_that_would_change_otherwise_is_left_alone() {
        assert_eq!(without_devices("devices.a.ct = 4\n[gateway]\n"), None);
        assert_eq!(without_devices("[devices.a]\n[kafka]\npem = '''\n[devices]\n[x]\n'''\n"), None);
        assert_eq!(without_devices("[gateway]\n"), None);
    }
}

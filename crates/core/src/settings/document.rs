//! The main file and its includes as one tree, in which every value knows its file and line.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::{fmt, io};

use metergate_text::{Text, text};

use super::field::Field;
use super::parser::{Parser, merged};
use super::variables::Variables;
use super::{ConfigError, Files, Result, Snapshot};

const MAX_FILE_MIB: u64 = 16;
const MAX_INCLUDED_FILES: usize = 10_000;
const SECRET_ENDINGS: &[&str] = &["password", "passphrase", "token", "secret", "key", "pem"];
const HARMLESS_ENDINGS: &[&str] =
    &["protocol", "mechanism", "mechanisms", "location", "ms", "bytes", "type", "codec"];
/// Tables that several files may add to. A link or a device stands whole in one file.
const SHARED_TABLES: &[&str] = &[
    "gateway",
    "journal",
    "kafka",
    "properties",
    "http",
    "fleet",
    "links",
    "devices",
    "terminals",
];

pub struct Document {
    root: Node,
    pub variables: Variables,
    /// Of the main file. Relative paths start here.
    pub directory: PathBuf,
    pub files: Files,
    main: PathBuf,
    included: Vec<PathBuf>,
}

#[derive(Clone)]
pub struct Node {
    pub place: Place,
    pub content: Content,
}

#[derive(Clone)]
pub enum Content {
    Text(String),
    /// A number, boolean or date, kept as text so that 0.1 stays exact.
    Literal(String),
    List(Vec<Node>),
    Table(Vec<(String, Node)>),
}

#[derive(Clone)]
pub struct Place {
    pub(super) file: Rc<str>,
    pub(super) line: usize,
}

impl Place {
    pub fn new(file: &str, line: usize) -> Self {
        Self { file: file.into(), line }
    }

    pub fn file(&self) -> &str {
        &self.file
    }

    pub fn error(&self, message: Text) -> ConfigError {
        ConfigError(message.about(self))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.file, self.line)
    }
}

impl Document {
    pub fn load(path: &Path, files: Files) -> Result<Self> {
        Self::load_part(path, files, true)
    }

    /// Without `with_devices`, those of a large file are skipped, which saves most of the time.
    pub fn load_part(path: &Path, files: Files, with_devices: bool) -> Result<Self> {
        let root = Node::load_part(path, &files, with_devices)?;
        let main = std::path::absolute(path).map_err(|error| unreadable(path, &error))?;
        let directory = main.with_file_name("");
        let variables = Variables::load(&directory.join("metergate.env"), &files)?;
        let mut document = Self { root, variables, directory, files, main, included: Vec::new() };
        document.included = document.included_files()?;
        let mut nodes = Vec::new();
        for file in &document.included {
            let included = Node::load_part(file, &document.files, with_devices)?;
            if let Some(nested) = document.field("", &included).open_table()?.get("include") {
                return Err(nested.error(text!(
                    "only the main file can include others",
                    "只有主配置文件可以使用 include"
                )));
            }
            nodes.push(included);
        }
        if !nodes.is_empty() {
            document.root.merge("", merged(nodes)?)?;
        }
        Ok(document)
    }

    /// With no files or variables of its own.
    pub fn of(root: Node) -> Self {
        let (variables, directory, files, main, included) = Default::default();
        Self { root, variables, directory, files, main, included }
    }

    /// With the profiles and the other files that have been read through it.
    pub fn into_snapshot(self) -> Snapshot {
        drop(self.root);
        Snapshot { texts: self.files.take_read(), main: self.main, included: self.included }
    }

    pub fn root(&self) -> Field<'_> {
        self.field("", &self.root)
    }

    /// Of the keys and the values as written, and of profile files. A weak password could be guessed from it, so the
    /// values of secrets are left out.
    pub fn hash(&self) -> String {
        let mut hasher = crc32fast::Hasher::new();
        self.root.hash("", self, &mut hasher);
        format!("{:08x}", hasher.finalize())
    }

    pub fn without_secrets(&self) -> serde_json::Value {
        self.root.without_secrets("", false)
    }

    pub fn field<'a>(&'a self, key: &'a str, node: &'a Node) -> Field<'a> {
        Field { key, node, document: self }
    }

    fn included_files(&self) -> Result<Vec<PathBuf>> {
        if let Some(included) = self.files.included() {
            return Ok(included.to_vec());
        }
        let identity = |path: &Path| match self.files.is_replaced(path) && self.files.has(path) {
            true => Ok(path.canonicalize().unwrap_or_else(|_| path.to_owned())),
            false => path.canonicalize().map_err(|error| unreadable(path, &error)),
        };
        // Editors and file managers leave hidden copies beside the real files.
        let options = glob::MatchOptions {
            require_literal_leading_dot: true,
            require_literal_separator: true,
            ..glob::MatchOptions::new()
        };
        let base = PathBuf::from(glob::Pattern::escape(&self.directory.to_string_lossy()));
        let mut seen = std::collections::HashSet::from([identity(&self.main)?]);
        let mut files = Vec::new();
        for field in self.root().open_table()?.list("include")? {
            let pattern = field.text()?;
            if glob::Pattern::escape(&pattern) == pattern {
                identity(&self.directory.join(&pattern))
                    .map_err(|error| field.error(Text::of(error)))?;
            }
            let pattern = PathBuf::from_iter(base.join(pattern).components()).display().to_string();
            let refuse = |error: glob::PatternError| {
                field.refuse(text!(
                    "is not a file pattern: {msg}",
                    "不是有效的文件通配式：{msg}",
                    msg = Text::of(error.msg)
                ))
            };
            let matcher = glob::Pattern::new(&pattern).map_err(refuse)?;
            let added = self.files.added().filter(|it| matcher.matches_path_with(it, options));
            let on_disk = glob::glob_with(&pattern, options).map_err(refuse)?;
            let on_disk =
                on_disk.filter(|it| !it.as_ref().is_ok_and(|it| self.files.is_replaced(it)));
            let matches = on_disk.take(2 * MAX_INCLUDED_FILES).chain(added.cloned().map(Ok));
            let mut matches = matches
                .collect::<std::result::Result<Vec<_>, _>>()
                .map_err(|error| field.error(Text::of(error)))?;
            matches.sort();
            for path in matches {
                if seen.insert(identity(&path)?) {
                    files.push(path);
                }
                if files.len() > MAX_INCLUDED_FILES {
                    return Err(field.error(text!(
                        "more than {MAX_INCLUDED_FILES} files",
                        "文件超过 {MAX_INCLUDED_FILES} 个"
                    )));
                }
            }
        }
        Ok(files)
    }
}

impl Node {
    pub fn load(path: &Path, files: &Files) -> Result<Self> {
        Self::load_part(path, files, true)
    }

    fn load_part(path: &Path, files: &Files, with_devices: bool) -> Result<Self> {
        let text = files.shared_text(path).map_err(|error| unreadable(path, &error))?;
        Parser::new(&path.display().to_string(), &text).parse(with_devices)
    }

    pub fn parse(file: &str, text: &str) -> Result<Self> {
        Parser::new(file, text).parse(true)
    }

    fn hash(&self, key: &str, document: &Document, hasher: &mut crc32fast::Hasher) {
        hasher.update(key.as_bytes());
        match &self.content {
            _ if SECRET_ENDINGS.iter().any(|it| key.ends_with(it)) && !self.is_table() => {}
            Content::Text(text) | Content::Literal(text) => hasher.update(text.as_bytes()),
            Content::List(items) => items.iter().for_each(|item| item.hash("", document, hasher)),
            Content::Table(fields) => {
                fields.iter().for_each(|(key, it)| it.hash(key, document, hasher))
            }
        }
        if key == "profile"
            && let Ok(path) = document.field(key, self).path()
        {
            // A built-in profile has no file.
            hasher.update(document.files.text(&path).unwrap_or_default().as_bytes());
        }
        hasher.update(&[0]);
    }

    /// Of librdkafka's properties, only those that are known to be harmless are shown.
    fn without_secrets(&self, key: &str, is_property: bool) -> serde_json::Value {
        let ends_in = |endings: &[&str]| endings.iter().any(|it| key.ends_with(it));
        let is_secret = ends_in(SECRET_ENDINGS) || (is_property && !ends_in(HARMLESS_ENDINGS));
        match &self.content {
            Content::Table(fields) => {
                let is_property = is_property || key == "properties";
                let shown = |(key, it): &(String, Self)| {
                    (key.clone(), it.without_secrets(key, is_property))
                };
                serde_json::Map::from_iter(fields.iter().map(shown)).into()
            }
            Content::List(items) => {
                items.iter().map(|it| it.without_secrets(key, is_property)).collect()
            }
            // A URL may hold a login.
            Content::Text(text) | Content::Literal(text) if !is_secret && !text.contains('@') => {
                text.as_str().into()
            }
            _ => "(hidden)".into(),
        }
    }

    fn is_table(&self) -> bool {
        matches!(self.content, Content::Table(_))
    }

    pub(super) fn merge(&mut self, key: &str, other: Self) -> Result<()> {
        match (&mut self.content, other.content) {
            (Content::Table(ours), Content::Table(theirs))
                if key.is_empty() || SHARED_TABLES.contains(&key) =>
            {
                let known: HashMap<String, usize> =
                    ours.iter().enumerate().map(|(index, (key, _))| (key.clone(), index)).collect();
                for (key, node) in theirs {
                    match known.get(&key) {
                        Some(&index) => ours[index].1.merge(&key, node)?,
                        None => ours.push((key, node)),
                    }
                }
                Ok(())
            }
            _ => Err(other.place.error(text!(
                "`{key}` is already set at {place}",
                "`{key}` 重复设置，另一处在 {place}",
                key = key.escape_debug(),
                place = self.place
            ))),
        }
    }
}

pub fn read_text(path: &Path) -> io::Result<String> {
    io::read_to_string(&read_bytes(path)?[..])
}

pub fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    metergate_support::config_file::read_bytes(path, MAX_FILE_MIB)
}

pub fn unreadable(path: &Path, error: &io::Error) -> ConfigError {
    ConfigError(match error.kind() {
        io::ErrorKind::InvalidData => {
            text!(
                "{path} is not UTF-8 text: save it as UTF-8",
                "{path} 不是 UTF-8 文本，请另存为 UTF-8 编码",
                path = path.display()
            )
        }
        _ => text!("cannot read {path}", "无法读取 {path}", path = path.display()).because(error),
    })
}

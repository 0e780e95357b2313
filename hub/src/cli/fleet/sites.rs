//! The table of sites, and the template that each row fills in.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use anyhow::{Context, bail, ensure};
use metergate_bundle::{MAX_GATEWAYS, is_file_name};
use metergate_sheet::{Cell, Encoding, Grid, column_letters, quoted};
use metergate_support::config_file::read_bytes;
use metergate_text::{Text, say, text};

/// In the template. Each folder in it has the files of the gateway that it is named after.
const OWN_FILES: &str = "sites/";
const MAX_FILE_MIB: u64 = 16;

pub(super) struct Site {
    pub(super) tenant: String,
    pub(super) gateway: String,
    /// By their columns' titles.
    values: BTreeMap<String, String>,
}

fn title(cell: &Cell) -> String {
    match cell.text().unwrap_or_default().to_lowercase().as_str() {
        "网关" | "网关编号" | "gatewayid" => "gateway".to_owned(),
        "租户" | "tenantid" => "tenant".to_owned(),
        other => other.to_owned(),
    }
}

fn header_row(grid: &Grid) -> Option<usize> {
    let has = |row: &metergate_sheet::Row, wanted| row.values().any(|it| title(it) == wanted);
    grid.rows.iter().find(|it| has(it.1, "gateway") && has(it.1, "tenant")).map(|it| *it.0)
}

pub(super) fn read_sites(file: &Path, encoding: Encoding) -> anyhow::Result<Vec<Site>> {
    let grid = metergate_sheet::read(&read_bytes(file, MAX_FILE_MIB)?, encoding, None, &|it| {
        header_row(it).is_some()
    })?;
    let first = header_row(&grid).context(text!(
        "it needs the columns `gateway` and `tenant`",
        "须有“网关”（gateway）和“租户”（tenant）两列"
    ))?;
    if let Some((row, _)) = grid.open_quote {
        bail!(text!("row {row}: a quotation mark is not closed", "第 {row} 行：引号未闭合"));
    }
    let titles =
        BTreeMap::from_iter(grid.rows[&first].iter().map(|(column, it)| (*column, title(it))));
    let (mut sites, mut seen) = (Vec::new(), HashSet::new());
    if let Some(twice) = titles.values().find(|it| !seen.insert(((*it).clone(), String::new()))) {
        bail!(text!(
            "two columns have the title {twice}",
            "有两列的标题都是 {twice}",
            twice = quoted(twice)
        ));
    }
    for (row, cells) in grid.rows.range(first + 1..) {
        let mut values = BTreeMap::new();
        for (column, cell) in cells {
            let place = format!("{}{row}", column_letters(*column));
            let name = titles.get(column).with_context(|| {
                text!("cell {place} is under no title", "单元格 {place} 所在的列没有标题")
            })?;
            let value = cell.text().with_context(|| {
                text!(
                    "cell {place} is a date or an error: format it as text",
                    "单元格 {place} 是日期或错误值，请改为文本格式"
                )
            })?;
            let is_grouped = |(whole, part): (&str, &str)| {
                part.len() == 3
                    && whole.parse::<u16>().is_ok_and(|it| it > 0)
                    && part.parse::<u16>().is_ok()
            };
            ensure!(
                grid.separator != Some(b';') || !value.split_once('.').is_some_and(is_grouped),
                text!(
                    "cell {place} is {value}, whose point may part thousands: write it without one, or save the table as xlsx",
                    "单元格 {place} 为 {value}，其中的点可能是千位分隔符：请去掉它，或另存为 xlsx"
                )
            );
            values.insert(name.clone(), value.to_owned());
        }
        let id = |name: &str| {
            let id = values.get(name).filter(|it| !it.contains('/')).cloned();
            id.with_context(|| {
                text!("row {row} has no fit `{name}`", "第 {row} 行缺少有效的 `{name}`")
            })
        };
        let (tenant, gateway) = (id("tenant")?, id("gateway")?);
        ensure!(
            seen.insert((tenant.clone(), gateway.clone())),
            text!(
                "row {row}: {gateway} is listed twice",
                "第 {row} 行：{gateway} 重复",
                gateway = quoted(&gateway)
            )
        );
        sites.push(Site { tenant, gateway, values });
    }
    ensure!(
        (1..=MAX_GATEWAYS).contains(&sites.len()),
        text!("it must list 1 to {MAX_GATEWAYS} gateways", "须列出 1 到 {MAX_GATEWAYS} 台网关")
    );
    Ok(sites)
}

/// Texts by their names within the folder.
#[derive(Default)]
pub(super) struct Template(BTreeMap<String, String>);

impl Template {
    /// Only `.toml` files are taken, so that secrets and keys beside them are not.
    pub(super) fn read(folder: &Path) -> anyhow::Result<Self> {
        let (mut files, pattern) = (
            BTreeMap::new(),
            format!(
                "{}/**/*.toml",
                glob::Pattern::escape(&folder.canonicalize()?.to_string_lossy())
            ),
        );
        for path in glob::glob_with(
            &pattern,
            glob::MatchOptions { case_sensitive: false, ..glob::MatchOptions::new() },
        )? {
            let path = path?;
            let name = path.strip_prefix(folder.canonicalize()?)?.to_string_lossy().into_owned();
            ensure!(
                name.ends_with(".toml"),
                text!(
                    "{name} must end in .toml, in small letters",
                    "{name} 的扩展名须为小写的 .toml"
                )
            );
            // Editors and file managers leave hidden copies beside the real files.
            if is_file_name(&name) {
                let text =
                    read_bytes(&path, MAX_FILE_MIB).and_then(|it| std::io::read_to_string(&it[..]));
                files.insert(
                    name.clone(),
                    text.with_context(|| {
                        text!("cannot read {name} as UTF-8 text", "无法按 UTF-8 文本读取 {name}")
                    })?,
                );
            }
        }
        ensure!(!files.is_empty(), text!("it has no .toml file", "其中没有 .toml 文件"));
        Ok(Self(files))
    }

    /// A folder for a gateway that is not listed may be misnamed, or the table may be of some sites only.
    pub(super) fn check_folders(&self, sites: &[Site]) -> anyhow::Result<()> {
        let folders = BTreeSet::from_iter(
            self.0.keys().filter_map(|it| it.strip_prefix(OWN_FILES)?.split('/').next()),
        );
        let mut counts = BTreeMap::<_, usize>::new();
        sites.iter().for_each(|it| *counts.entry(&*it.gateway).or_default() += 1);
        if let Some(id) = folders.iter().find(|it| counts.get(*it) > Some(&1)) {
            bail!(text!(
                "two tenants have a gateway {id}, and {OWN_FILES}{id} could be for either: give each tenant a bundle of its own",
                "两个租户都有网关 {id}，无法确定 {OWN_FILES}{id} 属于哪个：请为各租户分别生成更新包"
            ));
        }
        let unused = Vec::from_iter(folders.into_iter().filter(|it| !counts.contains_key(it)));
        if let Some(first) = unused.first() {
            let count = unused.len();
            eprintln!(
                "{}",
                say!(
                    metergate_cli::language(),
                    "warning: folders in {OWN_FILES} that are for no gateway of the table: {count}, such as {first}",
                    "警告：{OWN_FILES} 下有 {count} 个目录在站点表中没有对应的网关，如 {first}"
                )
            );
        }
        Ok(())
    }

    pub(super) fn render(&self, site: &Site) -> Result<BTreeMap<String, String>, Text> {
        let own = format!("{OWN_FILES}{}/", site.gateway);
        let common = self
            .0
            .range(..OWN_FILES.to_owned())
            .chain(self.0.range("sites0".to_owned()..))
            .map(|(name, text)| (&**name, text));
        let own = self
            .0
            .range(own.clone()..)
            .map_while(|(name, text)| Some((name.strip_prefix(&own)?, text)));
        let render = |(name, text): (&str, &String)| {
            Ok((name.to_owned(), site.fill(text).map_err(|it| it.about(name))?))
        };
        BTreeMap::from_iter(common.chain(own)).into_iter().map(render).collect()
    }
}

impl Site {
    /// A value stays text within its quotes, and names no variable of the box.
    fn fill(&self, template: &str) -> Result<String, Text> {
        let (mut rest, mut text) = (template, String::new());
        while let Some((before, after)) = rest.split_once("{{") {
            let (name, after) =
                after.split_once("}}").ok_or(text!("`{{{{` is not closed", "`{{{{` 未闭合"))?;
            let name = title(&Cell::Text(name.trim().to_owned()));
            let value = self.values.get(&name).ok_or_else(|| {
                text!(
                    "the table has no value for {name}",
                    "站点表中没有 {name} 的值",
                    name = quoted(&name)
                )
            })?;
            let escaped = serde_json::Value::from(value.replace("${", "$${")).to_string();
            text.extend([before, &escaped[1..escaped.len() - 1]]);
            rest = after;
        }
        text += rest;
        // The error's own text quotes the line, which may hold a secret.
        let fault = text.parse::<toml::Table>().err().map(|error| {
            let at = error.span().unwrap_or_default().start;
            let line = 1 + text.bytes().take(at).filter(|it| *it == b'\n').count();
            let cause = metergate_support::config_file::lookalike(&text, at)
                .unwrap_or_else(|| Text::of(error.message()));
            let fault = text!(
                "line {line} is not valid TOML: {cause}",
                "第 {line} 行不是有效的 TOML：{cause}"
            );
            let names = template
                .lines()
                .nth(line - 1)
                .into_iter()
                .flat_map(|it| it.split("{{").skip(1))
                .filter_map(|it| it.split("}}").next());
            names.fold(fault, |fault, name| {
                text!(
                    "{fault}; check the column {name}",
                    "{fault}；请检查 {name} 列",
                    name = quoted(name.trim())
                )
            })
        });
        fault.map_or(Ok(text), Err)
    }
}

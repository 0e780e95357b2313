//! `history copy` and `history test`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::{ArgGroup, Subcommand};
use metergate_text::{Text, text};
use tokio::runtime::Handle;

use super::{language, mark, tell};
use crate::closings;
use crate::config::{Config, History};
use crate::store::{END_OF_TIME, Range, Store, Table, WriteError, conformance};

const ROWS_AT_ONCE: usize = 2000;

#[derive(Subcommand)]
pub(super) enum Job {
    /// Copy everything from one store to another. Stop the hubs first. It can be run again
    /// zh: 把一个历史库的全部数据复制到另一个。请先停止 hub。可重复执行
    #[command(group(ArgGroup::new("other").required(true).multiple(true)))]
    Copy {
        /// A file whose [history] names the store to read [default: the configuration's]
        /// zh: 用这个文件的 [history] 指定源库 [默认：当前配置的历史库]
        #[arg(long, value_name = "FILE", group = "other")]
        from: Option<PathBuf>,
        /// A file whose [history] names the store to write [default: the configuration's]
        /// zh: 用这个文件的 [history] 指定目标库 [默认：当前配置的历史库]
        #[arg(long, value_name = "FILE", group = "other")]
        to: Option<PathBuf>,
    },
    /// Run the conformance suite against the store. It leaves rows there, so use a spare database
    /// zh: 对历史库做一致性测试。测试数据会留在库中，请使用备用数据库
    Test,
}

impl Job {
    pub(super) fn run(
        &self,
        config: &Config,
        store: &Store,
        runtime: &Handle,
    ) -> anyhow::Result<ExitCode> {
        let Self::Copy { from, to } = self else { return test(store) };
        let load = |file: &Option<PathBuf>| {
            file.as_deref().map_or_else(|| Ok(config.history.clone()), History::load)
        };
        let (from, to) = (load(from)?, load(to)?);
        if let Some(file) = from.sqlite_file() {
            ensure!(
                file.exists(),
                text!(
                    "there is no {file} to copy",
                    "源库文件 {file} 不存在",
                    file = file.display()
                )
            );
            ensure!(
                to.sqlite_file().and_then(|it| it.canonicalize().ok()) != file.canonicalize().ok(),
                text!("both are {file}", "源库和目标库都是 {file}", file = file.display())
            );
        }
        let (source, target) = (Store::new(&from, runtime)?, Store::new(&to, runtime)?);
        target.check().context(text!("the store to write", "目标库"))?;
        let mut refused = 0;
        for table in Table::ALL {
            let mut count = 0;
            for (tenant, device) in
                source.devices(table).context(text!("the store to read", "源库"))?
            {
                count += copy(
                    &source,
                    &target,
                    table,
                    Range::of(&tenant, std::slice::from_ref(&device)),
                    &mut refused,
                )
                .with_context(|| {
                    text!(
                        "the {table} of {device:?} of tenant {tenant:?}",
                        "租户 {tenant:?} 的设备 {device:?} 的 {table} 表",
                        table = table.name()
                    )
                })?;
            }
            // The notes say how the target is to key what the first release has written.
            target.prepare_again();
            tell(text!("{table}: {count}", "{table} 表：已复制 {count} 条", table = table.name()))?;
        }
        if refused > 0 {
            tell(text!(
                "refused by the target, and left out: {refused}",
                "被目标库拒收而未复制：{refused} 条"
            ))?;
        }
        Ok(if refused > 0 { super::PARTLY_DONE.into() } else { ExitCode::SUCCESS })
    }
}

/// Gives the number of samples, or of rows.
fn copy(
    source: &Store,
    target: &Store,
    table: Table,
    all: Range<'_>,
    refused: &mut usize,
) -> anyhow::Result<usize> {
    let (mut next, mut count) = (Some(0), 0);
    while let Some(from) = next {
        let range = Range {
            limit: (table != Table::Notes).then_some(ROWS_AT_ONCE),
            ..all.between(from, END_OF_TIME)
        };
        if matches!(table, Table::Polls | Table::Frozen) {
            let page = source.read(table, range)?;
            // The first release made no closings, and only they keep what a correction has replaced.
            let until = if table == Table::Frozen { source.released_until()? } else { 0 };
            let released = page.items.iter().filter(|it| it.head.source_ts < until);
            let closings = released
                .flat_map(|it| closings::of_history(&it.head, &it.points))
                .map(|(role, it)| role.row(&it));
            *refused += write(&Vec::from_iter(closings), |it| (&it.device, it.ts), &|it| {
                target.put(Table::Closings, it.to_vec())
            })?;
            *refused += write(&page.items, |it| (&it.head.device_id, it.head.source_ts), &|it| {
                target.write(it)
            })?;
            (next, count) =
                (page.next, count + page.items.iter().map(|it| it.points.len()).sum::<usize>());
        } else {
            let page = source.page(table, range)?;
            (next, count) = (page.next, count + page.items.len());
            *refused +=
                write(&page.items, |it| (&it.device, it.ts), &|it| target.put(table, it.to_vec()))?;
        }
    }
    Ok(count)
}

/// Halves what the target refuses, and gives how many it refuses in the end.
fn write<T>(
    items: &[T],
    place: fn(&T) -> (&String, i64),
    put: &dyn Fn(&[T]) -> Result<(), WriteError>,
) -> anyhow::Result<usize> {
    match (put(items), items) {
        (Ok(()), _) => Ok(0),
        (Err(WriteError::Unavailable(error)), _) => Err(error),
        (Err(cause), [only]) => {
            let line = text!("left out {place:?}", "未复制 {place:?}", place = place(only));
            eprintln!("{}", line.because(cause).get(language()));
            Ok(1)
        }
        (Err(_), _) => {
            items.chunks(items.len().div_ceil(2)).map(|half| write(half, place, put)).sum()
        }
    }
}

fn test(store: &Store) -> anyhow::Result<ExitCode> {
    store.check()?;
    let mut status = ExitCode::SUCCESS;
    for (name, outcome) in conformance::run(store) {
        match outcome {
            Ok(()) => tell(text!("{mark} {name}", "{mark}  {name}", mark = mark(true)))?,
            Err(error) => {
                let cause = String::from_iter(Text::of(error).get(language()).chars().take(2000));
                tell(text!(
                    "{mark} {name}: {cause}",
                    "{mark}  {name}：{cause}",
                    mark = mark(false)
                ))?;
                status = ExitCode::FAILURE;
            }
        }
    }
    Ok(status)
}

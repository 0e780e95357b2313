//! `[gateway]` and `[journal]`.

use std::path::PathBuf;
use std::time::Duration;

use bytesize::{ByteSize, GIB, MIB};
use jiff::tz::TimeZone;
use metergate_journal::{Options, Owner, WhenFull};
use metergate_text::{Language, text};

use super::Result;
use super::document::Document;
use super::field::{Field, Table};

pub const DEFAULT_DATA_DIR: &str = "/var/lib/metergate";
pub const LANGUAGES: [(&str, Language); 2] = [("en", Language::English), ("zh", Language::Chinese)];
const DEFAULT_TIMEZONE: &str = "Asia/Shanghai";

#[derive(Clone)]
pub struct Gateway {
    pub id: String,
    pub tenant: String,
    pub data_dir: PathBuf,
    /// Of the devices' own clocks.
    pub timezone: TimeZone,
    pub language: Language,
    pub trust_clock: bool,
    /// A month begins at 00:00 of this day.
    pub billing_day: i8,
}

impl Gateway {
    pub fn owner(&self) -> Owner {
        let Self { id, tenant, data_dir, trust_clock, .. } = self.clone();
        Owner { id, tenant, data_dir, trust_clock }
    }

    pub fn read(field: Field<'_>) -> Result<Self> {
        let table = field.table(&[
            "id",
            "tenant",
            "data_dir",
            "timezone",
            "language",
            "trust_clock",
            "billing_day",
        ])?;
        Ok(Self {
            id: table.require("id")?.id()?,
            tenant: table.require("tenant")?.id()?,
            data_dir: table
                .read("data_dir", Field::path)?
                .unwrap_or_else(|| DEFAULT_DATA_DIR.into()),
            timezone: timezone(table)?,
            billing_day: table.read("billing_day", |it| it.integer(1..=28))?.unwrap_or(1),
            language: table.read("language", |field| field.choice(&LANGUAGES))?.unwrap_or_default(),
            trust_clock: table.read("trust_clock", Field::flag)?.unwrap_or(false),
        })
    }
}

fn timezone(table: Table<'_>) -> Result<TimeZone> {
    let name = table.read("timezone", Field::text)?;
    TimeZone::get(name.as_deref().unwrap_or(DEFAULT_TIMEZONE)).map_err(|_| {
        table.get("timezone").unwrap_or(table.field).refuse(text!(
            "is not a time zone such as \"Asia/Shanghai\" or \"UTC\"",
            "不是时区，应形如 \"Asia/Shanghai\" 或 \"UTC\""
        ))
    })
}

/// Of a file whose `[gateway]` has been read.
pub(super) fn timezone_of(document: &Document) -> TimeZone {
    let read = || timezone(document.root().open_table()?.require("gateway")?.open_table()?);
    read().unwrap_or(TimeZone::UTC)
}

pub fn read_journal(field: Option<Field<'_>>) -> Result<Options> {
    let default = Options::default();
    let Some(field) = field else { return Ok(default) };
    let table = field.table(&["max_size", "commit_interval", "when_full"])?;
    let intervals = Duration::from_millis(10)..=Duration::from_hours(1);
    let policies = [("drop-oldest", WhenFull::DropOldest), ("stop", WhenFull::Stop)];
    Ok(Options {
        max_size: table.read("max_size", size)?.unwrap_or(default.max_size),
        commit_interval: table
            .read("commit_interval", |field| field.duration(intervals))?
            .unwrap_or(default.commit_interval),
        when_full: table
            .read("when_full", |field| field.choice(&policies))?
            .unwrap_or(default.when_full),
    })
}

fn size(field: Field<'_>) -> Result<u64> {
    let bytes = field
        .parse_as::<ByteSize>(text!(
            "is not a size such as \"512MiB\"",
            "不是容量，应形如 \"512MiB\""
        ))?
        .as_u64();
    if !(MIB..=64 * GIB).contains(&bytes) {
        return Err(field.refuse(text!("is not from 1MiB to 64GiB", "不在 1MiB 到 64GiB 之间")));
    }
    Ok(bytes)
}

//! The journal as a tool sees it from another process, whether or not an agent is running.

use std::ops::{ControlFlow, RangeInclusive};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail};
use metergate_telemetry::Record;
use metergate_text::{Text, text};
use rangemap::RangeInclusiveSet;

use crate::damage::is_damage;
use crate::read_connection::{DamageSignal, ReadConnection};
use crate::rows::Head;
use crate::saved::Saved;
use crate::schema::{self, KEPT};
use crate::sent::Sent;
use crate::{JournalHealth, Notes, Reader, files};

/// A snapshot keeps the agent from reusing its WAL, so each covers few records.
const SEQS_PER_SNAPSHOT: u64 = 500;

pub struct View {
    watch: Arc<DamageSignal>,
    reading: ReadConnection,
    reader: Reader,
    saved: Saved,
    /// The lowest seq that is held.
    first_seq: u64,
    /// What was committed, but could not be read.
    unreadable: RangeInclusiveSet<u64>,
    failures_in_a_row: u64,
}

/// For when no agent is running. A journal that does not exist yet is empty.
pub fn standing_on_disk(data_dir: &Path) -> anyhow::Result<JournalHealth> {
    let mark = Saved::marked(data_dir);
    if mark.last_seq == 0 && files::size(&data_dir.join(files::DATABASE)) == 0 {
        return Ok(JournalHealth::default());
    }
    let damaged = |cause| JournalHealth {
        problem: Some(text!(
            "the journal is damaged, and the next start salvages it: {cause}",
            "本地缓存已损坏，下次启动时将抢救：{cause}"
        )),
        ..JournalHealth::of(&mark, mark.checkpoint)
    };
    match View::open(data_dir) {
        Ok(view) => Ok(view.saved.reaches(&mark).map_or_else(
            |cause| damaged(cause.to_string()),
            |()| JournalHealth::of(&view.saved, view.saved.checkpoint),
        )),
        Err(error) if is_damage(&error) => Ok(damaged(error.root_cause().to_string())),
        Err(error) => Err(error),
    }
}

impl View {
    pub fn open(data_dir: &Path) -> anyhow::Result<Self> {
        let (path, watch) = (data_dir.join(files::DATABASE), DamageSignal::new(data_dir));
        // Read first, as a running agent writes it last.
        let mark = Saved::marked(data_dir);
        if files::size(&path) == 0 {
            Saved::default().reaches(&mark)?;
            bail!(text!(
                "there is no journal in {data_dir} yet",
                "{data_dir} 中还没有本地缓存",
                data_dir = data_dir.display()
            ));
        }
        let reading = ReadConnection::new(watch.clone(), 256);
        let loaded = reading.with(|connection, _| {
            let snapshot = connection.unchecked_transaction()?;
            if schema::format(&snapshot)?.is_none() {
                Saved::default().reaches(&mark)?;
                return Ok((1, Saved::default()));
            }
            // Where its newest row is damaged, the mark knows how far it goes.
            let up_to_mark =
                |saved: Saved| Saved { last_seq: saved.last_seq.max(mark.last_seq), ..saved };
            let saved =
                Saved::load(&snapshot).or_else(|_| Saved::stored(&snapshot).map(up_to_mark))?;
            let saved = saved.with_acks_of(&mark);
            let sql = format!("SELECT min(seq) FROM record_{KEPT}");
            let kept = snapshot.query_one(&sql, [], |row| row.get::<_, u64>(0));
            Ok((kept.unwrap_or(u64::MAX).clamp(1, saved.dropped_through + 1), saved))
        });
        let (first_seq, saved) = loaded.with_context(|| {
            text!("cannot read {path}", "无法读取 {path}", path = path.display())
        })?;
        let mut unreadable = RangeInclusiveSet::new();
        if saved.last_seq < mark.last_seq {
            unreadable.insert(saved.last_seq + 1..=mark.last_seq);
        }
        let reader = Reader::new(watch.clone());
        Ok(Self { watch, reading, reader, saved, first_seq, unreadable, failures_in_a_row: 0 })
    }

    /// As of the opening. Acked rows at its start may be dropped meanwhile.
    pub fn held(&self) -> RangeInclusive<u64> {
        self.first_seq..=self.saved.last_seq
    }

    /// Below this, only starts and gaps are held.
    pub fn whole_from(&self) -> u64 {
        self.saved.dropped_through + 1
    }

    pub fn acked_seq(&self) -> u64 {
        self.saved.checkpoint
    }

    pub fn unreadable(&self) -> &RangeInclusiveSet<u64> {
        &self.unreadable
    }

    pub fn unreadable_count(&self) -> u64 {
        self.unreadable.iter().map(|seqs| seqs.end() - seqs.start() + 1).sum()
    }

    pub fn notes(&self) -> Notes {
        Notes::new(self.watch.clone())
    }

    /// Call it before records up to `seq` leave the box, so that their times stay as they are read.
    pub fn settle_times(&self, seq: u64) -> anyhow::Result<()> {
        if self.saved.unrepaired_from.is_none_or(|first| first > seq) {
            return Ok(());
        }
        let raise = || Sent::open(&self.watch.data_dir)?.map_or(Ok(()), |mut it| it.raise(seq));
        raise().with_context(|| text!("cannot write {sent}", "无法写入 {sent}", sent = files::SENT))
    }

    /// Takes some seqs off the start of `seqs`, and gives those of their records that are `wanted`.
    /// It steps over damage, and keeps account of that.
    pub fn next(
        &mut self,
        seqs: &mut RangeInclusive<u64>,
        wanted: impl Fn(&Head<'_>) -> bool,
    ) -> anyhow::Result<Vec<Record>> {
        let (first, last) = seqs.clone().into_inner();
        let (mut records, mut through) = (Vec::new(), 0);
        let end = last.min(first.max(self.saved.dropped_through) + SEQS_PER_SNAPSHOT - 1);
        let outcome = self.reader.scan(first..=end, &mut through, wanted, |record| {
            records.push(record);
            let is_enough = records.len() as u64 == SEQS_PER_SNAPSHOT;
            if is_enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        if through >= first {
            self.failures_in_a_row = 0;
        }
        match outcome {
            Err(error) if is_damage(&error) => {
                // Row by row at first, then faster through what looks like wide damage.
                let skipped = through + 1..=last.min(through + 1 + self.failures_in_a_row / 1024);
                (through, self.failures_in_a_row) = (*skipped.end(), self.failures_in_a_row + 1);
                self.unreadable.insert(skipped);
            }
            outcome => outcome.context(text!("cannot read the journal", "无法读取本地缓存"))?,
        }
        *seqs = through + 1..=last;
        Ok(records)
    }

    /// What is wrong with the tables beside the records.
    pub fn check_tables(&self) -> Vec<Text> {
        let check = |table| {
            let sql = format!("PRAGMA integrity_check({table})");
            let found = self.reading.with(|it, _| Ok(it.query_row(&sql, [], |row| row.get(0))?));
            found.map_or_else(Text::of, |it: String| Text::of(it))
        };
        let tables = ["state", "segment", "label", "note"].into_iter();
        let found = tables
            .map(|table| (table, check(table)))
            .filter(|(_, found)| found.to_string() != "ok");
        let notes = self.notes().check().err().map(|error| ("note", Text::of(&error)));
        found
            .chain(notes)
            .map(|(table, found)| text!("table {table}: {found}", "数据表 {table}：{found}"))
            .collect()
    }
}

/// Has the agent salvage the journal, now if it is running and otherwise at its next start.
pub fn request_salvage(data_dir: &Path) -> std::io::Result<()> {
    let _owner = files::Impersonation::of_owner(data_dir);
    std::fs::write(data_dir.join(files::REPAIR_REQUEST), [])
}

//! `archive show`, `diff` and `apply`. No slot is ever emptied.

use std::collections::BTreeSet;

use metergate_core::link::SendPermit;
use metergate_core::terminal::{Effect, Fault, PointValues, Shortfall};
use metergate_dlt376::{ArchiveRecord, Change, MAX_PN, Query};
use metergate_telemetry::{Value, Values};
use metergate_text::{Text, text};

use super::archive;
use super::archive_diff::{Finding, compare, describe};
use super::archive_reader::SLOTS_PER_QUERY;
use super::concentrator::Concentrator;
use crate::drivers::changes::{before_sending, unsent};

/// Some 300 bytes, which terminals on any link take in one frame.
const RECORDS_PER_WRITE: usize = 10;

/// A record to write, and what its slot holds.
struct Edit {
    held: Option<ArchiveRecord>,
    wanted: ArchiveRecord,
}

impl Concentrator {
    pub(super) async fn show_archive(&mut self) -> Result<PointValues, Fault> {
        let held = self.whole_archive().await?;
        let summary = text!(
            "Meters in the archive: {count}",
            "档案中共有 {count} 块电表",
            count = held.len()
        );
        let lines = held.iter().map(|it| line(it.pn(), &describe(it))).collect();
        Ok(PointValues { lines, ..PointValues::described(addresses(&held), summary) })
    }

    pub(super) async fn diff_archive(&mut self) -> Result<PointValues, Fault> {
        let held = self.whole_archive().await?;
        let findings = compare(&self.requester.channel.terminal.meters, &held);
        let codes = findings
            .iter()
            .map(|(pn, it)| (format!("pn_{pn}"), Value::Text(it.code_and_text().0.to_owned())));
        let others = findings.iter().filter(|it| !matches!(it.1, Finding::Same(_)));
        let lines = Vec::from_iter(others.map(|(pn, it)| line(*pn, &it.code_and_text().1)));
        let (same, count) = (findings.len() - lines.len(), lines.len());
        let summary = text!(
            "As configured: {same}. Others: {count}",
            "与配置一致 {same} 个，其余 {count} 个"
        );
        Ok(PointValues { lines, ..PointValues::described(Values(codes.collect()), summary) })
    }

    pub(super) async fn apply_archive(
        &mut self,
        replaces: bool,
        permit: SendPermit,
    ) -> Result<PointValues, Fault> {
        let known = self.requester.channel.archive.slots();
        let held = before_sending(&permit, self.whole_archive()).await?;
        let (mut edits, mut left) = (Vec::new(), Vec::new());
        for (pn, finding) in compare(&self.requester.channel.terminal.meters, &held) {
            match finding {
                // A denial looks the same from an empty slot and from a busy terminal.
                Finding::Missing(wanted)
                    if !replaces
                        && (known.contains_key(&pn)
                            || known.values().any(|it| *it == wanted.slot())) =>
                {
                    left.push(line(pn, &text!(
                        "the terminal had a meter here, and now gives none; if it has been deleted, add `--replace`",
                        "此处原有电表，现在终端未返回其档案；如确已删除，请加 `--replace`"
                    )));
                }
                Finding::Missing(wanted) => edits.push(Edit { held: None, wanted }),
                Finding::Differs { held, wanted } if replaces => {
                    edits.push(Edit { held: Some(held), wanted })
                }
                other if !other.is_settled() => left.push(line(pn, &other.code_and_text().1)),
                _ => {}
            }
        }
        let (mut permit, mut written, mut stop) = (Some(permit), Vec::new(), None);
        for part in edits.chunks(RECORDS_PER_WRITE) {
            stop = self.write_part(part, &mut permit, &mut written).await.err();
            if stop.is_some() {
                break;
            }
        }
        if !edits.is_empty() {
            self.requester.channel.archive_may_have_changed();
        }
        let replaced = Vec::from_iter(edits.iter().filter_map(|it| it.held.clone()));
        let (before, after, count) = (addresses(&replaced), addresses(&written), written.len());
        let mut lines = Vec::from_iter(written.iter().map(|it| line(it.pn(), &describe(it))));
        let summary = text!("Written and read back: {count}", "已写入并读回核对 {count} 块");
        let done = if written.is_empty() { Effect::Nothing } else { Effect::Part };
        let (code, text, effect) = match stop {
            None if left.is_empty() => {
                return Ok(PointValues { before, lines, ..PointValues::described(after, summary) });
            }
            None => (
                "archive_differs",
                text!(
                    "{summary}. Left as they are: {left}",
                    "{summary}，另有 {left} 个测量点未改动",
                    left = left.len()
                ),
                done,
            ),
            Some(Fault::Expired) if written.is_empty() => return Err(Fault::Expired),
            Some(fault) => {
                let (cause, rest) = (fault.cause(), edits.len() - count);
                let text = text!(
                    "{summary}. It stopped with {rest} to go: {cause}. See `archive diff`.",
                    "{summary}，还剩 {rest} 块时中止：{cause}。请用 `archive diff` 核对。"
                );
                (
                    if fault.may_have_been_applied() { "not_confirmed" } else { "denied" },
                    text,
                    fault.effect().max(done),
                )
            }
        };
        lines.extend(left);
        Err(Shortfall { code, text, lines, effect, before, after }.into())
    }

    /// `written` gets what is read back. `permit` is left for the next part only if this one was confirmed.
    async fn write_part(
        &mut self,
        part: &[Edit],
        permit: &mut Option<SendPermit>,
        written: &mut Vec<ArchiveRecord>,
    ) -> Result<(), Fault> {
        let own = permit.take().ok_or_else(|| {
            Fault::Undeliverable(text!(
                "the last write was applied, but not confirmed",
                "上一次写入已生效，但未收到确认"
            ))
        })?;
        // One by one, since a terminal may deny a whole query for one empty slot.
        for Edit { held, wanted } in part {
            let now = self.read_slots(&[wanted.slot()]).await.map_err(unsent)?;
            if now.first() != held.as_ref() {
                return Err(Fault::Undeliverable(text!(
                    "slot {slot} does not hold what the archive showed",
                    "序号 {slot} 的内容与此前读到的档案不符",
                    slot = wanted.slot()
                )));
            }
        }
        let (records, timeout) = (
            Vec::from_iter(part.iter().map(|it| it.wanted.clone())),
            self.requester.channel.options.timeout,
        );
        let sent = self
            .requester
            .change(own, timeout, || Ok(Change::archive(&records)))
            .await?
            .confirmed();
        if let Err(fault @ (Fault::Expired | Fault::Offline | Fault::LinkDown(_))) = sent {
            return Err(fault);
        }
        // Also after a denial, since a terminal may keep the records before the one that it refuses.
        let found = self.read_back(&Vec::from_iter(records.iter().map(ArchiveRecord::slot))).await;
        let found = found.map_err(|it| {
            Fault::BadReply(text!("it cannot be read back", "无法读回").because(it.cause()))
        })?;
        let before = written.len();
        written
            .extend(records.iter().filter(|it| found.iter().any(|held| held.is_like(it))).cloned());
        match sent {
            sent if written.len() - before == records.len() => {
                *permit = sent.ok().map(|it| it.for_next_part())
            }
            Ok(_) => {
                return Err(Fault::BadReply(text!(
                    "the terminal confirmed, but holds something else",
                    "终端已确认，但读回的内容不同"
                )));
            }
            Err(fault) => return Err(fault),
        }
        Ok(())
    }

    /// Some terminals deny a query for one empty slot in it, or for a reply that would be too long.
    async fn read_singly(&mut self, slots: &[u16]) -> Result<Vec<ArchiveRecord>, Fault> {
        let mut found = Vec::new();
        for slot in slots {
            found.extend(self.read_slots(&[*slot]).await?);
        }
        Ok(found)
    }

    async fn read_back(&mut self, slots: &[u16]) -> Result<Vec<ArchiveRecord>, Fault> {
        let found = self.read_slots(slots).await?;
        if found.is_empty() { self.read_singly(slots).await } else { Ok(found) }
    }

    /// The slots that are in use. A meter's slot need not be near its measuring point, so all are asked.
    async fn whole_archive(&mut self) -> Result<Vec<ArchiveRecord>, Fault> {
        let channel = self.requester.channel.clone();
        let configured = channel.terminal.meters.iter().map(|it| it.pn);
        let likely = BTreeSet::from_iter(configured.chain(channel.archive.slots().into_values()));
        let (mut held, mut follows_a_meter) = (Vec::new(), true);
        for slots in Vec::from_iter(1..=MAX_PN).chunks(SLOTS_PER_QUERY) {
            let mut found = self.read_slots(slots).await?;
            if found.is_empty() && (follows_a_meter || slots.iter().any(|it| likely.contains(it))) {
                found = self.read_singly(slots).await?;
            }
            follows_a_meter = !found.is_empty();
            held.extend(found);
        }
        Ok(held)
    }

    async fn read_slots(&mut self, slots: &[u16]) -> Result<Vec<ArchiveRecord>, Fault> {
        let (answer, mut entries) = (self.requester.ask(&Query::archive(slots)).await, Vec::new());
        if let Some(fault @ Fault::BadReply(_)) = answer.fault {
            return Err(fault);
        }
        for decoded in answer.whole()?.iter().map(metergate_dlt376::Frame::units) {
            // What is not understood must not pass for empty slots.
            decoded.undecoded.map_or(Ok(()), |it| Err(Fault::BadReply(it.reason)))?;
            entries.extend(decoded.units.into_iter().flat_map(|it| it.parts));
        }
        let channel = &self.requester.channel;
        channel.context.journal.commit(archive::update(channel, &entries));
        let records = entries.iter().filter_map(ArchiveRecord::of);
        Ok(records
            .filter(|it| (1..=MAX_PN).contains(&it.pn()) && slots.contains(&it.slot()))
            .collect())
    }
}

fn line(pn: u16, text: &Text) -> Text {
    text!("pn {pn}: {text}", "测量点 {pn}：{text}")
}

fn addresses(records: &[ArchiveRecord]) -> Values {
    Values(
        records
            .iter()
            .map(|it| (format!("pn_{}", it.pn()), Value::Text(it.address().to_string())))
            .collect(),
    )
}

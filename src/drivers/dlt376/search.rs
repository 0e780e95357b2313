//! One item's way through its families of units, one request at a time.

use metergate_core::terminal::{Fault, PointValue, PointValues};
use metergate_dlt376::{Afn, Label, Query};

use super::items::{Families, Source};
use super::record_builder::RecordBuilder;
use super::requester::Requester;
use crate::drivers::failure_counts::FailureCounts;

/// By measuring point, the units that were ignored while others were answered.
pub(super) type Ignored = FailureCounts<(u16, Source)>;

pub(super) struct Search {
    /// 0 for the terminal itself.
    pn: u16,
    /// For history.
    label: Option<Label>,
    all: Families,
    /// Those not yet ruled out.
    families: Families,
    /// Within the first of `families`.
    next: usize,
    pub(super) point_values: PointValues,
    faults: Vec<(Source, Fault)>,
    answered: Vec<Source>,
}

impl Search {
    pub(super) fn new(pn: u16, all: Families, label: Option<Label>) -> Self {
        let (point_values, faults, answered) = Default::default();
        Self { pn, label, all, families: all, next: 0, point_values, faults, answered }
    }

    pub(super) fn source(&self) -> Option<Source> {
        self.families.first()?.get(self.next).copied()
    }

    /// Makes the next request. False once there is none.
    pub(super) async fn advance(
        &mut self,
        requester: &mut Requester,
        ignored: &mut Ignored,
        builder: &mut RecordBuilder,
    ) -> bool {
        let Some(source) = self.source() else {
            self.note_ignored(ignored);
            return false;
        };
        let result =
            match ignored.is_resting(&(self.pn, source)) || (self.pn == 0 && !source.of_terminal) {
                true => Err(None),
                false => read(requester, source, self.pn, self.label, builder).await.map_err(Some),
            };
        self.note(source, result);
        true
    }

    /// A unit that was not asked for has no fault.
    fn note(&mut self, source: Source, result: Result<PointValues, Option<Fault>>) {
        match result {
            Ok(point_values) => {
                self.point_values.absorb(point_values);
                self.answered.push(source);
                self.next += 1;
            }
            Err(fault) => {
                self.faults.extend(fault.map(|fault| (source, fault)));
                if self.answered.is_empty() {
                    self.families = &self.families[1..];
                } else {
                    let is_applicable = source.of_terminal || self.pn > 0;
                    self.point_values
                        .points
                        .extend(is_applicable.then(|| PointValue::new(source.point, None)));
                    self.next += 1;
                }
            }
        }
    }

    /// Why nothing was found. A denial says least, since it may only mean another family.
    pub(super) fn fault(&self) -> Option<Fault> {
        let faults = self.faults.iter().map(|(_, fault)| fault);
        let telling = faults.min_by_key(|fault| matches!(fault, Fault::Denied(_)));
        self.answered.is_empty().then(|| telling.cloned().unwrap_or(Fault::Unsupported))
    }

    /// A request that went unanswered, and that another family did not make up for.
    pub(super) fn loose_end(&self) -> Option<Fault> {
        let family = self.families.first();
        let mut faults =
            self.faults.iter().filter(|(source, _)| family.is_none_or(|it| it.contains(source)));
        faults.find(|(_, fault)| !fault.is_an_answer()).map(|(_, fault)| fault.clone())
    }

    /// Only a meter that gave its other values is known to be ignoring a unit, not just slow.
    /// When it gives nothing, every unit gets its chance again.
    fn note_ignored(&self, ignored: &mut Ignored) {
        if self.answered.is_empty() {
            return self.all.concat().into_iter().for_each(|it| ignored.forgive(&(self.pn, it)));
        }
        for source in &self.answered {
            ignored.forgive(&(self.pn, *source));
        }
        for (source, _) in self.faults.iter().filter(|it| matches!(it.1, Fault::Timeout(_))) {
            ignored.add((self.pn, *source));
        }
    }
}

/// Reads one unit, and adds what is to be journaled to `builder`.
pub(super) async fn read(
    requester: &mut Requester,
    source: Source,
    pn: u16,
    label: Option<Label>,
    builder: &mut RecordBuilder,
) -> Result<PointValues, Fault> {
    let Source { afn, item, prefixes, .. } = source;
    let pn = if source.of_terminal { 0 } else { pn };
    let query = match label {
        Some(label) => Query::history(pn, item, label).ok_or(Fault::NoData)?,
        None => Query::unit(afn, pn, item),
    };
    let answer = requester.ask(&query).await;
    let (mut point_values, mut fault) = (PointValues::default(), answer.fault);
    for reply in &answer.frames {
        let decoded = requester.decode(reply);
        fault = fault.or(decoded.undecoded.as_ref().map(|it| Fault::BadReply(it.reason.clone())));
        let dated = decoded.units.iter().filter(|unit| !unit.is_undated || afn == Afn::HISTORY);
        for unit in dated.filter(|unit| (unit.pn, unit.item) == (pn, item)) {
            let wanted = unit
                .values
                .iter()
                .filter(|(name, _)| prefixes.iter().any(|it| name.starts_with(it)));
            point_values
                .points
                .extend(wanted.map(|(name, value)| PointValue::new(name, value.clone())));
            point_values.source_ts =
                unit.read_time.and_then(|time| requester.channel.context.unix_ms(time));
        }
        // The connection has journaled a reply that wants a confirm. History sorts itself out.
        if !reply.sequence.wants_confirm() || afn == Afn::HISTORY {
            builder.add(&requester.channel, reply, decoded);
        }
    }
    match fault {
        // The rest of a curve may be in the frames that did not come.
        Some(fault) if afn == Afn::HISTORY && !fault.is_an_answer() => Err(fault),
        _ if point_values.has_values() => Ok(point_values),
        _ => Err(fault.unwrap_or(Fault::NoData)),
    }
}

//! One item's way through its families of units, one request at a time.

use metergate_dlt376::{Afn, Label, Query};

use super::asker::Asker;
use super::harvest::Harvest;
use super::items::{Families, Source};
use crate::drivers::strikes::Strikes;
use crate::terminal::{Fault, Finding, Findings};

/// By measuring point, the units that were ignored while others were answered.
pub(super) type Ignored = Strikes<(u16, Source)>;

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
    pub(super) findings: Findings,
    faults: Vec<(Source, Fault)>,
    answered: Vec<Source>,
}

impl Search {
    pub(super) fn new(pn: u16, all: Families, label: Option<Label>) -> Self {
        let (findings, faults, answered) = Default::default();
        Self { pn, label, all, families: all, next: 0, findings, faults, answered }
    }

    pub(super) fn source(&self) -> Option<Source> {
        self.families.first()?.get(self.next).copied()
    }

    /// Makes the next request. False once there is none.
    pub(super) async fn advance(
        &mut self,
        asker: &mut Asker,
        ignored: &mut Ignored,
        harvest: &mut Harvest,
    ) -> bool {
        let Some(source) = self.source() else {
            self.note_ignored(ignored);
            return false;
        };
        let result =
            match ignored.is_resting(&(self.pn, source)) || (self.pn == 0 && !source.of_terminal) {
                true => Err(None),
                false => read(asker, source, self.pn, self.label, harvest).await.map_err(Some),
            };
        self.note(source, result);
        true
    }

    /// A unit that was not asked for has no fault.
    fn note(&mut self, source: Source, result: Result<Findings, Option<Fault>>) {
        match result {
            Ok(findings) => {
                self.findings.absorb(findings);
                self.answered.push(source);
                self.next += 1;
            }
            Err(fault) => {
                self.faults.extend(fault.map(|fault| (source, fault)));
                if self.answered.is_empty() {
                    self.families = &self.families[1..];
                } else {
                    let is_applicable = source.of_terminal || self.pn > 0;
                    self.findings
                        .points
                        .extend(is_applicable.then(|| Finding::new(source.point, None)));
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

/// Reads one unit, and adds what is to be journaled to `harvest`.
pub(super) async fn read(
    asker: &mut Asker,
    source: Source,
    pn: u16,
    label: Option<Label>,
    harvest: &mut Harvest,
) -> Result<Findings, Fault> {
    let Source { afn, item, prefixes, .. } = source;
    let pn = if source.of_terminal { 0 } else { pn };
    let query = match label {
        Some(label) => Query::history(pn, item, label).ok_or(Fault::NoData)?,
        None => Query::unit(afn, pn, item),
    };
    let answer = asker.ask(&query).await;
    let (mut findings, mut fault) = (Findings::default(), answer.fault);
    for reply in &answer.frames {
        let decoded = asker.decode(reply);
        fault =
            fault.or(decoded.undecoded.as_ref().map(|it| Fault::BadReply(it.reason.to_owned())));
        let dated = decoded.units.iter().filter(|unit| !unit.is_undated || afn == Afn::HISTORY);
        for unit in dated.filter(|unit| (unit.pn, unit.item) == (pn, item)) {
            let wanted = unit
                .values
                .iter()
                .filter(|(name, _)| prefixes.iter().any(|it| name.starts_with(it)));
            findings.points.extend(wanted.map(|(name, value)| Finding::new(name, value.clone())));
            findings.source_ts = unit.read_time.and_then(|time| asker.port.site.unix_ms(time));
        }
        // The connection has journaled a reply that wants a confirm. History sorts itself out.
        if !reply.sequence.wants_confirm() || afn == Afn::HISTORY {
            harvest.add(&asker.port, reply, decoded);
        }
    }
    match fault {
        // The rest of a curve may be in the frames that did not come.
        Some(fault) if afn == Afn::HISTORY && !fault.is_an_answer() => Err(fault),
        _ if findings.has_values() => Ok(findings),
        _ => Err(fault.unwrap_or(Fault::NoData)),
    }
}

//! How a terminal's archive differs from the configuration, and the records that would mend it.

use std::collections::{BTreeMap, BTreeSet};

use metergate_dlt376::{ArchiveRecord, MAX_PN};
use metergate_text::{Text, text};

use super::config::Meter;

pub(super) enum Finding {
    Same(ArchiveRecord),
    /// With the record to write.
    Missing(ArchiveRecord),
    Differs {
        held: ArchiveRecord,
        wanted: ArchiveRecord,
    },
    /// Its meter is on this other measuring point, and a terminal takes no address twice.
    Elsewhere(u16),
    /// The file does not say which meter it is.
    NoNumber(Option<ArchiveRecord>),
    NoSlot,
    NotConfigured(ArchiveRecord),
}

/// By measuring point. `held` are the slots that are in use.
pub(super) fn compare(meters: &[Meter], held: &[ArchiveRecord]) -> BTreeMap<u16, Finding> {
    let by_pn = BTreeMap::from_iter(held.iter().map(|it| (it.pn(), it)));
    let mut findings =
        BTreeMap::from_iter(held.iter().map(|it| (it.pn(), Finding::NotConfigured(it.clone()))));
    let mut taken = BTreeSet::from_iter(held.iter().map(ArchiveRecord::slot));
    let mut places = Vec::from_iter(held.iter().map(|it| (it.address(), it.pn())));
    let configured = BTreeSet::from_iter(meters.iter().map(|it| it.pn));
    // How terminals archive a water or heat meter is not known, and forwarding needs no entry.
    for meter in meters.iter().filter(|it| it.cjt188.is_none()) {
        let (pn, own) = (meter.pn, by_pn.get(&meter.pn).copied());
        let Some(number) = meter.number() else {
            findings.insert(pn, Finding::NoNumber(own.cloned()));
            continue;
        };
        let stated = |record: ArchiveRecord| {
            record.with(meter.wiring.port, meter.wiring.baud, meter.wiring.edition)
        };
        let elsewhere = places.iter().find(|it| it.0 == number && it.1 != pn).map(|it| it.1);
        // Where it can, each meter gets the slot of its own number.
        let mut slots = [pn].into_iter().chain((1..=MAX_PN).filter(|it| !configured.contains(it)));
        let finding = match (own, elsewhere) {
            (Some(held), _) if held.address() == number && stated(held.clone()).is_like(held) => {
                Finding::Same(held.clone())
            }
            (_, Some(other)) => Finding::Elsewhere(other),
            (Some(held), None) => {
                let kept = if held.address() == number {
                    held.clone()
                } else {
                    held.clone().for_meter(held.slot(), pn, number)
                };
                Finding::Differs { held: held.clone(), wanted: stated(kept) }
            }
            (None, None) if let Some(slot) = slots.find(|it| !taken.contains(it)) => {
                taken.insert(slot);
                Finding::Missing(stated(model(meter, held).for_meter(slot, pn, number)))
            }
            (None, None) => Finding::NoSlot,
        };
        places.push((number, pn));
        findings.insert(pn, finding);
    }
    findings
}

/// The nearest meter of its kind that the terminal has. Its user class decides what is collected.
fn model(meter: &Meter, held: &[ArchiveRecord]) -> ArchiveRecord {
    let edition = meter.wiring.edition.unwrap_or(metergate_dlt645::Edition::Y2007);
    let alike = held.iter().filter(|it| {
        it.edition() == Some(edition) && meter.wiring.port.is_none_or(|port| port == it.port())
    });
    let usual =
        || ArchiveRecord::usual().with(None, (edition.year() == 1997).then_some(1200), None);
    alike.min_by_key(|it| it.pn().abs_diff(meter.pn)).cloned().unwrap_or_else(usual)
}

impl Finding {
    pub(super) fn code_and_text(&self) -> (&'static str, Text) {
        match self {
            Self::Same(held) => (
                "same",
                text!("as configured: {held}", "与配置一致：{held}", held = describe(held)),
            ),
            Self::Missing(wanted) => (
                "missing",
                text!(
                    "missing, and to be added: {wanted}",
                    "终端中没有，应添加：{wanted}",
                    wanted = describe(wanted)
                ),
            ),
            Self::Differs { held, wanted } => (
                "differs",
                text!(
                    "the terminal has {held}, and only `--replace` makes that {wanted}",
                    "终端中是 {held}，须加 `--replace` 才会改为 {wanted}",
                    held = describe(held),
                    wanted = describe(wanted)
                ),
            ),
            Self::Elsewhere(other) => (
                "elsewhere",
                text!(
                    "its meter is already on pn {other}, so correct its `pn`",
                    "此表已在测量点 {other} 上，请改正其 `pn`"
                ),
            ),
            Self::NoNumber(Some(held)) => (
                "no_number",
                text!(
                    "the configuration gives no `meter` number to compare with {held}",
                    "配置中没有 `meter` 表号，无法与 {held} 核对",
                    held = describe(held)
                ),
            ),
            Self::NoNumber(None) => (
                "missing_no_number",
                text!(
                    "missing, and the configuration gives no `meter` number to add",
                    "终端中没有，配置中也没有可添加的 `meter` 表号"
                ),
            ),
            Self::NoSlot => (
                "no_slot",
                text!("missing, and the archive has no free slot", "终端中没有，且档案已满"),
            ),
            Self::NotConfigured(held) => (
                "not_configured",
                text!(
                    "only in the terminal, and left alone: {held}",
                    "只在终端中，不作改动：{held}",
                    held = describe(held)
                ),
            ),
        }
    }

    /// Whether the terminal can read the meter that the configuration means.
    pub(super) fn is_settled(&self) -> bool {
        matches!(self, Self::Same(_) | Self::NoNumber(Some(_)) | Self::NotConfigured(_))
    }
}

pub(super) fn describe(record: &ArchiveRecord) -> Text {
    let protocol = record.edition().map_or(text!("another protocol", "其他规约"), |it| {
        Text::of(format_args!("DL/T 645-{}", it.year()))
    });
    text!(
        "{address} (slot {slot}, port {port}, {baud} baud, {protocol})",
        "{address}（序号 {slot}，端口 {port}，波特率 {baud}，{protocol}）",
        address = record.address(),
        slot = record.slot(),
        port = record.port(),
        baud = record.baud()
    )
}

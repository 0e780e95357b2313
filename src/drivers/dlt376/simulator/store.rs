//! What the simulated concentrator holds: current data, history, events and its archive.

use jiff::civil::DateTime;
use jiff::{SignedDuration, ToSpan};
use metergate_dlt376::{Afn, Identifier, Label, Lookup, Unit};
use metergate_dlt645::bcd;
use parking_lot::Mutex;
use std::collections::BTreeMap;

use crate::drivers::dlt645::simulator::SimulatedMeter;
use crate::drivers::simulated_load::{self as load, Sample, digits, minute_time};

const PN: u16 = 1;
/// Not the same as the measuring point, as in many real archives.
const SLOT: u16 = 2;
pub(in crate::drivers) const METER: [u8; 6] = [0x01, 0x01, 0x00, 0x01, 0x26, 0x20];
const KEPT: SignedDuration = SignedDuration::from_hours(90 * 24);
const BETWEEN_OUTAGES: SignedDuration = SignedDuration::from_mins(10);

pub(super) struct Store {
    started: DateTime,
    filler: u8,
    /// By slot.
    archive: Mutex<BTreeMap<u16, Vec<u8>>>,
    meter: Mutex<SimulatedMeter>,
}

impl Store {
    pub(super) fn new(has_bad_habits: bool) -> Self {
        // 2400 baud on port 2, DL/T 645-2007; then no password, 4 tariffs and no collector.
        let record = [
            &SLOT.to_le_bytes()[..],
            &PN.to_le_bytes(),
            &[0x62, 30],
            &METER,
            &[0; 6],
            &[4, 9],
            &[0; 7],
        ]
        .concat();
        Self {
            started: load::now(),
            filler: if has_bad_habits { 0xFF } else { 0xEE },
            archive: Mutex::new([(SLOT, record)].into()),
            meter: SimulatedMeter::new(METER).into(),
        }
    }

    /// One outage ended at the start, and another every ten minutes since.
    pub(super) fn counters(&self) -> [u8; 2] {
        let outages =
            1 + load::now().duration_since(self.started).as_secs() / BETWEEN_OUTAGES.as_secs();
        [outages.min(255) as u8, 0]
    }

    pub(super) fn report(&self) -> Vec<u8> {
        [&Identifier::single(PN, 129).0[..], &energy(load::now())].concat()
    }

    /// The identifier and the unit that answer `asked`, if it has that item.
    pub(super) fn unit(&self, afn: Afn, asked: &Unit) -> Option<Vec<u8>> {
        let unit = match (afn, asked.pn, asked.item) {
            (Afn::CURRENT_DATA, 0, 2) => bcd::encode_time(load::now())?.to_vec(),
            (Afn::CURRENT_DATA, 0, 7) => self.counters().to_vec(),
            (Afn::CURRENT_DATA, PN, 25) => self.instant(),
            (Afn::CURRENT_DATA, PN, 129) => energy(load::now()),
            (Afn::HISTORY, PN, item) => self.history(item, asked.label?)?,
            (Afn::PARAMETERS, 0, 10) => self.slots(asked)?,
            (Afn::EVENTS, 0, 1) => {
                self.events(asked.values.integer("start")?, asked.values.integer("end")?)?
            }
            (Afn::FORWARD, 0, 1) => {
                let reply = self.meter.lock().answer(&asked.forwarded()?).unwrap_or_default();
                [&[2], &(reply.len() as u16).to_le_bytes()[..], &reply].concat()
            }
            _ => return None,
        };
        Some([&Identifier::single(asked.pn, asked.item).0[..], &unit].concat())
    }

    /// Whether it has taken the unit, which changes it.
    pub(super) fn take(&self, afn: Afn, given: &Unit) -> bool {
        if (afn, given.item) != (Afn::SET_PARAMETERS, 10) {
            return afn == Afn::CONTROL;
        }
        self.archive.lock().extend(
            given
                .parts
                .iter()
                .filter_map(|it| Some((it.values.integer::<u16>("slot")?, it.bytes.clone()))),
        );
        true
    }

    fn slots(&self, asked: &Unit) -> Option<Vec<u8>> {
        let archive = self.archive.lock();
        let records = Vec::from_iter(
            asked.parts.iter().filter_map(|it| archive.get(&it.values.integer("slot")?).cloned()),
        );
        (!records.is_empty())
            .then(|| [(records.len() as u16).to_le_bytes().to_vec(), records.concat()].concat())
    }

    fn instant(&self) -> Vec<u8> {
        let (sample, absent) = (Sample::at(load::now()), |length| vec![self.filler; length]);
        let fields = [
            minute_time(load::now()),
            digits(sample.kilowatts, 4, 3).repeat(2),
            absent(6 + 12),
            digits(1.0, 3, 2).repeat(2),
            absent(4),
            digits(sample.volts, 1, 2),
            absent(4),
            digits(sample.amperes, 3, 3),
            absent(9 + 12),
        ];
        fields.concat()
    }

    fn history(&self, item: u16, label: Label) -> Option<Vec<u8>> {
        let is_held = |time: DateTime| (load::now() - KEPT..=load::now()).contains(&time);
        let body = match (item, label) {
            (161, Label::Day(_)) | (177, Label::Month(_)) => {
                Some(label.instant(0)).filter(|at| is_held(*at)).map(energy)?
            }
            (81 | 101, Label::Curve { points, .. }) => {
                let point = |at| {
                    let Sample { kilowatts, kilowatt_hours, .. } = Sample::at(at);
                    let value = if item == 81 {
                        digits(kilowatts, 4, 3)
                    } else {
                        digits(kilowatt_hours, 2, 4)
                    };
                    if is_held(at) { value } else { vec![self.filler; value.len()] }
                };
                (0..points).map(|index| label.instant(index)).flat_map(point).collect()
            }
            _ => return None,
        };
        Some([label.encode()?, body].concat())
    }

    fn events(&self, start: u8, end: u8) -> Option<Vec<u8>> {
        let counters = Some(self.counters()).filter(|[held, _]| start < end && end <= *held)?;
        let outage = |position: u8| {
            let on = self.started + BETWEEN_OUTAGES * position.into();
            [vec![14, 10], minute_time(on - 2.minutes()), minute_time(on)].concat()
        };
        Some(
            counters.into_iter().chain([start, end]).chain((start..end).flat_map(outage)).collect(),
        )
    }
}

/// With its read time, and no tariffs.
fn energy(at: DateTime) -> Vec<u8> {
    [minute_time(at), vec![0], digits(Sample::at(at).kilowatt_hours, 4, 5)].concat()
}

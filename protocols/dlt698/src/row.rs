//! One row of a record, sorted into whose it is, what was frozen, what was read live, and events.

use jiff::civil::DateTime;

use crate::objects::{self, ADDRESS, Named, Scalers};
use crate::{Address, Column, Data, Oad, Record};

/// The records in which a meter keeps what it has frozen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Store {
    Day,
    Month,
    Curve,
}

#[derive(Debug, Default)]
pub struct Row {
    /// In a terminal's collected data.
    pub meter: Option<Address>,
    pub read_time: Option<DateTime>,
    pub live: Named,
    pub freezes: Vec<Freeze>,
    pub events: Vec<EventRow>,
    /// The columns that say whose it is and of when, for showing.
    pub labels: Named,
    /// Whether a cell has data that is in none of the above.
    pub has_unknown: bool,
}

#[derive(Debug)]
pub struct Freeze {
    pub store: Store,
    pub at: Option<DateTime>,
    /// Under their published names.
    pub values: Named,
}

#[derive(Clone, Debug)]
pub struct EventRow {
    pub object: u16,
    pub serial: Option<u32>,
    pub start: Option<DateTime>,
    pub end: Option<DateTime>,
    /// Its other cells that have data.
    pub more: Vec<(Oad, Data)>,
}

impl Store {
    pub const TIME: Oad = Oad(0x2021_0200);
    const SERIAL: Oad = Oad(0x2023_0200);

    pub fn oad(self) -> Oad {
        match self {
            Self::Day => Oad(0x5004_0200),
            Self::Month => Oad(0x5006_0200),
            Self::Curve => Oad(0x5002_0200),
        }
    }

    fn of(oad: Oad) -> Option<Self> {
        [Self::Day, Self::Month, Self::Curve].into_iter().find(|it| it.oad() == oad)
    }

    fn prefix(self) -> &'static str {
        match self {
            Self::Day => "day_end_",
            Self::Month => "month_end_",
            Self::Curve => "curve_",
        }
    }
}

impl EventRow {
    /// The serial number, the start and the end.
    pub const COLUMNS: [Oad; 3] = [Oad(0x2022_0200), Oad(0x201E_0200), Oad(0x2020_0200)];
}

impl Record {
    /// None for a record that was refused.
    pub fn sorted_rows(&self, scalers: &Scalers) -> impl Iterator<Item = Row> {
        self.rows.iter().flatten().map(move |cells| {
            let (mut row, mut plain) = (Row::default(), Vec::new());
            for (column, cell) in self.columns.iter().zip(cells) {
                match column {
                    Column::Plain(oad) => plain.push((*oad, cell)),
                    // With a cell too few, the others could be under the wrong names.
                    Column::Record(oad, columns) if columns.len() == cell.items().len() => {
                        row.take(*oad, columns.iter().copied().zip(cell.items()), scalers);
                    }
                    Column::Record(..) => row.has_unknown |= !is_empty(cell),
                }
            }
            row.take(self.oad, plain.into_iter(), scalers);
            row
        })
    }
}

impl Row {
    /// The cells of one record.
    fn take<'a>(
        &mut self,
        record: Oad,
        cells: impl Iterator<Item = (Oad, &'a Data)>,
        scalers: &Scalers,
    ) {
        if record.object() >> 12 == 3 {
            return self.take_event(record.object(), cells);
        }
        let (store, mut at, mut values) = (Store::of(record), None, Named::new());
        let is_collected = record == crate::terminal::COLLECTED;
        for (oad, cell) in cells {
            match oad {
                Store::TIME => at = cell.time(),
                Store::SERIAL => continue,
                crate::terminal::METER => self.meter = cell.address(),
                ADDRESS => self.meter = self.meter.or(cell.address()),
                crate::terminal::READ_TIME => self.read_time = cell.time(),
                _ => {}
            }
            match objects::values(oad, cell, scalers) {
                Some(label) if objects::of_oad(oad).is_none() => self.labels.extend(label),
                Some(found) if store.is_some() || is_collected => absorb(&mut values, found),
                _ => self.has_unknown |= !is_empty(cell),
            }
        }
        match store {
            Some(store) => {
                values.iter_mut().for_each(|(name, _)| name.insert_str(0, store.prefix()));
                self.freezes.push(Freeze { store, at, values });
            }
            None => absorb(&mut self.live, values),
        }
    }

    fn take_event<'a>(&mut self, object: u16, cells: impl Iterator<Item = (Oad, &'a Data)>) {
        let mut event = EventRow { object, serial: None, start: None, end: None, more: Vec::new() };
        for (oad, cell) in cells {
            if oad == crate::terminal::METER {
                self.meter = self.meter.or(cell.address());
            }
            match EventRow::COLUMNS.iter().position(|it| *it == oad) {
                Some(0) => event.serial = cell.integer().and_then(|it| it.try_into().ok()),
                Some(1) => event.start = cell.time(),
                Some(_) => event.end = cell.time(),
                None if is_empty(cell) => {}
                None => event.more.push((oad, cell.clone())),
            }
            if objects::of_oad(oad).is_none() {
                self.labels
                    .extend(objects::values(oad, cell, &Scalers::default()).into_iter().flatten());
            }
        }
        // A server fills a row that it does not have with nulls, or with zeros.
        if event.start.or(event.end).is_some() || event.serial.is_some_and(|it| it != 0) {
            self.events.push(event);
        } else {
            self.has_unknown |= !event.more.is_empty();
        }
    }
}

/// Two columns may give one point, such as an energy with two decimals and with four. The first counts.
pub fn absorb(values: &mut Named, more: Named) {
    for (name, value) in more {
        match values.iter_mut().find(|it| it.0 == name) {
            Some((_, known)) => *known = known.take().or(value),
            None => values.push((name, value)),
        }
    }
}

fn is_empty(cell: &Data) -> bool {
    match cell {
        Data::Array(items) | Data::Structure(items) => items.iter().all(is_empty),
        other => *other == Data::Null,
    }
}

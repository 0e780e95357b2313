//! What a server gives, in a reply or unasked. Each item succeeds or fails alone.

use crate::cursor::{Cursor, Problem, Result, write_list};
use crate::{Column, Dar, Data, Oad};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Results {
    pub values: Vec<(Oad, std::result::Result<Data, Dar>)>,
    pub records: Vec<Record>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub oad: Oad,
    pub columns: Vec<Column>,
    /// Each has one cell for each column.
    pub rows: std::result::Result<Vec<Vec<Data>>, Dar>,
}

impl Results {
    pub(crate) fn read_values(cursor: &mut Cursor<'_>, is_list: bool) -> Result<Self> {
        let value = |it: &mut Cursor<'_>| Ok((it.oad()?, or_refusal(it, Data::read)?));
        Ok(Self { values: one_or_list(cursor, is_list, value)?, records: Vec::new() })
    }

    pub(crate) fn read_records(cursor: &mut Cursor<'_>, is_list: bool) -> Result<Self> {
        Ok(Self { values: Vec::new(), records: one_or_list(cursor, is_list, Record::read)? })
    }

    /// 1 is a list of values, and 2 a list of records.
    pub(crate) fn read_either(cursor: &mut Cursor<'_>, choice: u8) -> Result<Self> {
        match choice {
            1 => Self::read_values(cursor, true),
            2 => Self::read_records(cursor, true),
            other => cursor.fail(Problem::Unknown(other)),
        }
    }

    /// Without their count.
    pub fn write(&self, out: &mut Vec<u8>) {
        for (oad, value) in &self.values {
            oad.write(out);
            write_or_refusal(value, out, Data::write);
        }
        for Record { oad, columns, rows } in &self.records {
            oad.write(out);
            write_list(columns, out, Column::write);
            write_or_refusal(rows, out, |rows, out| {
                write_list(rows, out, |row, out| row.iter().for_each(|cell| cell.write(out)));
            });
        }
    }

    pub fn oads(&self) -> impl Iterator<Item = Oad> {
        self.values.iter().map(|it| it.0).chain(self.records.iter().map(|it| it.oad))
    }

    pub fn refusals(&self) -> impl Iterator<Item = Dar> {
        let of_values = self.values.iter().filter_map(|it| it.1.as_ref().err());
        of_values.chain(self.records.iter().filter_map(|it| it.rows.as_ref().err())).copied()
    }

    pub fn has_data(&self) -> bool {
        self.refusals().count() < self.oads().count()
    }

    pub fn value(&self, oad: Oad) -> Option<&Data> {
        self.values.iter().find(|it| it.0 == oad)?.1.as_ref().ok()
    }

    /// Adds the next block of a long reply, in which the last array may go on.
    pub fn append(&mut self, next: Self) {
        let mut values = next.values.into_iter().peekable();
        if let Some((oad, Ok(Data::Array(items)))) = self.values.last_mut()
            && let Some((_, Ok(Data::Array(more)))) =
                values.next_if(|it| it.0 == *oad && matches!(it.1, Ok(Data::Array(_))))
        {
            items.extend(more);
        }
        self.values.extend(values);
        self.records.extend(next.records);
    }
}

impl Record {
    fn read(cursor: &mut Cursor<'_>) -> Result<Self> {
        let (oad, columns) = (cursor.oad()?, cursor.list(Column::read)?);
        let row = |it: &mut Cursor<'_>| columns.iter().map(|_| Data::read(it)).collect();
        let rows = or_refusal(cursor, |it| it.list(row))?;
        Ok(Self { oad, columns, rows })
    }
}

pub(crate) fn one_or_list<'a, T>(
    cursor: &mut Cursor<'a>,
    is_list: bool,
    mut item: impl FnMut(&mut Cursor<'a>) -> Result<T>,
) -> Result<Vec<T>> {
    if is_list { cursor.list(item) } else { Ok(vec![item(cursor)?]) }
}

pub(crate) fn or_refusal<'a, T>(
    cursor: &mut Cursor<'a>,
    item: impl FnOnce(&mut Cursor<'a>) -> Result<T>,
) -> Result<std::result::Result<T, Dar>> {
    match cursor.optional(item)? {
        Some(found) => Ok(Ok(found)),
        None => Ok(Err(Dar(cursor.byte()?))),
    }
}

fn write_or_refusal<T>(
    result: &std::result::Result<T, Dar>,
    out: &mut Vec<u8>,
    write: impl FnOnce(&T, &mut Vec<u8>),
) {
    out.push(result.is_ok().into());
    match result {
        Ok(found) => write(found, out),
        Err(refusal) => out.push(refusal.0),
    }
}

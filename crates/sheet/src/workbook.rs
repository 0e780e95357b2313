//! xlsx files.

use std::io::{self, Cursor, Read};
use std::panic::{self, AssertUnwindSafe};

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};
use metergate_text::{Text, text};

use crate::IsTable;
use crate::grid::{self, Cell, Grid};
use crate::quoted::quoted;

const MAX_UNZIPPED_BYTES: u64 = 32 << 20;
/// How many are searched for the table when none is named.
const MAX_SHEETS: usize = 32;

type Workbook<'a> = Xlsx<Cursor<&'a [u8]>>;

pub(crate) fn read(bytes: &[u8], sheet: Option<&str>, is_table: IsTable) -> Result<Grid, Text> {
    // The readers do arithmetic on numbers that the file gives them.
    panic::catch_unwind(AssertUnwindSafe(|| {
        let largest_part = check_unzipped_size(bytes)?;
        let mut workbook = Xlsx::new(Cursor::new(bytes)).map_err(|_| damaged())?;
        match sheet {
            Some(name) => named_sheet(&mut workbook, name),
            None => only_table(&mut workbook, largest_part, is_table),
        }
    }))
    .unwrap_or_else(|_| Err(damaged()))
}

/// By unzipping, since the sizes that an archive declares need not be true. Gives the size of
/// the largest part.
fn check_unzipped_size(bytes: &[u8]) -> Result<u64, Text> {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).map_err(|_| damaged())?;
    let (mut room, mut largest) = (MAX_UNZIPPED_BYTES, 0);
    for index in 0..archive.len() {
        let mut part = archive.by_index(index).map_err(|_| damaged())?.take(room + 1);
        let size = io::copy(&mut part, &mut io::sink()).map_err(|_| damaged())?;
        largest = size.max(largest);
        room = room.checked_sub(size).ok_or_else(|| {
            let limit = MAX_UNZIPPED_BYTES >> 20;
            text!(
                "the workbook is larger than {limit} MiB when unzipped: save the table's sheet as CSV",
                "工作簿解压后超过 {limit} MiB：请把表格所在的工作表另存为 CSV"
            )
        })?;
    }
    Ok(largest)
}

fn named_sheet(workbook: &mut Workbook, wanted: &str) -> Result<Grid, Text> {
    let names = workbook.sheet_names();
    let exact = names.iter().find(|name| *name == wanted);
    match exact.or(names.iter().find(|name| name.trim().eq_ignore_ascii_case(wanted.trim()))) {
        Some(name) => read_sheet(workbook, name),
        None => {
            let (wanted, names) = (quoted(wanted), listed(&names));
            Err(text!(
                "there is no sheet {wanted}: give --sheet one of {names}",
                "没有名为 {wanted} 的工作表：请用 --sheet 指定 {names} 之一"
            ))
        }
    }
}

/// Passes over covers and revision lists, but never chooses between two tables.
fn only_table(workbook: &mut Workbook, largest_part: u64, is_table: IsTable) -> Result<Grid, Text> {
    let names: Vec<String> = (workbook.sheets_metadata().iter())
        .filter(|it| it.typ == SheetType::WorkSheet && it.visible == SheetVisible::Visible)
        .map(|sheet| sheet.name.clone())
        .collect();
    let choose = |names: &[String]| {
        let names = listed(names);
        text!(
            "the table could be on any of the sheets {names}: choose one with --sheet NAME",
            "工作表 {names} 都可能是表格：请用 --sheet 名称 指定其中一个"
        )
    };
    match &names[..] {
        [name] => return read_sheet(workbook, name),
        // Any number of sheets can name the same part.
        many if many.len() > MAX_SHEETS
            || many.len() as u64 * largest_part > MAX_UNZIPPED_BYTES =>
        {
            return Err(choose(many));
        }
        _ => {}
    }
    let (mut candidates, mut table) = (Vec::new(), Ok(Grid::default()));
    for name in names {
        let sheet = read_sheet(workbook, &name);
        if sheet.as_ref().map_or(true, is_table) {
            candidates.push(name);
            table = sheet;
        }
    }
    match (&candidates[..], &mut table) {
        ([_, _, ..], _) => return Err(choose(&candidates)),
        ([name], Ok(grid)) => {
            let name = quoted(name);
            grid.note = Some(text!(
                "read the sheet {name}; the others lack the header",
                "已读取工作表 {name}；其他工作表没有所需的表头"
            ));
        }
        _ => {}
    }
    table
}

fn read_sheet(workbook: &mut Workbook, name: &str) -> Result<Grid, Text> {
    let place = |(row, column): (u32, u32)| ((row as usize).saturating_add(1), column as usize);
    let merged = workbook.merge_cells_by_sheet_name(name).map_err(|_| damaged())?;
    let mut reader = workbook.worksheet_cells_reader(name).map_err(|_| damaged())?;
    let mut grid = Grid::default();
    let mut shared_bytes = 0;
    while let Some(it) = reader.next_cell_with_formula_metadata().map_err(|_| damaged())? {
        // Counted before trimming: one long run of spaces can be shown in every cell.
        if let DataRef::SharedString(text) = it.value {
            shared_bytes += text.len();
            if shared_bytes > grid::MAX_TEXT_BYTES {
                return Err(grid::too_large());
            }
        }
        grid.put(place(it.pos), cell(&it.value, it.formula.is_some()))?;
    }
    // A type or a scale that is merged down several rows belongs to each of them.
    for region in merged {
        let ((top, column), (bottom, _)) = (place(region.start), place(region.end));
        let Some(cell) = grid.rows.get(&top).and_then(|row| row.get(&column)).cloned() else {
            continue;
        };
        let below = grid.rows.range(top..=bottom.max(top)).skip(1);
        for row in Vec::from_iter(below.map(|(row, _)| *row)) {
            grid.put((row, column), cell.clone())?;
        }
    }
    Ok(grid)
}

fn cell(value: &DataRef, has_formula: bool) -> Cell {
    match value {
        DataRef::String(text) => Cell::new(text),
        DataRef::SharedString(text) => Cell::new(text),
        DataRef::Int(number) => Cell::Number(number.to_string()),
        // Excel shows 15 digits. The rest is the noise of binary arithmetic.
        DataRef::Float(number) => {
            Cell::Number(format!("{number:.14e}").parse().unwrap_or(*number).to_string())
        }
        DataRef::DateTime(time) if time.is_datetime() => {
            let (year, month, day, hour, minute, second, _) = time.to_ymd_hms_milli();
            Cell::Time(format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}"))
        }
        DataRef::DateTimeIso(time) => Cell::Time(time.clone()),
        DataRef::Bool(flag) => Cell::Text(flag.to_string()),
        DataRef::Empty if !has_formula => Cell::Text(String::new()),
        _ => Cell::Unusable,
    }
}

fn listed(names: &[String]) -> String {
    Vec::from_iter(names.iter().take(MAX_SHEETS).map(|name| quoted(name))).join(", ")
}

fn damaged() -> Text {
    text!(
        "the file is damaged, or is not an xlsx workbook: open it and save it again as .xlsx or CSV",
        "文件已损坏或不是 xlsx 工作簿：请打开后重新另存为 .xlsx 或 CSV"
    )
}

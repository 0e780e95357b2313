use std::io::{Cursor, Write};

use metergate_sheet::MAX_FILE_BYTES;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::{assert_refused, points, problems};
use crate::{Options, import};

pub(super) const SHEET: &str = r#"<worksheet><sheetData>
<row r="2"><c r="B2" t="str"><v>name</v></c><c r="C2" t="str"><v>register</v></c><c r="D2" t="str"><v>scale</v></c></row>
<row r="3"><c r="B3" t="str"><v>a</v></c><c r="C3"><v>40001</v></c><c r="D3"><f>0.1*3</f><v>0.30000000000000004</v></c></row>
<row r="4"><c r="B4" t="str"><v>b</v></c><c r="C4"><v>40002</v></c></row>
</sheetData><mergeCells><mergeCell ref="D3:D4"/></mergeCells></worksheet>"#;

pub(super) fn workbook(sheet: &[u8]) -> Vec<u8> {
    let relation = |kind: &str, target: &str| {
        let kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
        format!(
            r#"<Relationships><Relationship Id="r1" Type="{kinds}/{kind}" Target="{target}"/></Relationships>"#
        )
    };
    let sheets = r#"<workbook><sheets><sheet name="S" r:id="r1"/></sheets></workbook>"#;
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    for (name, content) in [
        ("_rels/.rels", relation("officeDocument", "xl/workbook.xml").as_bytes()),
        ("xl/_rels/workbook.xml.rels", relation("worksheet", "worksheets/s.xml").as_bytes()),
        ("xl/workbook.xml", sheets.as_bytes()),
        ("xl/worksheets/s.xml", sheet),
    ] {
        zip.start_file(name, options).unwrap();
        zip.write_all(content).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

#[test]
fn a_workbook_is_read_as_it_is_shown() {
    let shown = points("name,register,scale\na,40001,0.3\nb,40002,0.3\n");
    assert_eq!(points(workbook(SHEET.as_bytes())), shown);
    // A cell in the far corner costs no more than any other.
    let far = r#"<row r="1048576"><c r="XFD1048576"><v>1</v></c></row></sheetData>"#;
    assert_eq!(points(workbook(SHEET.replace("</sheetData>", far).as_bytes())), shown);
}

#[test]
fn a_formula_without_a_result_is_not_an_empty_cell() {
    let sheet = SHEET.replace("<v>0.30000000000000004</v>", "");
    assert!(problems(workbook(sheet.as_bytes()))[0].starts_with("row 3, column D (scale): holds"));
}

#[test]
fn rows_are_numbered_as_a_spreadsheet_does() {
    let file = "Title\r\n\r\nname,register,note\r\na,1,\"two\r\nlines\"\r\n\r\n\r\na,40001,\r\n";
    let places = problems(file).into_iter().map(|it| it.split(" (").next().unwrap().to_owned());
    assert_eq!(Vec::from_iter(places), ["row 4, column B", "row 7, column A"]);
}

#[test]
fn a_second_header_rearranges_the_columns() {
    let two_tables = "name,register\na,40001\n2. Energy\nAddress,名称 Name\n40002,b\n";
    assert_eq!(points(two_tables), points("name,register\na,40001\nb,40002\n"));
}

#[test]
fn whatever_is_skipped_or_assumed_has_a_note() {
    let file =
        "name,register,type,scale,R/W\nStatus\na,40001,f32,1,R\nb,40003,-,n/a,R\nReserved,40004\n";
    let notes = import(file.as_bytes(), &Options::default()).unwrap().notes;
    let starts =
        ["column E", "rows 2, 5: skipped", "row 4: no type", "row 3: no byte", "row 4: no scale"];
    assert_eq!(notes.len(), starts.len(), "{notes:?}");
    assert!(
        notes.iter().zip(starts).all(|(note, start)| note.to_string().starts_with(start)),
        "{notes:?}"
    );
}

#[test]
fn an_open_quote_does_not_swallow_rows() {
    for rest in ["b,40002,\n", "b,40002,\"2 inch\n"] {
        let file = format!("name,register,note\na,40001,\"1 inch\n{rest}");
        assert_refused(file, &["row 2, column C", "quotation mark"]);
    }
}

#[test]
fn other_files_and_large_ones_are_refused() {
    let table = |rows| {
        let rows = (0..rows).map(|it| format!("p{it},holding:{it}\n"));
        format!("name,register\n{}", String::from_iter(rows))
    };
    assert_eq!(points(table(2000)).len(), 2000);
    assert_refused(table(2001), &["2000 points"]);
    assert_refused(table(25_001), &["25000 rows"]);
    assert_refused(vec![b'a'; MAX_FILE_BYTES + 1], &["8 MiB"]);
    assert_refused(b"\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1", &[".xls"]);
    assert_refused(b"PK\x03\x04", &["damaged"]);
    assert_refused(b"n\0a\0", &["--encoding gbk"]);
    assert_refused("a,".repeat(300), &["256 columns"]);
    assert_refused(b"", &["no header"]);
}

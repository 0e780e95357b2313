use metergate_sheet::Encoding;
use metergate_text::Language;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

use super::files::{SHEET, workbook};
use super::points;
use crate::{Options, import};

const TITLES: &str = "name,register,function,type,bit,order,scale,value offset,unit,formula,len,note,slave,k,exponent";
const CELLS: &[&str] = &[
    "",
    "",
    "p",
    "40001",
    "465536",
    "0",
    "1",
    "3",
    "FFFFH",
    "input:1",
    "1-0",
    "f64",
    "bit",
    "bool",
    "string250",
    "DCBA",
    "1/0",
    "1e-32768",
    "9e32767",
    "1/1e-24",
    "-1",
    "０",
    "\"",
    "0.1℃",
    "×",
    "x*10^p",
    "((x",
    "V/10",
    "10^-128",
    "65535 words",
    "0-255",
    "p H",
    "同上",
    "4x0",
    "1!é",
    "单位0.1Ω(İ/10)",
    "功能码04，低字在前",
    "温 (低字)",
];

/// The import ends, with valid TOML or with a reason, and no message can drive a terminal.
fn survives(bytes: &[u8]) {
    for (encoding, language) in
        [(Encoding::default(), Language::English), ("gbk".parse().unwrap(), Language::Chinese)]
    {
        let messages = match import(
            bytes,
            &Options {
                encoding,
                skips_bad_rows: language == Language::Chinese,
                ..Options::default()
            },
        ) {
            Ok(imported) => {
                imported.profile.parse::<toml::Table>().unwrap();
                imported.notes
            }
            Err(problems) => {
                assert!(!problems.0.is_empty());
                problems.0
            }
        };
        assert!(messages.iter().all(|message| !message.get(language).contains(char::is_control)));
    }
}

fn changed(bytes: &[u8], changes: &[(Index, u8)]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for (at, byte) in changes {
        *at.get_mut(&mut bytes) = *byte;
    }
    bytes
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 96, ..Config::default() })]

    #[test]
    fn any_bytes(bytes: Vec<u8>) {
        survives(&bytes);
        survives(&[b"name,register\n", &bytes[..]].concat());
    }

    #[test]
    fn any_cells(cells in prop::collection::vec(select(CELLS), 15), odd in "\\PC{0,6}") {
        survives(format!("{TITLES}\n{}\n", cells.join(",")).as_bytes());
        for (title, cell) in TITLES.split(',').zip(cells) {
            survives(format!("{title},tag,addr\n{cell},p,40001\n").as_bytes());
            survives(format!("{title},tag,addr\n{cell}{odd},p,40001\n").as_bytes());
        }
    }

    #[test]
    fn any_rows(rows in prop::collection::vec(prop::collection::vec(select(CELLS), 3), 1..5)) {
        for title in TITLES.split(',') {
            let rows = String::from_iter(rows.iter().map(|row| row.join(",") + ",3\n"));
            survives(format!("tag,addr,{title},fc\n{rows}").as_bytes());
        }
    }

    /// The formula is built together with its value at two points, which fix a line.
    #[test]
    fn a_formula_is_the_line_that_it_draws(steps in prop::collection::vec((0..4, 1..50i32), 0..5)) {
        let (mut formula, mut values) = ("x".to_owned(), [0.0, 1.0]);
        for (operation, number) in steps {
            let by = f64::from(number);
            (formula, values) = match operation {
                0 => (format!("{formula} + {number}"), values.map(|it| it + by)),
                1 => (format!("{number} - ({formula})"), values.map(|it| by - it)),
                2 => (format!("{number} * ({formula})"), values.map(|it| it * by)),
                _ => (format!("({formula}) / 20 - {number}"), values.map(|it| it / 20.0 - by)),
            };
        }
        let file = format!("name,register,formula\np,40001,{formula}\n");
        let point = &import(file.as_bytes(), &Options::default()).unwrap().points[0];
        let offset = point.offset.map_or(0.0, |it| it.to_f64());
        for (got, wanted) in [offset, offset + point.scale.to_f64()].into_iter().zip(values) {
            prop_assert!((got - wanted).abs() < 1e-6, "{formula}: {point:?}");
        }
    }

    #[test]
    fn any_damage_to_a_workbook(
        changes in prop::collection::vec((any::<Index>(), b' '..b'~'), 1..4),
    ) {
        survives(&changed(&workbook(SHEET.as_bytes()), &changes));
        survives(&workbook(&changed(SHEET.as_bytes(), &changes)));
    }

    #[test]
    fn a_name_stays_text(name in "p[\"\\\\${}#=,'\\]a温]{0,12}") {
        let file = format!("name,register\n\"{}\",40001\n", name.replace('"', "\"\""));
        let profile = import(file.as_bytes(), &Options::default()).unwrap().profile;
        let profile: toml::Table = profile.parse().unwrap();
        let escaped = name.replace("${", "$${");
        prop_assert_eq!(profile["points"][0]["name"].as_str(), Some(&escaped[..]));
    }

    #[test]
    fn how_a_table_is_saved_changes_nothing(
        columns in Just(vec![0, 1, 2, 3, 4, 5]).prop_shuffle(),
        separator in select(&[",", ";", "\t"][..]),
        line_end in select(&["\n", "\r\n", "\r", "\n\n"][..]),
        above in select(&["", "\u{feff}", "Meter, rev. 2; draft\n", "\u{feff}\n点表\n"][..]),
        padding in select(&["", " ", "\u{a0}", "\u{3000}"][..]),
        thousandths in 1..5000u32,
    ) {
        let scale = format!("{}.{:03}", thousandths / 1000, thousandths % 1000);
        let rows = [
            ["name", "register", "type", "order", "scale", "unit"],
            ["温度", "30011", "f32", "CDAB", &scale, "°C"],
        ];
        let saved = rows.map(|row| {
            let cells = columns.iter().map(|at| format!("{padding}{}{padding}", row[*at]));
            let line = Vec::from_iter(cells).join(separator);
            if separator == ";" { line.replace('.', ",") } else { line }
        });
        let clean = rows.map(|row| row.join(",")).join("\n");
        prop_assert_eq!(points(format!("{above}{}", saved.join(line_end))), points(clean));
    }
}

mod cells;
mod columns;
mod files;
mod looks;
mod properties;
mod prose;
mod remarks;
mod tables;

use metergate_text::{Language, Text};

use crate::{Addresses, Factor, Options, import};

/// The lines of the profile that are points, without their braces.
fn points(file: impl AsRef<[u8]>) -> Vec<String> {
    let profile = import(file.as_ref(), &Options::default()).unwrap().profile;
    let inner = |line: &str| Some(line.strip_prefix("  { ")?.strip_suffix(" },")?.to_owned());
    profile.lines().filter_map(inner).collect()
}

/// Also shows that each problem has its Chinese.
fn problems(file: impl AsRef<[u8]>) -> Vec<String> {
    let problems = import(file.as_ref(), &Options::default()).unwrap_err().0;
    assert!(problems.iter().all(|it| it.get(Language::Chinese).contains('请')), "{problems:?}");
    problems.iter().map(Text::to_string).filter(|it| !it.starts_with("to go on")).collect()
}

#[track_caller]
fn assert_refused(file: impl AsRef<[u8]>, words: &[&str]) {
    let problems = problems(file);
    assert_eq!(problems.len(), 1, "{problems:?}");
    assert!(words.iter().all(|word| problems[0].contains(word)), "{problems:?}");
}

#[track_caller]
fn assert_read(file: &str, expected: &str) {
    let points = points(file);
    assert!(points.iter().any(|point| point.contains(expected)), "{file}: {points:?}");
}

/// From flags whose values have no spaces.
fn options(flags: &str) -> Options {
    let mut options = Options::default();
    for flag in flags.split("--").skip(1) {
        match flag.trim().split_once(' ').unwrap() {
            ("column", it) => options.columns.push(it.parse().unwrap()),
            ("type", it) => options.types.push(it.parse().unwrap()),
            ("order", it) => options.orders.push(it.parse().unwrap()),
            ("formula", it) => options.formulas.push(it.parse().unwrap()),
            ("function", it) => options.function = Some(it.parse().unwrap()),
            ("base", it) => options.base = Some(it.parse().unwrap()),
            ("empty", it) => options.fills_down = Some(it == "above"),
            ("unit-id", it) => options.unit_id = Some(it.into()),
            ("factor", "divide") => options.factor = Some(Factor::Divide),
            ("factor", "multiply") => options.factor = Some(Factor::Multiply),
            ("addresses", "wire") => options.addresses.push(Addresses::Wire),
            ("addresses", "hex") => options.addresses.push(Addresses::Hex),
            ("addresses", "from-1") => options.addresses.push(Addresses::FromOne),
            other => panic!("{other:?}"),
        }
    }
    options
}

/// Each point as in `h16 u32 CDAB *0.1 +-40`, or the problems.
fn outcome(file: &str, flags: &str) -> String {
    let short = |it: &crate::Point| {
        let parts = [
            Some(format!("{}{}", &it.register.to_string()[..1], it.register.offset)),
            Some(crate::types::name(it.kind).to_owned()),
            Some(it.order_name().to_owned()).filter(|it| it != "ABCD"),
            Some(format!("*{}", it.scale)).filter(|it| it != "*1"),
            it.offset.map(|it| format!("+{it}")),
        ];
        Vec::from_iter(parts.into_iter().flatten()).join(" ")
    };
    match import(file.as_bytes(), &options(flags)) {
        Ok(imported) => Vec::from_iter(imported.points.iter().map(short)).join("; "),
        Err(problems) => format!(
            "refused: {}",
            Vec::from_iter(problems.0.iter().map(Text::to_string)).join("\n")
        ),
    }
}

/// Each is a table, its flags and its points. One with flags must be refused without them, in
/// words that name each, whatever stands after its `=`.
#[track_caller]
fn assert_all<T: AsRef<str>>(cases: impl IntoIterator<Item = (T, &'static str, &'static str)>) {
    let failures = Vec::from_iter(cases.into_iter().filter_map(|(file, flags, expected)| {
        let file = file.as_ref();
        let (bare, settled) = (outcome(file, ""), outcome(file, flags));
        let is_named = |flag: &str| {
            let (option, value) = flag.trim().split_once(' ').unwrap();
            let is_free = matches!(option, "order" | "formula" | "type");
            let start = value.split_once('=').map_or(if is_free { "" } else { value }, |it| it.0);
            bare.contains(&format!("--{option} {start}"))
        };
        let is_right = settled == expected && flags.split("--").skip(1).all(is_named);
        (!is_right).then(|| format!("{file}\n  as it is: {bare}\n  with {flags}: {settled}"))
    }));
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

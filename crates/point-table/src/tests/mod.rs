mod cells;
mod files;
mod properties;
mod tables;

use metergate_text::{Language, Text};

use crate::{Options, import};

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

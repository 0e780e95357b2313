use std::collections::BTreeSet;

use metergate_telemetry::Number;
use proptest::prelude::*;

use crate::Flag::*;
use crate::{Device, Flag, Kind, Meter, Noted, Row, Sample, Total, rows};

const DAY: i64 = 86_400_000;
const POINT: &str = "energy_import";
/// In hundredths, as all counts here.
const WRAP: i128 = 100_000_000;

fn kwh(hundredths: i128) -> Number {
    Number::new(hundredths, -2)
}

fn device(meters: Vec<Meter>) -> Device {
    Device {
        totals: vec![Total { name: POINT, wraps_at: Some(kwh(WRAP)) }],
        meters,
        ..Device::default()
    }
}

fn poll(source_ts: i64, count: i128) -> Sample {
    let values = vec![(POINT.to_owned(), kwh(count))];
    Sample {
        kind: Kind::Poll,
        source_ts,
        read_ts: None,
        meter_id: None,
        ratios: [None; 2],
        is_assumed: false,
        has_doubtful_time: false,
        values,
    }
}

fn freeze(day: i64, count: i128) -> Sample {
    Sample { kind: Kind::DayEnd(day * DAY), ..poll(day * DAY, count) }
}

fn freezes(counts: &[i128]) -> Vec<Sample> {
    counts.iter().zip(0..).map(|(count, day)| freeze(day, *count)).collect()
}

fn of(meter: &str, sample: Sample) -> Sample {
    Sample { meter_id: Some(meter.to_owned()), ..sample }
}

fn assumed(sample: Sample) -> Sample {
    Sample { is_assumed: true, ..sample }
}

fn figure(row: &Row) -> Option<i128> {
    row.consumption.map(|it| it.rounded(2).unwrap().digits)
}

fn billed(
    device: &Device,
    samples: Vec<Sample>,
    [from, to]: [i64; 2],
) -> (Option<i128>, Vec<Flag>) {
    let row = &rows(device, samples, &[], &[from * DAY, to * DAY])[0];
    (figure(row), row.flags.iter().copied().collect())
}

#[test]
fn the_contracts_example_of_a_swap_with_noted_readings() {
    let meter = |from_ts, number: &str, ct| Meter {
        from_ts,
        number: Some(number.into()),
        ct: Some(Number::integer(ct)),
        ..Meter::default()
    };
    let device = device(vec![
        Meter { closing: Noted::MainTotal(kwh(441_025)), ..meter(-DAY, "8", 40) },
        Meter { opening: Noted::MainTotal(kwh(0)), ..meter(DAY / 2, "9", 60) },
    ]);
    let row = &rows(&device, freezes(&[431_000, 17_000]), &[], &[0, DAY])[0];
    let json = serde_json::to_string(row).unwrap();
    assert!(
        json.contains(r#""consumption":14210.00,"flags":["meter_changed","ratio_changed"]"#),
        "{json}"
    );
    assert!(
        json.contains(r#""opening":4310.00,"closing":4410.25,"ratio":40,"consumption":4010.00"#),
        "{json}"
    );
}

#[test]
fn each_course_of_a_register_gives_its_figure_and_flag() {
    for (counts, expected) in [
        (&[100, 200, 300][..], (Some(200), vec![])),
        (&[WRAP - 100, 50, 300], (Some(400), vec![Rollover])),
        (&[9000, 100, 200], (None, vec![Decreased])),
        (&[9000, 0, 9200], (Some(200), vec![Jump])),
        (&[9000, 42_949_672_950, 9200], (Some(200), vec![Jump])),
        (&[WRAP - 900, 0, WRAP - 700], (Some(200), vec![Jump])),
        (&[9000, 9100, 42_949_672_950], (None, vec![Jump, MissingClosing])),
        (&[0, 90_000_000, 90_000_100], (None, vec![Jump, MissingOpening])),
        (&[100, 200, 90_000_000, 90_000_100], (Some(89_999_900), vec![Jump])),
        (&[9000, 74_600, 9200], (None, vec![Decreased])),
    ] {
        assert_eq!(billed(&device(Vec::new()), freezes(counts), [0, 2]), expected, "{counts:?}");
    }
}

#[test]
fn a_poll_stands_in_for_a_closing_only_within_its_limit() {
    let closed_by = |device: &Device, minutes: i64| {
        billed(device, vec![freeze(0, 100), poll(DAY + minutes * 60_000, 300)], [0, 1])
    };
    let wired = device(Vec::new());
    assert_eq!(closed_by(&wired, 1), (Some(200), vec![]));
    assert_eq!(closed_by(&wired, -15), (Some(200), vec![NotFrozen]));
    assert_eq!(closed_by(&wired, 16), (None, vec![MissingClosing]));
    let sleeper = Device { report_interval_ms: Some(DAY), ..wired };
    assert_eq!(closed_by(&sleeper, 300), (Some(200), vec![NotFrozen]));
}

#[test]
fn a_bad_poll_at_midnight_gives_way_to_its_neighbours() {
    let samples = vec![
        freeze(0, 481_000),
        poll(DAY - 10_000, 481_205),
        poll(DAY, 0),
        poll(DAY + 10_000, 481_205),
    ];
    assert_eq!(billed(&device(Vec::new()), samples, [0, 1]), (Some(205), vec![]));
}

#[test]
fn an_assumed_freeze_revises_only_its_own_meters_value_and_never_a_ratio() {
    let at_40 = |sample| Sample { ratios: [Some(Number::integer(40)), None], ..of("a", sample) };
    let with = |late| {
        billed(
            &device(Vec::new()),
            vec![at_40(freeze(0, 100)), at_40(freeze(1, 200)), late],
            [0, 1],
        )
    };
    assert_eq!(with(assumed(freeze(1, 900))), (Some(4000), vec![]));
    assert_eq!(with(assumed(of("b", freeze(1, 900)))), (Some(4000), vec![]));
    assert_eq!(with(assumed(of("a", freeze(1, 300)))), (Some(8000), vec![Corrected]));
}

#[test]
fn what_a_later_meter_counted_elsewhere_is_not_billed() {
    let samples = vec![
        of("a", freeze(0, 100)),
        assumed(of("b", freeze(1, 7000))),
        assumed(of("b", freeze(2, 8000))),
        of("b", freeze(3, 8100)),
    ];
    assert_eq!(
        billed(&device(Vec::new()), samples.clone(), [1, 2]),
        (None, vec![MeterChanged, MissingSwapReading])
    );
    let dated =
        device([-DAY, 5 * DAY / 2].map(|from_ts| Meter { from_ts, ..Meter::default() }).into());
    assert_eq!(billed(&dated, samples, [1, 2]), (None, vec![MissingOpening, MissingClosing]));
}

#[test]
fn primary_values_and_volumes_are_not_multiplied() {
    let sample = |day, count| Sample {
        ratios: [Some(Number::integer(40)), Some(Number::integer(100))],
        values: vec![(POINT.into(), kwh(count)), ("volume".into(), kwh(count))],
        ..freeze(day, 0)
    };
    for (is_primary, expected) in [(false, [4000, 1]), (true, [1, 1])] {
        let found = rows(
            &Device { is_primary, ..device(Vec::new()) },
            vec![sample(0, 5), sample(1, 6)],
            &[],
            &[0, DAY],
        );
        assert_eq!(Vec::from_iter(found.iter().map(figure)), expected.map(Some));
    }
}

#[test]
fn tariffs_may_miss_their_total_by_one_last_digit_each() {
    for (total, is_flagged) in [(202, false), (203, true)] {
        let sample = |day: i64, counts: [i128; 3]| Sample {
            values: ["", "_t1", "_t2"]
                .iter()
                .zip(counts)
                .map(|(it, count)| (format!("{POINT}{it}"), kwh(count)))
                .collect(),
            ..freeze(day, 0)
        };
        let found = rows(
            &device(Vec::new()),
            vec![sample(0, [0; 3]), sample(1, [total, 100, 100])],
            &[],
            &[0, DAY],
        );
        assert_eq!(
            Vec::from_iter(found.iter().map(|it| it.flags.contains(&TariffsDiffer))),
            [is_flagged; 3]
        );
    }
}

/// What happens at noon, or to the freeze that ends the day.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Day {
    Ordinary,
    Swap { is_noted: bool },
    NewRatio { is_noted: bool },
    Reset,
    FreezeLost,
    FreezeIs(i128),
}

fn day() -> impl Strategy<Value = (Day, [i128; 2])> {
    let what = prop_oneof![
        40 => Just(Day::Ordinary),
        1 => any::<bool>().prop_map(|is_noted| Day::Swap { is_noted }),
        1 => any::<bool>().prop_map(|is_noted| Day::NewRatio { is_noted }),
        1 => Just(Day::Reset),
        2 => Just(Day::FreezeLost),
        1 => prop_oneof![Just(0), Just(42_949_672_950)].prop_map(Day::FreezeIs),
    ];
    (what, [1..5000i128, 1..5000i128])
}

/// The device, its samples, and what it really used on each day.
fn live(
    start: i128,
    days: &[(Day, [i128; 2])],
    is_dated: bool,
) -> (Device, Vec<Sample>, Vec<i128>) {
    let meter = |from_ts, number: usize, ratio| Meter {
        from_ts,
        number: Some(number.to_string()),
        ct: Some(Number::integer(ratio)),
        ..Meter::default()
    };
    let (mut count, mut number, mut ratio) = (start, 0, 40);
    let (mut meters, mut truth) = (vec![meter(-9 * DAY, number, ratio)], Vec::new());
    let sample = |day, count, number: usize, ratio| Sample {
        ratios: [Some(Number::integer(ratio)), None],
        ..of(&number.to_string(), freeze(day, count))
    };
    let mut samples = vec![sample(-1, count - 1, number, ratio), sample(0, count, number, ratio)];
    for (&(what, [morning, afternoon]), day) in days.iter().zip(0..) {
        let used = morning * ratio;
        count = (count + morning) % WRAP;
        let noted =
            |is_noted, count| if is_noted { Noted::MainTotal(kwh(count)) } else { Noted::Nothing };
        match what {
            Day::Swap { is_noted } => {
                meters.last_mut().unwrap().closing = noted(is_noted, count);
                (count, number) = (1_000_000 + morning * 997, number + 1);
                meters.push(Meter {
                    opening: noted(is_noted, count),
                    ..meter(day * DAY + DAY / 2, number, ratio)
                });
            }
            Day::NewRatio { is_noted } => {
                ratio += 20;
                meters.push(Meter {
                    opening: noted(is_noted, count),
                    ..meter(day * DAY + DAY / 2, number, ratio)
                });
            }
            Day::Reset if count > 1_000_000 => count = 0,
            _ => {}
        }
        count = (count + afternoon) % WRAP;
        truth.push(used + afternoon * ratio);
        let shown = if let Day::FreezeIs(wrong) = what { wrong } else { count };
        samples.extend((what != Day::FreezeLost).then(|| sample(day + 1, shown, number, ratio)));
    }
    (device(if is_dated { meters } else { Vec::new() }), samples, truth)
}

proptest! {
    #![proptest_config(metergate_test_support::seeded(2000))]

    #[test]
    fn no_row_is_wrong_without_a_flag_and_days_add_up_to_their_month(
        start in prop_oneof![2_000_000..WRAP / 2, WRAP - 100_000..WRAP],
        days in prop::collection::vec(day(), 30),
        is_dated: bool,
    ) {
        let (device, samples, truth) = live(start, &days, is_dated);
        let by_day = rows(&device, samples.clone(), &[], &Vec::from_iter((0..=30).map(|it| it * DAY)));
        let month = &rows(&device, samples, &[], &[0, 30 * DAY])[0];
        // These say what happened, and are no excuse for a wrong figure.
        let harmless = BTreeSet::from([MeterChanged, RatioChanged]);
        for (row, truth) in by_day.iter().zip(truth.clone()).chain([(month, truth.iter().sum())]) {
            prop_assert!(figure(row).is_none_or(|it| it == truth) || !row.flags.is_subset(&harmless), "{row:?}");
            prop_assert!(row.consumption.is_some() || !row.flags.is_empty());
        }
        for (index, row) in by_day.iter().enumerate() {
            let around = &days[index.saturating_sub(2)..days.len().min(index + 3)];
            if around.iter().all(|it| it.0 == Day::Ordinary) {
                prop_assert!(row.flags.iter().all(|it| *it == Rollover), "{row:?}");
                prop_assert_eq!(figure(row), Some(truth[index]));
            }
        }
        if let Some(sum) = by_day.iter().map(figure).sum::<Option<i128>>() {
            prop_assert_eq!(figure(month), Some(sum));
        }
    }
}

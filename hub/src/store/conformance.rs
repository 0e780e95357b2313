//! What every kind of store must do. It writes under tenants of its own, with random names.

use std::fmt::Debug;
use std::sync::Arc;

use anyhow::ensure;
use metergate_support::clock::unix_ms;
use metergate_telemetry::Number;
use metergate_text::{Text, text};
use serde_json::value::RawValue;

use super::{Range, Row, Space, Store, Table};
use crate::record::{Event, Gap, Head, Point, Reading, VOID};

const NAMES: [&str; 12] = [
    "*",
    "a*",
    "' OR ''='",
    "\"; DROP TABLE polls; --",
    "back\\slash\\",
    "a,b=c d",
    "%_",
    "2F 咖啡店",
    "`a`.b",
    "/.*/",
    "time",
    "a:float",
];
const TEXTS: [&str; 7] =
    ["", "\\", "\0\u{1}\u{2}", "\\u0000\\u0001", "\",x=1 1\nevents y=\"", "'); --\r\t", "电⚡"];
const NUMBERS: [&str; 9] = [
    "0",
    "0.00",
    "-1.5",
    "92.7900",
    "18446744073709551615",
    "1234567890123456789012345678.9012345678",
    "1e300",
    "25e-200",
    "12e3",
];

type Trial = fn(&Bench<'_>) -> anyhow::Result<()>;

const TRIALS: [(Text, Trial); 13] = [
    (
        Text::fixed("values keep their digits, types and units", "数值的位数、类型和单位保持不变"),
        values,
    ),
    (
        Text::fixed(
            "a resend changes nothing, and two polls of one millisecond are two",
            "重发不改变数据，同一毫秒的两次采集算两条",
        ),
        resends,
    ),
    (Text::fixed("two parts of one record add up", "同一记录的两部分合为一条"), parts),
    (
        Text::fixed(
            "the newest freeze stands whole, in any order",
            "无论到达顺序，以最新的完整冻结为准",
        ),
        corrections,
    ),
    (
        Text::fixed("an assumed freeze changes no meter or ratio", "推定的冻结不改变表号和变比"),
        assumptions,
    ),
    (
        Text::fixed(
            "a point can have another type for another tenant",
            "同名点位在不同租户下可以是不同类型",
        ),
        types,
    ),
    (
        Text::fixed(
            "names and texts stay text, and no tenant sees another's",
            "名称和文本原样保存，租户之间互不可见",
        ),
        names,
    ),
    (Text::fixed("pages have every sample once, in order", "分页不重不漏，顺序正确"), pages),
    (Text::fixed("a long answer is whole", "很长的查询结果也是完整的"), long_answers),
    (Text::fixed("a void row is not read", "作废的行不会被读出"), voids),
    (
        Text::fixed("events, gaps and closings come back", "事件、丢失声明和结算示数都能读回"),
        entries,
    ),
    (Text::fixed("a note is replaced", "备注可被替换"), notes),
    (Text::fixed("removing polls leaves all else", "删除轮询数据不影响其他数据"), removal),
];

/// Each trial's name and outcome, as it ends.
pub(crate) fn run(store: &Store) -> impl Iterator<Item = (Text, anyhow::Result<()>)> {
    TRIALS.into_iter().map(move |(name, trial)| {
        let tenant = format!("metergate-test-{}", hex::encode(crate::random::<6>()));
        (name, trial(&Bench { store, tenant, epoch: unix_ms() / 1000 * 1000 - 600_000 }))
    })
}

struct Bench<'a> {
    store: &'a Store,
    tenant: String,
    epoch: i64,
}

impl Bench<'_> {
    fn head(&self, device: &str, ms: i64, seq: u64) -> Head {
        Head {
            tenant_id: self.tenant.clone(),
            device_id: device.to_owned(),
            gateway_id: "gw".to_owned(),
            run_id: "run".to_owned(),
            seq,
            source_ts: self.epoch + ms,
            ingest_ts: Some(self.epoch + seq as i64),
            clock: Some("synced".to_owned()),
            ..Head::default()
        }
    }

    fn write(&self, readings: &[Reading]) -> anyhow::Result<()> {
        Ok(self.store.write(readings)?)
    }

    /// Holds all of a device's samples against `expected`.
    fn has(&self, table: Table, expected: &[Reading]) -> anyhow::Result<()> {
        let (head, device) = (&expected[0].head, [expected[0].head.device_id.clone()]);
        same(
            sorted(&self.store.read(table, Range::of(&head.tenant_id, &device))?.items),
            sorted(expected),
        )
    }
}

fn reading(head: Head, values: &[(&str, &str)]) -> Reading {
    let point = |(name, json): &(&str, &str)| Point {
        name: name.to_string(),
        value: serde_json::from_str(json).expect("a trial's values are valid"),
        unit: None,
        is_long: false,
    };
    Reading { head: head.into(), points: values.iter().map(point).collect() }
}

fn sorted(readings: &[Reading]) -> Vec<(Arc<Head>, Point)> {
    let mut samples = Vec::from_iter(
        readings
            .iter()
            .flat_map(|it| it.points.iter().map(|point| (it.head.clone(), point.clone()))),
    );
    samples.sort_by_key(|(head, point)| (head.source_ts, head.seq, point.name.clone()));
    samples
}

fn same<T: PartialEq + Debug>(found: Vec<T>, expected: Vec<T>) -> anyhow::Result<()> {
    let at = found.iter().zip(&expected).take_while(|(ours, theirs)| ours == theirs).count();
    ensure!(
        found == expected,
        text!(
            "of {count} items for {due}, number {at} is {item:?} for {right:?}",
            "应有 {due} 项，实有 {count} 项；第 {at} 项应为 {right:?}，实为 {item:?}",
            count = found.len(),
            due = expected.len(),
            item = found.get(at),
            right = expected.get(at)
        )
    );
    Ok(())
}

fn values(bench: &Bench<'_>) -> anyhow::Result<()> {
    for (table, prefix) in [(Table::Polls, "test_"), (Table::Frozen, "curve_test_")] {
        let [number, state, count] = ["number", "state", "count"].map(|it| prefix.to_owned() + it);
        let readings = Vec::from_iter(NUMBERS.iter().zip(1..).map(|(value, seq)| {
            let (ct, pt, meter_id) =
                (Some(Number::integer(40)), Some(Number::new(15, -1)), Some("0012".to_owned()));
            let head = Head {
                ct,
                pt,
                meter_id,
                read_ts: Some(5),
                assumed: seq == 2,
                ..bench.head("a", seq as i64, seq)
            };
            let mut reading = reading(
                head,
                &[(&number, value), (&state, "true"), (&count, "-9223372036854775807")],
            );
            (reading.points[0].unit, reading.points[2].is_long) = (Some("m³".into()), true);
            reading
        }));
        bench.write(&readings)?;
        bench.has(table, &readings)?;
    }
    Ok(())
}

fn resends(bench: &Bench<'_>) -> anyhow::Result<()> {
    let polls = [(1, "1.5"), (2, "2.5"), (3, "3.5")]
        .map(|(seq, it)| reading(bench.head("a", 0, seq), &[("test_number", it)]));
    for order in [&[1][..], &[0, 1, 0], &[2, 1, 0]] {
        bench.write(&Vec::from_iter(order.iter().map(|at| polls[*at].clone())))?;
    }
    bench.has(Table::Polls, &polls)?;
    let many = Vec::from_iter((0..600).map(|seq| {
        reading(
            bench.head("b", 1000 * (seq as i64 % 300), seq),
            &[("test_number", &seq.to_string())],
        )
    }));
    many.chunks(100).try_for_each(|it| bench.write(it))?;
    bench.has(Table::Polls, &many)
}

fn parts(bench: &Bench<'_>) -> anyhow::Result<()> {
    let parts = [("test_a", "1.10"), ("test_b", "2"), ("test_c", "3")]
        .map(|it| reading(bench.head("a", 0, 1), &[it]));
    bench.write(&parts[..1])?;
    bench.write(&parts[1..])?;
    bench.has(Table::Polls, &parts)
}

/// Each order goes to a device of its own, and is then sent again.
fn in_any_order(
    bench: &Bench<'_>,
    records: impl Fn(&str) -> ([Reading; 3], Reading),
) -> anyhow::Result<()> {
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let (records, standing) = records(&format!("{order:?}"));
        order.iter().chain(&order).try_for_each(|at| bench.write(&records[*at..=*at]))?;
        bench.has(Table::Frozen, &[standing])?;
    }
    Ok(())
}

fn freeze(head: Head, ct: Option<i128>, meter: Option<&str>, value: &str) -> Reading {
    reading(
        Head { ct: ct.map(Number::integer), meter_id: meter.map(str::to_owned), ..head },
        &[("day_end_test_number", value)],
    )
}

fn corrections(bench: &Bench<'_>) -> anyhow::Result<()> {
    in_any_order(bench, |device| {
        let newest = freeze(bench.head(device, 0, 3), None, None, "1000.5");
        let [first, glitch] = [(1, "1000.5"), (2, "0.0")]
            .map(|(seq, it)| freeze(bench.head(device, 0, seq), Some(40), Some("7"), it));
        ([first, glitch, newest.clone()], newest)
    })
}

fn assumptions(bench: &Bench<'_>) -> anyhow::Result<()> {
    in_any_order(bench, |device| {
        let assumed = |seq| Head { assumed: true, ..bench.head(device, 0, seq) };
        let real = freeze(bench.head(device, 0, 1), Some(40), Some("7"), "1.5");
        let others = [
            freeze(assumed(2), Some(80), Some("7"), "2.5"),
            freeze(assumed(3), Some(80), Some("8"), "900"),
        ];
        let [correction, stranger] = others;
        ([real, correction, stranger], freeze(bench.head(device, 0, 2), Some(40), Some("7"), "2.5"))
    })
}

fn types(bench: &Bench<'_>) -> anyhow::Result<()> {
    ["12", "40.5", "\"high\"", "true"].iter().enumerate().try_for_each(|(at, value)| {
        let head = Head { tenant_id: format!("{}-{at}", bench.tenant), ..bench.head("a", 0, 1) };
        let mut readings = [reading(head, &[("test_any", value)])];
        readings[0].points[0].is_long = at == 0;
        bench.write(&readings)?;
        bench.has(Table::Polls, &readings)
    })
}

fn names(bench: &Bench<'_>) -> anyhow::Result<()> {
    let readings =
        Vec::from_iter(NAMES.iter().zip(TEXTS.iter().cycle()).flat_map(|(name, text)| {
            [bench.tenant.clone(), bench.tenant.clone() + name].map(|tenant_id| {
                let head =
                    Head { tenant_id, meter_id: Some(text.to_string()), ..bench.head(name, 0, 1) };
                reading(head, &[(name, &super::json(text))])
            })
        }));
    bench.write(&readings)?;
    let listed = bench.store.devices(Table::Polls)?;
    for expected in readings.chunks(1) {
        let (head, name) = (&expected[0].head, [expected[0].head.device_id.clone()]);
        bench.has(Table::Polls, expected)?;
        same(
            bench
                .store
                .read(Table::Polls, Range { names: &name, ..Range::of(&head.tenant_id, &[]) })?
                .items,
            expected.to_vec(),
        )?;
        ensure!(
            listed.contains(&(head.tenant_id.clone(), head.device_id.clone())),
            text!("{name:?} is not among its devices", "设备列表中没有 {name:?}")
        );
    }
    Ok(())
}

fn pages(bench: &Bench<'_>) -> anyhow::Result<()> {
    // Thirty share one millisecond, which is more than a page.
    let poll = |seq: u64| {
        reading(
            bench.head("a", seq.max(30) as i64 / 3, seq),
            &[("test_a", &seq.to_string()), ("test_b", "0")],
        )
    };
    let polls = Vec::from_iter((0..100).map(poll));
    bench.write(&polls)?;
    let (device, name) = (["a".to_owned()], ["test_a".to_owned()]);
    let (mut found, mut next) = (Vec::new(), Some(0));
    while let Some(from) = next {
        let range = Range {
            names: &name,
            limit: Some(7),
            ..Range::of(&bench.tenant, &device).between(from, bench.epoch + 33)
        };
        let page = bench.store.read(Table::Polls, range)?;
        found.extend(sorted(&page.items));
        next = page.next;
    }
    same(
        found,
        sorted(&Vec::from_iter(
            polls[..99].iter().map(|it| it.only(|point| point.name == name[0])),
        )),
    )
}

fn long_answers(bench: &Bench<'_>) -> anyhow::Result<()> {
    let polls = Vec::from_iter(
        (0..12_000).map(|seq| reading(bench.head("a", seq as i64, seq), &[("test_a", "1")])),
    );
    bench.write(&polls)?;
    bench.has(Table::Polls, &polls)?;
    bench.store.remove_polls(&bench.tenant, "a", bench.epoch + 12_000)
}

fn voids(bench: &Bench<'_>) -> anyhow::Result<()> {
    for (table, name) in [(Table::Polls, "test_a"), (Table::Frozen, "curve_test_a")] {
        let readings = [0, 1].map(|ms| reading(bench.head("a", ms, ms as u64), &[(name, "1")]));
        bench.write(&readings)?;
        bench.store.replace(
            table,
            &[reading(
                Head { clock: Some(VOID.to_owned()), ..bench.head("a", 0, 0) },
                &[(name, "1")],
            )],
        )?;
        bench.has(table, &readings[1..])?;
    }
    Ok(())
}

fn entries(bench: &Bench<'_>) -> anyhow::Result<()> {
    let (all, heads) =
        (Range::of(&bench.tenant, &[]), [1, 2].map(|seq| bench.head(NAMES[2], 0, seq)));
    let detail = format!(
        r#"{{"value":1.50,"texts":{},"long":"{}"}}"#,
        super::json(&TEXTS),
        "x".repeat(40_000)
    );
    let event = Event { event: NAMES[4].to_owned(), detail: Some(RawValue::from_string(detail)?) };
    let gap = Gap {
        from_seq: 3,
        to_seq: 9,
        reason: "journal_full".to_owned(),
        from_ts: Some(1),
        to_ts: None,
    };
    let closings = heads.each_ref().map(|it| {
        Row::of_reading(&reading(it.clone(), &[("energy_import", "1.50")]), "day", it.seq)
    });
    for _ in 0..2 {
        bench.store.put(
            Table::Events,
            heads.iter().map(|it| Row::of_record(it, &event.event, &event)).collect(),
        )?;
        bench.store.put(Table::Gaps, vec![Row::of_record(&heads[0], "", &gap)])?;
        bench.store.put(Table::Closings, closings.to_vec())?;
    }
    let named = Range { names: std::slice::from_ref(&event.event), ..all };
    let mut events = bench
        .store
        .get(Table::Events, named)?
        .into_iter()
        .map(Row::into_record::<Event>)
        .collect::<Result<Vec<_>, _>>()?;
    events.sort_by_key(|it| it.0.seq);
    ensure!(
        events.iter().all(|it| it.1.event == event.event && it.1.detail() == event.detail()),
        text!("an event has changed", "事件的内容变了")
    );
    same(events.into_iter().map(|it| it.0).collect(), heads.to_vec())?;
    let gaps = bench
        .store
        .get(Table::Gaps, all)?
        .into_iter()
        .map(Row::into_record)
        .collect::<Result<Vec<_>, _>>()?;
    ensure!(gaps == [(heads[0].clone(), gap)], text!("the gap has changed", "丢失声明的内容变了"));
    same(bench.store.page(Table::Closings, all)?.items, closings.to_vec())
}

fn notes(bench: &Bench<'_>) -> anyhow::Result<()> {
    let owners = [&bench.tenant, NAMES[0], NAMES[4]].map(|it| format!("{}:{it}", bench.tenant));
    for text in ["x".repeat(59_000), TEXTS.concat()] {
        let notes =
            Vec::from_iter(owners.iter().map(|owner| Space::Hub.note(owner, NAMES[5], &text)));
        bench.store.put_notes(notes.clone())?;
        same(bench.store.notes(Space::Hub, &owners[1..2])?, notes[1..2].to_vec())?;
    }
    Ok(())
}

fn removal(bench: &Bench<'_>) -> anyhow::Result<()> {
    let poll = |device, ms, name| reading(bench.head(device, ms, ms as u64), &[(name, "1")]);
    let all = [
        poll("*", 0, "test_a"),
        poll("*", 1, "test_a"),
        poll("b", 0, "test_a"),
        poll("*", 0, "curve_test_a"),
    ];
    bench.write(&all)?;
    bench.store.remove_polls(&bench.tenant, "*", bench.epoch + 1)?;
    bench.has(Table::Polls, &all[1..2])?;
    bench.has(Table::Polls, &all[2..3])?;
    bench.has(Table::Frozen, &all[3..])
}

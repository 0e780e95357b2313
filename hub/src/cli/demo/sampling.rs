//! `demo --sampling`: live values beside the samples that are stored, through an outage and a resend.

use std::collections::{BTreeSet, HashMap};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use metergate_support::clock::unix_ms;
use metergate_telemetry::Number;
use metergate_text::{Language, say};
use rdkafka::mocking::MockCluster;
use serde_json::json;
use tokio::runtime::Handle;

use crate::config::Config;
use crate::kafka::Outbox;
use crate::parts::Parts;
use crate::realtime::LiveTable;
use crate::service::Service;
use crate::store::{Range, Store, Table};

const CATALOG: &str = r#"
models.meter.points.active_power = { type = "double", unit = "kW", interval = "5s" }
devices.shop-101 = { tenant = "demo", gateway = "gw-01", model = "meter" }
devices.shop-102 = { tenant = "demo", gateway = "gw-01", model = "meter", overrides.active_power.interval = "2s" }
"#;
/// With their intervals, in seconds.
const METERS: [(&str, usize); 2] = [("shop-101", 5), ("shop-102", 2)];
const SECONDS: i64 = 16;
const OUTAGE: std::ops::Range<i64> = 5..9;
const RESEND_AT: i64 = 12;
const TICK: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) fn run(language: Language, runtime: &Handle) -> anyhow::Result<ExitCode> {
    let (cluster, folder) = (MockCluster::new(1)?, tempfile::tempdir()?);
    let (path, brokers) = (folder.path().join("hub.toml"), cluster.bootstrap_servers());
    std::fs::write(folder.path().join("catalog.toml"), CATALOG)?;
    std::fs::write(&path, format!("kafka.brokers = '{brokers}'\ncatalog.file = 'catalog.toml'"))?;
    let config = Config::load(&path)?;
    config
        .kafka
        .topics()
        .values()
        .try_for_each(|it| cluster.create_topic(&it.to_string(), 2, 1))?;
    let (outbox, store) = (Outbox::new(&config.kafka)?, Store::new(&config.history, runtime)?);
    let parts = Parts::new(config, store, runtime)?;
    let (service, config) = (Service::start(&parts)?, &parts.config);
    parts.store.check()?;
    // While it holds the lock, the hub cannot write.
    let other_writer =
        rusqlite::Connection::open(config.history.sqlite_file().unwrap_or_default())?;

    let introduction = say!(
        language,
        "Two meters report each second, at double speed. Their model stores active_power every 5 s,\n\
         and shop-102 overrides that with 2 s. The groups take a few seconds to form.\n\n\
         SECOND  LIVE shop-101  LIVE shop-102  STORED",
        "两块电表每秒上报一次，以两倍速演示。物模型规定 active_power 每 5 s 存一次，\n\
         shop-102 单独改为每 2 s 一次。消费组需要几秒钟才能就绪。\n\n    \
         秒  实时 shop-101  实时 shop-102  已存储"
    );
    println!("{introduction}");
    let (first_ts, topic) = (unix_ms() - 1000 * SECONDS, config.kafka.raw_topic.to_string());
    let report = |second: i64| {
        METERS.iter().zip(0..).try_for_each(|((meter, _), at)| {
            let (key, json) = (format!("demo:{meter}"), reading(meter, at, second, first_ts)?);
            runtime.block_on(outbox.send(&topic, key.as_bytes(), &[], json.as_bytes()))?;
            anyhow::Ok(())
        })
    };
    let due = |through: i64| {
        let seconds =
            METERS.map(|(meter, step)| (0..=through).step_by(step).map(move |it| (meter, it)));
        BTreeSet::from_iter(
            seconds.into_iter().flatten().map(|(it, s)| (it.to_owned(), first_ts + 1000 * s)),
        )
    };
    let mut shown = 0;
    for second in 0..SECONDS {
        if second == OUTAGE.start || second == OUTAGE.end {
            other_writer.execute_batch(if second == OUTAGE.start {
                "BEGIN IMMEDIATE"
            } else {
                "COMMIT"
            })?;
        }
        report(second)?;
        if second == RESEND_AT {
            (0..RESEND_AT).try_for_each(report)?;
        }
        std::thread::sleep(TICK);
        let start = Instant::now();
        while start.elapsed() < PATIENCE
            && (live(&parts.live_table)
                .values()
                .filter(|it| it.0 == first_ts + 1000 * second)
                .count()
                < METERS.len()
                || !OUTAGE.contains(&second) && stored(&parts.store)?.len() < due(second).len())
        {
            std::thread::sleep(TICK / 20);
        }
        let (live, rows) = (live(&parts.live_table), stored(&parts.store)?);
        let stored = rows[shown..].iter().map(|(meter, ts, value)| {
            say!(
                language,
                "{meter} {value} of second {at}",
                "{meter} 第 {at} 秒的 {value}",
                at = (ts - first_ts) / 1000
            )
        });
        let mut notes = Vec::from_iter(stored);
        notes.extend(
            OUTAGE
                .contains(&second)
                .then(|| say!(language, "(the store is down)", "（存储不可用）")),
        );
        notes.extend((second == RESEND_AT).then(|| {
            say!(language, "(seconds 0 to 11 came again)", "（第 0 至 11 秒的数据被重发）")
        }));
        let [a, b] = METERS.map(|(meter, _)| live.get(meter).map_or("", |it| &it.1));
        println!("{}", format!("{second:6}  {a:>13}  {b:>13}  {}", notes.join(", ")).trim_end());
        shown = rows.len();
    }
    service.stop()?;

    let (rows, due) = (stored(&parts.store)?, due(SECONDS - 1));
    let stored = BTreeSet::from_iter(rows.iter().map(|(meter, ts, _)| (meter.clone(), *ts)));
    let (missing, extra) =
        (due.difference(&stored).count(), rows.len() - due.intersection(&stored).count());
    let summary = say!(
        language,
        "{due} due, {stored} stored, {missing} missing, {extra} extra",
        "应存 {due} 条，已存 {stored} 条，缺少 {missing} 条，多出 {extra} 条",
        due = due.len(),
        stored = rows.len()
    );
    println!("\n{summary}");
    Ok(if missing + extra == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Each sample's meter, time and value, the oldest first.
fn stored(store: &Store) -> anyhow::Result<Vec<(String, i64, String)>> {
    let readings = store.read(Table::Polls, Range::of("demo", &[]))?.items;
    let mut rows =
        Vec::from_iter(readings.iter().map(|it| {
            (it.head.device_id.clone(), it.head.source_ts, it.points[0].value.to_string())
        }));
    rows.sort_by_key(|it| it.1);
    Ok(rows)
}

fn reading(meter: &str, at: i64, second: i64, first_ts: i64) -> anyhow::Result<String> {
    let power = Number::new((1200 + 3000 * at + second * 37 % 101).into(), -2);
    let record = json!({
        "schemaVersion": metergate_telemetry::SCHEMA_VERSION, "kind": "reading", "tenantId": "demo",
        "gatewayId": "gw-01", "runId": "0000000000000001", "seq": 1 + 2 * second + at,
        "deviceId": meter, "sourceTs": first_ts + 1000 * second, "ingestTs": unix_ms(), "clock": "synced",
        "values": { "active_power": power.to_string().parse::<f64>()? },
    });
    Ok(record.to_string())
}

/// Each meter's time and value, as the stream would send them.
fn live(live_table: &LiveTable) -> HashMap<String, (i64, String)> {
    let shown = live_table.changed_after(0, |_| true).0.into_iter().filter_map(|key| {
        let line: serde_json::Value =
            serde_json::from_str(live_table.lines(&key, 0, |_| true).first()?).ok()?;
        let point = &line["points"][0];
        let text = format!("{:.2} {}", point["value"].as_f64()?, point["unit"].as_str()?);
        Some((key.1.clone(), (point["sourceTs"].as_i64()?, text)))
    });
    shown.collect()
}

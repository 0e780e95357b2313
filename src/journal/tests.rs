use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::time::Duration;

use bytesize::MIB;
use metergate_telemetry::{Number, Origin, Reading, Record, Value};
use proptest::prelude::*;
use rusqlite::Connection;
use tempfile::TempDir;

use super::reader::Scanned;
use super::*;
use crate::clock::Clock;
use crate::config::WhenFull;

pub(crate) struct Site {
    pub(crate) gateway: Gateway,
    pub(crate) config: JournalConfig,
    _directory: TempDir,
}

impl Site {
    pub(crate) fn new() -> Self {
        let directory = TempDir::new().unwrap();
        let gateway = Gateway {
            id: "gw".into(),
            tenant: "tenant".into(),
            data_dir: directory.path().into(),
            timezone: jiff::tz::TimeZone::UTC,
            language: Default::default(),
            trust_clock: false,
        };
        Self {
            gateway,
            config: JournalConfig { max_size: MIB, ..Default::default() },
            _directory: directory,
        }
    }

    /// A journal that commits on the runtime's clock, which a test can pause.
    pub(crate) fn journal_on_runtime(&self) -> Journal {
        let (journal, mut writer) = Journal::with_writer(&self.gateway, self.config).unwrap();
        let shared = journal.0.clone();
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(Duration::from_millis(25)).await;
                if shared.state.lock().queued_since.is_some() {
                    writer.work();
                }
            }
        });
        journal
    }

    fn store(&self) -> Store {
        Store::open(&self.gateway, self.config, 0).unwrap()
    }

    fn scan(&self, first: u64, last: u64) -> (Vec<Record>, Scanned) {
        let mut records = Vec::new();
        let take = |record| {
            records.push(record);
            ControlFlow::Continue(())
        };
        let scanned =
            Reader::open(&self.gateway.data_dir).unwrap().read(first..=last, take).unwrap();
        (records, scanned)
    }

    pub(crate) fn records(&self) -> Vec<Record> {
        self.scan(1, figures_on_disk(&self.gateway.data_dir).unwrap().last_seq).0
    }

    fn sql(&self, sql: &str) {
        Connection::open(self.gateway.data_dir.join(FILE_NAME))
            .unwrap()
            .execute_batch(sql)
            .unwrap();
    }
}

#[test]
fn a_file_without_notes_gains_them_and_keeps_its_records() {
    let site = Site::new();
    site.store().commit(&readings(2, 0), &[], 0, false).unwrap();
    site.sql("DROP TABLE note");
    let before = site.records();
    let changes =
        [Change::put("a", "key", "1"), Change::put("b", "key", "2"), Change::delete("a", "key")];
    site.store().commit(&[], &changes, 0, false).unwrap();
    let notes = Notes::open(&site.gateway.data_dir).unwrap();
    assert_eq!(["a", "b"].map(|space| notes.get(space, "key").unwrap()), [None, Some("2".into())]);
    assert_eq!(site.records()[..3], before);
}

fn readings(count: usize, text_bytes: usize) -> Vec<Entry> {
    let reading = |index: usize| {
        let values = vec![
            Some(Value::Number(Number::integer(index as i128))),
            Some(Value::Text("x".repeat(text_bytes))),
        ];
        let body = Body::Reading(Reading { names: ["count".into(), "text".into()].into(), values });
        let origin = Origin { device_id: format!("device-{}", index % 3), ..Default::default() };
        Entry::new(origin.into(), Clock { trusted: false }.now(), None, &body)
    };
    (0..count).map(reading).collect()
}

async fn submit(journal: &Journal, entries: Vec<Entry>) -> Result<Receipt, Refused> {
    journal.room_soon().await?;
    journal.insist(entries, Vec::new());
    Ok(journal.sync())
}

fn gaps(records: &[Record]) -> Vec<&Gap> {
    records
        .iter()
        .filter_map(|record| if let Body::Gap(gap) = &record.body { Some(gap) } else { None })
        .collect()
}

#[test]
fn each_run_starts_by_naming_the_one_before() {
    let site = Site::new();
    site.store().commit(&readings(2, 0), &[], 0, false).unwrap();
    site.store();
    let records = site.records();
    let previous = |record: &Record| {
        let Body::Event(event) = &record.body else { panic!("{record:?}") };
        serde_json::from_str::<serde_json::Value>(&event.detail).unwrap()["previous"].clone()
    };
    assert_eq!(previous(&records[0]), serde_json::Value::Null);
    assert_eq!(
        previous(&records[3]),
        serde_json::json!({ "runId": records[0].run.run_id, "seq": 3 })
    );
    assert_ne!(records[3].run.run_id, records[0].run.run_id);
}

#[test]
fn numbering_goes_on_after_the_journal_is_emptied() {
    let site = Site::new();
    site.store().commit(&readings(9, 0), &[], 10, true).unwrap();
    site.sql("DELETE FROM record_1");
    assert_eq!(site.store().last_seq(), 11);
}

#[test]
fn acked_rows_stay_until_their_room_is_needed() {
    let site = Site::new();
    let mut store = site.store();
    for round in 0..200 {
        store.commit(&readings(10, 1000), &[], store.last_seq(), true).unwrap();
        assert!(round > 30 || site.records().len() as u64 == store.last_seq());
    }
    let records = site.records();
    assert!((300..1000).contains(&records.len()), "{}", records.len());
    assert!(gaps(&records).is_empty());
}

#[test]
fn damaged_and_missing_rows_are_reported_and_never_read() {
    let site = Site::new();
    site.store().commit(&readings(12, 0), &[], 0, false).unwrap();
    site.sql(
        "UPDATE record_1 SET ts = ts + 1 WHERE seq = 2;
         UPDATE record_1 SET body = 'text' WHERE seq = 3;
         DELETE FROM record_1 WHERE seq IN (6, 13);
         UPDATE label SET text = replace(text, 'device-2', 'device-9');",
    );
    let (records, scanned) = site.scan(1, 13);
    assert_eq!(records.iter().map(|record| record.seq).collect::<Vec<_>>(), [1, 5, 8, 9, 11, 12]);
    assert_eq!(scanned, Scanned { through: 13, lost: vec![2..=4, 6..=7, 10..=10, 13..=13] });
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let site = Site::new();
    drop(site.store());
    site.sql("PRAGMA user_version = 99");
    let path = site.gateway.data_dir.join(FILE_NAME);
    let before = std::fs::read(&path).unwrap();
    let error = Journal::open(&site.gateway, site.config).err().unwrap();
    assert!(format!("{error:#}").contains("format 99"), "{error:#}");
    assert_eq!(std::fs::read(&path).unwrap(), before);
}

#[test]
fn sqlite_is_past_the_wal_reset_race() {
    assert!(rusqlite::version_number() >= 3_053_000);
}

#[tokio::test]
async fn a_waiter_does_not_wait_for_the_commit_interval() {
    let mut site = Site::new();
    site.config.commit_interval = Duration::from_hours(1);
    let (journal, _ownership) = Journal::open(&site.gateway, site.config).unwrap();
    journal.append(readings(1, 0)).await;
    tokio::time::sleep(Duration::from_millis(100)).await;
    assert_eq!(journal.progress().last_seq, 1);
    let receipt = submit(&journal, readings(1, 0)).await.unwrap();
    tokio::time::timeout(Duration::from_secs(10), receipt).await.unwrap().unwrap();
    assert_eq!(site.records().len(), 3);
}

#[tokio::test]
async fn stop_refuses_when_full_and_resumes_on_acks() {
    let mut site = Site::new();
    site.config.when_full = WhenFull::Stop;
    let (journal, _ownership) = Journal::open(&site.gateway, site.config).unwrap();
    while let Ok(receipt) = submit(&journal, readings(20, 1000)).await {
        receipt.await.unwrap();
        assert!(bytes_on_disk(&site.gateway.data_dir) <= MIB);
    }
    let last_seq = journal.progress().last_seq;
    assert_eq!(site.records().len() as u64, last_seq);
    assert!(journal.refusal().unwrap().contains("full"));
    journal.acknowledge(last_seq / 2);
    tokio::time::timeout(Duration::from_secs(10), journal.append(readings(1, 0))).await.unwrap();
}

#[tokio::test]
async fn a_failed_commit_confirms_nothing_and_is_retried_in_a_new_run() {
    let site = Site::new();
    let (journal, ownership) = Journal::open(&site.gateway, site.config).unwrap();
    site.sql(
        "CREATE TRIGGER broken BEFORE INSERT ON record_1 BEGIN SELECT raise(FAIL, 'broken'); END",
    );
    assert!(submit(&journal, readings(1, 0)).await.unwrap().await.is_err());
    assert!(submit(&journal, readings(1, 0)).await.is_err());
    site.sql("DROP TRIGGER broken");
    journal.finish();
    ownership.writer.join().unwrap().unwrap();
    let records = site.records();
    assert!(matches!(
        records[..],
        [_, Record { body: Body::Event(_), .. }, Record { body: Body::Reading(_), .. }]
    ));
    assert_ne!(records[2].run.run_id, records[0].run.run_id);
}

#[derive(Clone, Debug)]
enum Step {
    Append { text_bytes: usize },
    Deliver { count: u64 },
    Restart,
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        20 => (100usize..3000).prop_map(|text_bytes| Step::Append { text_bytes }),
        2 => (1u64..120).prop_map(|count| Step::Deliver { count }),
        1 => Just(Step::Restart),
    ]
}

proptest! {
    #![proptest_config(crate::seeded(8))]

    #[test]
    fn every_seq_is_delivered_or_named_in_a_delivered_gap(steps in prop::collection::vec(step(), 150..250)) {
        let site = Site::new();
        let mut store = site.store();
        let (mut acked, mut starts) = (0, 1);
        let mut broker: BTreeMap<u64, Record> = BTreeMap::new();
        for step in steps.into_iter().chain([Step::Deliver { count: u64::MAX / 2 }]) {
            match step {
                Step::Append { text_bytes } => {
                    store.commit(&readings(24_000 / (text_bytes + 50), text_bytes), &[], acked, false).unwrap();
                }
                Step::Deliver { count } if acked < store.last_seq() => {
                    let (records, scanned) = site.scan(acked + 1, store.last_seq().min(acked + count));
                    prop_assert_eq!(scanned.lost, []);
                    for record in records {
                        let earlier = broker.insert(record.seq, record.clone());
                        prop_assert!(earlier.is_none_or(|earlier| earlier == record));
                    }
                    acked = scanned.through;
                }
                Step::Deliver { .. } => {}
                Step::Restart => {
                    drop(store);
                    store = site.store();
                    (acked, starts) = (store.checkpoint(), starts + 1);
                }
            }
            prop_assert!(bytes_on_disk(&site.gateway.data_dir) <= MIB);
        }
        let delivered: Vec<Record> = broker.values().cloned().collect();
        let gaps = gaps(&delivered);
        prop_assert!(!gaps.is_empty());
        for seq in 1..=store.last_seq() {
            prop_assert!(broker.contains_key(&seq) || gaps.iter().any(|gap| (gap.from_seq..=gap.to_seq).contains(&seq)), "{}", seq);
        }
        prop_assert_eq!(delivered.iter().filter(|record| matches!(record.body, Body::Event(_))).count(), starts);
    }
}

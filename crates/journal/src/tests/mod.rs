mod damage;
mod model;

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::MIB;
use metergate_telemetry::{Number, Origin, Reading, Value};
use rusqlite::Connection;
use tempfile::TempDir;

use super::store::Commit;
use super::store_supervisor::StoreSupervisor;
use super::*;

struct Site {
    gateway: Owner,
    config: Options,
    _directory: TempDir,
}

/// A run of the journal that commits only when a test says so.
struct Run {
    supervisor: StoreSupervisor,
    reader: Reader,
    watch: Arc<DamageSignal>,
}

impl Site {
    fn new() -> Self {
        let directory = TempDir::new().unwrap();
        let gateway = Owner {
            id: "gw".into(),
            tenant: "tenant".into(),
            data_dir: directory.path().into(),
            trust_clock: true,
        };
        Self {
            gateway,
            config: Options { max_size: MIB, ..Default::default() },
            _directory: directory,
        }
    }

    fn run(&self) -> Run {
        let (data_dir, config) = (&self.gateway.data_dir, self.config);
        let (watch, budget) = (DamageSignal::new(data_dir), Budget::new(config.max_size, data_dir));
        let mut supervisor = StoreSupervisor::new(
            &self.gateway,
            config.when_full,
            budget,
            watch.clone(),
            Arc::default(),
        )
        .unwrap();
        supervisor.commit(Commit::default()).unwrap();
        supervisor.shrink().unwrap();
        Run { supervisor, reader: Reader::new(watch.clone()), watch }
    }

    fn records(&self) -> Vec<Record> {
        let mut view = View::open(&self.gateway.data_dir).unwrap();
        let (mut seqs, mut records) = (view.held(), Vec::new());
        while !seqs.is_empty() {
            records.extend(view.next(&mut seqs, |_| true).unwrap());
        }
        assert_eq!(view.unreadable_count(), 0);
        records
    }

    fn path(&self, name: &str) -> PathBuf {
        self.gateway.data_dir.join(name)
    }

    /// A file's length without the zeros that it was grown with.
    fn written(&self, name: &str) -> u64 {
        let bytes = std::fs::read(self.path(name)).unwrap_or_default();
        bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last as u64 + 1)
    }

    fn sql(&self, sql: &str) {
        Connection::open(self.path(files::DATABASE)).unwrap().execute_batch(sql).unwrap();
    }
}

impl Run {
    fn commit(&mut self, entries: &[Entry], acked: u64) {
        self.supervisor.commit(Commit { entries, acked, ..Commit::default() }).unwrap();
        self.supervisor.tidy(false).unwrap();
    }

    fn stop(mut self, acked: u64) {
        self.supervisor
            .commit(Commit { acked, saves_checkpoint: true, ..Commit::default() })
            .unwrap();
        self.supervisor.tidy(true).unwrap();
    }

    fn saved(&self) -> &saved::Saved {
        self.supervisor.open().unwrap().store.saved()
    }

    /// As the uploader does: damage that it meets is salvaged, and it reads again.
    fn read(&mut self, acked: u64, last: u64) -> (Vec<Record>, u64) {
        for _ in 0..2 {
            let mut records = Vec::new();
            let through = self.reader.read(acked + 1..=last, |record| {
                records.push(record);
                ControlFlow::Continue(())
            });
            match through {
                Ok(through) => return (records, through),
                Err(error) => assert!(self.watch.damage().is_some(), "{error:#}"),
            }
            self.supervisor.allow_salvage();
            self.commit(&[], acked);
        }
        panic!("{:?} after a salvage", self.watch.damage());
    }
}

fn readings(count: usize, text_bytes: usize) -> Vec<Entry> {
    let reading = |index: usize| {
        let values = vec![
            Some(Value::Number(Number::integer(index as i128))),
            Some(Value::Text("x".repeat(text_bytes))),
        ];
        let body = Body::Reading(Reading { names: ["count".into(), "text".into()].into(), values });
        let origin = Origin { device_id: format!("device-{}", index % 3), ..Default::default() };
        Entry::new(origin.into(), Clock { trusted: true }.now(), None, &body)
    };
    (0..count).map(reading).collect()
}

async fn submit(journal: &Journal, entries: Vec<Entry>) -> Result<Receipt, Refused> {
    journal.room_soon().await?;
    journal.force_append(entries, Vec::new());
    Ok(journal.sync())
}

fn gaps<'a>(records: impl IntoIterator<Item = &'a Record>) -> Vec<std::ops::RangeInclusive<u64>> {
    let gap = |record: &Record| match &record.body {
        Body::Gap(gap) => Some(gap.from_seq..=gap.to_seq),
        _ => None,
    };
    records.into_iter().filter_map(gap).collect()
}

fn previous(record: &Record) -> serde_json::Value {
    let Body::Event(event) = &record.body else { panic!("{record:?}") };
    serde_json::from_str::<serde_json::Value>(&event.detail).unwrap()["previous"].clone()
}

#[test]
fn each_run_starts_by_naming_the_one_before_and_its_gateway_if_that_differs() {
    let mut site = Site::new();
    site.run().commit(&readings(2, 0), 0);
    site.run();
    site.gateway.id = "clone".into();
    site.run();
    let records = site.records();
    let [first, second] = [0, 3].map(|index| &records[index].run.run_id);
    assert_ne!(first, second);
    assert_eq!(
        [0, 3, 4].map(|index| previous(&records[index])),
        [
            serde_json::Value::Null,
            serde_json::json!({ "runId": first, "seq": 3 }),
            serde_json::json!({ "runId": second, "seq": 4, "gatewayId": "gw" }),
        ]
    );
}

#[test]
fn numbering_goes_on_after_the_journal_is_emptied() {
    let site = Site::new();
    let mut run = site.run();
    run.commit(&readings(9, 0), 0);
    run.stop(10);
    site.sql("DELETE FROM record_1");
    assert_eq!(site.run().saved().last_seq, 11);
}

#[test]
fn commits_go_round_the_wal_and_hardly_ever_lengthen_it() {
    let mut site = Site::new();
    site.config.max_size = 64 * MIB;
    let (mut run, mut lengths) = (site.run(), std::collections::BTreeSet::new());
    for _ in 0..400 {
        run.commit(&readings(10, 350), 0);
        lengths.insert(files::size(&site.path(files::WAL)));
    }
    assert!(files::size(&site.path(files::DATABASE)) > MIB, "it never went round");
    assert!(lengths.len() <= 5 && lengths.iter().all(|it| *it < 3 * MIB), "{lengths:?}");
}

#[test]
fn acked_rows_stay_until_their_room_is_needed() {
    let site = Site::new();
    let mut run = site.run();
    for round in 0..200 {
        run.commit(&readings(10, 1000), run.saved().last_seq);
        assert!(round > 30 || site.records().len() as u64 == run.saved().last_seq);
    }
    let records = site.records();
    assert!((300..1000).contains(&records.len()), "{}", records.len());
    assert!(gaps(&records).is_empty());
}

#[test]
fn a_full_journal_makes_room_for_a_commit_beyond_its_headroom() {
    let site = Site::new();
    let mut run = site.run();
    (0..100).for_each(|_| run.commit(&readings(10, 1000), 0));
    run.commit(&readings(1, 250_000), 0);
    assert!(bytes_on_disk(&site.gateway.data_dir) <= MIB);
}

#[test]
fn a_lower_max_size_shrinks_the_file_and_declares_what_it_drops() {
    let mut site = Site::new();
    site.config.max_size = 8 * MIB;
    let mut run = site.run();
    (0..100).for_each(|_| run.commit(&readings(30, 1000), 0));
    run.stop(0);
    site.config.max_size = MIB;
    site.run();
    assert!(bytes_on_disk(&site.gateway.data_dir) <= MIB);
    let (records, gaps) = (site.records(), gaps(&site.records()));
    let is_accounted =
        |seq| records.iter().any(|it| it.seq == seq) || gaps.iter().any(|it| it.contains(&seq));
    assert!((1..=3001).all(is_accounted) && !site.path(files::DAMAGED).exists());
}

#[test]
fn a_lower_max_size_opens_whatever_the_file_has_free() {
    for (rounds, when_full) in
        (20..45).zip([WhenFull::Stop, WhenFull::DropOldest].into_iter().cycle())
    {
        let mut site = Site::new();
        site.config.max_size = 8 * MIB;
        let mut run = site.run();
        (0..rounds).for_each(|_| run.commit(&readings(20, 1000), 0));
        run.stop(0);
        site.config = Options { max_size: MIB, when_full, ..site.config };
        assert!(site.run().saved().last_seq > rounds * 20 + 1);
    }
}

/// `count` readings of this device, each with 100 bytes of text.
fn of_device(
    id: &str,
    count: usize,
    is_frozen: bool,
    name: impl Fn(usize) -> String,
) -> Vec<Entry> {
    let origin = Arc::new(Origin { device_id: id.into(), ..Default::default() });
    let entry = |index| {
        let (origin, now) = (origin.clone(), Clock { trusted: true }.now());
        let reading = Reading {
            names: [name(index)].into(),
            values: vec![Some(Value::Text("x".repeat(100)))],
        };
        match is_frozen {
            true => Entry::frozen(origin, now, 1, None, reading),
            false => Entry::new(origin, now, None, &Body::Reading(reading)),
        }
    };
    (0..count).map(entry).collect()
}

/// How many readings each device has left. Whatever is gone must be declared.
fn held(site: &Site) -> HashMap<String, usize> {
    let (records, mut counts) = (site.records(), HashMap::new());
    let mut accounted = rangemap::RangeInclusiveSet::from_iter(gaps(&records));
    accounted.extend(records.iter().map(|it| it.seq..=it.seq));
    assert_eq!(accounted.len(), 1, "{accounted:?}");
    assert!(bytes_on_disk(&site.gateway.data_dir) <= MIB && !site.path(files::DAMAGED).exists());
    for reading in records.iter().filter(|it| matches!(it.body, Body::Reading(_))) {
        *counts.entry(reading.origin.device_id.clone()).or_default() += 1;
    }
    counts
}

#[test]
fn a_flooding_device_pushes_out_only_its_own_records_whatever_its_names() {
    let site = Site::new();
    let mut run = site.run();
    for round in 0..200 {
        run.commit(&of_device("flood", 50, false, |it| format!("name-{round}-{it}")), 0);
        run.commit(&of_device(&format!("quiet-{}", round % 4), 2, false, |_| "p".into()), 0);
        if round % 70 == 69 {
            run = site.run();
        }
    }
    let held = held(&site);
    assert_eq!([0, 1, 2, 3].map(|it| held[&format!("quiet-{it}")]), [100; 4]);
    assert!((200..5000).contains(&held["flood"]), "{held:?}");
}

#[test]
fn frozen_history_is_the_last_to_go() {
    let site = Site::new();
    let mut run = site.run();
    for round in 0..600 {
        run.commit(&of_device(&format!("live-{}", round % 20), 20, false, |_| "p".into()), 0);
        run.commit(&of_device("billed", 2, true, |_| "day_end_p".into()), 0);
    }
    assert_eq!(held(&site)["billed"], 1200);
    (0..100).for_each(|_| run.commit(&of_device("billed", 100, true, |_| "day_end_p".into()), 0));
    assert!((1200..5000).contains(&held(&site)["billed"]));
}

#[test]
fn ever_new_names_never_stop_a_journal_that_is_full_of_acked_rows() {
    for name_bytes in [10, 1100, 5000] {
        let mut site = Site::new();
        site.config.max_size = 32 * MIB;
        let mut run = site.run();
        (0..100).for_each(|_| run.commit(&readings(3, 100_000), run.saved().last_seq));
        for round in 0..40 {
            let name = |it| format!("{:x<name_bytes$}", format!("{round}-{it}"));
            let count = 300_000 / (6 * name_bytes + 150);
            run.commit(&of_device("panel", count, false, name), run.saved().last_seq);
        }
        assert!(bytes_on_disk(&site.gateway.data_dir) <= 32 * MIB);
    }
}

#[test]
fn only_new_copied_or_salvaged_storage_is_a_loss_of_state() {
    let site = Site::new();
    let loss = || {
        Journal::with_writer(&site.gateway, site.config).unwrap().0.state_loss().unwrap().unwrap()
    };
    let first = loss();
    assert!(first.is_new_storage && loss().id == first.id);
    let mark = std::fs::read(site.path(files::MARK)).unwrap();
    std::thread::sleep(Duration::from_millis(1100));
    std::fs::write(site.path(files::MARK), mark).unwrap();
    let restored = loss();
    assert!(!restored.is_new_storage && restored.id != first.id && loss().id == restored.id);
    std::fs::write(site.path(files::REPAIR_REQUEST), "").unwrap();
    assert_ne!(loss().id, restored.id);
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let site = Site::new();
    site.run().stop(0);
    site.sql("PRAGMA user_version = 99");
    let contents =
        || [files::DATABASE, files::MARK].map(|it| std::fs::read(site.path(it)).unwrap());
    let before = contents();
    let error = Journal::open(&site.gateway, site.config).err().unwrap();
    assert!(format!("{error:#}").contains("format 99"), "{error:#}");
    assert_eq!(contents(), before);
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
    assert!(journal.refusal().unwrap().to_string().contains("full"));
    journal.acknowledge(last_seq / 2);
    tokio::time::timeout(Duration::from_secs(10), journal.append(readings(1, 0))).await.unwrap();
}

#[tokio::test]
async fn a_failed_commit_confirms_nothing_and_is_retried_in_a_new_run() {
    let site = Site::new();
    let (journal, ownership) = Journal::open(&site.gateway, site.config).unwrap();
    let rival = Connection::open(site.path(files::DATABASE)).unwrap();
    rival.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert!(submit(&journal, readings(1, 0)).await.unwrap().await.is_err());
    assert!(submit(&journal, readings(1, 0)).await.is_err());
    rival.execute_batch("COMMIT").unwrap();
    journal.finish();
    ownership.writer.join().unwrap().unwrap();
    let records = site.records();
    assert!(matches!(
        records[..],
        [_, Record { body: Body::Event(_), .. }, Record { body: Body::Reading(_), .. }]
    ));
    assert_ne!(records[2].run.run_id, records[0].run.run_id);
}

#[test]
fn an_ack_alone_writes_only_the_mark_and_outlasts_a_crash() {
    let site = Site::new();
    let mut run = site.run();
    run.commit(&readings(10, 10), 0);
    let wal = std::fs::read(site.path(files::WAL)).unwrap();
    run.commit(&[], 7);
    assert!(wal == std::fs::read(site.path(files::WAL)).unwrap());
    drop(run);
    assert_eq!(standing_on_disk(&site.gateway.data_dir).unwrap().acked_seq, 7);
    assert_eq!(site.run().saved().checkpoint, 7);
}

/// Each site is its count of records, and how many of them are acked.
fn site_with_anothers_database(own: (usize, u64), others: (usize, u64)) -> Site {
    let (site, other) = (Site::new(), Site::new());
    for (site, (count, acked)) in [(&site, own), (&other, others)] {
        let mut run = site.run();
        run.commit(&readings(count, 10), 0);
        run.stop(acked);
    }
    std::fs::copy(other.path(files::DATABASE), site.path(files::DATABASE)).unwrap();
    site
}

#[test]
fn a_database_from_elsewhere_does_not_inherit_the_acks_in_the_mark() {
    let site = site_with_anothers_database((10, 7), (20, 2));
    assert_eq!(standing_on_disk(&site.gateway.data_dir).unwrap().acked_seq, 2);
    assert_eq!(site.run().saved().checkpoint, 2);
}

#[test]
fn a_shorter_database_from_elsewhere_does_not_inherit_them_through_its_salvage() {
    let site = site_with_anothers_database((20, 15), (10, 2));
    assert_eq!(site.run().saved().checkpoint, 2);
}

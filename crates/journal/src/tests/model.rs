//! Random histories against a model that knows only what was committed and what was delivered.
//!
//! `MODEL_SEEDS=100..2000` runs other seeds. A failure prints its own.

use std::collections::BTreeMap;
use std::os::unix::fs::FileExt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::*;

#[derive(Clone, Debug)]
enum Step {
    Append {
        text_bytes: usize,
    },
    /// The broker stores them. Its ack may be lost.
    Deliver {
        count: u64,
        is_acked: bool,
    },
    FailCommit,
    Crash(Option<Harm>),
    Stop(Option<Harm>),
}

/// `at` is in thousandths of the file.
#[derive(Clone, Debug)]
enum Harm {
    Overwrite { file: &'static str, at: u64, bytes: Vec<u8> },
    Truncate { file: &'static str, at: u64 },
}

fn step() -> impl Strategy<Value = Step> {
    let file = || prop::sample::select(&[files::DATABASE, files::WAL][..]);
    let bytes = prop_oneof![any::<u8>().prop_map(|it| vec![it]), Just(vec![0; 9000])];
    let harm = prop_oneof![
        4 => (file(), 1u64..1000, bytes).prop_map(|(file, at, bytes)| Harm::Overwrite { file, at, bytes }),
        1 => (file(), 0u64..1000).prop_map(|(file, at)| Harm::Truncate { file, at }),
    ];
    prop_oneof![
        40 => (100usize..5000).prop_map(|text_bytes| Step::Append { text_bytes }),
        4 => (1u64..120, prop::bool::weighted(0.7)).prop_map(|(count, is_acked)| Step::Deliver { count, is_acked }),
        1 => Just(Step::FailCommit),
        2 => prop::option::of(harm.clone()).prop_map(Step::Crash),
        1 => prop::option::of(harm).prop_map(Step::Stop),
    ]
}

#[derive(Default)]
struct Model {
    readings: BTreeMap<u64, Reading>,
    last_seq: u64,
    acked: u64,
    broker: BTreeMap<u64, Record>,
    was_harmed: bool,
}

impl Model {
    fn deliver(&mut self, run: &mut Run, count: u64, is_acked: bool) {
        let last = run.saved().last_seq.min(self.acked + count);
        let (records, through) = run.read(self.acked, last);
        for record in records {
            if let Some(reading) = self.readings.get(&record.seq) {
                assert_eq!(record.body, Body::Reading(reading.clone()));
            }
            let earlier = self.broker.insert(record.seq, record.clone());
            assert!(earlier.is_none_or(|earlier| earlier == record), "seq {} differs", record.seq);
        }
        self.acked = if is_acked { through } else { self.acked };
    }

    /// A checkpoint can be the first to see harm. The next commit then salvages.
    fn tidy(&self, run: &mut Run) {
        if let Err(error) = run.supervisor.tidy(false) {
            assert!(self.was_harmed, "{error:#}");
            run.supervisor.allow_salvage();
            run.commit(&[], self.acked);
        }
    }

    /// Harm that the last checkpoint sees is left to the next start.
    fn stop(&self, mut run: Run) {
        let last = Commit { acked: self.acked, saves_checkpoint: true, ..Commit::default() };
        run.supervisor.commit(last).unwrap();
        if let Err(error) = run.supervisor.tidy(true) {
            assert!(self.was_harmed, "{error:#}");
        }
    }

    fn reopen(&mut self, site: &Site, harm: Option<Harm>) -> Run {
        let open = |file, at: u64| {
            (files::open_or_create(&site.path(file)).unwrap(), site.written(file) * at / 1000)
        };
        self.was_harmed |= harm.is_some();
        match harm {
            Some(Harm::Overwrite { file, at, bytes }) => {
                let (file, offset) = open(file, at);
                file.write_all_at(&bytes, offset).unwrap();
            }
            Some(Harm::Truncate { file, at }) => {
                let (file, length) = open(file, at);
                file.set_len(length).unwrap();
            }
            None => {}
        }
        let run = site.run();
        assert!(run.saved().last_seq > self.last_seq, "a seq is used again");
        self.acked = run.saved().checkpoint;
        run
    }
}

fn play(steps: Vec<Step>) -> Vec<Record> {
    let (site, mut model) = (Site::new(), Model::default());
    let mut run = site.run();
    for step in steps {
        run.supervisor.allow_salvage();
        match step {
            Step::Append { text_bytes } => {
                let entries = readings(24_000 / (text_bytes + 50), text_bytes);
                run.supervisor
                    .commit(Commit { entries: &entries, acked: model.acked, ..Commit::default() })
                    .unwrap();
                let first = run.supervisor.open().unwrap().store.first_entry_seq;
                assert!(first > model.last_seq);
                model
                    .readings
                    .extend((first..).zip(entries.iter().map(|it| it.reading().unwrap().1)));
                model.tidy(&mut run);
            }
            Step::Deliver { count, is_acked } => model.deliver(&mut run, count, is_acked),
            Step::FailCommit => {
                let too_many = readings(300, 4000);
                assert!(
                    run.supervisor
                        .commit(Commit { entries: &too_many, ..Commit::default() })
                        .is_err()
                );
                run.supervisor.allow_salvage();
                run.commit(&[], model.acked);
            }
            Step::Crash(harm) => {
                drop(run);
                run = model.reopen(&site, harm);
            }
            Step::Stop(harm) => {
                model.stop(run);
                run = model.reopen(&site, harm);
            }
        }
        model.last_seq = run.saved().last_seq;
        let bytes = bytes_on_disk(&site.gateway.data_dir);
        assert!(bytes <= MIB || model.was_harmed, "{bytes} bytes");
    }
    while model.acked < run.saved().last_seq {
        model.deliver(&mut run, 200, true);
    }
    let gaps = gaps(model.broker.values());
    for seq in 1..=run.saved().last_seq {
        let is_declared = || gaps.iter().any(|gap| gap.contains(&seq));
        assert!(
            model.broker.contains_key(&seq) || is_declared(),
            "seq {seq} is lost silently: {gaps:?}"
        );
    }
    model.broker.into_values().collect()
}

#[test]
fn every_seq_is_delivered_unchanged_or_named_in_a_delivered_gap() {
    let seeds = std::env::var("MODEL_SEEDS").unwrap_or_else(|_| "0..10".to_owned());
    let (first, end) = seeds.split_once("..").unwrap();
    let mut reasons = std::collections::BTreeSet::new();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let mut runner =
            TestRunner::new(Config { rng_seed: RngSeed::Fixed(seed), ..Config::default() });
        let steps =
            prop::collection::vec(step(), 100..250).new_tree(&mut runner).unwrap().current();
        let delivered = catch_unwind(AssertUnwindSafe(|| play(steps)));
        let delivered = delivered.unwrap_or_else(|_| panic!("MODEL_SEEDS={seed}..{}", seed + 1));
        reasons.extend(delivered.into_iter().filter_map(|record| match record.body {
            Body::Gap(gap) => Some(gap.reason),
            _ => None,
        }));
    }
    assert!(first != "0" || reasons.len() == 2, "the steps led only to {reasons:?}");
}

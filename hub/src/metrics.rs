//! What `GET /metrics` gives. No label holds a device or a point.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use metergate_support::clock::unix_ms;
use parking_lot::Mutex;
use prometheus::core::Collector;
use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts,
    TextEncoder,
};

pub(crate) static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

const SECONDS: &[f64] = &[0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 5.0, 30.0, 300.0];

pub(crate) struct Metrics {
    pub(crate) records: IntCounterVec,
    pub(crate) points: IntCounterVec,
    pub(crate) dead_letters: IntCounterVec,
    pub(crate) partitions: IntGaugeVec,
    pub(crate) lag: IntGaugeVec,
    oldest_age: IntGaugeVec,
    /// When the oldest message that each thread of a group has in hand was produced.
    held: Mutex<BTreeMap<&'static str, BTreeMap<usize, Option<i64>>>>,
    pub(crate) stages: HistogramVec,
    pub(crate) freshness: Histogram,
    pub(crate) write_rows: Histogram,
    pub(crate) write_failures: IntCounter,
    pub(crate) lookups: IntCounterVec,
    pub(crate) redis_failures: IntCounter,
    pub(crate) redis_bypass_seconds: prometheus::Counter,
    pub(crate) streams: IntGauge,
    pub(crate) webhooks: IntCounterVec,
    pub(crate) problems: IntGauge,
    pub(crate) gateway_state: IntGaugeVec,
    pub(crate) gateway_stored_seq: IntGaugeVec,
    pub(crate) gateway_missing: IntGaugeVec,
    pub(crate) gateway_dead_letters: IntGaugeVec,
    pub(crate) connections_broken: IntCounter,
}

impl Metrics {
    fn new() -> Self {
        let opts = |name: &str, help: &str| Opts::new(name, help).namespace("metergate_hub");
        let counter = |name, help| register(IntCounter::with_opts(opts(name, help)));
        let counters = |name, labels, help| register(IntCounterVec::new(opts(name, help), labels));
        let by_group = |name, help| register(IntGaugeVec::new(opts(name, help), &["group"]));
        let by_gateway =
            |name, help| register(IntGaugeVec::new(opts(name, help), &["tenant", "gateway"]));
        let spread = |name, buckets: &[f64], help| {
            HistogramOpts::from(opts(name, help)).buckets(buckets.to_vec())
        };
        let histogram =
            |name, buckets, help| register(Histogram::with_opts(spread(name, buckets, help)));
        Self {
            records: counters("records_total", &["group", "fate"], "Messages consumed"),
            points: counters("points_total", &["group", "fate"], "Points of accepted readings"),
            dead_letters: counters("dead_letters_total", &["reason"], "Messages put on the DLQ"),
            partitions: by_group("partitions", "Partitions that this instance has"),
            lag: by_group("lag", "Messages after the whole group's committed offsets"),
            oldest_age: by_group("oldest_age_seconds", "Age of the oldest message in hand"),
            held: Mutex::default(),
            stages: register(HistogramVec::new(
                spread("stage_seconds", SECONDS, "Time for one batch"),
                &["stage"],
            )),
            freshness: histogram("freshness_seconds", SECONDS, "From ingestTs to the stream"),
            write_rows: histogram(
                "write_rows",
                &[1., 10., 100., 1000.],
                "Samples or records in a write",
            ),
            write_failures: counter("write_failures_total", "Writes that are tried again"),
            lookups: counters("catalog_lookups_total", &["entry", "source"], "By who answered"),
            redis_failures: counter("redis_failures_total", "Calls that began a cool-down"),
            redis_bypass_seconds: register(prometheus::Counter::with_opts(opts(
                "redis_bypass_seconds_total",
                "Length of those cool-downs",
            ))),
            streams: register(IntGauge::with_opts(opts("streams", "Open SSE connections"))),
            webhooks: counters("webhooks_total", &["type"], "Notices that the webhook has taken"),
            problems: register(IntGauge::with_opts(opts("problems", "What /healthz lists"))),
            gateway_state: register(IntGaugeVec::new(
                opts("gateway_state", "1 for the state that it is in"),
                &["tenant", "gateway", "state"],
            )),
            gateway_stored_seq: by_gateway(
                "gateway_stored_seq",
                "The seq up to which there is no hole",
            ),
            gateway_missing: by_gateway(
                "gateway_missing",
                "Records that are neither here nor declared lost",
            ),
            gateway_dead_letters: by_gateway("gateway_dead_letters", "Open dead letters"),
            connections_broken: counter(
                "connections_broken_total",
                "HTTP and SSE sends that failed",
            ),
        }
    }

    pub(crate) fn count_points(&self, group: &str, counts: &[(&str, usize)]) {
        for (fate, count) in counts {
            self.points.with_label_values(&[group, fate]).inc_by(*count as u64);
        }
    }

    /// Gives the milliseconds, for the log.
    pub(crate) fn time(&self, stage: &str, took: std::time::Duration) -> u128 {
        self.stages.with_label_values(&[stage]).observe(took.as_secs_f64());
        took.as_millis()
    }

    pub(crate) fn hold(&self, group: &'static str, thread: usize, oldest_ts: Option<i64>) {
        self.held.lock().entry(group).or_default().insert(thread, oldest_ts);
    }

    pub(crate) fn render(&self) -> String {
        for (group, threads) in &*self.held.lock() {
            let age_ms = threads
                .values()
                .flatten()
                .min()
                .map_or(0, |ts| unix_ms().saturating_sub(*ts).max(0));
            self.oldest_age.with_label_values(&[group]).set(age_ms / 1000);
        }
        TextEncoder::new().encode_to_string(&prometheus::gather()).unwrap_or_default()
    }
}

fn register<T: Collector + Clone + 'static>(metric: prometheus::Result<T>) -> T {
    let metric = metric.expect("a metric's name and labels are valid");
    prometheus::register(Box::new(metric.clone())).expect("each metric has a name of its own");
    metric
}

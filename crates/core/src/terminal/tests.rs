use metergate_journal::{Journal, Ownership};
use metergate_telemetry::{Body, Origin};
use parking_lot::Mutex;

use super::*;
use crate::driver_context::DriverContext;
use crate::settings::Device;
use crate::test_site::Site;

/// Takes the time since the start in ms, and gives how long the poll takes and how it ends.
type Script = fn(u64) -> (u64, Contact);

#[derive(Clone)]
struct Scripted {
    interval_ms: u64,
    script: Script,
    origin: Instant,
    polls: Arc<Mutex<Vec<u64>>>,
}

impl Driver for Scripted {
    fn jobs(&self) -> Vec<Job> {
        vec![Job { device: 0, interval: Duration::from_millis(self.interval_ms) }]
    }

    async fn poll(&mut self, _: usize, _: &mut CommandServer<'_>) -> Poll {
        let now = self.origin.elapsed().as_millis() as u64;
        self.polls.lock().push(now);
        let (duration_ms, contact) = (self.script)(now);
        sleep(Duration::from_millis(duration_ms)).await;
        contact.into()
    }

    async fn read(&mut self, _: usize, _: &str) -> Outcome {
        Fault::Unsupported.into()
    }
}

impl Capabilities for Scripted {
    fn usual_items(&self, _: usize) -> Vec<String> {
        Vec::new()
    }
}

/// The paused clock has a midnight at each test's start.
fn since_start(_: &Terminal) -> Duration {
    START.with(|start| start.get_or_init(Instant::now).elapsed())
}

thread_local!(static START: std::cell::OnceCell<Instant> = const { std::cell::OnceCell::new() });

struct Bench {
    site: Site,
    context: DriverContext,
    ownership: Ownership,
}

impl Bench {
    fn new() -> Self {
        let site = Site::default();
        let (journal, ownership) = Journal::open(&site.gateway.owner(), site.config).unwrap();
        Self { context: DriverContext::new(&site.gateway, journal), site, ownership }
    }

    fn spawn(
        &self,
        reach: Reach,
        interval_ms: u64,
        script: Script,
    ) -> (Arc<Shadow>, Arc<Mutex<Vec<u64>>>) {
        let device = Device {
            link: "link".into(),
            origin: Origin { device_id: "meter".into(), ..Default::default() }.into(),
            ..Device::default()
        };
        let shadow =
            Arc::new(Shadow::new("terminal".into(), reach, vec![device], self.context.clone()));
        let driver =
            Scripted { interval_ms, script, origin: Instant::now(), polls: Arc::default() };
        let polls = driver.polls.clone();
        START.with(|start| *start.get_or_init(Instant::now));
        let capabilities = Arc::new(driver.clone());
        let terminal =
            Terminal { shadow: shadow.clone(), queue: Arc::default(), capabilities, sleeper: None };
        tokio::spawn(supervise(terminal.into(), since_start, move || driver.clone()));
        (shadow, polls)
    }

    fn events(self) -> Vec<String> {
        self.context.journal.finish();
        self.ownership.writer.join().unwrap().unwrap();
        let name = |body| if let Body::Event(event) = body { Some(event.name) } else { None };
        self.site.records().into_iter().filter_map(|record| name(record.body)).collect()
    }
}

#[tokio::test(start_paused = true)]
async fn polls_neither_drift_nor_pile_up() {
    let bench = Bench::new();
    let (_, polls) = bench.spawn(Reach::Polled, 1000, |now| {
        (if now == 2000 { 3500 } else { 300 }, Contact::Answered)
    });
    sleep(Duration::from_millis(8500)).await;
    assert_eq!(*polls.lock(), [0, 1000, 2000, 6000, 7000, 8000]);
}

#[tokio::test(start_paused = true)]
async fn a_silent_terminal_goes_offline_once_and_is_backed_off() {
    let bench = Bench::new();
    let (_, polls) = bench.spawn(Reach::Polled, 10_000, |now| {
        (0, if (10_000..35_000).contains(&now) { Contact::Silent } else { Contact::Answered })
    });
    sleep(Duration::from_secs(45)).await;
    assert_eq!(
        *polls.lock(),
        [0, 10, 11, 12, 13, 15, 19, 27, 37, 40].map(|seconds| seconds * 1000)
    );
    assert_eq!(bench.events(), ["start", "online", "offline", "online"]);
}

#[tokio::test(start_paused = true)]
async fn one_lost_reply_is_retried_and_is_not_offline() {
    let bench = Bench::new();
    let (_, polls) = bench.spawn(Reach::Polled, 60_000, |now| {
        (0, if now == 60_000 { Contact::Silent } else { Contact::Answered })
    });
    sleep(Duration::from_secs(130)).await;
    assert_eq!(*polls.lock(), [0, 60_000, 61_000, 120_000]);
    assert_eq!(bench.events(), ["start", "online"]);
}

#[tokio::test(start_paused = true)]
async fn a_terminal_that_dials_in_is_polled_once_it_is_there() {
    let bench = Bench::new();
    let (shadow, polls) = bench.spawn(Reach::DialsIn, 600_000, |_| (0, Contact::Answered));
    sleep(Duration::from_secs(1300)).await;
    shadow.heard();
    sleep(Duration::from_secs(600)).await;
    assert_eq!(*polls.lock(), [1_300_000, 1_800_000]);
    assert_eq!(bench.events(), ["start", "offline", "online"]);
}

#[tokio::test(start_paused = true)]
async fn a_crowd_is_first_polled_in_turn_and_logging_in_again_delays_nobody() {
    let bench = Bench::new();
    let spawn = |_| bench.spawn(Reach::DialsIn, 600_000, |_| (0, Contact::Answered));
    let crowd = [0; 5].map(spawn);
    sleep(Duration::from_secs(1)).await;
    for (shadow, _) in &crowd[..4] {
        shadow.heard();
    }
    crowd[2].0.lost(Text::default());
    crowd[2].0.heard();
    crowd[3].0.poll_trigger.trigger(0);
    sleep(Duration::from_secs(1)).await;
    crowd[4].0.heard();
    sleep(Duration::from_secs(1)).await;
    assert_eq!(crowd.map(|it| it.1.lock().clone()), [[1000], [1001], [1002], [1003], [2000]]);
}

#[tokio::test(start_paused = true)]
async fn a_panic_restarts_its_own_terminal_only() {
    let bench = Bench::new();
    let (_, faulty) = bench.spawn(Reach::Polled, 2000, |now| {
        assert_ne!(now, 2000, "a driver's bug");
        (0, Contact::Answered)
    });
    let (_, healthy) = bench.spawn(Reach::Polled, 2000, |_| (0, Contact::Answered));
    sleep(Duration::from_millis(6500)).await;
    assert_eq!(*faulty.lock(), [0, 2000, 3000, 4000, 6000]);
    assert_eq!(*healthy.lock(), [0, 2000, 4000, 6000]);
}

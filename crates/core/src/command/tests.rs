use metergate_telemetry::Verb;
use metergate_telemetry::{Body, Change, Number, Origin, Step, Value};
use metergate_text::Text;
use proptest::prelude::*;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::*;
use crate::driver_context::DriverContext;
use crate::link::SendPermit;
use crate::terminal::{
    Capabilities, CommandServer, Contact, Driver, Fault, InvalidStep, Job, Outcome, PointValue,
    PointValues, Poll, Reach, Shadow, supervise,
};
use crate::test_site::Site;

const SECOND: Duration = Duration::from_secs(1);
const FATES: &[&str] = &["ok", "ok", "ok", "slow", "timeout", "denied", "lost", "panic"];

/// Every exchange takes a second, and an item's name says how it ends.
#[derive(Clone)]
struct Scripted {
    shadow: Arc<Shadow>,
    seen: Arc<Mutex<Vec<String>>>,
    poll_interval: Duration,
}

impl Driver for Scripted {
    fn jobs(&self) -> Vec<Job> {
        vec![Job { device: 0, interval: self.poll_interval }]
    }

    async fn poll(&mut self, _: usize, _: &mut CommandServer<'_>) -> Poll {
        self.seen.lock().push("poll".into());
        sleep(SECOND).await;
        Contact::Inconclusive.into()
    }

    async fn change(&mut self, device: usize, change: &Change, _: SendPermit) -> Outcome {
        self.read(device, Step::Change(change.clone()).item()).await
    }

    async fn read(&mut self, _: usize, item: &str) -> Outcome {
        self.seen.lock().push(item.into());
        let fate = item.split(' ').next().unwrap();
        sleep(if fate == "slow" { 20 * SECOND } else { SECOND }).await;
        let points = vec![PointValue::new("point", Some(Value::Number(Number::integer(1))))];
        let result = match fate {
            "timeout" => Err(Fault::Timeout(SECOND)),
            "denied" => Err(Fault::Denied(Text::of("no"))),
            "lost" => {
                self.shadow.lost(Text::of("gone"));
                Err(Fault::LinkLost(Text::of("gone")))
            }
            "panic" => panic!("a driver's bug"),
            _ => Ok(PointValues { points, ..PointValues::default() }),
        };
        Outcome { result, entries: Vec::new(), heard: false }
    }
}

impl Capabilities for Scripted {
    fn usual_items(&self, _: usize) -> Vec<String> {
        vec!["ok".into()]
    }

    fn validate(&self, _: usize, _: &Change) -> Result<(), InvalidStep> {
        Ok(())
    }
}

struct Bench {
    site: Site,
    command_service: Arc<CommandService>,
    driver: Scripted,
}

impl Bench {
    fn new(room: u64, poll_interval: Duration) -> Self {
        let site = Site::default();
        let journal = site.journal_on_runtime();
        let origin = Origin { device_id: "meter".into(), ..Default::default() }.into();
        let devices = vec![Device { link: "link".into(), origin, ..Device::default() }];
        let context = DriverContext::new(&site.gateway, journal.clone());
        let shadow = Arc::new(Shadow::new("terminal".into(), Reach::DialsIn, devices, context));
        shadow.heard();
        let driver = Scripted { shadow: shadow.clone(), seen: Arc::default(), poll_interval };
        let terminal = Arc::new(Terminal {
            shadow,
            queue: Arc::default(),
            capabilities: Arc::new(driver.clone()),
            sleeper: None,
        });
        let template = driver.clone();
        tokio::spawn(supervise(terminal.clone(), |_| Duration::ZERO, move || template.clone()));
        let command_service =
            CommandService::open(&site.gateway, &journal, room, &[terminal], |_| {}).unwrap();
        Self { site, command_service, driver }
    }

    fn roomy() -> Self {
        Self::new(u64::MAX, Duration::from_hours(1))
    }

    fn submit(&self, mut command: serde_json::Value) -> Result<Ticket, Refusal> {
        command["deviceId"] = "meter".into();
        self.command_service.submit(
            Request::parse(command.to_string().as_bytes())?,
            caller(),
            false,
        )
    }

    fn read(&self, items: &[&str]) -> Ticket {
        self.submit(json!({ "action": "read", "items": items, "ttlMs": 600_000 })).unwrap()
    }

    fn seen(&self) -> Vec<String> {
        self.driver.seen.lock().clone()
    }
}

fn caller() -> Caller {
    Caller { route: Route::Http, rights: Rights::Write, identity: None }
}

async fn outcome(ticket: Ticket) -> Answer {
    ticket.wait(Duration::from_hours(1)).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn the_next_command_runs_after_each_kind_of_exit() {
    use CommandState::*;
    let bench = Bench::roomy();
    for (fate, read, written) in [
        ("ok", Succeeded, Succeeded),
        ("denied", Failed, Failed),
        ("timeout", Failed, Unknown),
        ("lost", Failed, Unknown),
        ("panic", Failed, Unknown),
    ] {
        let write = json!({ "action": "write", "values": { fate: 1 } });
        for (command, expected) in
            [(json!({ "action": "read", "items": [fate] }), read), (write, written)]
        {
            let (first, next) = (bench.submit(command).unwrap(), bench.read(&["ok"]));
            assert_eq!(outcome(first).await.state, expected, "{fate}");
            bench.driver.shadow.heard();
            assert_eq!(outcome(next).await.state, Succeeded, "after {fate}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn commands_and_polls_take_turns_and_commands_go_first() {
    let bench = Bench::new(u64::MAX, Duration::from_millis(10));
    let (_, long) = (bench.read(&["a"]), bench.read(&["1", "2", "3", "4", "5", "6", "7"]));
    outcome(long).await;
    assert_eq!(bench.seen()[..10], ["a", "poll", "1", "2", "3", "4", "5", "poll", "6", "7"]);
}

#[tokio::test(start_paused = true)]
async fn a_command_expires_on_time_while_another_has_the_terminal() {
    let (bench, started) = (Bench::roomy(), Instant::now());
    let slow = bench.read(&["slow"]);
    let late = bench.submit(json!({ "action": "read", "items": ["late"], "ttlMs": 3000 })).unwrap();
    assert_eq!(outcome(late).await.state, CommandState::Expired);
    assert!((3000..3100).contains(&started.elapsed().as_millis()));
    outcome(slow).await;
    assert!(!bench.seen().contains(&"late".to_owned()));
}

#[tokio::test(start_paused = true)]
async fn a_full_list_forgets_unnamed_tasks_then_reads_and_never_a_recent_named_change() {
    let bench = Bench::new(8000, Duration::from_hours(1));
    let named = |id: usize| {
        bench.submit(
            json!({ "action": "write", "values": { "ok": 1 }, "cmdId": format!("id-{id}") }),
        )
    };
    let first = outcome(named(0).unwrap()).await;
    for id in 0..30 {
        outcome(bench.read(&[])).await;
        outcome(bench.submit(json!({ "action": "read", "cmdId": id.to_string() })).unwrap()).await;
    }
    let listed = bench.command_service.list(Some("meter"), None, 100).unwrap().commands;
    assert!(listed.len() < 10 && listed.last() == Some(&first), "{listed:?}");
    let mut taken = 0;
    while let Ok(ticket) = named(taken + 1) {
        outcome(ticket).await;
        taken += 1;
        assert!(taken < 10);
    }
    assert_eq!(named(99).err(), Some(Refusal::TaskListFull));
    assert_eq!(outcome(named(0).unwrap()).await, first);
}

#[tokio::test(start_paused = true)]
async fn a_queue_full_of_slow_reads_neither_refuses_a_write_nor_lets_it_expire() {
    let bench = Bench::roomy();
    let read = || bench.submit(json!({ "action": "read", "items": ["ok"], "ttlMs": 600_000 }));
    assert_eq!(std::iter::from_fn(|| read().ok()).count(), 100);
    let write = bench.submit(json!({ "action": "write", "values": { "ok write": 1 } })).unwrap();
    assert_eq!(outcome(write).await.state, CommandState::Succeeded);
}

#[tokio::test(start_paused = true)]
async fn equal_reads_that_wait_together_share_one_but_none_from_before_a_change() {
    let bench = Bench::roomy();
    let read = || bench.submit(json!({ "action": "read", "items": ["ok"] })).unwrap();
    let mut tickets = vec![read(), read(), read()];
    tickets.push(bench.submit(json!({ "action": "write", "values": { "ok write": 1 } })).unwrap());
    tickets.extend((0..97).map(|_| read()));
    for ticket in tickets {
        assert_eq!(outcome(ticket).await.state, CommandState::Succeeded);
    }
    let seen = Vec::from_iter(bench.seen().into_iter().filter(|it| it != "poll"));
    assert!(seen.len() <= 5 && seen.ends_with(&["ok write".into(), "ok".into()]), "{seen:?}");
}

#[derive(Clone, Debug)]
enum Happening {
    Submit { write: bool, fates: Vec<&'static str>, ttl_ms: u64, when_online: bool },
    Cancel(prop::sample::Index),
    Pause(u64),
    Presence(bool),
}

fn happening() -> impl Strategy<Value = Happening> {
    let fates = prop::collection::vec(prop::sample::select(FATES), 1..4);
    let submit = (any::<bool>(), fates, 1..40_000u64, any::<bool>());
    prop_oneof![
        5 => submit.prop_map(|(write, fates, ttl_ms, when_online)| Happening::Submit { write, fates, ttl_ms, when_online }),
        2 => any::<prop::sample::Index>().prop_map(Happening::Cancel),
        3 => (0..4000u64).prop_map(Happening::Pause),
        2 => prop::bool::weighted(0.8).prop_map(Happening::Presence),
    ]
}

/// Every final answer that the command ever shows.
async fn final_answers(Ticket(mut shown): Ticket) -> Vec<Answer> {
    let mut finals = Vec::new();
    while shown.changed().await.is_ok() {
        finals.extend(shown.borrow_and_update().answer.clone().filter(|it| it.state.is_final()));
    }
    finals
}

async fn play(happenings: Vec<Happening>) {
    let (bench, mut accepted) = (Bench::new(u64::MAX, 3 * SECOND), Vec::new());
    for (number, happening) in happenings.into_iter().enumerate() {
        match happening {
            Happening::Submit { write, fates, ttl_ms, when_online } => {
                let items: Vec<_> = fates
                    .iter()
                    .zip(0..)
                    .map(|(fate, at)| format!("{fate} {number}.{at}"))
                    .collect();
                let mut command = match write {
                    true => {
                        json!({ "action": "write", "values": HashMap::<_, _>::from_iter(items.iter().zip(0..)) })
                    }
                    false => json!({ "action": "read", "items": items }),
                };
                let cmd_id = number.to_string();
                (command["cmdId"], command["ttlMs"], command["whenOnline"]) =
                    (json!(cmd_id), json!(ttl_ms), json!(when_online));
                if let Ok(ticket) = bench.submit(command) {
                    accepted.push((cmd_id, items, tokio::spawn(final_answers(ticket))));
                }
            }
            Happening::Cancel(index) if !accepted.is_empty() => {
                drop(bench.command_service.cancel(&index.get(&accepted).0, &caller()).await)
            }
            Happening::Cancel(_) => {}
            Happening::Pause(ms) => sleep(Duration::from_millis(ms)).await,
            Happening::Presence(true) => bench.driver.shadow.heard(),
            Happening::Presence(false) => bench.driver.shadow.lost(Text::of("gone")),
        }
    }
    for (cmd_id, items, finals) in accepted {
        let finals =
            timeout(Duration::from_mins(30), finals).await.expect("it never ended").unwrap();
        assert_eq!(finals, [outcome(bench.command_service.find(&cmd_id).unwrap()).await]);
        let (answer, seen) = (&finals[0], bench.seen());
        let sent: Vec<_> =
            items.iter().map(|item| seen.iter().filter(|it| *it == item).count()).collect();
        let may_be_sent = match answer.state {
            CommandState::Expired => false,
            CommandState::Cancelled => answer.action == Verb::Read,
            _ => true,
        };
        assert!(sent.iter().all(|count| *count <= may_be_sent.into()), "{answer:?} {sent:?}");
        let is_its_event = |body: &Body| matches!(body, Body::Event(it) if it.detail.contains(&format!(r#""cmdId":"{cmd_id}""#)));
        let events =
            bench.site.records().iter().filter(|record| is_its_event(&record.body)).count();
        assert_eq!(events, usize::from(answer.action == Verb::Write));
    }
    bench.driver.shadow.heard();
    sleep(2 * SECOND).await;
    bench.driver.shadow.heard();
    assert_eq!(outcome(bench.read(&[])).await.state, CommandState::Succeeded);
}

proptest! {
    #![proptest_config(metergate_test_support::seeded(48))]

    #[test]
    fn every_accepted_command_reaches_exactly_one_final_state(
        happenings in prop::collection::vec(happening(), 1..40),
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        runtime.unwrap().block_on(play(happenings));
    }

    #[test]
    fn no_body_panics(body in r#"\{("(action|deviceId|items|values|ttlMs)":("write"|"read"|-?[0-9]{1,30}|\["a"\]|\{"a":1e-?[0-9]{1,6}\}|null),){0,5}"cmdId":"\PC{0,3}"\}"#) {
        if let Ok(request) = Request::parse(body.as_bytes()) {
            prop_assert!(request.command.cmd_id.is_some_and(|id| metergate_telemetry::is_id(&id)));
        }
    }
}

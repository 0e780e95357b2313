//! Writes by every route, through kills at every step, restores and wipes, in virtual time. What
//! their callers are told must agree with what the device saw.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use metergate_core::chance::{Chance, seeds};
use metergate_core::command::{Caller, CommandService, Request, Route};
use metergate_core::driver_context::DriverContext;
use metergate_core::link::SendPermit;
use metergate_core::settings::Device;
use metergate_core::terminal::{
    Capabilities, CommandServer, Contact, Driver, Fault, InvalidStep, Job, Outcome, PointValues,
    Poll, Reach, Shadow, Terminal, supervise,
};
use metergate_core::test_site::Site;
use metergate_journal::Journal;
use metergate_kafka::Position;
use metergate_support::clock;
use metergate_telemetry::{Change, CommandState, Origin, Rights, Step};
use parking_lot::Mutex;
use rdkafka::message::{OwnedMessage, Timestamp};
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until};

use super::Intake;
use super::progress::Progress;

const ROUTES: [Route; 4] = [Route::Cli, Route::Socket, Route::Http, Route::Kafka];
const WRITES: usize = 8;
/// Commits are this far apart, so kills at these times fall between all steps.
const TICK: Duration = Duration::from_millis(25);
const TICKS: u32 = 36;

#[derive(Clone, Copy)]
struct Write {
    route: Route,
    at: Duration,
    ttl_ms: u64,
    is_held: bool,
    is_cancelled: bool,
    /// How long others keep the line before it.
    line_wait: Duration,
    loses_reply: bool,
}

#[derive(Default)]
struct World {
    writes: Vec<Write>,
    topic: Vec<OwnedMessage>,
    /// By write. A refusal over HTTP counts as `failed`.
    told: [Vec<CommandState>; WRITES],
    applied: [u32; WRITES],
    is_sent: [bool; WRITES],
}

#[derive(Clone)]
struct Valve(Arc<Mutex<World>>);

impl Driver for Valve {
    fn jobs(&self) -> Vec<Job> {
        Vec::new()
    }

    async fn poll(&mut self, _: usize, _: &mut CommandServer<'_>) -> Poll {
        Contact::Inconclusive.into()
    }

    async fn read(&mut self, _: usize, _: &str) -> Outcome {
        Fault::Unsupported.into()
    }

    async fn change(&mut self, _: usize, change: &Change, permit: SendPermit) -> Outcome {
        let number: usize = Step::Change(change.clone()).item().parse().unwrap();
        let write = self.0.lock().writes[number];
        sleep(write.line_wait).await;
        if permit.spend().is_err() {
            return Fault::Expired.into();
        }
        self.0.lock().applied[number] += 1;
        sleep(TICK).await;
        let result =
            if write.loses_reply { Err(Fault::Timeout(TICK)) } else { Ok(PointValues::default()) };
        Outcome { result, entries: Vec::new(), heard: false }
    }
}

impl Capabilities for Valve {
    fn usual_items(&self, _: usize) -> Vec<String> {
        Vec::new()
    }

    fn validate(&self, _: usize, _: &Change) -> Result<(), InvalidStep> {
        Ok(())
    }
}

fn body(number: usize, write: Write) -> Vec<u8> {
    let command = json!({
        "tenantId": "tenant", "gatewayId": "gw", "deviceId": "valve", "action": "write",
        "cmdId": number.to_string(), "values": { number.to_string(): 1 },
        "ttlMs": write.ttl_ms, "whenOnline": write.is_held, "expiresAt": 1u64 << 42,
    });
    command.to_string().into_bytes()
}

/// A caller that has had no final answer asks again under the same id, unless the storage was reset.
async fn call(
    world: Arc<Mutex<World>>,
    command_service: Arc<CommandService>,
    number: usize,
    may_repeat: bool,
) {
    let write = world.lock().writes[number];
    let was_sent = world.lock().is_sent[number];
    if !world.lock().told[number].is_empty() || (was_sent && !may_repeat) {
        return;
    }
    sleep(write.at).await;
    world.lock().is_sent[number] = true;
    let request = Request::parse(&body(number, write)).unwrap();
    let caller = Caller { route: write.route, rights: Rights::Control, identity: None };
    let state = match command_service.submit(request, caller.clone(), false) {
        Ok(ticket) => {
            if write.is_cancelled {
                sleep(2 * TICK).await;
                drop(command_service.cancel(&number.to_string(), &caller).await);
            }
            ticket.wait(Duration::from_hours(1)).await.unwrap().state
        }
        Err(_) => CommandState::Failed,
    };
    world.lock().told[number].push(state);
}

/// It reads the topic from its beginning, as after a loss on the broker.
async fn consume(world: Arc<Mutex<World>>, mut intake: Intake) {
    let (began, writes) = (Instant::now(), world.lock().writes.clone());
    let by_kafka = writes.into_iter().enumerate().filter(|(_, it)| it.route == Route::Kafka);
    for (offset, (number, write)) in by_kafka.enumerate() {
        if world.lock().topic.len() == offset {
            sleep_until(began + write.at).await;
            // Timestamps are real, so each must be clearly after the start and before the kill.
            std::thread::sleep(Duration::from_millis(3));
            let (body, ts) = (Some(body(number, write)), Timestamp::CreateTime(clock::unix_ms()));
            world.lock().topic.push(OwnedMessage::new(
                body,
                None,
                "c".into(),
                ts,
                0,
                offset as i64,
                None,
            ));
            std::thread::sleep(Duration::from_millis(3));
        }
        let message = world.lock().topic[offset].clone();
        intake.take((message, Position::stored(offset as i64 + 1, ""))).await;
    }
}

/// One run of the agent, which is killed after `life`. The device is offline at first.
async fn live(
    site: &Site,
    world: &Arc<Mutex<World>>,
    [offline, life]: [Duration; 2],
    may_repeat: bool,
) {
    let journal = site.journal_on_runtime();
    let origin = Origin { device_id: "valve".into(), ..Default::default() }.into();
    let (devices, context) = (
        vec![Device { origin, ..Device::default() }],
        DriverContext::new(&site.gateway, journal.clone()),
    );
    let shadow = Arc::new(Shadow::new("t".into(), Reach::DialsIn, devices, context));
    let (valve, queue) = (Valve(world.clone()), Arc::default());
    let capabilities = Arc::new(valve.clone());
    let terminal =
        Arc::new(Terminal { shadow: shadow.clone(), queue, capabilities, sleeper: None });
    tokio::spawn(supervise(terminal.clone(), |_| Duration::ZERO, move || valve.clone()));
    tokio::spawn(async move {
        sleep(offline).await;
        shadow.heard();
    });
    let command_service =
        CommandService::open(&site.gateway, &journal, u64::MAX / 2, &[terminal], |_| {}).unwrap();
    for number in (0..WRITES).filter(|it| ROUTES[it % ROUTES.len()] != Route::Kafka) {
        tokio::spawn(call(world.clone(), command_service.clone(), number, may_repeat));
    }
    let progress = Progress::load(&journal, "c").unwrap();
    tokio::spawn(consume(
        world.clone(),
        Intake::new(
            command_service,
            crate::api::FleetHandle::new().0,
            journal.clone(),
            progress,
            true,
        ),
    ));
    sleep(life).await;
    publish_results(&journal, &mut world.lock());
}

fn publish_results(journal: &Journal, world: &mut World) {
    let take = |_, text: String| {
        let result: serde_json::Value =
            serde_json::from_str(&text[text.find('{').unwrap()..]).unwrap();
        let number: usize = result["cmdId"].as_str().unwrap().parse().unwrap();
        world.told[number].push(serde_json::from_value(result["state"].clone()).unwrap());
        ControlFlow::Continue(())
    };
    journal.notes().ascend("result", "", take).unwrap();
}

fn copy_database(from: &Path, to: &Path) {
    std::fs::read_dir(to)
        .unwrap()
        .for_each(|file| std::fs::remove_file(file.unwrap().path()).unwrap());
    for name in ["journal.db", "journal.db-wal"].into_iter().filter(|it| from.join(it).exists()) {
        std::fs::copy(from.join(name), to.join(name)).unwrap();
    }
}

#[test]
fn what_a_caller_is_told_agrees_with_what_the_device_saw() {
    let mut outcomes = BTreeSet::new();
    for seed in seeds(3 * u64::from(TICKS)) {
        let (mut chance, site, backup) = (Chance::new(seed), Site::default(), Site::default());
        let write = |number: usize| Write {
            route: ROUTES[number % ROUTES.len()],
            at: chance.millis(400),
            ttl_ms: [150, 60_000, 60_000][chance.below(3) as usize],
            is_held: chance.below(2) == 0,
            is_cancelled: chance.below(5) == 0,
            line_wait: chance.millis(120),
            loses_reply: chance.below(8) == 0,
        };
        let world = Arc::new(Mutex::new(World {
            writes: (0..WRITES).map(write).collect(),
            ..World::default()
        }));
        let mut run = |life, may_repeat| {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_time()
                .start_paused(true)
                .build();
            runtime.unwrap().block_on(live(&site, &world, [chance.millis(200), life], may_repeat));
        };
        let (data_dir, backup_dir) = (&site.gateway.data_dir, &backup.gateway.data_dir);
        let (is_restored, is_reset) =
            (seed / u64::from(TICKS) % 3 == 1, seed / u64::from(TICKS) % 3 > 0);
        run(TICK * (seed as u32 % TICKS) + TICK / 2, true);
        if is_restored {
            copy_database(data_dir, backup_dir);
        }
        run(TICK * (seed as u32 * 7 % TICKS) + TICK / 3, true);
        if is_reset {
            copy_database(backup_dir, data_dir);
        }
        run(Duration::from_secs(5), !is_reset);

        let World { told, applied, .. } = &*world.lock();
        for (number, (told, applied)) in told.iter().zip(*applied).enumerate() {
            let agrees = |state: &CommandState| match state {
                CommandState::Succeeded => applied == 1,
                CommandState::Unknown => applied <= 1,
                _ => applied == 0,
            };
            let is_answered =
                is_reset || (!told.is_empty() && told.iter().all(|it| *it == told[0]));
            assert!(
                applied <= 1 && is_answered && told.iter().all(agrees),
                "seed {seed}, write {number}: {told:?}, applied {applied}"
            );
            outcomes.extend(told.iter().map(|state| format!("{state:?}")));
        }
    }
    assert_eq!(
        Vec::from_iter(outcomes),
        ["Cancelled", "Expired", "Failed", "Succeeded", "Unknown"]
    );
}

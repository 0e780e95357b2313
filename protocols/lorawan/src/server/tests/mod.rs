//! A sensor and the server in dialogue, with the state stored and read back after every step.

mod replies;
mod sessions;

use std::time::Instant;

use metergate_telemetry::Number;

use crate::crypto::SessionKeys;
use crate::*;

const NOW_MS: i64 = 1_790_000_000_500;
const TMST: u32 = 4_294_500_000;

struct Bench {
    device: Device,
    sensor: Sensor,
    state: State,
    plan: Plan,
    /// How every frame is heard.
    reception: Reception,
    unix_ms: Option<i64>,
}

fn abp_keys() -> SessionKeys {
    SessionKeys { network: Key::new([1; 16]), application: Key::new([2; 16]) }
}

/// From the ABP device, with any counter.
fn crafted(counter: u32, change: impl FnOnce(&mut DataFrame)) -> Vec<u8> {
    let mut frame = DataFrame { port: Some(1), ..DataFrame::new(true, DevAddr(7)) };
    change(&mut frame);
    frame.seal(&abp_keys(), counter, b"x")
}

fn command(payload: &[u8]) -> Option<Downlink<'_>> {
    Some(Downlink { id: "cmd", port: 5, payload, is_confirmed: true, has_more: false })
}

impl Bench {
    fn new(credentials: Credentials) -> Self {
        let device = Device { dev_eui: Eui(0xA840_4100_0000_0001), credentials };
        let packet = Packet {
            radio: Eui(1),
            tmst: TMST,
            frequency_hz: 486_300_000,
            rate: DataRate::lora(9, 125),
            rssi: None,
            snr: Some(Number::new(75, -1)),
            frame: Vec::new(),
        };
        Self {
            sensor: Sensor::new(device.clone()),
            device,
            state: State::default(),
            plan: Plan::new(Region::Cn470, Some("80-87")).unwrap(),
            reception: Reception { packet, can_reply: true, radios: 2, at: Instant::now() },
            unix_ms: Some(NOW_MS),
        }
    }

    fn abp(allow_counter_reset: bool) -> Self {
        let SessionKeys { network: nwk_s_key, application: app_s_key } = abp_keys();
        let dev_addr = DevAddr(7);
        Self::new(Credentials::Abp { dev_addr, nwk_s_key, app_s_key, allow_counter_reset })
    }

    fn joined() -> Self {
        let mut bench = Self::new(Credentials::Otaa { app_key: Key::new([3; 16]) });
        let step = bench.join(1).unwrap();
        assert_eq!(bench.hear(step), Some(Heard::Joined));
        bench
    }

    fn offer(&mut self, frame: &[u8], downlink: Option<Downlink<'_>>) -> Result<Step, Refusal> {
        self.reception.packet.frame = frame.to_vec();
        let accepted = self.device.receive(&self.state, &self.plan, &self.reception, self.unix_ms);
        let step = accepted?.finish(downlink);
        self.state = serde_json::from_str(&serde_json::to_string(&step.state).unwrap()).unwrap();
        Ok(step)
    }

    fn join(&mut self, dev_nonce: u16) -> Result<Step, Refusal> {
        let request = self.sensor.join_request(dev_nonce).unwrap();
        self.offer(&request, None)
    }

    fn speak(&mut self, downlink: Option<Downlink<'_>>) -> Step {
        let frame = self.sensor.uplink(2, b"data", false).unwrap();
        self.offer(&frame, downlink).unwrap()
    }

    fn hear(&mut self, step: Step) -> Option<Heard> {
        self.sensor.receive(&step.reply?.take_window(self.reception.at)?.frame)
    }

    fn accept(&mut self, frame: &[u8]) -> Result<Uplink, Refusal> {
        self.offer(frame, None).map(|step| uplink(&step))
    }
}

fn uplink(step: &Step) -> Uplink {
    let Event::Uplink(uplink) = &step.event else { panic!("{step:?}") };
    uplink.clone()
}

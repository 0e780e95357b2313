//! Finds meters by asking for their address with wildcards, and tries those that are configured.
//!
//! A call to all shows whether any meter is there. Each of the hundred endings is then called, since a
//! strong meter can drown the others, and where replies collide, two more digits are.

use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use metergate_core::link::Shape;
use metergate_core::protocol::scan::{Find, Heard, Miss, Scan, ScanEvent};
use metergate_core::protocol::serial_settings::{Setting, variants};
use metergate_core::settings::Endpoint;
use metergate_core::terminal::Fault;
use metergate_dlt698::objects::ADDRESS;
use metergate_dlt698::{Address, Frame, Reach, Read, Server};
use metergate_text::{Text, text};

use super::bus::{self, Station, TIMING};
use crate::drivers::dlt698::client::ServerState;
use crate::drivers::dlt698::config::{Dlt698Link, ServerConfig};
use crate::drivers::meter_bus::Bus;

const BAUDS: [u32; 5] = [9600, 2400, 4800, 19_200, 1200];
const SERIAL_TIMEOUT: Duration = Duration::from_millis(550);
/// A line that garbles everything would otherwise be searched for ever.
const MAX_NARROWINGS: usize = 12;

struct Search<'a> {
    scan: &'a Scan,
    link: &'a Dlt698Link,
    bus: Bus,
    found: Vec<Address>,
}

pub(in crate::drivers::dlt698) async fn scan(scan: &Scan, link: &Dlt698Link) -> anyhow::Result<()> {
    let bus = |line, timeout| Bus::new(&scan.request.link, line, timeout, scan.access(), TIMING);
    let own = Arc::new(bus(link.line.clone(), link.options.timeout));
    scan.lines.settle();
    if !scan.request.examine.is_empty() {
        for server in &link.servers {
            if let Some(id) =
                scan.request.examine.iter().find(|id| *id == server.meters[0].device.id())
            {
                let miss = examine(scan, &own, server).await?;
                scan.tell(ScanEvent::Examined(id.clone(), miss)).await?;
            }
        }
        return Ok(());
    }
    let named = Vec::from_iter(scan.request.parsed_addresses()?.into_iter().map(Server::single));
    let usual = if matches!(link.line, Endpoint::Serial(_)) { SERIAL_TIMEOUT } else { own.timeout };
    let (lines, mut noisy) = (variants(&link.line, &BAUDS, false), Vec::new());
    let total = lines.len() as u64;
    for (line, done) in lines.into_iter().zip(0..) {
        scan.tell(ScanEvent::Progress { done, total, setting: Setting::of(&line) }).await?;
        let bus = bus(line, scan.request.timeout.unwrap_or(usual));
        let mut search = Search { scan, link, bus, found: Vec::new() };
        for server in &named {
            search.call(*server).await?;
        }
        let is_garbled = named.is_empty() && search.call(Server::ending_with(&[])).await?;
        if search.found.is_empty() {
            // Either a crowd, or a wrong speed. A clean answer elsewhere would tell which.
            noisy.extend(is_garbled.then_some(search));
        } else if (!named.is_empty() || search.narrow().await?) && !scan.request.is_thorough {
            return Ok(());
        }
    }
    for mut search in noisy {
        if search.narrow().await? && !scan.request.is_thorough {
            break;
        }
    }
    Ok(())
}

/// Reads what a poll reads, so that a need for keys or a strange scaler shows too.
async fn examine(
    scan: &Scan,
    bus: &Arc<Bus>,
    server: &ServerConfig,
) -> anyhow::Result<Option<Miss>> {
    let (meter, mut state) = (&server.meters[0], ServerState::default());
    let mut station = Station::new(bus.clone(), server.address);
    let mut reader = state.reader(&mut station, None);
    for name in if meter.items.is_empty() { &["clock"] } else { &meter.items[..] } {
        let cause = match reader.read(name, meter.scaling).await {
            Ok(_) => reader.problem.take(),
            Err(Fault::Timeout(timeout)) => {
                let is_garbled =
                    call(bus, Server::single(server.address)).await.is_ok_and(|it| it.is_garbled);
                return Ok(Some(if is_garbled { Miss::garbled() } else { Miss::silent(timeout) }));
            }
            Err(fault) if fault.is_an_answer() => Some(fault.cause().about(name)),
            Err(fault) => return Ok(Some(Miss::LinkDown(fault.cause()))),
        };
        if let Some(cause) = cause {
            let advice = text!(
                "It answers, but does not give all that `read` lists. Unless the message names a key to set, take that item out of `read`.",
                "设备有应答，但未给出 `read` 中的全部数据项。如提示中没有指明要设置的配置项，请从 `read` 中去掉该数据项。"
            );
            scan.tell(ScanEvent::Advice(advice)).await?;
            return Ok(Some(Miss::Refused(cause)));
        }
    }
    Ok(None)
}

/// After a call with wildcards, it hears every meter out. Even a refusal tells a meter's address.
async fn call(bus: &Bus, server: Server) -> Result<Heard<Frame>, Text> {
    let request = Read::Values(vec![ADDRESS]).request(0, None);
    let shape = Shape { function: request.service, subject: 0 };
    let bytes = Frame::request(server, request.bytes).encode_after_wake_up();
    let is_a_meters = |it: &Frame| it.control.is_from_server() && it.server.reach == Reach::Single;
    let sift = |bytes: &[u8]| Heard::sift(bytes, |it| Frame::decode(it).ok(), is_a_meters);
    let is_whole = |heard: &[u8]| server.reach == Reach::Single && !sift(heard).replies.is_empty();
    let heard =
        bus.listen(bus.exchange_of(bus::station(server.address), shape, &bytes), is_whole).await?;
    Ok(sift(&heard))
}

impl Search<'_> {
    /// Tells whether any meter has been found at this setting.
    async fn narrow(&mut self) -> anyhow::Result<bool> {
        let mut crowds = vec![Vec::new()];
        for at in 0..MAX_NARROWINGS {
            let Some(crowd) = crowds.get(at).cloned() else { break };
            let (found_before, mut collisions) = (self.found.len(), Vec::new());
            for digits in 0..100_u8 {
                let (done, total) =
                    (100 * at as u64 + u64::from(digits), 100 * crowds.len() as u64);
                let setting = Setting::of(&self.bus.endpoint);
                self.scan.tell(ScanEvent::Progress { done, total, setting }).await?;
                let ending = [&[(digits / 10) << 4 | (digits % 10)], &crowd[..]].concat();
                if self.call(Server::ending_with(&ending)).await? && ending.len() < 6 {
                    collisions.push(ending);
                }
            }
            // With no clean answer at all, many collisions are noise.
            if self.found.len() > found_before || collisions.len() <= 3 {
                crowds.extend(collisions);
            }
        }
        Ok(!self.found.is_empty())
    }

    /// Tells whether anything was garbled.
    async fn call(&mut self, server: Server) -> anyhow::Result<bool> {
        let heard = match call(&self.bus, server).await {
            Ok(heard) => heard,
            Err(cause) => bail!(cause),
        };
        let setting = Setting::of(&self.bus.endpoint);
        for meter in heard.replies.iter().map(|it| it.server.address.padded()) {
            if !self.found.contains(&meter) {
                self.found.push(meter);
                let configured = self.link.servers.iter().find(|it| it.address == meter);
                let device_id = configured.map(|it| it.meters[0].device.id().to_owned());
                let find =
                    Find { setting: setting.clone(), device_id, ..Find::new("dlt698", meter) };
                self.scan.tell(ScanEvent::Found(find)).await?;
            }
        }
        if heard.is_garbled {
            self.scan.tell(ScanEvent::Garbled(setting)).await?;
        }
        Ok(heard.is_garbled)
    }
}

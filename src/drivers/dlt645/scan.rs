//! DL/T 645: there are too many addresses to try, so meters are called by their last digits.
//!
//! A call to all shows whether any meter is there. Each of the hundred endings is then called,
//! since a strong meter can drown the others, and where replies collide, two more digits are.

use std::time::Duration;

use anyhow::bail;
use metergate_core::protocol::scan::{Find, Miss, Scan, ScanEvent, Stanza};
use metergate_core::protocol::serial_settings::{Setting, variants};
use metergate_core::settings::Endpoint;
use metergate_dlt645::{Address, Edition};
use metergate_text::Language;

use super::bus::TIMING;
use super::config::Dlt645Link;
use super::prober;
use crate::drivers::meter_bus::Bus;

const BAUDS: [u32; 6] = [2400, 9600, 1200, 4800, 19_200, 600];
const EDITIONS: [Edition; 2] = [Edition::Y2007, Edition::Y1997];
/// The standard gives a meter 500 ms.
const SERIAL_TIMEOUT: Duration = Duration::from_millis(550);
const ANY: Address = Address([0xAA; 6]);
/// A line that garbles everything would otherwise be searched for ever.
const MAX_NARROWINGS: usize = 12;

struct Search<'a> {
    scan: &'a Scan,
    link: &'a Dlt645Link,
    bus: Bus,
    setting: Option<Setting>,
    found: Vec<Address>,
}

pub(super) async fn scan(scan: &Scan, link: &Dlt645Link) -> anyhow::Result<()> {
    let bus = |line, timeout| Bus::new(&scan.request.link, line, timeout, scan.access(), TIMING);
    let own = bus(link.line.clone(), link.timeout);
    scan.lines.settle();
    if !scan.request.examine.is_empty() {
        return examine(scan, link, &own).await;
    }
    let named: Vec<Address> = scan.request.parsed_addresses()?;
    let usual =
        if matches!(link.line, Endpoint::Serial(_)) { SERIAL_TIMEOUT } else { link.timeout };
    let (lines, mut noisy) = (variants(&link.line, &BAUDS, false), Vec::new());
    let total = lines.len() as u64;
    for (line, done) in lines.into_iter().zip(0..) {
        let (setting, timeout) = (Setting::of(&line), scan.request.timeout.unwrap_or(usual));
        scan.tell(ScanEvent::Progress { done, total, setting: setting.clone() }).await?;
        let mut search = Search { scan, link, bus: bus(line, timeout), setting, found: Vec::new() };
        let mut editions = Vec::new();
        for edition in EDITIONS {
            for &address in if named.is_empty() { &[ANY] } else { &named[..] } {
                let (has_answer, is_garbled) = search.call(address, edition).await?;
                editions
                    .extend((named.is_empty() && (has_answer || is_garbled)).then_some(edition));
            }
        }
        if search.found.is_empty() {
            // Either a crowd, or a wrong speed. A clean answer elsewhere would tell which.
            noisy.push((search, editions));
        } else if search.narrow(&editions).await? && !scan.request.is_thorough {
            return Ok(());
        }
    }
    for (mut search, editions) in noisy {
        if search.narrow(&editions).await? && !scan.request.is_thorough {
            break;
        }
    }
    Ok(())
}

async fn examine(scan: &Scan, link: &Dlt645Link, bus: &Bus) -> anyhow::Result<()> {
    for meter in
        link.meters.iter().filter(|it| scan.request.examine.iter().any(|id| id == it.device.id()))
    {
        let mut miss = Some(Miss::silent(link.timeout));
        for edition in EDITIONS.into_iter().filter(|it| meter.edition.is_none_or(|own| own == *it))
        {
            match prober::call(bus, meter.address, edition).await {
                Ok(chorus) if !chorus.meters.is_empty() => miss = None,
                Ok(chorus) if chorus.is_garbled => miss = Some(Miss::garbled()),
                Ok(_) => {}
                Err(down) => miss = Some(down),
            }
            if miss.is_none() {
                break;
            }
        }
        scan.tell(ScanEvent::Examined(meter.device.id().to_owned(), miss)).await?;
    }
    Ok(())
}

impl Search<'_> {
    /// Tells whether any meter has been found at this setting.
    async fn narrow(&mut self, editions: &[Edition]) -> anyhow::Result<bool> {
        let mut calls: Vec<_> = editions.iter().map(|edition| (ANY, 0, *edition)).collect();
        for at in 0..MAX_NARROWINGS {
            let Some(&(crowd, depth, edition)) = calls.get(at) else { break };
            let found_before = self.found.len();
            let mut collisions = Vec::new();
            for digits in 0..100_u8 {
                let (done, total) = (100 * at as u64 + u64::from(digits), 100 * calls.len() as u64);
                self.scan
                    .tell(ScanEvent::Progress { done, total, setting: self.setting.clone() })
                    .await?;
                let mut address = crowd;
                address.0[depth] = (digits / 10) << 4 | (digits % 10);
                if self.call(address, edition).await?.1 && depth + 1 < ANY.0.len() {
                    collisions.push((address, depth + 1, edition));
                }
            }
            // With no clean answer at all, many collisions are noise.
            if self.found.len() > found_before || collisions.len() <= 3 {
                calls.extend(collisions);
            }
        }
        Ok(!self.found.is_empty())
    }

    /// Tells whether a meter answered, and whether anything was garbled.
    async fn call(&mut self, address: Address, edition: Edition) -> anyhow::Result<(bool, bool)> {
        let chorus = match prober::call(&self.bus, address, edition).await {
            Ok(chorus) => chorus,
            Err(miss) => bail!(miss.text().clone()),
        };
        for &meter in &chorus.meters {
            if !self.found.contains(&meter) {
                self.found.push(meter);
                let configured = self.link.meters.iter().find(|it| it.address.covers(meter));
                let find = Find {
                    setting: self.setting.clone(),
                    edition: Some(if edition == Edition::Y2007 { 2007 } else { 1997 }),
                    device_id: configured.map(|it| it.device.id().to_owned()),
                    ..Find::new("dlt645", meter)
                };
                self.scan.tell(ScanEvent::Found(find)).await?;
            }
        }
        if chorus.is_garbled {
            self.scan.tell(ScanEvent::Garbled(self.setting.clone())).await?;
        }
        Ok((!chorus.meters.is_empty(), chorus.is_garbled))
    }
}

pub(super) fn stanza(find: &Find, _: &str, _: Language) -> Stanza {
    Stanza::device(if find.edition == Some(1997) { "edition = \"1997\"\n" } else { "" })
}

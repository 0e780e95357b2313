//! CJ/T 188 has no search: a call to all finds a meter that is alone, and others are tried by their labels.

use anyhow::anyhow;
use metergate_cjt188::{Address, ByteOrder, DataId, Dialect, Frame, Layout, Station};
use metergate_core::protocol::scan::{Find, Miss, Scan, ScanEvent, Stanza};
use metergate_core::protocol::serial_settings::{Setting, variants};
use metergate_text::{Language, say, text};

use super::bus::TIMING;
use super::config::{Cjt188Link, Cjt188Meter, MeterType, USUAL_WAKE_UP_BYTES};
use super::meter_state::accepted;
use super::prober;
use crate::drivers::meter_bus::Bus;

const BAUDS: [u32; 4] = [2400, 1200, 4800, 9600];
/// Meters differ in the type and the identifier that they answer when all are called.
const CALLS_TO_ALL: [(u8, DataId); 6] = [
    (0xAA, DataId::ADDRESS),
    (0x10, DataId::ADDRESS),
    (0x20, DataId::ADDRESS),
    (0x10, DataId::CURRENT),
    (0x20, DataId::CURRENT),
    (0x30, DataId::CURRENT),
];
/// Cold water, heat, gas, hot water and cooling.
const TYPE_CODES: [u8; 5] = [0x10, 0x20, 0x30, 0x11, 0x21];

/// At one speed.
struct Search<'a> {
    scan: &'a Scan,
    link: &'a Cjt188Link,
    bus: Bus,
    setting: Option<Setting>,
    found: Vec<Address>,
    is_garbled: bool,
}

pub(super) async fn scan(scan: &Scan, link: &Cjt188Link) -> anyhow::Result<()> {
    let bus = |line, timeout| Bus::new(&scan.request.link, line, timeout, scan.access(), TIMING);
    let own = bus(link.line.clone(), link.timeout);
    scan.lines.settle();
    if !scan.request.examine.is_empty() {
        let is_named =
            |it: &&Cjt188Meter| scan.request.examine.iter().any(|id| id == it.device.id());
        for meter in link.meters.iter().filter(is_named) {
            let miss = examine(meter, &own).await.err();
            if matches!(miss, Some(Miss::Refused(_) | Miss::Doubtful(_))) {
                scan.tell(ScanEvent::Advice(text!(
                    "It answers. Compare `meter_type`, `type_code`, `unit_first` and the unit keys with its manual and its display.",
                    "表有应答。请对照手册和表显核对 `meter_type`、`type_code`、`unit_first` 及单位配置项。"
                )))
                .await?;
            }
            scan.tell(ScanEvent::Examined(meter.device.id().to_owned(), miss)).await?;
        }
        return Ok(());
    }
    let named: Vec<Address> = scan.request.parsed_addresses()?;
    let (lines, mut is_crowded) = (variants(&link.line, &BAUDS, false), false);
    let total = lines.len() as u64;
    for (line, done) in lines.into_iter().zip(0..) {
        let setting = Setting::of(&line);
        scan.tell(ScanEvent::Progress { done, total, setting: setting.clone() }).await?;
        let bus = bus(line, scan.request.timeout.unwrap_or(link.timeout));
        let mut search = Search { scan, link, bus, setting, found: Vec::new(), is_garbled: false };
        for &address in &named {
            search.identify(address, None).await?;
        }
        if named.is_empty() {
            search.call_all().await?;
            is_crowded |= search.is_garbled;
        }
        if !search.found.is_empty() && !scan.request.is_thorough {
            break;
        }
    }
    if is_crowded {
        scan.tell(ScanEvent::Advice(text!(
            "Several meters may have answered at once. Connect one at a time, or give the 14 digits of each with --address.",
            "可能有多块表同时应答。请每次只接一块表，或用 --address 给出各表的 14 位地址。"
        )))
        .await?;
    }
    Ok(())
}

async fn examine(meter: &Cjt188Meter, bus: &Bus) -> Result<(), Miss> {
    let (config, mut miss) = (&meter.config, Miss::silent(bus.timeout));
    for order in config.orders() {
        let mut heard =
            prober::call(bus, Station { order, ..config.station }, DataId::CURRENT).await?;
        match heard.replies.pop().map(accepted) {
            Some(Ok(reply)) => {
                let doubt = config.interpret(&reply).map_or_else(Some, |it| it.doubt);
                return doubt.map_or(Ok(()), |doubt| Err(Miss::Doubtful(doubt)));
            }
            Some(Err(refusal)) => miss = Miss::Refused(refusal.cause()),
            None if heard.is_garbled => miss = Miss::garbled(),
            None => {}
        }
    }
    Err(miss)
}

impl Search<'_> {
    async fn call_all(&mut self) -> anyhow::Result<()> {
        for (type_code, id) in CALLS_TO_ALL {
            for order in ByteOrder::ALL {
                for reply in self.call((type_code, Address::ANY, order), id).await? {
                    self.identify(reply.address, Some(reply.type_code)).await?;
                }
            }
        }
        Ok(())
    }

    /// `told` is the type in its reply to a call to all.
    async fn identify(&mut self, address: Address, told: Option<u8>) -> anyhow::Result<()> {
        if self.found.contains(&address) {
            return Ok(());
        }
        let mut answered = None;
        for type_code in
            told.into_iter().chain(TYPE_CODES.into_iter().filter(|it| told != Some(*it)))
        {
            if let Some(reply) = self.read(address, type_code).await? {
                answered = Some((type_code, reply));
                break;
            }
        }
        let (mut model, mut keys) = (None, String::new());
        if let Some((type_code, reply)) = &answered {
            let readout = Dialect::default().read(reply).ok();
            let meter_type = match readout.as_ref().map(|it| it.layout) {
                Some(Layout::Heat) => MeterType::Heat,
                _ if reply.is_of_a_gas_meter() => MeterType::Gas,
                _ => MeterType::Water,
            };
            model = Some(meter_type.name().to_owned());
            keys = format!("meter_type = \"{}\"\n", meter_type.name());
            let usual = meter_type as u8;
            if *type_code != usual && self.read(address, usual).await?.is_none() {
                keys += &format!("type_code = 0x{type_code:02X}\n");
            }
            if readout.is_some_and(|it| it.is_misaligned) {
                keys += "unit_first = true\n";
            }
        } else if told.is_none() {
            return Ok(());
        }
        self.found.push(address);
        let find = Find {
            setting: self.setting.clone(),
            model,
            points: Some(keys),
            device_id: self.link.meter_at(address).map(|it| it.device.id().to_owned()),
            ..Find::new("cjt188", address)
        };
        self.scan.tell(ScanEvent::Found(find)).await
    }

    async fn read(&mut self, address: Address, type_code: u8) -> anyhow::Result<Option<Frame>> {
        for order in ByteOrder::ALL {
            let replies = self.call((type_code, address, order), DataId::CURRENT).await?;
            if let Some(reply) = replies.into_iter().find(|it| !it.is_refusal()) {
                return Ok(Some(reply));
            }
        }
        Ok(None)
    }

    async fn call(
        &mut self,
        (type_code, address, order): (u8, Address, ByteOrder),
        id: DataId,
    ) -> anyhow::Result<Vec<Frame>> {
        let to = Station { type_code, address, order, wake_up_bytes: USUAL_WAKE_UP_BYTES };
        let heard =
            prober::call(&self.bus, to, id).await.map_err(|miss| anyhow!(miss.text().clone()))?;
        if heard.is_garbled {
            self.is_garbled = true;
            self.scan.tell(ScanEvent::Garbled(self.setting.clone())).await?;
        }
        Ok(heard.replies)
    }
}

pub(super) fn stanza(find: &Find, _: &str, language: Language) -> Stanza {
    let mut keys = find.points.clone().unwrap_or_default();
    if find.model.as_deref() == Some(MeterType::Heat.name()) {
        keys += &say!(
            language,
            "# If it counts cooling, compare with its display, and set `first_field`.\n",
            "# 若此表计量冷量，请与表显核对后设置 `first_field`。\n"
        );
    }
    Stanza::device(keys)
}

//! Modbus: any reply, an exception too, shows a unit.

use std::time::Duration;

use anyhow::{Context, bail};
use metergate_core::protocol::scan::{Find, Miss, Scan, ScanEvent, Stanza};
use metergate_core::protocol::serial_settings::Setting;
use metergate_core::settings::Endpoint;
use metergate_modbus::{Block, Framing, Register, Table};
use metergate_text::{Language, Text, say, text};

use super::config::ModbusLink;
use super::prober::{Examined, ModbusProber};
use super::remedies::{Remedy, Trial};
use super::transport::ModbusTransport;
use super::{identify, sunspec};

const BAUDS: [u32; 8] = [9600, 19_200, 4800, 2400, 38_400, 115_200, 1200, 57_600];
const SERIAL_TIMEOUT: Duration = Duration::from_millis(150);
const SOCKET_TIMEOUT: Duration = Duration::from_millis(400);
/// Most units have a low address, so each tier is tried at every setting before the next at any.
const TIER_ENDS: [usize; 3] = [8, 32, usize::MAX];
/// Beyond the standard's. Many a unit answers one of them besides its own, and must not be listed
/// twice, so they count only where no other does.
const RESERVED: [u8; 9] = [255, 254, 253, 252, 251, 250, 249, 248, 0];
/// How many addresses are tried with other keys, where nothing answers.
const GUESSED_UNITS: usize = 3;
/// Enough for the widest type. A device may refuse to read past its last register.
const SHOWN_REGISTERS: [u16; 3] = [4, 2, 1];

struct Search<'a> {
    scan: &'a Scan,
    link: &'a ModbusLink,
    register: Register,
    /// As the user gave them. Empty for all.
    asked: Vec<u8>,
    has_found: bool,
    done: u64,
    total: u64,
}

pub(super) async fn scan(scan: &Scan, link: &ModbusLink) -> anyhow::Result<()> {
    let own = new_prober(scan, link.transport.clone(), link.timeout);
    scan.lines.settle();
    if !scan.request.examine.is_empty() {
        return super::examine::run(scan, link, &own).await;
    }
    let unit = |text: &String| {
        let unit = text.parse().ok().filter(|it| *it >= link.transport.lowest_address());
        unit.with_context(|| {
            text!(
                "{text} is not a unit's address",
                "{text} 不是从站地址",
                text = text.escape_debug()
            )
        })
    };
    let units = scan.request.addresses.iter().map(unit).collect::<Result<Vec<u8>, _>>()?;
    let register = scan.request.register.as_deref().map(str::parse::<Register>);
    let register = register.transpose().context("--register")?;
    if let (Some(register), [unit]) = (register, &units[..]) {
        let setting = Setting::of(&link.transport.endpoint);
        let shown = show_registers(scan, &own, *unit, register).await;
        return shown.map_err(|error| setting.into_iter().fold(error, anyhow::Error::context));
    }
    let register = register.unwrap_or(Register { table: Table::Holding, offset: 0 });
    let mut search =
        Search { scan, link, register, asked: units, has_found: false, done: 0, total: 0 };
    search.run().await?;
    match link.transport.endpoint.direction_hint().filter(|_| !search.has_found) {
        Some(hint) => scan.tell(ScanEvent::Advice(hint)).await,
        None => Ok(()),
    }
}

fn new_prober(scan: &Scan, transport: ModbusTransport, timeout: Duration) -> ModbusProber {
    ModbusProber::new(&scan.request.link, transport, timeout, scan.access())
}

async fn show_registers(
    scan: &Scan,
    prober: &ModbusProber,
    unit: u8,
    start: Register,
) -> anyhow::Result<()> {
    let mut cause = Text::default();
    for count in SHOWN_REGISTERS.into_iter().filter(|it| start.offset.checked_add(it - 1).is_some())
    {
        match prober.read(unit, start, count).await {
            Ok(words) => {
                return scan
                    .tell(ScanEvent::Registers(super::registers::table(start, &words)))
                    .await;
            }
            Err(Miss::Refused(text)) => cause = text,
            // Some devices meet a read past their last register with silence.
            Err(Miss::Silent(text)) if count > 1 && prober.read(unit, start, 1).await.is_ok() => {
                cause = text
            }
            Err(miss) => {
                cause = miss.text().clone();
                break;
            }
        }
    }
    bail!(text!("unit {unit}, {start}: {cause}", "从站 {unit}，{start}：{cause}"))
}

impl Search<'_> {
    async fn run(&mut self) -> anyhow::Result<()> {
        let configured = self.link.units.iter().map(|it| it.address);
        let likely = match self.asked[..] {
            [] => Vec::from_iter(configured.chain(1..).take(GUESSED_UNITS)),
            _ => Vec::from_iter(self.asked.iter().copied().take(GUESSED_UNITS)),
        };
        let mut own = self.link.transport.clone();
        if let Some(remedy) = self.trial(&own).follow_clues(likely[0]).await {
            own = self.advise(remedy).await?;
        }
        let (units, mut transports) = (self.units(&own).await, own.at_speeds(&BAUDS));
        let reserved = RESERVED.into_iter().filter(|it| *it >= own.lowest_address());
        let reserved = Vec::from_iter(reserved.filter(|_| self.asked.is_empty()));
        self.total = (transports.len() * units.len()) as u64;
        let mut start = 0;
        for end in TIER_ENDS.map(|end| end.min(units.len())) {
            let settled = self.tier(&transports, &units[start..end]).await;
            if start == 0 && !self.has_found {
                if settled.is_ok() && self.any_answers(&own, &reserved).await {
                    transports.truncate(1);
                } else if let Some(remedy) = self.trial(&own).guess(&likely).await {
                    let mended = self.advise(remedy).await?;
                    let units = self.units(&mended).await;
                    self.total = self.done + units.len() as u64;
                    return self.pass(&mended, &units).await.map(drop);
                }
            }
            if let Some(transport) = settled? {
                self.total = self.done + (units.len() - end) as u64;
                return self.pass(&transport, &units[end..]).await.map(drop);
            }
            start = end;
        }
        if !self.has_found {
            self.total = self.done + (transports.len() * reserved.len()) as u64;
            self.tier(&transports, &reserved).await?;
        }
        Ok(())
    }

    /// Gives the setting at which to stay, if one has shown itself.
    async fn tier(
        &mut self,
        transports: &[ModbusTransport],
        units: &[u8],
    ) -> anyhow::Result<Option<ModbusTransport>> {
        for transport in transports {
            if self.pass(transport, units).await? && !self.scan.request.is_thorough {
                return Ok(Some(transport.clone()));
            }
        }
        Ok(None)
    }

    async fn units(&self, transport: &ModbusTransport) -> Vec<u8> {
        if !self.asked.is_empty() {
            return self.asked.clone();
        }
        let answers = async |unit| self.any_answers(transport, &[unit]).await;
        // Many devices on Ethernet answer whatever the unit.
        let is_one_device =
            transport.dialect.framing == Framing::Tcp && answers(246).await && answers(247).await;
        (1..=if is_one_device { 1 } else { 247 }).collect()
    }

    async fn any_answers(&self, transport: &ModbusTransport, units: &[u8]) -> bool {
        for &unit in units {
            if self.prober(transport, unit).knock(unit, self.register).await.shows_life {
                return true;
            }
        }
        false
    }

    /// A unit that is polled gets its full time, or its late reply could be taken for a poll's.
    fn prober(&self, transport: &ModbusTransport, unit: u8) -> ModbusProber {
        let Self { scan, link, .. } = *self;
        let usual_timeout = match transport.endpoint {
            Endpoint::Dtu(_) => link.timeout,
            Endpoint::Serial(_) => SERIAL_TIMEOUT,
            Endpoint::Socket(_) | Endpoint::Datagrams(_) => SOCKET_TIMEOUT,
        };
        let quick = scan.request.timeout.unwrap_or(usual_timeout.min(link.timeout));
        let baud = |it: &ModbusTransport| Setting::of(&it.endpoint).map(|it| it.baud);
        let is_polled = baud(transport) == baud(&link.transport)
            && link.units.iter().any(|it| it.address == unit);
        new_prober(scan, transport.clone(), if is_polled { link.timeout } else { quick })
    }

    fn trial<'a>(&'a self, own: &'a ModbusTransport) -> Trial<'a> {
        let Self { scan, link, register, .. } = *self;
        let timeout = scan.request.timeout.filter(|it| link.units.is_empty() || *it > link.timeout);
        Trial {
            scan,
            own,
            timeout: timeout.unwrap_or(link.timeout),
            block: Block::new(register, 1),
        }
    }

    async fn advise(&self, remedy: Remedy) -> anyhow::Result<ModbusTransport> {
        if let Some(advice) = remedy.advice {
            self.scan.tell(ScanEvent::Advice(advice)).await?;
        }
        Ok(remedy.transport)
    }

    /// Tells whether it found any.
    async fn pass(&mut self, transport: &ModbusTransport, units: &[u8]) -> anyhow::Result<bool> {
        let Self { scan, link, register, total, .. } = *self;
        let mut has_found = false;
        let setting = Setting::of(&transport.endpoint);
        for &unit in units {
            scan.tell(ScanEvent::Progress { done: self.done, total, setting: setting.clone() })
                .await?;
            self.done += 1;
            let configured = link.units.iter().find(|it| it.address == unit);
            let device_id = configured.and_then(|it| Some(it.devices().next()?.id().to_owned()));
            let mut knocked = self.prober(transport, unit).knock(unit, register).await;
            let (mut mended, mut is_wide) = (transport.clone(), false);
            if let Examined { miss: Some(Miss::Garbled(_)), shows_life: true, .. } = knocked
                && let Some(remedy) = self.trial(transport).follow_clues(unit).await
            {
                (knocked.miss, is_wide) = (None, remedy.is_wide);
                mended = self.advise(remedy).await?;
            }
            match knocked.miss {
                None | Some(Miss::Refused(_) | Miss::Doubtful(_)) => {
                    (has_found, self.has_found) = (true, true);
                    let find =
                        Find { setting: setting.clone(), device_id, ..Find::new("modbus", unit) };
                    // A unit that is being polled is spared reads that it may not answer.
                    let is_spared = configured.is_some() && scan.request.addresses.is_empty();
                    let quick = self.prober(&mended, unit);
                    let patient = new_prober(scan, mended, link.timeout);
                    // No known model has wide registers.
                    let finds = match is_spared || is_wide {
                        true => vec![find],
                        false => identified(find, unit, &quick, &patient).await,
                    };
                    for find in finds {
                        scan.tell(ScanEvent::Found(find)).await?;
                    }
                }
                Some(Miss::Silent(_)) => {}
                Some(Miss::Garbled(_)) => scan.tell(ScanEvent::Garbled(setting.clone())).await?,
                Some(Miss::LinkDown(cause)) => bail!(cause),
            }
        }
        Ok(has_found)
    }
}

async fn identified(
    find: Find,
    unit: u8,
    quick: &ModbusProber,
    patient: &ModbusProber,
) -> Vec<Find> {
    let parts = sunspec::parts(quick, patient, unit).await;
    if parts.is_empty() {
        return vec![Find { profiles: identify::fitting_profiles(quick, unit).await, ..find }];
    }
    let of_part =
        |it: sunspec::Part| Find { model: Some(it.model), points: it.points, ..find.clone() };
    parts.into_iter().map(of_part).collect()
}

pub(super) fn stanza(find: &Find, _: &str, language: Language) -> Stanza {
    let compare = say!(
        language,
        "# Check the model on its nameplate, and compare the first reading with its display.",
        "# 请核对铭牌上的型号，并将首次读数与表显比对。"
    );
    let model = String::from_iter(find.model.iter().map(|it| format!("# {it}\n")));
    let keys = match (&find.points, &find.profiles[..]) {
        (Some(points), _) => format!("{compare}\n{points}"),
        (None, [profile]) => format!("{compare}\nprofile = \"{profile}\"\n"),
        (None, profiles) => stand_in(profiles, language),
    };
    Stanza { has_numeric_address: true, ..Stanza::device(model + &keys) }
}

fn stand_in(profiles: &[String], language: Language) -> String {
    let choose = say!(
        language,
        "# A stand-in. Replace it with profile = \"NAME\": see `metergate profiles` and `import`.",
        "# 此点位仅作占位，请换成 profile = \"名称\"，见 `metergate profiles` 和 `import`。"
    );
    let points = "points = [{ name = \"register_0\", register = \"holding:0\" }]";
    let lead = say!(
        language,
        "# These fit. Choose by its nameplate:\n",
        "# 以下模板均符合，请按铭牌选择：\n"
    );
    let choices = profiles.iter().map(|it| format!("# profile = \"{it}\"\n"));
    let choices = String::from_iter(profiles.first().map(|_| lead).into_iter().chain(choices));
    format!("{choose}\n{points}\n{choices}")
}

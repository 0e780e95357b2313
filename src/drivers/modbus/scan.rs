//! Modbus: any reply, an exception too, shows a unit.

use std::time::Duration;

use anyhow::{Context, bail};
use metergate_core::protocol::scan::{Find, Miss, Scan, ScanEvent, Stanza};
use metergate_core::protocol::serial_settings::{Setting, variants};
use metergate_core::settings::Endpoint;
use metergate_modbus::{Register, Table};
use metergate_text::{Language, Text, say, text};

use super::config::{ModbusLink, ModbusTransport, standard_silence};
use super::prober::ModbusProber;
use super::{identify, sunspec};

const BAUDS: [u32; 8] = [9600, 19_200, 4800, 2400, 38_400, 115_200, 1200, 57_600];
const SERIAL_TIMEOUT: Duration = Duration::from_millis(150);
const SOCKET_TIMEOUT: Duration = Duration::from_millis(400);
/// Most units have a low address, so each tier is tried at every setting before the next at any.
const TIER_ENDS: [usize; 3] = [8, 32, usize::MAX];
/// Enough for the widest type. A device may refuse to read past its last register.
const SHOWN_REGISTERS: [u16; 3] = [4, 2, 1];

struct Search<'a> {
    scan: &'a Scan,
    link: &'a ModbusLink,
    register: Register,
    done: u64,
    total: u64,
}

pub(super) async fn scan(scan: &Scan, link: &ModbusLink) -> anyhow::Result<()> {
    let own = new_prober(scan, link.transport.clone(), link.timeout);
    scan.lines.settle();
    if !scan.request.examine.is_empty() {
        return examine(scan, link, &own).await;
    }
    let lowest = u8::from(!matches!(link.transport, ModbusTransport::Tcp(_)));
    let unit = |text: &String| {
        let unit = text.parse().ok().filter(|it| lowest == 0 || (1..=247).contains(it));
        unit.with_context(|| {
            text!(
                "{text} is not a unit's address",
                "{text} 不是从站地址",
                text = text.escape_debug()
            )
        })
    };
    let mut units = scan.request.addresses.iter().map(unit).collect::<Result<Vec<u8>, _>>()?;
    let register = scan.request.register.as_deref().map(str::parse::<Register>);
    let register = register.transpose().context("--register")?;
    if let (Some(register), [unit]) = (register, &units[..]) {
        let setting = setting_of(&link.transport);
        let shown = show_registers(scan, &own, *unit, register).await;
        return shown.map_err(|error| setting.into_iter().fold(error, anyhow::Error::context));
    }
    let register = register.unwrap_or(Register { table: Table::Holding, offset: 0 });
    if units.is_empty() {
        let answers = async |unit| is_answer(&own.read(unit, register, 1).await);
        // Many devices on Ethernet answer whatever the unit.
        let is_one_device = lowest == 0 && answers(246).await && answers(247).await;
        units = (1..=if is_one_device { 1 } else { 247 }).collect();
    }
    Search { scan, link, register, done: 0, total: 0 }.run(&units).await
}

fn new_prober(scan: &Scan, transport: ModbusTransport, timeout: Duration) -> ModbusProber {
    ModbusProber::new(&scan.request.link, transport, timeout, scan.access())
}

async fn examine(scan: &Scan, link: &ModbusLink, prober: &ModbusProber) -> anyhow::Result<()> {
    for unit in &link.units {
        for device in &unit.devices {
            let id = device.device.id().to_owned();
            if scan.request.examine.contains(&id) {
                let miss = prober.examine(unit.address, device).await.err();
                scan.tell(ScanEvent::Examined(id, miss)).await?;
            }
        }
    }
    Ok(())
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
    async fn run(mut self, units: &[u8]) -> anyhow::Result<()> {
        let transports = match &self.link.transport {
            ModbusTransport::Rtu { line, echo, silence } => {
                let at = |line| ModbusTransport::Rtu {
                    silence: standard_silence(&line).max(*silence),
                    echo: *echo,
                    line,
                };
                variants(line, &BAUDS).into_iter().map(at).collect()
            }
            tcp => vec![tcp.clone()],
        };
        self.total = (transports.len() * units.len()) as u64;
        let mut start = 0;
        for end in TIER_ENDS.map(|end| end.min(units.len())) {
            for transport in &transports {
                if self.pass(transport, &units[start..end]).await? && !self.scan.request.is_thorough
                {
                    self.total = self.done + (units.len() - end) as u64;
                    return self.pass(transport, &units[end..]).await.map(drop);
                }
            }
            start = end;
        }
        Ok(())
    }

    /// Tells whether it found any.
    async fn pass(&mut self, transport: &ModbusTransport, units: &[u8]) -> anyhow::Result<bool> {
        let Self { scan, link, register, total, .. } = *self;
        let mut has_found = false;
        let setting = setting_of(transport);
        let usual_timeout = match transport {
            ModbusTransport::Rtu { line: Endpoint::Dtu(_), .. } => link.timeout,
            ModbusTransport::Rtu { line: Endpoint::Serial(_), .. } => SERIAL_TIMEOUT,
            _ => SOCKET_TIMEOUT,
        };
        let quick = new_prober(
            scan,
            transport.clone(),
            scan.request.timeout.unwrap_or(usual_timeout.min(link.timeout)),
        );
        // A unit that is polled gets its full time, or its late reply could be taken for a poll's.
        let patient = new_prober(scan, transport.clone(), link.timeout);
        let baud = |transport| setting_of(transport).map(|it| it.baud);
        let can_hear = baud(transport) == baud(&link.transport);
        for &unit in units {
            scan.tell(ScanEvent::Progress { done: self.done, total, setting: setting.clone() })
                .await?;
            self.done += 1;
            let configured = link.units.iter().find(|it| it.address == unit);
            let device_id = configured.and_then(|it| Some(it.devices().next()?.id().to_owned()));
            let prober = if configured.is_some() && can_hear { &patient } else { &quick };
            match prober.read(unit, register, 1).await {
                Ok(_) | Err(Miss::Refused(_) | Miss::Doubtful(_)) => {
                    has_found = true;
                    let find =
                        Find { setting: setting.clone(), device_id, ..Find::new("modbus", unit) };
                    // A unit that is being polled is spared reads that it may not answer.
                    let is_spared = configured.is_some() && scan.request.addresses.is_empty();
                    let finds = match is_spared {
                        true => vec![find],
                        false => identified(find, unit, prober, &patient).await,
                    };
                    for find in finds {
                        scan.tell(ScanEvent::Found(find)).await?;
                    }
                }
                Err(Miss::Silent(_)) => {}
                Err(Miss::Garbled(_)) => scan.tell(ScanEvent::Garbled(setting.clone())).await?,
                Err(Miss::LinkDown(cause)) => bail!(cause),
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

fn setting_of(transport: &ModbusTransport) -> Option<Setting> {
    match transport {
        ModbusTransport::Rtu { line, .. } => Setting::of(line),
        ModbusTransport::Tcp(_) => None,
    }
}

fn is_answer(outcome: &Result<Vec<u16>, Miss>) -> bool {
    matches!(outcome, Ok(_) | Err(Miss::Refused(_)))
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

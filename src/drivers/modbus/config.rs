//! Modbus links, and their devices and profiles.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use metergate_consumption::total_of;
use metergate_core::protocol::LinkConfig;
use metergate_core::settings::document::Node;
use metergate_core::settings::field::{Field, Table};
use metergate_core::settings::{Deadbands, Device, Result, Series, metering_point, values};
use metergate_modbus::{
    Chars, Kind, Limits, MAX_READ_BYTES, NoValue, SafeRanges, WIDE_REGISTER_BYTES,
};
use metergate_telemetry::Control;
use metergate_text::text;

use super::points::{self, NamedPoint};
use super::profiles::BUILT_IN_PROFILES;
use super::relay::Relay;
use super::shared_lists::SharedLists;
use super::transport::ModbusTransport;

pub(super) const DEVICE_KEYS: &[&str] = &[
    "profile",
    "points",
    "max_registers",
    "max_bits",
    "max_gap",
    "safe_to_read",
    "no_value",
    "values",
    "write_function",
    "register_bytes",
    "relay",
    "relay_wait",
    "control",
];
/// Only the site's own file may switch control on.
const PROFILE_KEYS: &[&str] = DEVICE_KEYS.split_at(DEVICE_KEYS.len() - 2).0.split_at(1).1;
/// With these two, a reading always fits in Kafka's default message size.
const MAX_POINTS: usize = 2000;
const MAX_TEXT_BYTES: usize = 32 << 10;
const MAX_SAFE_RANGES: usize = 64;

static POINT_LISTS: SharedLists<NamedPoint> = SharedLists::new();

pub(crate) struct ModbusLink {
    pub(crate) transport: ModbusTransport,
    pub(crate) timeout: Duration,
    pub(crate) units: Vec<ModbusUnit>,
}

pub(crate) struct ModbusUnit {
    pub(crate) address: u8,
    pub(crate) devices: Vec<ModbusDevice>,
}

pub(crate) struct ModbusDevice {
    pub(crate) device: Device,
    pub(crate) interval: Duration,
    pub(crate) limits: Limits,
    pub(crate) safe_to_read: SafeRanges,
    pub(crate) writes_only_by_16: bool,
    pub(crate) points: Arc<Vec<NamedPoint>>,
    pub(crate) relay: Option<Relay>,
}

impl ModbusLink {
    pub(super) fn read(
        transport: ModbusTransport,
        table: Table<'_>,
    ) -> Result<Box<dyn LinkConfig>> {
        let timeout = values::timeout(table, transport.endpoint.usual_timeout())?;
        Ok(Box::new(Self { transport, timeout, units: Vec::new() }))
    }

    pub(super) fn read_device(&mut self, table: Table<'_>) -> Result<()> {
        let field = table.require("address")?;
        let address = field.integer(self.transport.lowest_address()..=u8::MAX)?;
        if self.transport.takes_one_unit() && self.units.iter().any(|it| it.address != address) {
            return Err(field.refuse(text!(
                "is a second unit on a bus with ignore = [\"unit\"], where their replies could not be told apart",
                "是总线上的第二个从站，而链路设置了 ignore = [\"unit\"]，将无法区分两者的应答"
            )));
        }
        let source = format!("{}/{address}", table.require("link")?.text()?);
        let device = ModbusDevice::read(table, Device::read(table, source, &[Series::DayEnd])?)?;
        let others =
            self.units.iter().filter(|it| it.address == address).flat_map(|it| &it.devices);
        for other in others.chain([&device]) {
            if let Some((owner, point)) =
                other.writes_relay_of(&device).or(device.writes_relay_of(other))
            {
                return Err(table.field.error(text!(
                    "the point `{point}` cannot be `writable`, since it would switch the relay of {owner} without `control`",
                    "点位 `{point}` 不能设为 `writable`，否则可绕过 `control` 操作 {owner} 的继电器"
                )));
            }
        }
        match self.units.iter_mut().find(|unit| unit.address == address) {
            Some(unit) => unit.devices.push(device),
            None => self.units.push(ModbusUnit { address, devices: vec![device] }),
        }
        Ok(())
    }
}

impl ModbusUnit {
    /// As when a device was copied and its `address` was not changed.
    pub(super) fn twins(&self) -> Option<[&str; 2]> {
        let mut readers = std::collections::BTreeMap::new();
        self.devices.iter().find_map(|it| {
            let registers =
                Vec::from_iter(it.points.iter().map(|it| (it.point.register, &it.name)));
            Some([readers.insert(registers, it.device.id())?, it.device.id()])
        })
    }

    pub(crate) fn devices(&self) -> impl Iterator<Item = &Device> + Clone {
        self.devices.iter().map(|device| &device.device)
    }
}

impl ModbusDevice {
    /// The relay's device and the point, if a plain write could move it.
    fn writes_relay_of<'a>(&'a self, owner: &'a Self) -> Option<(&'a str, &'a str)> {
        let point = owner.relay.as_ref()?.writable_among(self.points.iter())?;
        Some((owner.device.id(), &point.name))
    }

    fn read(table: Table<'_>, mut device: Device) -> Result<Self> {
        let profile = table.read("profile", load_profile)?;
        let profile = profile
            .as_ref()
            .map(|node| table.field.document.field("", node).table(PROFILE_KEYS))
            .transpose()?;
        // What the device says itself comes last, and wins.
        let layers: Vec<Table<'_>> = profile.into_iter().chain([table]).collect();
        let mut limits = Limits::PROTOCOL;
        let mut no_value: Vec<NoValue> = Vec::new();
        for layer in &layers {
            let limit = |key, range, current| {
                Ok(layer.read(key, |field| field.integer(range))?.unwrap_or(current))
            };
            limits = Limits {
                max_registers: limit(
                    "max_registers",
                    1..=Limits::PROTOCOL.max_registers,
                    limits.max_registers,
                )?,
                max_bits: limit("max_bits", 1..=Limits::PROTOCOL.max_bits, limits.max_bits)?,
                max_gap: limit("max_gap", 0..=Limits::PROTOCOL.max_bits, limits.max_gap)?,
            };
            no_value = layer.read("no_value", points::no_value)?.unwrap_or(no_value);
        }
        let mut points: Vec<NamedPoint> = Vec::new();
        for layer in &layers {
            let own = read_points(*layer, limits, &no_value)?;
            points.retain(|point| own.iter().all(|other| other.name != point.name));
            points.extend(own);
        }
        if let Some(profile) = table.get("profile").filter(|_| points.is_empty()) {
            return Err(profile.refuse(text!("has no points", "中没有点位")));
        }
        check_size(table.field, &points)?;
        let last = |key| layers.iter().rev().find_map(|layer| layer.get(key));
        if let Some(field) = last("register_bytes")
            && field.choice(&[("2", false), ("4", true)])?
        {
            if let Some(relay) = last("relay") {
                return Err(relay.error(text!(
                    "cannot be used with register_bytes = 4",
                    "不能与 register_bytes = 4 同时使用"
                )));
            }
            widen(field, &mut points, &mut limits)?;
        }
        let ranges = last("safe_to_read").map(read_safe_ranges).transpose()?;
        // `max_gap` says for itself which gaps are crossed, and 0 forbids them all.
        let safe_to_read = ranges.filter(|_| last("max_gap").is_none()).unwrap_or_default();
        let function = last("write_function").map(|it| it.choice(&[("6", false), ("16", true)]));
        let writes_only_by_16 = function.transpose()?.unwrap_or(false);
        let interval = table.read("interval", Field::interval)?.unwrap_or(Duration::from_secs(10));
        let bands = points.iter().filter_map(|it| Some((it.name.clone(), it.deadband?)));
        let names = points.iter().map(|point| point.name.as_str());
        device.deadbands = Deadbands::read(table, bands, names, |_| false)?;
        points.retain_mut(|point| {
            point.convert_to_standard_unit().map_err(|why| device.left_out.push(why)).is_ok()
        });
        for point in &points {
            point.converted.as_ref().inspect(|it| device.deadbands.convert(&point.name, it.factor));
        }
        if let Some(values) = last("values") {
            Arc::make_mut(&mut device.point).billing.is_primary =
                metering_point::is_primary(values)?;
        }
        device.add_totals(points.iter().map(|it| (it.name.as_str(), it.point.wraps_at())));
        if points.iter().all(|it| total_of(&it.name).is_none()) {
            device.drop_default_history(table)?;
        }
        let relay = last("relay").map(|field| Relay::read(field, table)).transpose()?;
        device.read_control(table, &[Control::Relay])?;
        if relay.is_none() {
            table.forbid(
                &["control", "relay_wait"],
                text!(
                    "a device without a `relay` table, in its profile or of its own",
                    "没有 `relay` 表的设备（profile 中和设备自身均未设置）"
                ),
            )?;
        }
        let points = POINT_LISTS.share(points, |it| &it.point);
        Ok(Self { device, interval, limits, safe_to_read, writes_only_by_16, points, relay })
    }
}

fn read_safe_ranges(field: Field<'_>) -> Result<SafeRanges> {
    let ranges = field.list()?;
    if ranges.len() > MAX_SAFE_RANGES {
        return Err(field.error(text!("more than {MAX_SAFE_RANGES}", "数量超过 {MAX_SAFE_RANGES}")));
    }
    let read = |range: Field<'_>| {
        let ends = range.table(&["from", "to"])?;
        let from = points::word_register(ends.require("from")?)?;
        let to = points::word_register(ends.require("to")?)?;
        if from.table != to.table || to < from {
            return Err(range.error(text!(
                "`from` and `to` must both be input registers or both be holding registers, the lower first",
                "`from` 和 `to` 须同为输入寄存器或同为保持寄存器，且 `from` 不大于 `to`"
            )));
        }
        Ok(from..=to)
    };
    Ok(SafeRanges(ranges.into_iter().map(read).collect::<Result<_>>()?))
}

/// Two words then make a register, and a point must fill whole ones.
fn widen(field: Field<'_>, points: &mut [NamedPoint], limits: &mut Limits) -> Result<()> {
    limits.max_registers =
        limits.max_registers.min(MAX_READ_BYTES / u16::from(WIDE_REGISTER_BYTES));
    for NamedPoint { name, point, writable, .. } in points {
        if point.register.table.holds_bits() {
            continue;
        }
        let is_text = matches!(point.kind, Kind::Text { chars: Chars::Both, .. });
        point.register_bytes = WIDE_REGISTER_BYTES;
        if !(is_text || point.span() % 2 == 0) || point.count() > limits.max_registers {
            return Err(field.error(text!(
                "`{name}` needs a type of 32 or 64 bits, such as u32 or f32, that fits in one read",
                "`{name}` 须为 32 位或 64 位类型（如 u32、f32），且不超过单次读取的上限"
            )));
        } else if *writable || point.scale_register.is_some() || !point.places.is_empty() {
            return Err(field.error(text!(
                "`{name}` cannot have `writable`, `scale_register` or `registers` with it",
                "设置此项后，`{name}` 不能使用 `writable`、`scale_register` 或 `registers`"
            )));
        }
    }
    Ok(())
}

fn load_profile(field: Field<'_>) -> Result<Node> {
    let name = field.text()?;
    if let Some((_, text)) = BUILT_IN_PROFILES.iter().find(|(known, _)| *known == name) {
        return Node::parse(&name, text);
    }
    let path = field.path()?;
    if !field.document.files.has(&path) {
        let names: Vec<&str> = BUILT_IN_PROFILES.iter().map(|(name, _)| *name).collect();
        return Err(field.refuse(text!(
            "is neither a file nor a built-in profile ({names})",
            "既不是文件，也不是内置 profile（{names}）",
            names = names.join(", ")
        )));
    }
    if path
        .extension()
        .is_some_and(|it| ["xlsx", "csv"].iter().any(|own| it.eq_ignore_ascii_case(own)))
    {
        return Err(field.refuse(text!(
            "is a point table: turn it into a profile with `metergate import`",
            "是点表，请先用 `metergate import` 转换成 profile"
        )));
    }
    Node::load(&path, &field.document.files)
}

pub(super) fn read_points(
    table: Table<'_>,
    limits: Limits,
    no_value: &[NoValue],
) -> Result<Vec<NamedPoint>> {
    let (mut points, mut names) = (Vec::new(), HashSet::new());
    for field in table.list("points")? {
        if points.len() == MAX_POINTS {
            return Err(field.error(text!(
                "more than {MAX_POINTS}; split them over several devices",
                "数量超过 {MAX_POINTS}，请分到多台设备"
            )));
        }
        let point = NamedPoint::read(field, no_value)?;
        if !names.insert(point.name.clone()) {
            return Err(field.error(text!(
                "there are two points named `{name}`",
                "有两个点位都叫 `{name}`",
                name = point.name
            )));
        }
        if point.point.span() > limits.max_registers {
            return Err(field.error(text!(
                "`{name}` does not fit in one read of {max_registers} registers",
                "`{name}` 超过单次读取的上限（{max_registers} 个寄存器）",
                name = point.name,
                max_registers = limits.max_registers
            )));
        }
        points.push(point);
    }
    Ok(points)
}

fn check_size(device: Field<'_>, points: &[NamedPoint]) -> Result<()> {
    let text_bytes = |point: &NamedPoint| match point.point.kind {
        Kind::Text { bytes, .. } => usize::from(bytes),
        _ => 0,
    };
    if points.is_empty() {
        Err(device.error(text!("needs `points` or a `profile`", "须设置 `points` 或 `profile`")))
    } else if points.len() > MAX_POINTS
        || points.iter().map(text_bytes).sum::<usize>() > MAX_TEXT_BYTES
    {
        Err(device.error(text!("has more than {MAX_POINTS} points or {MAX_TEXT_BYTES} bytes of strings; split it into several devices", "点位超过 {MAX_POINTS} 个或字符串超过 {MAX_TEXT_BYTES} 字节，请拆成多台设备")))
    } else {
        Ok(())
    }
}

//! The `read` and the `writes` of a profile.

use metergate_telemetry::Number;
use metergate_text::text;

use super::{Checked, Checker, ensure, label, shape, unit};
use crate::Downlink;
use crate::checksum::Checksum;
use crate::downlink::{Setting, is_at_most};

/// What LoRaWAN carries at its fastest rate.
const MAX_DOWNLINK_BYTES: usize = 242;

pub(super) fn read(read: &shape::Read) -> Checked<Downlink> {
    let payload = bytes("hex", &read.hex)?;
    ensure(!payload.is_empty(), text!("`hex` is empty", "`hex` 不能为空"))?;
    Ok(Downlink { port: port(read.port)?, payload, is_repeatable: read.repeatable })
}

impl Checker<'_> {
    pub(super) fn setting(&self, write: &shape::Write) -> Checked<Setting> {
        let field = self.field(0, write.r#type.as_deref(), write.order)?;
        let field = self.scaled(field, &write.scale, &write.offset)?;
        let raw = field
            .range()
            .ok_or(text!("a float cannot be written exactly", "浮点数无法精确写入"))?;
        let limit = |raw: &i128| {
            field.scaled(Number::integer(*raw)).ok_or(text!("`scale` is too large", "`scale` 太大"))
        };
        let (one, other) = (limit(raw.start())?, limit(raw.end())?);
        let (lowest, highest) = if is_at_most(one, other) { (one, other) } else { (other, one) };
        let min = self.decimal("min", &write.min)?.unwrap_or(lowest);
        let max = self.decimal("max", &write.max)?.unwrap_or(highest);
        ensure(
            is_at_most(lowest, min) && is_at_most(min, max) && is_at_most(max, highest),
            text!(
                "`min` and `max` must be in that order, and from {lowest} to {highest}",
                "`min` 不能大于 `max`，且都须在 {lowest} 到 {highest} 之间"
            ),
        )?;
        let (payload, suffix) = (bytes("prefix", &write.prefix)?, bytes("suffix", &write.suffix)?);
        let checksum = self.checksum(write.checksum.as_ref())?;
        ensure(
            checksum.as_ref().is_none_or(|it| it.after == 0 && it.from <= payload.len()),
            text!(
                "a write's `checksum` must cover the value, and has `suffix` in place of `after`",
                "写入项的 `checksum` 须覆盖写入值，其后的字节用 `suffix` 而不是 `after`"
            ),
        )?;
        let size =
            payload.len() + field.size + checksum.as_ref().map_or(0, Checksum::tail) + suffix.len();
        ensure(
            size <= MAX_DOWNLINK_BYTES,
            text!("it is longer than any downlink", "超过下行的最大长度"),
        )?;
        Ok(Setting {
            name: label("name", &write.name)?,
            unit: unit(write.unit.as_deref())?,
            start: Downlink { port: port(write.port)?, payload, is_repeatable: write.repeatable },
            field,
            checksum,
            suffix,
            min,
            max,
        })
    }
}

fn port(port: Option<u8>) -> Checked<Option<u8>> {
    ensure(
        port.is_none_or(|port| (1..=223).contains(&port)),
        text!("`port` must be from 1 to 223", "`port` 须在 1 到 223 之间"),
    )?;
    Ok(port)
}

fn bytes(key: &str, text: &str) -> Checked<Vec<u8>> {
    let bytes = hex::decode(text.replace(' ', "")).ok().filter(|it| it.len() <= MAX_DOWNLINK_BYTES);
    bytes.ok_or_else(|| {
        text!(
            "`{key}` must be up to {MAX_DOWNLINK_BYTES} bytes in hex",
            "`{key}` 须为不超过 {MAX_DOWNLINK_BYTES} 字节的十六进制数"
        )
        .into()
    })
}

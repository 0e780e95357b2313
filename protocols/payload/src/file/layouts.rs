//! The `uplinks` of a profile.

use metergate_text::text;

use super::{Checked, Checker, each, ensure, shape, within};
use crate::MAX_PAYLOAD_BYTES;
use crate::checksum::{Checksum, Method};
use crate::field::Order;
use crate::layout::{Body, CHANNEL, Item, Layout, Point, Record};
use crate::time::TimeField;

const MAX_TAG_BYTES: usize = 4;

impl Checker<'_> {
    pub(super) fn layout(&self, uplink: &shape::Uplink) -> Checked<Layout> {
        let (start, when) = (usize::from(uplink.skip), self.conditions(&uplink.when)?);
        let (time, clock) = (self.time(uplink.time.as_ref())?, self.time(uplink.clock.as_ref())?);
        let checksum = self.checksum(uplink.checksum.as_ref())?;
        let body = if uplink.items.is_empty() {
            // A payload of another size is another message, and must not be read as this one.
            let length = uplink
                .length
                .filter(|it| *it > 0)
                .ok_or(text!("it needs `length` or `items`", "须设置 `length` 或 `items`"))?;
            ensure(
                time.is_none() || clock.is_none(),
                text!("it can have `time` or `clock`, not both", "`time` 和 `clock` 只能设置一个"),
            )?;
            ensure(
                time.is_some() || !uplink.repeat,
                text!(
                    "records that `repeat` each need a `time`",
                    "设置了 `repeat` 的记录须带 `time`"
                ),
            )?;
            let end = start + usize::from(length) + checksum.as_ref().map_or(0, Checksum::tail);
            let is_inside = uplink.repeat || when.iter().all(|it| it.field.end() <= end);
            ensure(
                is_inside,
                text!("a `when` reaches past the payload's end", "`when` 超出了载荷末尾"),
            )?;
            let record = self.record(Some(length), &uplink.points, time, clock, false)?;
            Body::Fixed { start, record: record.into(), repeats: uplink.repeat }
        } else {
            let has_record = uplink.length.is_some() || !uplink.points.is_empty() || uplink.repeat;
            ensure(
                !has_record && time.is_none() && clock.is_none(),
                text!(
                    "`items` cannot go with `length`, `points`, `time`, `clock` or `repeat`",
                    "`items` 不能与 `length`、`points`、`time`、`clock` 或 `repeat` 同用"
                ),
            )?;
            Body::Tagged { start, items: self.items(&uplink.items)? }
        };
        Ok(Layout { ports: uplink.ports.clone(), when, checksum, body })
    }

    pub(super) fn checksum(
        &self,
        written: Option<&toml::Spanned<shape::Checksum>>,
    ) -> Checked<Option<Checksum>> {
        let check = |it: &shape::Checksum| {
            let name = if matches!(it.r#type, Method::Sum8 | Method::Xor8) { "u8" } else { "u16" };
            let usual = (it.r#type == Method::Crc16Modbus).then_some(Order::Little);
            let field = self.field(0, Some(name), it.order.or(usual))?;
            Ok(Checksum { method: it.r#type, from: it.from.into(), field, after: it.after.into() })
        };
        written.map(|it| within(it, check)).transpose()
    }

    fn items(&self, items: &shape::List<shape::Item>) -> Checked<Vec<Item>> {
        let mut earlier: Vec<Vec<Option<u8>>> = Vec::new();
        each(items, |item| {
            let tag = tag(&item.tag).ok_or(text!(
                "`tag` must be 1 to 4 bytes in hex, or ?? for any",
                "`tag` 须为 1 到 4 字节的十六进制数，?? 表示任意字节"
            ))?;
            let hides = |other: &Vec<Option<u8>>| {
                other.len() <= tag.len()
                    && other.iter().zip(&tag).all(|(other, own)| other.is_none() || other == own)
            };
            ensure(
                !earlier.iter().any(hides),
                text!(
                    "an earlier item matches whatever this `tag` does",
                    "此 `tag` 已被前面的数据项完全覆盖"
                ),
            )?;
            earlier.push(tag.clone());
            let is_bare = item.length.is_none() && item.points.is_empty();
            if item.stop {
                ensure(
                    is_bare && item.time.is_none(),
                    text!("`stop` goes with `tag` alone", "`stop` 只能与 `tag` 同用"),
                )?;
                return Ok(Item { tag, record: None });
            }
            ensure(
                !is_bare,
                text!(
                    "it needs `points`, `length` or `stop`",
                    "须设置 `points`、`length` 或 `stop`"
                ),
            )?;
            let (time, has_channel) = (self.time(item.time.as_ref())?, tag.contains(&None));
            let record = self.record(item.length, &item.points, time, None, has_channel)?;
            Ok(Item { tag, record: Some(record) })
        })
    }

    fn record(
        &self,
        length: Option<u16>,
        points: &shape::List<shape::Point>,
        time: Option<TimeField>,
        clock: Option<TimeField>,
        has_channel: bool,
    ) -> Checked<Record> {
        let limit = length.map_or(MAX_PAYLOAD_BYTES, usize::from);
        ensure(
            limit <= MAX_PAYLOAD_BYTES,
            text!("`length` is more than any payload has", "`length` 超过载荷的最大长度"),
        )?;
        let mut unconditional = Vec::new();
        let points = each(points, |written| {
            let point = self.point(written)?;
            ensure(
                end(&point) <= limit,
                text!("it reaches past the `length` of {limit}", "超出了 `length`（{limit}）"),
            )?;
            let plain = point.name.replacen(CHANNEL, "", has_channel.into());
            ensure(
                !plain.contains(['{', '}']),
                text!(
                    "the only braces in a `name` are one {{channel}}, in an item with ?? in its `tag`",
                    "`name` 中的花括号只能是一个 {{channel}}，且该数据项的 `tag` 须含 ??"
                ),
            )?;
            ensure(
                !unconditional.contains(&&written.name),
                text!("an earlier point has this `name`", "此 `name` 与前面的点位重复"),
            )?;
            unconditional.extend(point.when.is_empty().then_some(&written.name));
            Ok(point)
        })?;
        let ends = points.iter().map(end).chain(time.iter().chain(&clock).map(TimeField::end));
        let needed = ends.max().unwrap_or(0);
        ensure(
            needed <= limit,
            text!(
                "its time reaches past the `length` of {limit}",
                "其时间超出了 `length`（{limit}）"
            ),
        )?;
        Ok(Record { length: length.map_or(needed, usize::from), time, clock, points })
    }
}

fn end(point: &Point) -> usize {
    point.when.iter().map(|it| it.field.end()).fold(point.field.end(), usize::max)
}

fn tag(text: &str) -> Option<Vec<Option<u8>>> {
    let text = text.replace(' ', "");
    let byte = |pair: &[u8]| match pair {
        b"??" => Some(None),
        _ => hex::decode(pair).ok().map(|byte| byte.first().copied()),
    };
    let tag: Vec<_> = text.as_bytes().chunks(2).map(byte).collect::<Option<_>>()?;
    (1..=MAX_TAG_BYTES).contains(&tag.len()).then_some(tag)
}

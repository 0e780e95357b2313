//! What the configuration allows on a meter, and what can be said of a change without asking it.

use std::time::Duration;

use metergate_core::settings::field::{Field, Table};
use metergate_core::settings::{Device, Result};
use metergate_core::terminal::InvalidStep;
use metergate_dlt645::{Address, Credentials, Passthrough, RelayCode, Setting};
use metergate_telemetry::{Change, Control, RelayOrder};
use metergate_text::{Text, text};

use super::{check_address, shown};
use crate::drivers::relay;

const ENTRIES: &[Control] =
    &[Control::Relay, Control::Tariff, Control::Freeze, Control::Clock, Control::Passthrough];

pub(crate) struct Access {
    pub(super) credentials: Option<Credentials>,
    closes_by: RelayCode,
    pub(super) relay_wait: Duration,
}

impl Access {
    /// It fills in the device's `control`. `None` if that is empty, as it mostly is.
    pub(in crate::drivers) fn read(
        table: Table<'_>,
        device: &mut Device,
    ) -> Result<Option<Box<Self>>> {
        device.read_control(table, ENTRIES)?;
        let level = table.read("password_level", level)?.unwrap_or(2);
        let operator = table.read("operator", operator)?.unwrap_or([1, 0, 0, 0]);
        let credentials = table.read("password", password)?.map(|password| Credentials {
            level,
            password,
            operator,
        });
        // A frame that is passed through brings its own.
        let needs_one =
            |it: &Control| matches!(it, Control::Relay | Control::Tariff | Control::Clock);
        if credentials.is_none()
            && device.control.iter().any(needs_one)
            && !device.control.contains(&Control::Passthrough)
        {
            return Err(table
                .require("control")?
                .error(text!("needs the meter's `password`", "须同时设置电表的 `password`")));
        }
        let closes_by = table.read("relay_close", |it| {
            it.choice(&[("direct", RelayCode::Close), ("allow", RelayCode::AllowClose)])
        })?;
        let access = Self {
            credentials,
            closes_by: closes_by.unwrap_or(RelayCode::Close),
            relay_wait: relay::read_wait(table)?,
        };
        Ok((!device.control.is_empty()).then(|| access.into()))
    }

    /// `address` is the meter's, if that is known without asking.
    pub(in crate::drivers) fn validate(
        &self,
        change: &Change,
        address: Option<Address>,
    ) -> std::result::Result<(), InvalidStep> {
        match change {
            Change::Passthrough(bytes) => {
                let Passthrough { change, .. } =
                    Passthrough::parse(bytes).map_err(InvalidStep::Value)?;
                address.map_or(Ok(()), |it| check_address(&change, it)).map_err(InvalidStep::Value)
            }
            Change::Freeze => Ok(()),
            Change::Relay(_) | Change::SetTariff(_) | Change::WriteClock => {
                self.credentials.map(drop).ok_or(InvalidStep::Value(text!(
                    "the device has no `password`",
                    "设备未配置 `password`"
                )))
            }
            _ => Err(InvalidStep::Unsupported),
        }
    }

    pub(in crate::drivers) fn password_mark(&self, change: &Change) -> Option<u8> {
        let password = match change {
            Change::Passthrough(bytes) => {
                Passthrough::parse(bytes).ok()?.change.password()?.to_vec()
            }
            Change::Relay(_) | Change::SetTariff(_) | Change::WriteClock => {
                self.credentials.map(|it| [&[it.level][..], &it.password].concat())?
            }
            _ => return None,
        };
        Some(crc32fast::hash(&password) as u8)
    }

    pub(in crate::drivers) fn preview(&self, change: &Change, address: Address) -> Vec<Text> {
        use metergate_dlt645::Change as Frame;
        let (frame, remark) = match (change, self.credentials) {
            (Change::Freeze, _) => (Some(Frame::freeze(address)), None),
            (Change::Passthrough(bytes), _) => {
                (Passthrough::parse(bytes).ok().map(|it| it.change), None)
            }
            (Change::Relay(order), Some(it)) => (
                Some(Frame::relay(address, it, self.relay_code(*order), None)),
                Some(text!(
                    "{order}, with a deadline a few minutes ahead of the meter's own clock",
                    "{order}，有效截止时间为电表自身时钟之后几分钟",
                    order = order.name()
                )),
            ),
            (Change::SetTariff(table), Some(it)) => (
                Some(Frame::write(address, it, &Setting::day_table(0x0401_0001, table, 0))),
                Some(text!(
                    "Into the day table in use, after the counts of periods and tariffs if those are too low",
                    "写入当前使用的日时段表；时段数或费率数不够时先调大"
                )),
            ),
            _ => (
                None,
                Some(text!(
                    "The gateway's time, then its date if the meter has another",
                    "先写入网关的时间，日期不符时再写入日期"
                )),
            ),
        };
        frame.map(|it| Text::of(shown(&it))).into_iter().chain(remark).collect()
    }

    pub(super) fn relay_code(&self, order: RelayOrder) -> RelayCode {
        match order {
            RelayOrder::Trip => RelayCode::Trip,
            RelayOrder::Close => self.closes_by,
            RelayOrder::KeepPower => RelayCode::KeepPower,
            RelayOrder::Release => RelayCode::Release,
        }
    }
}

/// A frame that is passed through also needs the entry of what it does.
pub(in crate::drivers) fn needs(change: &Change) -> Vec<Control> {
    let more = match change {
        Change::Passthrough(bytes) => Passthrough::parse(bytes).ok().and_then(|it| it.needs),
        _ => None,
    };
    change.control().into_iter().chain(more).collect()
}

fn level(field: Field<'_>) -> Result<u8> {
    match field.text()?.as_str() {
        "98" | "99" => Err(field.refuse(text!(
            "needs the utility's keys, which no gateway has: only levels 0 to 9 can be used",
            "需要电力公司的密钥，网关无法使用：只能使用 0 到 9 级"
        ))),
        _ => field.integer(0..=9),
    }
}

/// The error does not repeat it.
fn password(field: Field<'_>) -> Result<[u8; 3]> {
    let text = field.text()?;
    let digits = low_first(&text).filter(|_| text.bytes().all(|it| it.is_ascii_digit()));
    digits.ok_or_else(|| {
        field.error(text!("must be six digits, in quotes", "须为 6 位数字，并加引号"))
    })
}

fn operator(field: Field<'_>) -> Result<[u8; 4]> {
    low_first(&field.text()?).ok_or_else(|| {
        field.refuse(text!("is not eight hex digits, in quotes", "须为 8 位十六进制数，并加引号"))
    })
}

fn low_first<const N: usize>(text: &str) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    hex::decode_to_slice(text, &mut bytes).ok()?;
    bytes.reverse();
    Some(bytes)
}

//! Writes the day's periods. That takes several frames, and each is read back before the next.

use metergate_core::link::SendPermit;
use metergate_core::terminal::{Effect, Fault, PointValues, Shortfall};
use metergate_dlt645::{Change, Credentials, Edition, Setting};
use metergate_telemetry::DayTable;
use metergate_text::{Text, text};

use super::ChangeWire;
use crate::drivers::dlt645::meter_reader::MeterReader;
use crate::drivers::dlt645::plan::id;

/// One frame of it.
struct Write {
    name: Text,
    setting: Setting,
}

/// How the writes have stopped short.
struct Stop {
    name: Text,
    cause: Text,
    code: &'static str,
    effect: Effect,
}

impl<W: ChangeWire> MeterReader<'_, W> {
    pub(super) async fn set_tariff(
        &mut self,
        table: &DayTable,
        credentials: Credentials,
        permit: SendPermit,
    ) -> Result<PointValues, Fault> {
        let before = self.before_sending(&permit, Self::present_periods).await?.values();
        let writes = self.before_sending(&permit, |it| it.tariff_writes(table)).await?;
        let Some(writes) = writes else {
            let text = text!(
                "The meter has seasons with different day tables, which one table would overwrite. Nothing was sent.",
                "电表按时区（季节）使用不同的日时段表，只写一张表会将其打乱。未下发任何内容。"
            );
            return Err(Shortfall {
                code: "unsupported",
                text,
                effect: Effect::Nothing,
                before,
                ..Shortfall::default()
            }
            .into());
        };
        let stop = self.write_each(writes, credentials, permit).await?;
        self.meter.tariffs = None;
        let after = self.present_periods().await.map(|it| it.values()).unwrap_or_default();
        let Some(Stop { name, cause, code, effect }) = stop else {
            let summary = text!(
                "The periods are written, and have been read back",
                "时段已写入，并已读回核对"
            );
            return Ok(PointValues { before, ..PointValues::described(table.values(), summary) });
        };
        let outlook = match effect {
            Effect::Nothing => text!("Nothing was changed", "设备未被改动"),
            Effect::Part => text!(
                "The meter is changed in part, so check its periods",
                "电表已被部分改动，请核对其时段"
            ),
            Effect::Unknown => text!(
                "It may or may not have been applied, so check the meter's periods",
                "无法确定是否已生效，请核对电表的时段"
            ),
        };
        let text = text!(
            "Writing {name} failed: {cause}. {outlook}. It is not sent again.",
            "写入{name}失败：{cause}。{outlook}。不会自动重发。"
        );
        Err(Shortfall { code, text, effect, before, after, ..Shortfall::default() }.into())
    }

    async fn present_periods(&mut self) -> Result<PointValues, Fault> {
        Ok(PointValues::of(self.tariff_periods(Edition::Y2007).await?.unwrap_or_default()))
    }

    /// Counts are only raised, since a meter's other tables go by them too. `None` if it has seasons.
    async fn tariff_writes(&mut self, table: &DayTable) -> Result<Option<Vec<Write>>, Fault> {
        let (set, zones) = self.zones(Edition::Y2007).await?;
        let number = zones.first().map_or(1, |it| it.1);
        if zones.iter().any(|it| it.1 != number) {
            return Ok(None);
        } else if number > 8 {
            return Err(Fault::BadReply(text!(
                "its year names day table {number}",
                "其年时区表指向第 {number} 日时段表"
            )));
        }
        let periods = self.count(id(Edition::Y2007, Setting::PERIOD_COUNT, 0)).await?;
        let tariffs = self.count(id(Edition::Y2007, Setting::TARIFF_COUNT, 0)).await?;
        let highest = table.starts().iter().map(|it| it.1).max().unwrap_or(1);
        let counts = [
            (text!("the number of tariffs", "费率数"), Setting::TARIFF_COUNT, tariffs, highest),
            (
                text!("the number of periods", "日时段数"),
                Setting::PERIOD_COUNT,
                periods,
                table.starts().len() as u8,
            ),
        ];
        let too_low = counts
            .into_iter()
            .filter(|(_, _, held, needed)| held.is_some_and(|it| it < (*needed).into()));
        let mut writes =
            Vec::from_iter(too_low.map(|(name, code, _, needed)| Write {
                name,
                setting: Setting::count(code, needed),
            }));
        // A meter that gives no count uses every entry that it holds.
        let code = set + u32::from(number);
        let entries = match periods {
            Some(count) => count as usize,
            None => self.bytes(id(Edition::Y2007, code, 0)).await?.len() / 3,
        };
        writes.push(Write {
            name: text!("the day table", "日时段表"),
            setting: Setting::day_table(code, table, entries.min(14)),
        });
        Ok(Some(writes))
    }

    /// An error means that nothing has left.
    async fn write_each(
        &mut self,
        writes: Vec<Write>,
        credentials: Credentials,
        permit: SendPermit,
    ) -> Result<Option<Stop>, Fault> {
        let (mut permit, mut done) = (Some(permit), Effect::Nothing);
        for Write { name, setting } in writes {
            let stop = |code, cause, effect| Ok(Some(Stop { name, cause, code, effect }));
            let Some(own) = permit.take() else {
                return stop(
                    "not_run",
                    text!(
                        "the write before it was applied, but not answered",
                        "上一项已生效，但未收到应答"
                    ),
                    done,
                );
            };
            let sent =
                self.send(&Change::write(self.meter.address, credentials, &setting), own).await;
            match &sent {
                Err(Fault::PasswordRefused(cause)) => {
                    return stop(Shortfall::PASSWORD_REFUSED, cause.clone(), done);
                }
                Err(Fault::Denied(cause)) => return stop("denied", cause.clone(), done),
                Err(fault) if !fault.may_have_been_applied() && done == Effect::Nothing => {
                    return Err(fault.clone());
                }
                Err(fault) if !fault.may_have_been_applied() => {
                    return stop("not_run", fault.cause(), done);
                }
                _ => {}
            }
            let held = self.bytes_again(id(Edition::Y2007, setting.code, 0)).await;
            match (held.map(|it| it.starts_with(&setting.value)), sent) {
                (Ok(true), sent) => permit = sent.ok().map(|(_, spent)| spent.for_next_part()),
                (Ok(false), Ok(_)) => {
                    return stop(
                        "not_applied",
                        text!(
                            "the meter accepted it, but holds something else",
                            "电表已接受，但读回的内容不同"
                        ),
                        Effect::Part,
                    );
                }
                (Err(fault), Ok(_)) => {
                    return stop(
                        "not_confirmed",
                        text!(
                            "the meter accepted it, but it cannot be read back",
                            "电表已接受，但无法读回"
                        )
                        .because(fault.cause()),
                        Effect::Unknown,
                    );
                }
                (_, Err(fault)) => return stop("not_confirmed", fault.cause(), Effect::Unknown),
            }
            done = Effect::Part;
        }
        Ok(None)
    }
}

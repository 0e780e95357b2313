//! Editions of one meter keep their totals in different registers, and some give 0 for the other's.
//!
//! A 0 is also what a new meter shows, so only the other register can tell which this is.

use metergate_modbus::{Limits, Point, plan};
use metergate_telemetry::Value;
use metergate_text::{Text, text};

use super::client::{Client, Failure};

#[derive(Clone, PartialEq)]
pub(super) struct OtherEdition {
    pub(super) profile: String,
    /// Where it keeps the value.
    pub(super) point: Point,
}

/// By the index of each point that has one.
pub(super) struct Editions(pub(super) Vec<(usize, OtherEdition)>);

impl Editions {
    /// Takes out zeros that cannot be trusted, and says why.
    pub(super) async fn check(
        &self,
        values: &mut [Option<Value>],
        client: &mut Client,
    ) -> Option<Text> {
        if self.0.iter().any(|(index, _)| has_counted(values[*index].as_ref())) {
            return None;
        }
        let doubt = self.doubt(client).await?;
        self.0.iter().for_each(|(index, _)| values[*index] = None);
        Some(doubt)
    }

    async fn doubt(&self, client: &mut Client) -> Option<Text> {
        for (_, OtherEdition { profile, point }) in &self.0 {
            let block = plan(std::slice::from_ref(point), Limits::PROTOCOL, |_| true).pop()?;
            match client.read(&block).await {
                Ok(words) if has_counted(point.decode(&words).as_ref()) => {
                    return Some(text!(
                        "its energy is left out, as this edition of the meter keeps it at {register}: set profile = \"{profile}\"",
                        "已舍弃电能值，因为此版本电表的电能在 {register}：请设置 profile = \"{profile}\"",
                        register = point.register
                    ));
                }
                Ok(_) | Err(Failure::Exception(_)) => {}
                Err(failure) => {
                    return Some(text!(
                        "its energy is left out until it is above 0, as the meter may be a {profile}: {failure}",
                        "电能大于 0 之前暂不采用，因为电表可能是 {profile}：{failure}"
                    ));
                }
            }
        }
        None
    }
}

fn has_counted(value: Option<&Value>) -> bool {
    value.and_then(Value::number).is_some_and(|it| it.digits != 0)
}

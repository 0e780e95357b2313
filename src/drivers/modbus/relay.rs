//! A relay, as a profile describes it: the writes that move it, and the register that shows it.

use std::time::Duration;

use metergate_core::link::SendPermit;
use metergate_core::settings::Result as ConfigResult;
use metergate_core::settings::field::{Field, Table};
use metergate_core::terminal::{Fault, InvalidStep, PointValues};
use metergate_modbus::{Block, Register, Write};
use metergate_telemetry::RelayOrder;
use metergate_text::{Text, text};

use super::client::Client;
use super::points::{NamedPoint, register};
use crate::drivers::changes::before_sending;
use crate::drivers::relay::{self, RelayReader, RelayState};

const MAX_WRITES: usize = 8;
const MAX_WORDS: usize = 16;

pub(crate) struct Relay {
    trip: Vec<(Register, Write)>,
    close: Vec<(Register, Write)>,
    state: State,
    wait: Duration,
}

struct State {
    register: Register,
    mask: u16,
    /// What the masked register holds in each position. Anything else says nothing.
    open: u16,
    closed: u16,
}

struct Reader<'a> {
    state: &'a State,
    client: &'a mut Client,
}

impl Relay {
    pub(super) fn read(field: Field<'_>, device: Table<'_>) -> ConfigResult<Self> {
        let table = field.table(&["trip", "close", "state"])?;
        let (trip, close) = (writes(table.require("trip")?)?, writes(table.require("close")?)?);
        Ok(Self {
            trip,
            close,
            state: State::read(table.require("state")?)?,
            wait: relay::read_wait(device)?,
        })
    }

    /// Such a point would be a way round `control`.
    pub(super) fn writable_among<'a>(
        &self,
        mut points: impl Iterator<Item = &'a NamedPoint>,
    ) -> Option<&'a NamedPoint> {
        let spans = || {
            self.trip.iter().chain(&self.close).map(|(register, write)| {
                let words =
                    if let Write::Registers(words) = write { words.len() as u32 } else { 1 };
                (*register, u32::from(register.offset) + words)
            })
        };
        points.find(|it| {
            it.writable
                && spans().any(|(start, end)| {
                    let own = it.point.register;
                    own.table == start.table
                        && u32::from(own.offset) < end
                        && u32::from(start.offset) < it.point.end()
                })
        })
    }

    pub(super) fn writes(&self, order: RelayOrder) -> Result<&[(Register, Write)], InvalidStep> {
        match order {
            RelayOrder::Trip => Ok(&self.trip),
            RelayOrder::Close => Ok(&self.close),
            RelayOrder::KeepPower | RelayOrder::Release => Err(InvalidStep::Unsupported),
        }
    }

    pub(super) fn preview(&self, order: RelayOrder) -> Vec<Text> {
        let writes = self.writes(order).unwrap_or_default();
        let line = |(index, (register, write)): (usize, &(Register, Write))| match write {
            Write::Coil(state) => Text::of(format_args!("{register} = {state}")),
            Write::Registers(words) if !may_be_secret(writes, index) => {
                Text::of(format_args!("{register} = {}", words[0]))
            }
            _ => text!("{register} = (as in the profile)", "{register} =（见 profile）"),
        };
        writes.iter().enumerate().map(line).collect()
    }

    pub(super) async fn state(&self, client: &mut Client) -> Result<PointValues, Fault> {
        let state = Reader { state: &self.state, client }.relay_state().await?;
        state.map(RelayState::described).ok_or(Fault::NoData)
    }

    pub(super) async fn switch(
        &self,
        order: RelayOrder,
        client: &mut Client,
        permit: SendPermit,
    ) -> Result<PointValues, Fault> {
        let mut reader = Reader { state: &self.state, client };
        let before = before_sending(&permit, reader.relay_state()).await?;
        let mut sent = Ok(permit);
        let writes = self.writes(order).map_err(|_| Fault::Unsupported)?;
        for (index, (register, write)) in writes.iter().enumerate() {
            let Ok(permit) = sent else { break };
            let _concealed = may_be_secret(writes, index).then(|| reader.client.conceal_frames());
            sent = match reader.client.write(*register, write, permit).await {
                Ok(spent) => Ok(spent.for_next_part()),
                // An earlier write may have moved it, as the first half of a pulse does.
                Err(failure) if index > 0 => Err(Fault::BadReply(Text::of(&failure))),
                Err(failure) => Err(failure.into()),
            };
        }
        relay::confirm(&mut reader, order, before, sent.map(drop), self.wait).await
    }
}

impl RelayReader for Reader<'_> {
    async fn relay_state(&mut self) -> Result<Option<RelayState>, Fault> {
        let State { register, mask, open, closed } = *self.state;
        let word = self.client.read(&Block::new(register, 1)).await?[0] & mask;
        Ok((word == open || word == closed).then_some(RelayState {
            is_open: word == open,
            is_commanded_open: None,
            keeps_power: None,
        }))
    }
}

impl State {
    fn read(field: Field<'_>) -> ConfigResult<Self> {
        let table = field.table(&["register", "bit", "open", "closed"])?;
        let (register, bit) =
            (register(table.require("register")?)?, table.read("bit", |it| it.integer(0..=15u8))?);
        if register.table.holds_bits() {
            table.forbid(&["bit"], text!("a coil or a discrete input", "线圈或离散输入"))?;
        }
        let greatest = if bit.is_some() || register.table.holds_bits() { 1 } else { u16::MAX };
        let [open, closed] =
            ["open", "closed"].map(|key| table.require(key)?.integer(0..=greatest));
        let (open, closed, shift) = (open?, closed?, bit.unwrap_or(0));
        if open == closed {
            return Err(field
                .error(text!("`open` and `closed` must differ", "`open` 与 `closed` 不能相同")));
        }
        Ok(Self { register, mask: greatest << shift, open: open << shift, closed: closed << shift })
    }
}

/// A write before the last, or one of several words, may hold a password.
fn may_be_secret(writes: &[(Register, Write)], index: usize) -> bool {
    matches!(&writes[index].1, Write::Registers(words) if words.len() > 1 || index + 1 < writes.len())
}

fn writes(field: Field<'_>) -> ConfigResult<Vec<(Register, Write)>> {
    let listed = field.list().unwrap_or_else(|_| vec![field]);
    if !(1..=MAX_WRITES).contains(&listed.len()) {
        return Err(field
            .error(text!("must have 1 to {MAX_WRITES} writes", "须有 1 到 {MAX_WRITES} 项写入")));
    }
    listed.into_iter().map(write).collect()
}

fn write(field: Field<'_>) -> ConfigResult<(Register, Write)> {
    let table = field.table(&["register", "value"])?;
    let (register, value) = (register(table.require("register")?)?, table.require("value")?);
    let words = value.list().unwrap_or_else(|_| vec![value]);
    let fits = (1..=MAX_WORDS).contains(&words.len())
        && usize::from(register.offset) + words.len() <= 1 << 16;
    if !register.table.is_writable() {
        Err(field.error(text!(
            "only coils and holding registers can be written",
            "只有线圈和保持寄存器可写"
        )))
    } else if register.table.holds_bits() {
        Ok((
            register,
            Write::Coil(value.choice(&[
                ("true", true),
                ("1", true),
                ("false", false),
                ("0", false),
            ])?),
        ))
    } else if fits {
        Ok((
            register,
            Write::Registers(
                words
                    .into_iter()
                    .map(|it| it.integer(0..=u16::MAX))
                    .collect::<ConfigResult<_>>()?,
            ),
        ))
    } else {
        Err(value.error(text!(
            "must be 1 to {MAX_WORDS} words, within the table",
            "须为 1 到 {MAX_WORDS} 个字，且不超出地址区"
        )))
    }
}

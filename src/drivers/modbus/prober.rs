//! Single reads for `scan` and `doctor`, which take their turns among the polls.

use std::sync::Arc;
use std::time::Duration;

use metergate_core::link::{Lines, Tap};
use metergate_core::protocol::scan::Miss;
use metergate_modbus::{Block, Register};
use metergate_support::clock::Clock;
use metergate_text::Text;

use super::client::{Channel, Client, Failure};
use super::config::{ModbusDevice, ModbusTransport};
use super::sweep::Sweep;

pub(crate) struct ModbusProber(Arc<Channel>);

impl ModbusProber {
    pub(crate) fn new(
        link: &str,
        transport: ModbusTransport,
        timeout: Duration,
        (lines, tap): (&Lines, Tap),
    ) -> Self {
        Self(Arc::new(Channel::new(link, transport, timeout, lines, tap)))
    }

    pub(crate) async fn read(
        &self,
        unit: u8,
        start: Register,
        count: u16,
    ) -> Result<Vec<u16>, Miss> {
        let block = Block { start, count, members: Vec::new() };
        Client::new(self.0.clone(), unit, None)
            .read(&block)
            .await
            .map_err(|it| miss(&it, Text::of(&it)))
    }

    /// Reads all its points, as a poll does.
    pub(crate) async fn examine(&self, unit: u8, device: &ModbusDevice) -> Result<(), Miss> {
        let mut sweep = Sweep::new(device.points.iter(), device.limits);
        let mut client = Client::new(self.0.clone(), unit, None);
        let swept = sweep.run(&mut client, Clock { trusted: false }).await;
        match (swept.failure, swept.problem) {
            (_, None) => Ok(()),
            (Some(failure), Some(text)) => Err(miss(&failure, text)),
            (None, Some(text)) => Err(Miss::Doubtful(text)),
        }
    }
}

fn miss(failure: &Failure, text: Text) -> Miss {
    match failure {
        Failure::Exception(_) => Miss::Refused(text),
        Failure::Timeout(_) => Miss::Silent(text),
        // From a gateway, which is answering for a unit that has not.
        Failure::Unanswered(cause) if cause.to_string().starts_with("exception") => {
            Miss::Silent(text)
        }
        Failure::Unanswered(_) => Miss::Garbled(text),
        Failure::Broken(_) | Failure::Unsent(_) | Failure::Expired => Miss::LinkDown(text),
    }
}

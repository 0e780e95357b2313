//! Single reads for `scan` and `doctor`, which take their turns among the polls.

use std::sync::Arc;
use std::time::Duration;

use metergate_core::link::{Lines, Tap};
use metergate_core::protocol::scan::Miss;
use metergate_core::terminal::Contact;
use metergate_modbus::{Block, Register};
use metergate_support::clock::Clock;
use metergate_text::Text;

use super::channel::Channel;
use super::client::{Client, Failure};
use super::config::ModbusDevice;
use super::sweep::Sweep;
use super::transport::ModbusTransport;

pub(crate) struct ModbusProber(Arc<Channel>);

pub(super) struct Examined {
    pub(super) miss: Option<Miss>,
    /// It has answered something, if only with a frame that does not quite fit.
    pub(super) shows_life: bool,
    /// A failure that asking again has made up for.
    pub(super) setback: Option<Miss>,
}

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
        let mut client = Client::new(self.0.clone(), unit, None);
        client.read(&Block::new(start, count)).await.map_err(|it| miss(&it, Text::of(&it)))
    }

    /// With one register.
    pub(super) async fn knock(&self, unit: u8, register: Register) -> Examined {
        let mut client = Client::new(self.0.clone(), unit, None);
        let failure = client.read(&Block::new(register, 1)).await.err();
        let shows_life = client.answered_last() || client.mismatch().is_some();
        Examined { miss: failure.map(|it| miss(&it, Text::of(&it))), shows_life, setback: None }
    }

    pub(super) fn client(&self, unit: u8) -> Client {
        Client::new(self.0.clone(), unit, None)
    }

    /// Reads all its points, as a poll does.
    pub(super) async fn examine(&self, unit: u8, device: &ModbusDevice) -> Examined {
        let mut sweep = Sweep::new(device.points.iter(), device.limits);
        let mut client = Client::new(self.0.clone(), unit, None);
        let mut swept = sweep.run(&mut client, Clock { trusted: false }).await;
        if matches!(swept.failure, Some(Failure::Timeout(_))) && sweep.will_scout() {
            swept = sweep.run(&mut client, Clock { trusted: false }).await;
        }
        Examined {
            shows_life: swept.contact == Contact::Answered || client.mismatch().is_some(),
            setback: swept.failure.as_ref().map(|it| miss(it, Text::of(it))),
            miss: swept.problem.map(|text| match &swept.failure {
                Some(failure) => miss(failure, text),
                None => Miss::Doubtful(text),
            }),
        }
    }
}

fn miss(failure: &Failure, text: Text) -> Miss {
    match failure {
        Failure::Exception(_) => Miss::Refused(text),
        Failure::Timeout(_) | Failure::Ignored(..) => Miss::Silent(text),
        // From a gateway, which is answering for a unit that has not.
        Failure::Unanswered(cause) if cause.to_string().starts_with("exception") => {
            Miss::Silent(text)
        }
        Failure::Unanswered(_) => Miss::Garbled(text),
        Failure::Broken(_) | Failure::Unsent(_) | Failure::Expired => Miss::LinkDown(text),
    }
}

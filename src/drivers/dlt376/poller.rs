//! The actor's side of a terminal: asks for one item of one measuring point at a time.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use metergate_dlt376::{Afn, Decoded, Frame, Identifier, Undecoded, decode_units};
use tokio::time::{Instant, timeout_at};

use super::port::{MAX_REPLY_FRAMES, Port};
use super::records::Harvest;
use crate::config::{Item, Meter};
use crate::drivers::Site;
use crate::terminal::{Contact, Driver, Job, Poll};

/// Terminals hold energy as one item per register or as two large ones. The first item of a
/// family shows whether the terminal has it.
const ENERGY: &[&[u16]] = &[&[129, 130, 131, 132], &[33, 34]];
const INSTANT: &[&[u16]] = &[&[25]];
/// An item that is ignored this often in a row, while others are answered, is left out of polls.
const STRIKES: u8 = 3;
const REST: Duration = Duration::from_hours(1);

pub(super) struct Poller {
    port: Arc<Port>,
    site: Site,
    timeout: Duration,
    next_number: u8,
    /// By measuring point and item.
    ignored: HashMap<(u16, u16), Ignored>,
}

struct Ignored {
    strikes: u8,
    last: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Answer {
    Values,
    /// A denial, filler, or bytes that do not decode.
    Nothing,
    Timeout,
    Disconnected,
}

impl Poller {
    pub(super) fn new(port: Arc<Port>, site: Site, timeout: Duration) -> Self {
        Self { port, site, timeout, next_number: 0, ignored: HashMap::new() }
    }

    async fn ask(&mut self, pn: u16, item: u16, harvest: &mut Harvest) -> Answer {
        let number = self.next_number;
        self.next_number = number.wrapping_add(1);
        let Some((request, mut replies)) =
            self.port.request(Afn::CURRENT_DATA, number, Identifier::single(pn, item))
        else {
            return Answer::Disconnected;
        };
        let mut answer = Answer::Nothing;
        for index in 0..MAX_REPLY_FRAMES {
            let deadline = Instant::now() + self.timeout;
            let reply = loop {
                match timeout_at(deadline, replies.recv()).await {
                    Ok(Some(reply)) if reply.answers(&request, index) => break reply,
                    Ok(Some(_)) => {}
                    Ok(None) => return Answer::Disconnected,
                    Err(_) if index == 0 => return Answer::Timeout,
                    Err(_) => return answer,
                }
            };
            if reply.afn == Afn::CONFIRM {
                break;
            }
            let decoded = decode_reply(&reply);
            if decoded.units.iter().flat_map(|unit| &unit.values).any(|(_, value)| value.is_some())
            {
                answer = Answer::Values;
            }
            // The connection has journaled a reply that wants a confirm.
            if !reply.sequence.wants_confirm() {
                harvest.add(&reply, decoded, self.site.clock.now());
            }
            if reply.sequence.is_last() {
                break;
            }
        }
        answer
    }

    /// Asks for the first family that the terminal has, and notes each item's answer.
    async fn read(
        &mut self,
        pn: u16,
        families: &[&[u16]],
        harvest: &mut Harvest,
        answers: &mut Vec<(u16, Answer)>,
    ) -> bool {
        for family in families {
            let mut found = false;
            for &item in *family {
                let is_resting = self
                    .ignored
                    .get(&(pn, item))
                    .is_some_and(|it| it.strikes >= STRIKES && it.last.elapsed() < REST);
                if !is_resting {
                    let answer = self.ask(pn, item, harvest).await;
                    answers.push((item, answer));
                    found |= answer == Answer::Values;
                }
                if !found {
                    break;
                }
            }
            if found {
                return true;
            }
        }
        false
    }

    fn note_ignored(&mut self, pn: u16, answers: &[(u16, Answer)]) {
        for &(item, answer) in answers {
            if answer == Answer::Timeout {
                let strikes = self.ignored.get(&(pn, item)).map_or(0, |ignored| ignored.strikes);
                self.ignored.insert(
                    (pn, item),
                    Ignored { strikes: strikes.saturating_add(1), last: Instant::now() },
                );
            } else {
                self.ignored.remove(&(pn, item));
            }
        }
    }

    /// The meters that are polled, each with its place among the terminal's devices.
    fn polled(port: &Port) -> impl Iterator<Item = (usize, &Meter)> {
        let first = usize::from(port.terminal.itself.is_some());
        (first..).zip(&port.terminal.meters).filter(|(_, meter)| !meter.read.is_empty())
    }
}

/// One unit was asked for, so anything left over means that it had the wrong length.
fn decode_reply(reply: &Frame) -> Decoded {
    match decode_units(reply.afn, &reply.data) {
        Decoded { undecoded: Some(undecoded), .. } => Decoded {
            units: Vec::new(),
            undecoded: Some(Undecoded { bytes: reply.data.clone(), ..undecoded }),
        },
        whole => whole,
    }
}

impl Driver for Poller {
    fn jobs(&self) -> Vec<Job> {
        Self::polled(&self.port)
            .map(|(device, meter)| Job { device, interval: meter.interval })
            .collect()
    }

    async fn poll(&mut self, job: usize) -> Poll {
        let port = self.port.clone();
        let (_, meter) = Self::polled(&port).nth(job).expect("the job is one of `jobs`");
        let (mut harvest, mut answers, mut missing) = (Harvest::default(), Vec::new(), Vec::new());
        for item in &meter.read {
            let (name, families) = match item {
                Item::Energy => ("energy", ENERGY),
                Item::Instant => ("instant", INSTANT),
            };
            if !self.read(meter.pn, families, &mut harvest, &mut answers).await {
                missing.push(name);
            }
        }
        let any = |wanted| answers.iter().any(|(_, answer)| *answer == wanted);
        let contact =
            if any(Answer::Disconnected) { Contact::Silent } else { Contact::Inconclusive };
        // Only a meter that gave its other values is known to be ignoring an item, not just slow.
        if missing.is_empty() {
            self.note_ignored(meter.pn, &answers);
        }
        let cause = if any(Answer::Timeout) { "no reply" } else { "the terminal has no data" };
        let problem = (!missing.is_empty() && contact != Contact::Silent)
            .then(|| format!("{} of pn {}: {cause}", missing.join(" and "), meter.pn));
        Poll {
            entries: harvest.into_entries(&port.terminal, &self.site.timezone),
            contact,
            problem,
        }
    }
}

//! Builds the answer to an accepted frame.

use std::time::{Duration, Instant};

use metergate_text::text;

use super::{APPLICATION_PORTS, Event, State};
use crate::crypto::SessionKeys;
use crate::frame::{ACK, PENDING};
use crate::region::Window;
use crate::{DataFrame, DevAddr, Eui, Reception, Region, Transmission};

const DATA_DELAY_S: u32 = 1;
const JOIN_DELAY_S: u32 = 5;
/// A forwarder needs 43 ms, and the uplink and the reply each take a while to travel.
const LEAD: Duration = Duration::from_millis(100);
/// More than the widest step in Semtech's own table of powers.
const MOST_WEAKENED_DB: u8 = 6;

/// A genuine frame. Look at its event, choose a downlink, and call [`Accepted::finish`].
#[derive(Debug)]
#[must_use]
pub struct Accepted {
    pub event: Event,
    state: State,
    answer: Answer,
    windows: [Option<Window>; 2],
    reception: Reception,
}

#[derive(Debug)]
pub(super) enum Answer {
    None,
    Join(Vec<u8>),
    Data(DataAnswer),
}

#[derive(Debug)]
pub(super) struct DataAnswer {
    pub(super) dev_addr: DevAddr,
    pub(super) keys: SessionKeys,
    pub(super) options: Vec<u8>,
    pub(super) acknowledges: bool,
    /// The device wants to hear something, if only an empty frame.
    pub(super) is_demanded: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Downlink<'a> {
    /// Comes back in the receipt, if it is confirmed.
    pub id: &'a str,
    pub port: u8,
    pub payload: &'a [u8],
    pub is_confirmed: bool,
    /// Another is waiting, so the device should speak again soon.
    pub has_more: bool,
}

#[derive(Debug)]
#[must_use]
pub struct Step {
    pub event: Event,
    /// To be committed, with the reading, before the reply is sent.
    pub state: State,
    pub reply: Option<Reply>,
    /// Why the downlink is not in the reply. `None` if it is, or if none was given.
    pub left_out: Option<LeftOut>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LeftOut {
    #[error("{}", text!("only a new uplink can be answered with a downlink", "只有新的上行之后才能下行"))]
    NotAnUplink,
    #[error("{}", text!("no radio can reply: none has asked for downlinks, or the region is set wrongly", "没有基站可以应答：均未请求下行，或频段设置有误"))]
    NoWindow,
    #[error("{}", text!("the device's data rate allows {_0} bytes", "设备当前的速率最多允许 {_0} 字节"))]
    TooLong(usize),
    #[error("{}", text!("the port must be from 1 to 223", "端口须在 1 到 223 之间"))]
    Port,
    #[error("{}", text!("the session has used up its downlink counters", "本次会话的下行帧计数已用尽"))]
    CountersExhausted,
}

/// One frame, and the windows that it can go in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply {
    /// The only radio for which the transmissions' `tmst` holds.
    pub radio: Eui,
    /// In order, each with the last moment to send it to the radio.
    chances: Vec<(Instant, Transmission)>,
    taken: Option<(Instant, Transmission)>,
    weakened_db: u8,
}

impl Reply {
    /// Takes the first window that can still be met. Call again only if the radio refuses it.
    pub fn take_window(&mut self, now: Instant) -> Option<Transmission> {
        self.chances.retain(|(deadline, _)| now <= *deadline);
        self.taken = (!self.chances.is_empty()).then(|| self.chances.remove(0));
        self.taken.clone().map(|(_, transmission)| transmission)
    }

    /// Puts the window that was last taken back, 1 dB weaker. An SX1301's forwarder takes off its
    /// antenna's gain, and refuses what is then not in its table of powers.
    pub fn offer_weaker(&mut self) {
        match self.taken.take() {
            Some((deadline, mut transmission)) if self.weakened_db < MOST_WEAKENED_DB => {
                transmission.power_dbm = transmission.power_dbm.saturating_sub(1);
                self.weakened_db += 1;
                self.chances.insert(0, (deadline, transmission));
            }
            _ => self.weakened_db = 0,
        }
    }
}

impl Accepted {
    pub(super) fn new(
        event: Event,
        state: State,
        answer: Answer,
        region: Region,
        reception: &Reception,
    ) -> Self {
        let Reception { packet, can_reply, .. } = reception;
        let windows = region.windows(packet.frequency_hz, packet.rate);
        let windows = windows.map(|window| window.filter(|_| *can_reply));
        Self { event, state, answer, windows, reception: reception.clone() }
    }

    /// Whether any reply can go out. If not, the radio takes no downlinks or the region is wrong.
    pub fn can_reply(&self) -> bool {
        self.room().is_some()
    }

    pub fn finish(mut self, downlink: Option<Downlink<'_>>) -> Step {
        let left_out = downlink.and_then(|downlink| self.obstacle(&downlink));
        let reply = match std::mem::replace(&mut self.answer, Answer::None) {
            Answer::None => None,
            Answer::Join(frame) => self.reply(&frame, 0, JOIN_DELAY_S),
            Answer::Data(answer) => self.data(answer, downlink.filter(|_| left_out.is_none())),
        };
        Step { event: self.event, state: self.state, reply, left_out }
    }

    fn room(&self) -> Option<usize> {
        self.windows.iter().flatten().map(|window| window.max_bytes).max()
    }

    fn obstacle(&self, downlink: &Downlink<'_>) -> Option<LeftOut> {
        let is_exhausted = self.state.session.as_ref().is_some_and(|it| it.next_down == u32::MAX);
        match self.room() {
            _ if !APPLICATION_PORTS.contains(&downlink.port) => Some(LeftOut::Port),
            _ if !matches!(self.event, Event::Uplink(_)) => Some(LeftOut::NotAnUplink),
            None => Some(LeftOut::NoWindow),
            Some(room) if downlink.payload.len() > room => Some(LeftOut::TooLong(room)),
            Some(_) => is_exhausted.then_some(LeftOut::CountersExhausted),
        }
    }

    fn data(&mut self, answer: DataAnswer, downlink: Option<Downlink<'_>>) -> Option<Reply> {
        let DataAnswer { dev_addr, keys, mut options, acknowledges, is_demanded } = answer;
        if downlink.is_none() && options.is_empty() && !acknowledges && !is_demanded {
            return None;
        }
        let payload = downlink.map_or(&[][..], |downlink| downlink.payload);
        // A device asks again for a missing answer, but one that always asks would starve commands.
        if options.len() + payload.len() > self.room()? {
            options.clear();
        }
        let session = self.state.session.as_mut()?;
        let counter = session.next_down;
        session.next_down = counter.checked_add(1)?;

        let size = options.len() + payload.len();
        let mut frame = DataFrame { options, ..DataFrame::new(false, dev_addr) };
        frame.flags = if acknowledges { ACK } else { 0 };
        if let Some(downlink) = downlink {
            (frame.port, frame.is_confirmed) = (Some(downlink.port), downlink.is_confirmed);
            frame.flags |= if downlink.has_more { PENDING } else { 0 };
            self.state.awaited = downlink.is_confirmed.then(|| downlink.id.to_owned());
        }
        self.reply(&frame.seal(&keys, counter, payload), size, DATA_DELAY_S)
    }

    fn reply(&self, frame: &[u8], size: usize, rx1_delay_s: u32) -> Option<Reply> {
        let Reception { packet, at, .. } = &self.reception;
        let chance = |(window, delay_s): (&Option<Window>, u32)| {
            let Window { frequency_hz, rate, power_dbm, .. } =
                window.filter(|window| size <= window.max_bytes)?;
            let tmst = packet.tmst_after(delay_s);
            let deadline = *at + (Duration::from_secs(delay_s.into()) - LEAD);
            Some((
                deadline,
                Transmission { tmst, frequency_hz, rate, power_dbm, frame: frame.into() },
            ))
        };
        let chances: Vec<_> = self.windows.iter().zip(rx1_delay_s..).filter_map(chance).collect();
        (!chances.is_empty()).then_some(Reply {
            radio: packet.radio,
            chances,
            taken: None,
            weakened_db: 0,
        })
    }
}

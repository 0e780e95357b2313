//! Merges the copies of one transmission that several radios report.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use metergate_telemetry::Number;

use crate::{Eui, Packet};

/// How long a frame waits for its copies. It comes out of the second that RX1 allows.
pub const GATHER_TIME: Duration = Duration::from_millis(200);
/// A device waits out RX2 before it repeats a frame, so until then the same bytes are a late copy.
const MEMORY: Duration = Duration::from_secs(2);
/// Far more than the air can carry in that time.
const MAX_FRAMES: usize = 1024;
const MAX_RADIOS: usize = 32;

/// One transmission, however many radios heard it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reception {
    /// The best copy among those whose radio can reply, or else among all.
    pub packet: Packet,
    pub can_reply: bool,
    pub radios: u8,
    /// When the first copy arrived.
    pub at: Instant,
}

#[derive(Debug, Default)]
pub struct Gatherer {
    /// Oldest first. The first `handed_over` of them stay only to recognise late copies.
    entries: VecDeque<Entry>,
    handed_over: usize,
}

#[derive(Debug)]
struct Entry {
    reception: Reception,
    /// Each radio that heard it, with its `tmst`.
    heard: Vec<(Eui, u32)>,
}

impl Gatherer {
    /// `can_reply` says whether the packet's radio has sent a `PullData`. Returns false if too many
    /// frames are waiting, and this one was dropped.
    #[must_use]
    pub fn push(&mut self, packet: Packet, can_reply: bool, now: Instant) -> bool {
        while self.handed_over > 0
            && (self.entries.len() >= MAX_FRAMES || now - self.entries[0].reception.at >= MEMORY)
        {
            self.entries.pop_front();
            self.handed_over -= 1;
        }
        if let Some(entry) = self.entries.iter_mut().rev().find(|it| it.is_copy(&packet, now)) {
            entry.merge(packet, can_reply);
        } else if self.entries.len() < MAX_FRAMES {
            let heard = vec![(packet.radio, packet.tmst)];
            let reception = Reception { packet, can_reply, radios: 1, at: now };
            self.entries.push_back(Entry { reception, heard });
        } else {
            return false;
        }
        true
    }

    /// When [`Gatherer::pop`] will next have something.
    pub fn deadline(&self) -> Option<Instant> {
        Some(self.entries.get(self.handed_over)?.reception.at + GATHER_TIME)
    }

    pub fn pop(&mut self, now: Instant) -> Option<Reception> {
        self.deadline().filter(|deadline| *deadline <= now)?;
        self.handed_over += 1;
        Some(self.entries[self.handed_over - 1].reception.clone())
    }
}

impl Entry {
    fn is_copy(&self, packet: &Packet, now: Instant) -> bool {
        // A radio's own counter shows a second transmission, even if the two reports come together.
        let is_another_transmission = self.heard.iter().any(|(radio, tmst)| {
            let apart = packet.tmst.wrapping_sub(*tmst).cast_signed().unsigned_abs();
            *radio == packet.radio && u128::from(apart) > GATHER_TIME.as_micros()
        });
        self.reception.packet.frame == packet.frame
            && now - self.reception.at < MEMORY
            && !is_another_transmission
    }

    fn merge(&mut self, packet: Packet, can_reply: bool) {
        let best = &mut self.reception;
        if self.heard.len() < MAX_RADIOS && self.heard.iter().all(|it| it.0 != packet.radio) {
            self.heard.push((packet.radio, packet.tmst));
            best.radios += 1;
        }
        let rank = |can_reply, packet: &Packet| (can_reply, quality(packet.rssi, packet.snr));
        if rank(can_reply, &packet) > rank(best.can_reply, &best.packet) {
            (best.packet, best.can_reply) = (packet, can_reply);
        }
    }
}

/// Orders signals from worst to best.
pub(crate) fn quality(rssi: Option<Number>, snr: Option<Number>) -> [Option<i128>; 2] {
    [snr, rssi].map(|number| number?.rounded_quotient(Number::new(1, -2)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::DataRate;

    fn packet(radio: u64, tmst: u32, snr: i128) -> Packet {
        let (rate, snr) = (DataRate::lora(7, 125), Some(Number::integer(snr)));
        Packet { radio: Eui(radio), tmst, frequency_hz: 0, rate, rssi: None, snr, frame: vec![1] }
    }

    #[test]
    fn copies_become_one_with_the_best_radio_that_can_reply() {
        let (mut gatherer, start) = (Gatherer::default(), Instant::now());
        for (radio, snr, can_reply) in [(1, 2, true), (2, 9, false), (3, 5, true), (1, -9, true)] {
            assert!(gatherer.push(packet(radio, u32::MAX, snr), can_reply, start));
        }
        assert_eq!(gatherer.pop(start), None);
        let due = gatherer.deadline().unwrap();
        let reception = gatherer.pop(due).unwrap();
        assert_eq!((reception.packet.radio, reception.radios), (Eui(3), 3));

        assert!(gatherer.push(packet(4, 7, 0), true, due));
        assert!(gatherer.push(packet(1, 3, 0), true, due));
        assert_eq!(gatherer.deadline(), None, "both are late copies");
        assert!(gatherer.push(packet(1, 3_000_000, 0), true, due));
        assert!(gatherer.pop(due + GATHER_TIME).is_some(), "a retransmission");
    }

    #[test]
    fn a_flood_is_bounded_and_passes() {
        let (mut gatherer, start) = (Gatherer::default(), Instant::now());
        let numbered = |it: usize| Packet { frame: it.to_le_bytes().into(), ..packet(1, 0, 0) };
        let taken = (0..2 * MAX_FRAMES).filter(|it| gatherer.push(numbered(*it), true, start));
        assert_eq!(taken.count(), MAX_FRAMES);
        while gatherer.pop(start + GATHER_TIME).is_some() {}
        assert!(gatherer.push(packet(1, 0, 0), true, start + GATHER_TIME));
    }
}

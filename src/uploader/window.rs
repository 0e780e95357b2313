//! The batches in flight, and how far the checkpoint may move.

use std::collections::VecDeque;

pub(super) type BatchNumber = usize;

pub(super) struct Window {
    batches: VecDeque<Batch>,
    /// The number of `batches[0]`.
    oldest: BatchNumber,
    sent_through: u64,
}

struct Batch {
    through: u64,
    unacked: usize,
    bytes: usize,
}

impl Window {
    pub(super) fn new(checkpoint: u64) -> Self {
        Self { batches: VecDeque::new(), oldest: 0, sent_through: checkpoint }
    }

    pub(super) fn sent_through(&self) -> u64 {
        self.sent_through
    }

    pub(super) fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    pub(super) fn batches(&self) -> usize {
        self.batches.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.batches.iter().map(|batch| batch.bytes).sum()
    }

    /// Adds the batch that covers everything after the previous one, up to the seq `through`.
    pub(super) fn open(&mut self, through: u64, messages: usize, bytes: usize) -> BatchNumber {
        self.batches.push_back(Batch { through, unacked: messages, bytes });
        self.sent_through = through;
        self.oldest.wrapping_add(self.batches.len() - 1)
    }

    /// The last seq of a batch that is not acked in full.
    pub(super) fn end_of(&self, batch: BatchNumber) -> u64 {
        self.batches.get(batch.wrapping_sub(self.oldest)).map_or(self.sent_through, |it| it.through)
    }

    /// Notes the broker's ack of one message.
    pub(super) fn ack(&mut self, batch: BatchNumber) {
        self.batches[batch.wrapping_sub(self.oldest)].unacked -= 1;
    }

    /// The new checkpoint, if the oldest batches are now acked in full.
    pub(super) fn advance(&mut self) -> Option<u64> {
        let mut checkpoint = None;
        while let Some(batch) = self.batches.pop_front_if(|batch| batch.unacked == 0) {
            checkpoint = Some(batch.through);
            self.oldest = self.oldest.wrapping_add(1);
        }
        checkpoint
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(metergate_test_support::seeded(256))]

        #[test]
        fn the_checkpoint_is_the_end_of_the_whole_batches_acked_in_a_row(
            order in Just((1..=40u64).collect::<Vec<_>>()).prop_shuffle(),
        ) {
            let mut window = Window::new(0);
            let numbers: Vec<_> = (1..=10).map(|batch| window.open(batch * 4, 4, 0)).collect();
            let (mut acked, mut checkpoint) = (BTreeSet::new(), 0);
            for seq in order {
                acked.insert(seq);
                window.ack(numbers[(seq as usize - 1) / 4]);
                checkpoint = window.advance().unwrap_or(checkpoint);
                let unbroken = (1..).take_while(|seq| acked.contains(seq)).count() as u64;
                prop_assert_eq!(checkpoint, unbroken / 4 * 4);
            }
            prop_assert!(window.is_empty());
        }
    }
}

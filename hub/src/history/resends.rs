//! The identities of the latest records, to drop their resends.

use std::collections::{HashSet, VecDeque};

use twox_hash::XxHash3_128;

use crate::message::Head;
use crate::normalise::{Body, Record};

pub(super) struct Resends {
    seen: HashSet<u128>,
    order: VecDeque<u128>,
    capacity: usize,
}

impl Resends {
    pub(super) fn new(capacity: usize) -> Self {
        Self { seen: HashSet::new(), order: VecDeque::new(), capacity }
    }

    /// Remembers the record. Once its device's points have changed in the catalog it is new again,
    /// so that a gateway's replay can bring those that were filtered out.
    pub(super) fn is_new(&mut self, record: &Record) -> bool {
        let Head { tenant_id, gateway_id, run_id, seq, device_id, .. } = &record.head;
        let rules =
            if let Body::Reading(reading) = &record.body { reading.rules_digest } else { 0 };
        let identity = format!("{tenant_id}\n{gateway_id}\n{run_id}\n{seq}\n{device_id}\n{rules}");
        let identity = XxHash3_128::oneshot(identity.as_bytes());
        if !self.seen.insert(identity) {
            return false;
        }
        if self.order.len() == self.capacity {
            self.order.pop_front().map(|oldest| self.seen.remove(&oldest));
        }
        self.order.push_back(identity);
        true
    }
}

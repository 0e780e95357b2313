//! Shares something scarce among the tenants, so that one cannot take it all.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::config::Grant;

/// A token's tenant. The tokens with none count as one more.
type Holder = Option<String>;

/// Half of it is reserved, in equal parts. The rest goes to whoever asks first.
pub(super) struct Shares {
    total: usize,
    reserved: usize,
    held: Mutex<HashMap<Holder, usize>>,
}

/// It is given back when it is dropped.
pub(super) struct Share(Arc<Shares>, Holder);

impl Shares {
    pub(super) fn new(total: usize, grants: &[Grant]) -> Arc<Self> {
        let held = HashMap::from_iter(grants.iter().map(|it| (holder(it), 0)));
        Arc::new(Self {
            total,
            reserved: (total / 2 / held.len().max(1)).max(1),
            held: held.into(),
        })
    }

    pub(super) fn take(self: &Arc<Self>, grant: &Grant) -> Option<Share> {
        let (holder, mut held) = (holder(grant), self.held.lock());
        let spoken_for: usize = held.values().map(|it| self.reserved.max(*it)).sum();
        let own =
            held.get_mut(&holder).filter(|own| **own < self.reserved || spoken_for < self.total)?;
        *own += 1;
        Some(Share(self.clone(), holder))
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.0.held.lock().entry(self.1.take()).and_modify(|it| *it -= 1);
    }
}

pub(super) fn holder(grant: &Grant) -> Holder {
    grant.tenant.as_deref().map(str::to_owned)
}

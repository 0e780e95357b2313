//! After a restore or a salvage, a device's counter may have gone back. A frame above it can then be
//! one that was journaled before, which a forwarder or a stranger sends again.

use std::time::Duration;

use metergate_journal::StateLoss;
use metergate_lorawan::Event;
use metergate_support::clock::Moment;
use serde::{Deserialize, Serialize};

/// Old frames come in a burst, and a live device goes on sending.
const LONGEST_BURST: Duration = Duration::from_mins(1);
/// A device that is first heard later than this was added since.
const UNHEARD_FOR: Duration = Duration::from_hours(7 * 24);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ReplayDoubt {
    first_heard: Option<Moment>,
    has_joined: bool,
}

impl ReplayDoubt {
    pub(super) fn after(loss: &StateLoss, has_session: bool, now: &Moment) -> Option<Self> {
        let may_have_spoken = has_session || loss.at.least_age(now) < UNHEARD_FOR;
        (!loss.is_new_storage && may_have_spoken).then(Self::default)
    }

    /// Whether this frame ends it. `interval` is how often the device reports.
    pub(super) fn is_ended_by(&mut self, event: &Event, interval: Duration, now: Moment) -> bool {
        self.has_joined |= *event == Event::Join;
        let Event::Uplink(uplink) = event else { return false };
        let heard_for = self.first_heard.as_ref().map(|first| first.least_age(&now));
        self.first_heard.get_or_insert(now);
        (self.has_joined && uplink.starts_session)
            || heard_for.is_some_and(|it| it >= LONGEST_BURST.min(interval / 2))
    }
}

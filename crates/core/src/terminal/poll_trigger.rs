//! Lets a link have a job run ahead of its interval, as when a terminal says that it has events.

use parking_lot::Mutex;
use tokio::sync::Notify;

#[derive(Default)]
pub struct PollTrigger {
    jobs: Mutex<Vec<usize>>,
    changed: Notify,
}

impl PollTrigger {
    pub fn trigger(&self, job: usize) {
        let mut jobs = self.jobs.lock();
        if !jobs.contains(&job) {
            jobs.push(job);
        }
        self.changed.notify_one();
    }

    pub(super) fn take(&self) -> Vec<usize> {
        std::mem::take(&mut self.jobs.lock())
    }

    pub(super) async fn changed(&self) {
        self.changed.notified().await;
    }
}

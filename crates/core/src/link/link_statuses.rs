//! How the links stand whose devices are not polled, and so cannot show a fault themselves.

use std::sync::{Arc, Weak};

use metergate_support::Throttle;
use metergate_text::Text;
use parking_lot::Mutex;

use crate::status::LinkStatus;

#[derive(Default)]
pub struct LinkStatuses(Mutex<Vec<Weak<LinkReporter>>>);

/// Reports one link's counts and problems.
pub struct LinkReporter(Mutex<(LinkStatus, Throttle)>);

impl LinkStatuses {
    pub fn add(&self, link: &str) -> Arc<LinkReporter> {
        let status = LinkStatus { id: link.to_owned(), ..LinkStatus::default() };
        let reporter = Arc::new(LinkReporter(Mutex::new((status, Throttle::default()))));
        let mut notices = self.0.lock();
        notices.retain(|it| it.upgrade().is_some_and(|it| it.0.lock().0.id != link));
        notices.push(Arc::downgrade(&reporter));
        reporter
    }

    pub fn list(&self) -> Vec<LinkStatus> {
        self.0
            .lock()
            .iter()
            .filter_map(Weak::upgrade)
            .map(|reporter| reporter.0.lock().0.clone())
            .collect()
    }
}

impl LinkReporter {
    pub fn count(&self, what: &str) {
        self.add(what, 1);
    }

    pub fn add(&self, what: &str, count: usize) {
        if count > 0 {
            *self.0.lock().0.counts.entry(what.to_owned()).or_default() += count as u64;
        }
    }

    /// Shows it, but keeps it out of the log: anyone within reach can cause it.
    pub fn show(&self, problem: Text) {
        self.0.lock().0.last_error = Some(problem);
    }

    pub fn warn(&self, problem: Text) {
        let (status, log) = &mut *self.0.lock();
        log.warn(format_args!("link {}: {problem}", status.id));
        status.last_error = Some(problem);
    }

    pub fn clear(&self) {
        self.0.lock().0.last_error = None;
    }
}

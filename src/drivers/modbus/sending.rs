//! A write's permit on its way through the client. A read has none.

use metergate_core::link::{LinkError, SendPermit, SpentPermit};

#[derive(Default)]
pub(super) struct Sending {
    pub(super) permit: Option<SendPermit>,
    pub(super) spent: Option<SpentPermit>,
}

pub(super) enum Attempt {
    Confirmed(SpentPermit),
    /// The unit did nothing, so another function may be tried.
    NoSuchFunction(SendPermit),
}

impl Sending {
    pub(super) async fn prepare<T>(
        &self,
        get_ready: impl Future<Output = Result<T, LinkError>>,
    ) -> Result<T, LinkError> {
        match &self.permit {
            Some(permit) => permit.prepare(get_ready).await,
            None => get_ready.await,
        }
    }
}

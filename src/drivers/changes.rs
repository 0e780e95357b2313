//! What comes before a change, in any protocol.

use metergate_core::link::SendPermit;
use metergate_core::terminal::Fault;

/// A read that a change needs first. If it fails, nothing has been sent.
pub(super) async fn before_sending<T>(
    permit: &SendPermit,
    read: impl Future<Output = Result<T, Fault>>,
) -> Result<T, Fault> {
    let read = permit.prepare(async { Ok(read.await) }).await;
    read.map_err(|_| Fault::Expired)?.map_err(unsent)
}

/// For a fault of what comes before the change.
pub(super) fn unsent(fault: Fault) -> Fault {
    Fault::Unreachable(fault.cause())
}

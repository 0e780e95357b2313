//! "Never twice, never late", as a type.

use tokio::time::Instant;

use super::LinkError;

/// The right to send one change once. A command issues it after it has committed the outcome
/// "unknown", and whatever puts a change on a wire uses it up.
///
/// ```
/// fn send(permit: metergate_core::link::SendPermit) {
///     let _ = permit.spend();
/// }
/// ```
///
/// A driver can neither use it again, nor copy it, nor make one.
///
/// ```compile_fail,E0382
/// fn send(permit: metergate_core::link::SendPermit) {
///     let _ = (permit.spend(), permit.spend());
/// }
/// ```
/// ```compile_fail,E0599
/// fn send(permit: metergate_core::link::SendPermit) {
///     let _ = permit.clone();
/// }
/// ```
/// ```compile_fail,E0624
/// let _ = metergate_core::link::SendPermit::issue(None);
/// ```
pub struct SendPermit {
    deadline: Option<Instant>,
}

/// Its change may have reached the device.
pub struct SpentPermit(SendPermit);

impl SendPermit {
    pub(crate) fn issue(deadline: Option<Instant>) -> Self {
        Self { deadline }
    }

    /// `None` if it has no deadline.
    pub fn time_left(&self) -> Option<std::time::Duration> {
        self.deadline.map(|it| it.saturating_duration_since(Instant::now()))
    }

    /// Waits for what must come before the send, but not past the deadline.
    pub async fn prepare<T>(
        &self,
        get_ready: impl Future<Output = Result<T, LinkError>>,
    ) -> Result<T, LinkError> {
        super::ready_by(self.deadline, get_ready).await
    }

    /// Write the bytes at once after this.
    pub fn spend(self) -> Result<SpentPermit, LinkError> {
        match self.deadline {
            Some(deadline) if Instant::now() >= deadline => Err(LinkError::Expired),
            _ => Ok(SpentPermit(self)),
        }
    }
}

impl SpentPermit {
    /// For the next frame of a change that has several, once the device has confirmed this one. It has
    /// no deadline, since half a change is worse than a late one.
    pub fn for_next_part(self) -> SendPermit {
        SendPermit { deadline: None }
    }

    /// Only for a device that has answered that it did nothing.
    pub fn renew_after_refusal(self) -> SendPermit {
        self.0
    }
}

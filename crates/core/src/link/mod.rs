//! Serial ports and sockets, and the turns that terminals take on them. No protocol's bytes.

mod datagrams;
mod dialogue;
mod dtu;
mod exchange_counts;
mod line;
mod lines;
mod link_statuses;
mod listener;
mod load;
mod login_spacing;
mod outstanding;
mod pacing;
mod permit;
mod ports;
mod precedence;
mod probes;
mod rs485;
mod serial;
#[cfg(feature = "test-util")]
pub mod simulation;
mod socket;
mod takeovers;
mod tap;
mod unknown_terminals;

use std::time::Duration;

use metergate_text::{Text, text};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{Instant, timeout_at};

use self::datagrams::Datagrams;
pub use self::dialogue::{Dialogue, Marker};
pub use self::exchange_counts::ExchangeCounts;
pub use self::line::{Exchange, Line};
pub use self::lines::Lines;
pub use self::link_statuses::{LinkReporter, LinkStatuses};
pub use self::listener::{Capacity, PendingLogin, accept_for_ever};
pub(crate) use self::login_spacing::LoginSpacing;
pub use self::outstanding::Shape;
pub use self::pacing::Pacing;
pub use self::permit::{SendPermit, SpentPermit};
pub use self::ports::{Arrival, Callee, LOGIN_TIMEOUT, Ports};
pub(crate) use self::precedence::{Claim, Precedence};
pub use self::probes::{Liveness, MISSES_UNTIL_OFFLINE, Probes};
pub use self::socket::{connect, connect_with};
pub use self::takeovers::{CONFLICT_WINDOW, Takeovers};
pub use self::tap::{Concealment, Sighting, Tap, Taps, Traced};
pub use self::unknown_terminals::UnknownTerminals;
use crate::settings::Endpoint;

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub async fn open(endpoint: &Endpoint, timeout: Duration) -> Result<Box<dyn Stream>, LinkError> {
    match endpoint {
        Endpoint::Socket(address) => Ok(Box::new(connect(address, timeout).await?)),
        Endpoint::Datagrams(address) => Ok(Box::new(Datagrams::open(address).await?)),
        Endpoint::Serial(port) => serial::open(port),
        Endpoint::Dtu(_) => Err(LinkError::Unusable(text!(
            "{endpoint} cannot be dialled",
            "{endpoint} 无法主动连接"
        ))),
    }
}

/// Does what must come before a send. Send at once after it, and the bytes leave before `deadline`.
pub async fn ready_by<T>(
    deadline: Option<Instant>,
    get_ready: impl Future<Output = Result<T, LinkError>>,
) -> Result<T, LinkError> {
    let Some(deadline) = deadline else { return get_ready.await };
    match timeout_at(deadline, get_ready).await {
        Ok(ready) if Instant::now() < deadline => ready,
        _ => Err(LinkError::Expired),
    }
}

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    /// The request went out, and its reply did not come.
    #[error("{}", text!("no reply", "无应答"))]
    Timeout,
    /// The port or socket failed during the exchange, and is opened again on its next use.
    #[error("{0}")]
    Broken(Text),
    /// It could not be used at all, so nothing was sent.
    #[error("{0}")]
    Unusable(Text),
    /// Nothing was sent.
    #[error("{}", text!("its time ran out before it could be sent", "发送前已过期"))]
    Expired,
    /// The request went out, and what came may be the reply to an earlier one.
    #[error("{}", text!("its replies cannot be told from late ones", "无法区分其应答与迟到的应答"))]
    OutOfStep,
}

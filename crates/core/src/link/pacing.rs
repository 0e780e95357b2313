//! When a link may first talk on a connection, and when it lets go of it.

use std::sync::Arc;
use std::time::Duration;

use metergate_text::text;
use tokio::sync::Mutex;
use tokio::time::sleep;

use crate::settings::field::{Field, Table};
use crate::settings::{Endpoint, Result};

/// The requests of one poll follow each other sooner, and so share a connection.
const LINGER: Duration = Duration::from_millis(100);
const LONGEST_CONNECT_DELAY: Duration = Duration::from_mins(1);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Pacing {
    pub connect_delay: Duration,
    pub closes_when_idle: bool,
}

impl Pacing {
    pub fn read(table: Table<'_>, endpoint: &Endpoint) -> Result<Self> {
        if matches!(endpoint, Endpoint::Dtu(_)) {
            table.forbid(
                &["keep_open"],
                text!("a link that is dialled in to", "由对方连入的链路"),
            )?;
        }
        let delay = |field: Field<'_>| field.duration(Duration::ZERO..=LONGEST_CONNECT_DELAY);
        Ok(Self {
            connect_delay: table.read("connect_delay", delay)?.unwrap_or_default(),
            closes_when_idle: table.read("keep_open", Field::flag)? == Some(false),
        })
    }

    /// For the end of an exchange. `close` must do nothing if there has been another by then.
    pub fn close_later<T: Send + 'static>(
        self,
        connection: &Arc<Mutex<T>>,
        close: impl FnOnce(&mut T) + Send + 'static,
    ) {
        if self.closes_when_idle {
            let connection = Arc::downgrade(connection);
            tokio::spawn(async move {
                sleep(LINGER).await;
                if let Some(connection) = connection.upgrade() {
                    close(&mut *connection.lock().await);
                }
            });
        }
    }
}

//! A link, as its units share it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use metergate_core::link::{Lines, Probes, Tap};
use metergate_core::settings::Endpoint;

use super::line::SharedLine;
use super::tcp::Tcp;
use super::transport::ModbusTransport;

pub(super) struct Channel {
    pub(super) route: Route,
    pub(super) transport: ModbusTransport,
    pub(super) tap: Tap,
    pub(super) timeout: Duration,
    pub(super) probes: Arc<Probes>,
}

pub(super) enum Route {
    Tcp(Tcp),
    Line(SharedLine),
}

impl Channel {
    pub(super) fn new(
        link: &str,
        transport: ModbusTransport,
        timeout: Duration,
        lines: &Lines,
        tap: Tap,
    ) -> Self {
        let (probes, route) = match &transport.endpoint {
            Endpoint::Socket(address) if transport.dialect.is_numbered() => {
                (Arc::default(), Route::Tcp(Tcp::new(link, address, lines)))
            }
            endpoint => {
                let line = lines.get(link, endpoint, timeout);
                let probes = line.probes.clone();
                (probes, Route::Line(SharedLine::new(line, transport.has_anonymous_replies)))
            }
        };
        Self { route, transport, tap, timeout, probes }
    }

    pub(super) fn rivals_since(&self, seen: &mut u64) -> Vec<SocketAddr> {
        match &self.route {
            Route::Line(shared) => shared.line.rivals_since(seen),
            Route::Tcp(_) => Vec::new(),
        }
    }
}

//! The ways in: HTTP on the Unix socket and on TCP, and the command topic. Parse, call, answer.

mod agent_handle;
mod fleet_handle;
mod live;
mod metrics;
mod page;
mod reloader;
mod routes;
mod server;
mod tools;
mod topic;

pub(crate) use self::agent_handle::{AgentHandle, NO_KAFKA};
pub(crate) use self::fleet_handle::{FleetHandle, GatewayRequest};
pub(crate) use self::live::Update;
pub(crate) use self::reloader::{ReloadRequest, Reloaded, Reloader};
pub(crate) use self::server::{serve_socket, serve_tcp};
pub(crate) use self::tools::TraceLine;
pub(crate) use self::topic::serve_topic;

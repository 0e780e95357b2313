//! The ways in: HTTP on the Unix socket and on TCP, and the command topic. Parse, call, answer.

mod agent_handle;
mod commands;
mod configuration;
mod devices;
mod diagnosis;
mod fleet_handle;
mod frames;
mod ledger;
mod live;
mod metrics;
mod overview;
mod reader;
mod records;
mod reloader;
mod report;
mod routes;
mod server;
mod streaming;
mod tools;
mod topic;

pub(crate) use self::agent_handle::{AgentHandle, NO_KAFKA};
pub(crate) use self::fleet_handle::{FleetHandle, GatewayRequest};
pub(crate) use self::live::Update;
pub(crate) use self::reloader::{ReloadRequest, Reloaded, Reloader};
pub(crate) use self::server::{serve_socket, serve_tcp};
pub(crate) use self::tools::TraceLine;
pub(crate) use self::topic::serve_topic;

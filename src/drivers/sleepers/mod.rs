//! Devices that speak first and then sleep: straight from the radio, through a network server, or
//! through an operator's cloud.

mod cloud;
mod cloud_api;
mod config;
mod decode;
mod entry;
mod http_client;
mod intake;
mod interruptions;
mod message_records;
mod mqtt;
mod mqtt_client;
mod node;
mod radio;
mod radios;
mod recent_messages;
mod replay_doubt;
pub(super) mod simulator;
mod stored_values;

use std::sync::Arc;

use metergate_core::driver_context::DriverContext;
use metergate_core::link::LinkError;
use metergate_core::protocol::Launcher;
use metergate_core::terminal::{self, Mailbox, Reach, Terminal};
use metergate_text::{Text, text};

pub(crate) use self::config::load_profile;
use self::config::{Network, SleeperDevice, SleeperLink};
pub(crate) use self::decode::payload as explain_payload;
pub(super) use self::entry::PROTOCOL;
use self::node::{DownlinkLimits, Node};

/// The link's fingerprint takes in its devices, so either all of this is running or none.
fn start(link: SleeperLink, launcher: &mut Launcher<'_>) {
    let SleeperLink { network, devices, .. } = link;
    let post = network.downlink_limits();
    let nodes = devices.into_iter().filter_map(|device| launch(device, post, launcher)).collect();
    let (context, name) = (launcher.context.clone(), launcher.name);
    let Some(part) = launcher.link_part() else { return };
    let reporter = context.link_statuses.add(name);
    match network {
        Network::Radio(radio) => {
            part.tasks.spawn(radio::run(name.into(), radio, nodes, context, reporter))
        }
        Network::Mqtt(feed) => {
            part.tasks.spawn(mqtt::run(*feed, intake::Intake::new(name, nodes, context, reporter)))
        }
        Network::Cloud(cloud) => part
            .tasks
            .spawn(cloud::run(*cloud, intake::Intake::new(name, nodes, context, reporter))),
    };
}

impl Network {
    /// `None` if nothing can be sent through it.
    fn downlink_limits(&self) -> Option<DownlinkLimits> {
        match self {
            Self::Radio(_) => Some(DownlinkLimits::LORAWAN),
            Self::Mqtt(feed) => feed.takes_downlinks.then_some(DownlinkLimits::LORAWAN),
            Self::Cloud(cloud) => cloud.takes_commands().then_some(DownlinkLimits::CLOUD),
        }
    }
}

fn launch(
    config: SleeperDevice,
    post: Option<DownlinkLimits>,
    launcher: &mut Launcher<'_>,
) -> Option<Arc<Node>> {
    let (devices, interval) = (std::iter::once(&config.device), config.interval);
    let shadow = launcher.new_shadow(&config.address, Reach::Polled, devices)?;
    let node = Arc::new(Node::new(config, post, shadow.clone(), launcher.context));
    let (queue, capabilities) = (node.queue.clone(), node.clone());
    let terminal = Arc::new(Terminal { shadow, queue, capabilities, sleeper: Some(node.clone()) });
    launcher
        .actor(terminal.clone(), async move { terminal::run_sleeper(&terminal, interval).await });
    Some(node)
}

/// A panic over one message costs that message, and not the link. False if there was one.
fn contain(work: impl FnOnce()) -> bool {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).is_ok()
}

/// Sends a downlink once the journal knows that it may have left. On `None` the mailbox has been told.
async fn send<T>(
    context: &DriverContext,
    mailbox: &Mailbox,
    id: &str,
    reference: Option<String>,
    hand_over: impl Future<Output = Result<T, LinkError>>,
) -> Option<T> {
    mailbox.leave(id, reference);
    let outcome = match context.journal.sync().await {
        Ok(()) => hand_over.await,
        Err(_) => {
            Err(LinkError::Unusable(text!("the journal cannot be written", "本地缓存无法写入")))
        }
    };
    match &outcome {
        Ok(_) => return outcome.ok(),
        Err(LinkError::Unusable(cause)) => mailbox.take_back(id, cause.clone()),
        Err(LinkError::Expired) => mailbox.take_back(id, Text::default()),
        Err(error) => mailbox.lose_track(id, Text::of(error)),
    }
    None
}

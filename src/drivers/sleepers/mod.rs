//! Devices that speak first and then sleep: straight from the radio, through a network server, or
//! through an operator's cloud.

mod cloud;
mod cloud_api;
mod digest;
mod intake;
mod interruptions;
mod memory;
mod mqtt;
mod node;
mod radio;
mod radios;
mod replay_doubt;
mod seen;

use std::sync::Arc;

use self::node::{Node, Post};
use super::Launcher;
use crate::config::{Network, SleeperDevice, SleeperLink};
use crate::link::LinkError;
use crate::site::Site;
use crate::terminal::{self, Mailbox, Reach, Terminal};

/// The link's fingerprint takes in its devices, so either all of this is running or none.
pub(super) fn start(link: SleeperLink, launcher: &mut Launcher<'_>) {
    let SleeperLink { network, devices, .. } = link;
    let post = match &network {
        Network::Radio(_) => Some(Post::LORAWAN),
        Network::Mqtt(feed) => feed.takes_downlinks.then_some(Post::LORAWAN),
        Network::Cloud(cloud) => cloud.takes_commands().then_some(Post::CLOUD),
    };
    let nodes = devices.into_iter().filter_map(|device| launch(device, post, launcher)).collect();
    let (site, name) = (launcher.site.clone(), launcher.name);
    let Some(part) = launcher.link_part() else { return };
    let notice = site.board.add(name);
    match network {
        Network::Radio(radio) => {
            part.tasks.spawn(radio::run(name.into(), radio, nodes, site, notice))
        }
        Network::Mqtt(feed) => {
            part.tasks.spawn(mqtt::run(*feed, intake::Intake::new(name, nodes, site, notice)))
        }
        Network::Cloud(cloud) => {
            part.tasks.spawn(cloud::run(*cloud, intake::Intake::new(name, nodes, site, notice)))
        }
    };
}

fn launch(
    config: SleeperDevice,
    post: Option<Post>,
    launcher: &mut Launcher<'_>,
) -> Option<Arc<Node>> {
    let (devices, interval) = (std::iter::once(&config.device), config.interval);
    let shadow = launcher.new_shadow(&config.address, Reach::Polled, devices)?;
    let node = Arc::new(Node::new(config, post, shadow.clone(), launcher.site));
    let (queue, abilities) = (node.queue.clone(), node.clone());
    let terminal = Arc::new(Terminal { shadow, queue, abilities, sleeper: Some(node.clone()) });
    launcher.actor(terminal.clone(), async move { terminal::doze(&terminal, interval).await });
    Some(node)
}

/// A panic over one message costs that message, and not the link. False if there was one.
fn contain(work: impl FnOnce()) -> bool {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).is_ok()
}

/// Sends a parcel once the journal knows that it may have left. On `None` the mailbox has been told.
async fn send<T>(
    site: &Site,
    mailbox: &Mailbox,
    id: &str,
    reference: Option<String>,
    hand_over: impl Future<Output = Result<T, LinkError>>,
) -> Option<T> {
    mailbox.leave(id, reference);
    let outcome = match site.journal.sync().await {
        Ok(()) => hand_over.await,
        Err(_) => Err(LinkError::Unusable("the journal cannot be written".to_owned())),
    };
    match &outcome {
        Ok(_) => return outcome.ok(),
        Err(LinkError::Unusable(cause)) => mailbox.take_back(id, cause),
        Err(LinkError::Expired) => mailbox.take_back(id, ""),
        Err(error) => mailbox.lose_track(id, &error.to_string()),
    }
    None
}

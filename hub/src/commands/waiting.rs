//! The commands that no gateway has answered yet, so that they cannot pile up behind one that is away.

use std::collections::HashMap;

use metergate_support::clock::unix_ms;
use metergate_telemetry::{Command, Order};

use super::task_index::Address;
use crate::refusal::Refusal;

/// Of reads, and likewise of changes, as on a gateway. Its bulk commands count as those of one device.
const MAX_WAITING: usize = 100;

/// A tenant, a gateway and a device.
type Place = (String, String, String);

#[derive(Default)]
pub(super) struct Waiting {
    /// By `cmdId`: whether it changes the device, and its expiry.
    commands: HashMap<Place, HashMap<String, (bool, i64)>>,
    /// By tenant, gateway and `cmdId`.
    devices: HashMap<Place, String>,
}

impl Waiting {
    pub(super) fn check(&self, address: &Address, command: &Command) -> Result<(), Refusal> {
        let (Some(waiting), now) =
            (self.commands.get(&place(address, &command.device_id)), unix_ms())
        else {
            return Ok(());
        };
        let is_change = is_change(command);
        let alike = waiting
            .iter()
            .filter(|(id, it)| it.0 == is_change && it.1 > now && **id != address.cmd_id)
            .count();
        if alike < MAX_WAITING { Ok(()) } else { Err(Refusal::QueueFull(alike)) }
    }

    pub(super) fn add(&mut self, address: &Address, command: &Command) {
        self.remove(address);
        if let Some(expiry) = command.expires_at.filter(|it| *it > unix_ms()) {
            self.devices.insert(place(address, &address.cmd_id), command.device_id.clone());
            let waiting = self.commands.entry(place(address, &command.device_id)).or_default();
            waiting.insert(address.cmd_id.clone(), (is_change(command), expiry));
        }
    }

    pub(super) fn remove(&mut self, address: &Address) {
        let Some(device) = self.devices.remove(&place(address, &address.cmd_id)) else { return };
        if let Some(waiting) = self.commands.get_mut(&place(address, &device)) {
            waiting.remove(&address.cmd_id);
            if waiting.is_empty() {
                self.commands.remove(&place(address, &device));
            }
        }
    }
}

fn place(address: &Address, last: &str) -> Place {
    (address.tenant.clone(), address.gateway.clone(), last.to_owned())
}

fn is_change(command: &Command) -> bool {
    Order::parse(command).is_ok_and(|it| it.action.changes_device())
}

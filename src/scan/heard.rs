//! What the running agent knows without asking: who has called, and what the archives hold.

use super::{Find, Kind};
use crate::config::{Link, Network, Protocol};
use crate::drivers::archived_meters;
use crate::site::Site;

pub(super) fn list(link: &Link, site: &Site) -> Vec<Find> {
    let kind = match &link.protocol {
        Protocol::Modbus(_) | Protocol::Dlt645(_) => Kind::Dtu,
        Protocol::Dlt376(_) => Kind::Terminal,
        Protocol::Sleepers(link) if matches!(link.network, Network::Radio(_)) => Kind::Lorawan,
        Protocol::Sleepers(_) => Kind::Sensor,
    };
    let strangers = site.strangers.list().into_iter().filter(|it| it.link == link.name);
    let mut finds: Vec<_> = strangers.map(|it| Find::new(kind, it.address)).collect();
    let Protocol::Dlt376(dlt376) = &link.protocol else { return finds };
    for terminal in &dlt376.terminals {
        for (pn, meter_id) in archived_meters(site, &link.name, terminal.address) {
            let configured = terminal.meters.iter().find(|meter| meter.pn == pn);
            finds.push(Find {
                pn: Some(pn),
                meter_id: Some(meter_id),
                device_id: configured.map(|meter| meter.device.id().to_owned()),
                ..Find::new(Kind::Meter, terminal.address)
            });
        }
    }
    finds
}

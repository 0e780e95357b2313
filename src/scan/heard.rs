//! What only the running agent can tell: who has called, and what the concentrators' archives hold.

use std::time::Duration;

use futures_util::future::join_all;

use super::{Find, Kind, Scan, ScanEvent};
use crate::agent::Overview;
use crate::config::{Dlt376Link, Link, Network, Protocol};
use crate::drivers::archived_meters;

/// With more terminals than this, their archives are shown as they were last read.
const MAX_SURVEYED: usize = 20;
const SURVEY_PATIENCE: Duration = Duration::from_mins(2);

impl Scan {
    pub(super) async fn heard(&self, link: &Link, agent: &Overview) -> anyhow::Result<()> {
        let kind = match &link.protocol {
            Protocol::Modbus(_) | Protocol::Dlt645(_) => Kind::Dtu,
            Protocol::Dlt376(_) => Kind::Terminal,
            Protocol::Sleepers(link) if matches!(link.network, Network::Radio(_)) => Kind::Lorawan,
            Protocol::Sleepers(_) => Kind::Sensor,
        };
        for stranger in agent.context.unknown_terminals.list() {
            if stranger.link == link.name {
                self.tell(ScanEvent::Found(Find::new(kind, stranger.address))).await?;
            }
        }
        match &link.protocol {
            Protocol::Dlt376(link) => self.archives(link, agent).await,
            _ => Ok(()),
        }
    }

    async fn archives(&self, link: &Dlt376Link, agent: &Overview) -> anyhow::Result<()> {
        let mut terminals = Vec::from_iter(&link.terminals);
        let named = &self.request.addresses;
        terminals.retain(|it| named.is_empty() || named.contains(&it.address.to_string()));
        if terminals.len() <= MAX_SURVEYED {
            let surveys = Vec::from_iter(terminals.iter().filter_map(|it| {
                let running = it
                    .devices()
                    .find_map(|device| agent.command_service.target(device.id()).ok())?;
                running.terminal.capabilities.survey()
            }));
            let _ = tokio::time::timeout(SURVEY_PATIENCE, join_all(surveys)).await;
        }
        for terminal in terminals {
            for (pn, meter_id) in
                archived_meters(&agent.context, &self.request.link, terminal.address)
            {
                let configured = terminal.meters.iter().find(|meter| meter.pn == pn);
                let find = Find {
                    pn: Some(pn),
                    meter_id: Some(meter_id),
                    device_id: configured.map(|meter| meter.device.id().to_owned()),
                    ..Find::new(Kind::Meter, terminal.address)
                };
                self.tell(ScanEvent::Found(find)).await?;
            }
        }
        Ok(())
    }
}

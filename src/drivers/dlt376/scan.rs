//! The meters in the concentrators' archives, which only the running agent can tell.

use std::time::Duration;

use futures_util::future::join_all;
use metergate_core::protocol::scan::{Find, Scan, ScanEvent, Stanza};
use metergate_text::Language;

use super::archive::archived_meters;
use super::config::Dlt376Link;

/// With more terminals than this, their archives are shown as they were last read.
const MAX_SURVEYED: usize = 20;
const SURVEY_PATIENCE: Duration = Duration::from_mins(2);

pub(super) async fn scan(scan: &Scan, link: &Dlt376Link) -> anyhow::Result<()> {
    let Some(agent) = scan.agent.as_ref().filter(|_| scan.request.examine.is_empty()) else {
        return Ok(());
    };
    let mut terminals = Vec::from_iter(&link.terminals);
    let named = &scan.request.addresses;
    terminals.retain(|it| named.is_empty() || named.contains(&it.address.to_string()));
    if terminals.len() <= MAX_SURVEYED {
        let surveys = Vec::from_iter(terminals.iter().filter_map(|it| {
            let running =
                it.devices().find_map(|device| agent.command_service.target(device.id()).ok())?;
            running.terminal.capabilities.survey()
        }));
        let _ = tokio::time::timeout(SURVEY_PATIENCE, join_all(surveys)).await;
    }
    for terminal in terminals {
        for (pn, meter_id) in archived_meters(&agent.context, &scan.request.link, terminal.address)
        {
            let configured = terminal.meters.iter().find(|meter| meter.pn == pn);
            let find = Find {
                pn: Some(pn),
                meter_id: Some(meter_id),
                device_id: configured.map(|meter| meter.device.id().to_owned()),
                ..Find::new("meter", terminal.address)
            };
            scan.tell(ScanEvent::Found(find)).await?;
        }
    }
    Ok(())
}

pub(super) fn stanza(find: &Find, _: &str, _: Language) -> Stanza {
    match find.pn {
        Some(pn) => Stanza::device(format!("pn = {pn}\n")),
        None => Stanza { section: "terminals", ..Stanza::device("") },
    }
}

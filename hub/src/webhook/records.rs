//! The webhook's group: alarms, and commands that have ended `unknown`.

use crate::store::json as json_of;
use metergate_telemetry::is_id;
use std::sync::Arc;

use hashlink::LruCache;
use metergate_support::clock::unix_ms;
use rdkafka::Message;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{CALL, Caller, Notice, id_of};
use crate::config::Webhook;
use crate::kafka::{Group, Offsets, Role, Watch};
use crate::message::{Content, Message as Parsed, parse};
use crate::parts::Parts;
use crate::record::{Event, Head};

const MAX_DETAIL_BYTES: usize = 16 << 10;
const COMMAND_UNKNOWN: &str = "command_unknown";
/// To spare the receiver most repeats.
const REMEMBERED_IDS: usize = 10_000;

/// Of a result, or of the detail of a `command` event.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Ending {
    cmd_id: String,
    state: String,
    #[serde(default)]
    tenant_id: String,
    #[serde(default)]
    gateway_id: String,
    device_id: Option<String>,
}

pub(crate) fn tell_of_records(
    parts: &Parts,
    config: &Webhook,
    watch: Arc<Watch>,
) -> anyhow::Result<()> {
    let (stop, kafka) = (&parts.stop, &parts.config.kafka);
    stop.retry("reach Kafka", || {
        let offsets = Offsets::new(kafka, Role::Webhook)?;
        // A new webhook is not told of the past.
        if offsets.reaches()?.values().any(|it| it.has_committed) {
            Ok(())
        } else {
            offsets.begin_at_the_ends()
        }
    })?;
    let (mut group, caller) =
        (Group::join(kafka, Role::Webhook, (0, 1), watch)?, Caller::new(config));
    let mut told = LruCache::new(REMEMBERED_IDS);
    loop {
        for message in group.next_batch(stop)? {
            let Ok(json) = str::from_utf8(message.payload().unwrap_or_default()) else { continue };
            let mut tell = |notice: Notice<'_, &RawValue>| match told.insert(notice.id.clone(), ())
            {
                None => {
                    // One that the receiver could never take would hold up every tenant's.
                    let detail = Some(notice.detail)
                        .filter(|it| it.get().len() <= MAX_DETAIL_BYTES)
                        .unwrap_or(RawValue::NULL);
                    let body = json_of(&Notice { id: notice.id.clone(), detail, ..notice });
                    stop.retry(CALL, || caller.call(&notice.id, notice.kind, &body))
                }
                Some(()) => Ok(()),
            };
            if kafka.result_topic.as_ref().is_some_and(|it| it.covers(message.topic())) {
                if let Some((it, detail)) =
                    unknown_ending(json).zip(serde_json::from_str(json).ok())
                    && stop
                        .retry("ask the catalog", || {
                            parts.normaliser.gateway(message.topic(), &it.tenant_id, &it.gateway_id)
                        })?
                        .is_ok()
                {
                    let (id, tenant_id, gateway_id) = (
                        id_of(&(&it.tenant_id, &it.gateway_id, &it.cmd_id)),
                        &it.tenant_id,
                        &it.gateway_id,
                    );
                    tell(Notice {
                        id,
                        kind: COMMAND_UNKNOWN,
                        ts: unix_ms(),
                        tenant_id,
                        gateway_id,
                        device_id: it.device_id.as_deref(),
                        detail,
                    })?;
                }
            } else if (json.contains("\"alarm") || json.contains("\"unknown\""))
                && let Ok(Parsed::Record(head, Content::Event(event))) = parse(json.as_bytes(), parts.config.limits)
// An alarm matters even if its time or its device keeps it out of the store.
&& stop.retry("ask the catalog", || parts.normaliser.gateway(message.topic(), &head.tenant_id, &head.gateway_id))?.is_ok()
            {
                of_event(&head, &event).map(&mut tell).transpose()?;
            }
        }
        group.has_rebalanced();
        group.commit();
    }
}

fn unknown_ending(json: &str) -> Option<Ending> {
    serde_json::from_str(json)
        .ok()
        .filter(|it: &Ending| it.state == "unknown" && it.device_id.as_deref().is_none_or(is_id))
}

fn of_event<'a>(head: &'a Head, event: &'a Event) -> Option<Notice<'a, &'a RawValue>> {
    let (tenant_id, gateway_id) = (&*head.tenant_id, &*head.gateway_id);
    let (kind, id) = match &*event.event {
        kind @ ("alarm" | "alarm_cleared") => {
            (kind, id_of(&(tenant_id, gateway_id, &head.run_id, head.seq)))
        }
        // The same as of its result, if it has one.
        "command" => (
            COMMAND_UNKNOWN,
            id_of(&(tenant_id, gateway_id, unknown_ending(event.detail())?.cmd_id)),
        ),
        _ => return None,
    };
    let detail = event.detail.as_deref().unwrap_or(RawValue::NULL);
    Some(Notice {
        id,
        kind,
        ts: head.source_ts,
        tenant_id,
        gateway_id,
        device_id: Some(&head.device_id),
        detail,
    })
}

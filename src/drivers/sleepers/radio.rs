//! The class A server behind a packet forwarder. A frame's counters are committed with its reading,
//! and only then does its reply leave.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;
use metergate_core::driver_context::DriverContext;
use metergate_core::link::{LinkReporter, Sighting};
use metergate_core::terminal::Stage;
use metergate_journal::{NoteChange, Space};
use metergate_lorawan::{
    Accepted, Credentials, Delivery, DevAddr, Downlink, Eui, Event, Frame, Gatherer, LeftOut,
    MAX_DATAGRAM_BYTES, Plan, Reception, Refusal, State, Uplink,
};
use metergate_networks as networks;
use metergate_support::clock::Moment;
use metergate_text::{Text, text};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::config::{Radio, RadioKeys};
use super::message_records::{MessageRecords, undecoded};
use super::node::Node;
use super::radios::{Outgoing, Radios};
use super::replay_doubt::ReplayDoubt;

/// By DevEUI, so that a device keeps its session under another name.
const SPACE: Space = "lorawan.session";

/// After the first try of a frame.
const LAST_RETRANSMISSION: std::time::Duration = std::time::Duration::from_mins(5);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Session {
    state: State,
    factory_resets: u16,
    /// The latest loss of state that it has heeded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    state_loss: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    doubt: Option<ReplayDoubt>,
    /// Only with `allow_counter_reset`, where every report may be frame 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    last_report: Option<Moment>,
}

struct Server {
    link: String,
    plan: Plan,
    context: DriverContext,
    reporter: Arc<LinkReporter>,
    by_eui: HashMap<Eui, Arc<Node>>,
    by_address: HashMap<DevAddr, Vec<Arc<Node>>>,
}

pub(super) async fn run(
    link: String,
    radio: Radio,
    nodes: Vec<Arc<Node>>,
    context: DriverContext,
    reporter: Arc<LinkReporter>,
) {
    let mut radios = Radios::bind(radio.listener, reporter.clone(), context.taps.of(&link)).await;
    let (by_eui, by_address) = Default::default();
    let mut server = Server { link, plan: radio.plan, context, reporter, by_eui, by_address };
    for (node, keys) in nodes.iter().filter_map(|it| Some((it, it.config.keys.as_ref()?))) {
        server.by_eui.insert(keys.device.dev_eui, node.clone());
        server.by_address.entry(keys.device.dev_addr()).or_default().push(node.clone());
    }
    let (mut gatherer, mut committing) = (Gatherer::default(), FuturesOrdered::new());
    let mut buffer = vec![0; MAX_DATAGRAM_BYTES];
    loop {
        let due = gatherer.deadline();
        tokio::select! {
            biased;
            Some((is_committed, outgoing)) = committing.next() => match is_committed {
                true => radios.transmit(outgoing, text!("the journal's commit took too long", "本地缓存提交耗时过长")),
                false => radios.give_up(outgoing, text!("the journal cannot be written", "本地缓存无法写入")),
            },
            () = tokio::time::sleep_until(due.unwrap_or_else(Instant::now).into()), if due.is_some() => {
                let has_room = server.context.journal.room_soon().await.is_ok();
                let Some(reception) = gatherer.pop(Instant::now()) else { continue };
                let mut outgoing = None;
                if !has_room || !super::contain(|| outgoing = server.take(&reception)) {
                    server.reporter.count("dropped");
                }
                if let Some(outgoing) = outgoing {
                    let committed = server.context.journal.sync();
                    committing.push_back(async { (committed.await.is_ok(), outgoing) });
                }
            }
            packets = radios.receive(&mut buffer) => {
                for packet in packets {
                    radios.tap.show(Sighting::Received, packet.radio, &packet.frame);
                    let can_reply = radios.can_reply(packet.radio);
                    server.reporter.add("dropped", (!gatherer.push(packet, can_reply, Instant::now())).into());
                }
            }
        }
    }
}

impl Server {
    fn take(&self, reception: &Reception) -> Option<Outgoing> {
        let frame = Frame::decode(&reception.packet.frame);
        let named = match &frame {
            Ok(Frame::JoinRequest(request)) => {
                self.by_eui.get(&request.dev_eui).map(std::slice::from_ref)
            }
            Ok(Frame::Data(frame)) => self.by_address.get(&frame.dev_addr).map(Vec::as_slice),
            _ => None,
        };
        if let (None, Ok(Frame::JoinRequest(request))) = (named, &frame) {
            self.context.unknown_terminals.saw(&self.link, request.dev_eui.to_string(), None);
        }
        let now = self.context.clock.now();
        let heard_at = now.synced.then(|| now.unix_ms - reception.at.elapsed().as_millis() as i64);
        let mut refused = None;
        for (node, keys) in
            named.into_iter().flatten().filter_map(|it| Some((it, it.config.keys.as_ref()?)))
        {
            // Taking an unreadable session for a new one would let a replay in.
            let session = self.context.journal.try_note::<Session>(SPACE, &keys.session_name);
            let (Ok(session), Ok(loss)) = (session, self.context.journal.state_loss()) else {
                self.reporter.count("dropped");
                return None;
            };
            let (has_session, mut session) = (session.is_some(), session.unwrap_or_default());
            let before = session.clone();
            if let Some(loss) = loss.filter(|loss| session.state_loss.as_ref() != Some(&loss.id)) {
                session.doubt =
                    ReplayDoubt::after(&loss, has_session, &self.context.clock.moment());
                session.state_loss = Some(loss.id);
            }
            if std::mem::replace(&mut session.factory_resets, keys.factory_resets)
                != keys.factory_resets
            {
                session.state.forget_nonces();
            }
            let age =
                session.last_report.as_ref().map(|it| it.least_age(&self.context.clock.moment()));
            if age.is_some_and(|age| age > LAST_RETRANSMISSION.min(node.config.interval / 2)) {
                session.state.end_retransmissions();
            }
            match keys.device.receive(&session.state, &self.plan, reception, heard_at) {
                Ok(accepted) => {
                    return self.answer((node, keys), [before, session], accepted, reception);
                }
                Err(Refusal::NotOurs) => {}
                Err(Refusal::Forged) if refused.is_some() => {}
                Err(refusal) => refused = Some((node, refusal)),
            }
        }
        self.reporter.count(match refused {
            None => "neighbours",
            Some((_, Refusal::Forged)) => "forged",
            Some(_) => "replays",
        });
        if let Some((node, refusal)) = refused {
            self.reporter.show(text!(
                "a frame for {id} was refused: {refusal}",
                "{id} 的一帧被拒收：{refusal}",
                id = node.id()
            ));
        }
        None
    }

    fn answer(
        &self,
        (node, keys): (&Arc<Node>, &RadioKeys),
        [before, mut session]: [Session; 2],
        accepted: Accepted,
        reception: &Reception,
    ) -> Option<Outgoing> {
        let (mailbox, mut records) = (&node.mailbox, MessageRecords::new(node, &[]));
        let (interval, now) = (node.config.interval, self.context.clock.moment());
        session.doubt.take_if(|doubt| doubt.is_ended_by(&accepted.event, interval, now));
        if matches!(accepted.event, Event::Uplink(_)) {
            let may_reset = matches!(
                keys.device.credentials,
                Credentials::Abp { allow_counter_reset: true, .. }
            );
            session.last_report = may_reset.then(|| self.context.clock.moment());
        }
        match &accepted.event {
            Event::Uplink(uplink) if session.doubt.is_some() => {
                self.reporter.count("replays");
                let reason = text!(
                    "the journal was restored or salvaged, so this may be an old frame",
                    "本地缓存曾被恢复或修复，此帧可能是旧帧"
                );
                records.event("undecoded", &undecoded(reason, uplink.port, &uplink.payload));
            }
            Event::Uplink(uplink) => {
                node.shadow.heard();
                self.reporter.count("messages");
                let problem = (!accepted.can_reply()).then(|| Text::of(LeftOut::NoWindow));
                node.shadow.set_problem(0, 0, problem);
                record((node, keys), uplink.clone(), reception, &mut records);
            }
            Event::Join => self.reporter.count("joins"),
            Event::Retransmission => self.reporter.count("duplicates"),
        }
        let attempt = mailbox.peek().filter(|_| session.doubt.is_none());
        let step = accepted.finish(attempt.as_ref().map(|attempt| Downlink {
            id: &attempt.id,
            port: attempt.letter.port.unwrap_or_default(),
            payload: &attempt.letter.payload,
            is_confirmed: attempt.letter.is_confirmed,
            has_more: node.queue.waiting_for(0) > 0,
        }));
        let attempt = attempt
            .filter(|_| !matches!(step.left_out, Some(LeftOut::NotAnUplink | LeftOut::NoWindow)));
        if let Some(attempt) = &attempt {
            let (stage, detail) = step
                .left_out
                .map_or((Stage::OnAir, Text::default()), |why| (Stage::Refused, Text::of(why)));
            mailbox.leave(&attempt.id, None);
            mailbox.advance(&attempt.id, stage, detail);
        }
        session.state = step.state;
        if session != before {
            records.batch.changes.push(NoteChange::json(SPACE, &keys.session_name, &session));
            records.commit();
            // It will not be sent again, so it does not wait for the next group commit.
            drop(self.context.journal.sync());
        }
        let attempt = attempt.filter(|_| step.left_out.is_none()).map(|it| (node.clone(), it));
        Some(Outgoing { reply: step.reply?, attempt })
    }
}

fn record(
    (node, keys): (&Node, &RadioKeys),
    uplink: Uplink,
    reception: &Reception,
    records: &mut MessageRecords<'_>,
) {
    if let Some(receipt) = &uplink.receipt {
        let (stage, detail) = match receipt.delivery {
            Delivery::Acknowledged => (Stage::Received, Text::default()),
            Delivery::Missed => (
                Stage::Unconfirmed,
                text!("its next uplink had no ACK", "设备的下一次上行未带 ACK"),
            ),
            Delivery::Unknown => (
                Stage::Unconfirmed,
                text!("its next uplink was not heard", "未收到设备的下一次上行"),
            ),
        };
        node.mailbox.advance(&receipt.id, stage, detail);
    }
    if uplink.starts_session && matches!(keys.device.credentials, Credentials::Otaa { .. }) {
        let detail = json!({ "devAddr": keys.device.dev_addr().to_string() });
        records.event("joined", &detail);
    }
    if uplink.missed > 0 {
        records.event("uplinks_missing", &json!({ "count": uplink.missed }));
    }
    let (port, rssi, snr) = (uplink.port, reception.packet.rssi, reception.packet.snr);
    let payload = port.map(|_| uplink.payload);
    records.uplink(networks::Uplink { port, payload, rssi, snr, ..Default::default() }, None);
}

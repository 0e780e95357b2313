//! Commands for a Modbus device. An item is one point, or those whose names belong to it.

use metergate_core::link::SendPermit;
use metergate_core::terminal::{
    Capabilities, Contact, Fault, InvalidStep, Outcome, PointValue, PointValues,
};
use metergate_journal::Entry;
use metergate_modbus::{Write, WriteError};
use metergate_support::clock::Clock;
use metergate_telemetry::points::item_of;
use metergate_telemetry::{Body, Change, Value};
use metergate_text::Text;

use super::client::{Client, Failure};
use super::config::{ModbusDevice, ModbusUnit};
use super::points::NamedPoint;
use super::sweep::Sweep;
use crate::drivers::relay;

impl Capabilities for ModbusUnit {
    fn usual_items(&self, device: usize) -> Vec<String> {
        let device = &self.devices[device];
        let mut items: Vec<String> = Vec::new();
        for point in device.points.iter() {
            let item = item_of(&point.name).filter(|item| named(device, item).is_none());
            if !item.is_some_and(|item| items.iter().any(|listed| listed == item)) {
                items.push(item.unwrap_or(&point.name).to_owned());
            }
        }
        items
    }

    fn items(&self, device: usize) -> Vec<String> {
        let mut items = self.usual_items(device);
        items.extend(self.devices[device].relay.as_ref().map(|_| relay::ITEM.to_owned()));
        items
    }

    fn writable(&self, device: usize) -> Vec<String> {
        let points = self.devices[device].points.iter();
        points.filter(|it| it.writable).map(|it| it.name.clone()).collect()
    }

    fn unit(&self, device: usize, point: &str) -> Option<String> {
        named(&self.devices[device], point)?.unit.clone()
    }

    fn validate(&self, device: usize, change: &Change) -> Result<(), InvalidStep> {
        match (change, &self.devices[device].relay) {
            (Change::Relay(order), Some(relay)) => relay.writes(*order).map(drop),
            _ => prepare(&self.devices[device], change).map(drop),
        }
    }

    fn preview(&self, device: usize, change: &Change) -> Vec<Text> {
        match (change, &self.devices[device].relay) {
            (Change::Relay(order), Some(relay)) => relay.preview(*order),
            _ => Vec::new(),
        }
    }
}

pub(super) async fn read(
    device: &ModbusDevice,
    item: &str,
    client: &mut Client,
    clock: Clock,
) -> Outcome {
    if let Some(relay) = device.relay.as_ref().filter(|_| item == relay::ITEM) {
        return unrecorded(relay.state(client).await, client);
    }
    let points: Vec<&NamedPoint> = match named(device, item) {
        Some(point) => vec![point],
        None => device.points.iter().filter(|point| item_of(&point.name) == Some(item)).collect(),
    };
    if points.is_empty() {
        return Fault::Unsupported.into();
    }
    let swept = Sweep::new(points.iter().copied(), device.limits).run(client, clock).await;
    let heard = swept.contact == Contact::Answered;
    let Some((stamp, reading)) = swept.reading else {
        return Outcome { heard, ..swept.failure.map_or(Fault::NoData, Fault::from).into() };
    };
    let points = points.into_iter().zip(reading.values.clone()).map(finding).collect();
    Outcome {
        result: Ok(PointValues { points, ..PointValues::default() }),
        entries: vec![Entry::new(
            device.device.origin.clone(),
            stamp,
            None,
            &Body::Reading(reading),
        )],
        heard,
    }
}

pub(super) async fn change(
    device: &ModbusDevice,
    change: &Change,
    permit: SendPermit,
    client: &mut Client,
) -> Outcome {
    if let (Change::Relay(order), Some(relay)) = (change, &device.relay) {
        return unrecorded(relay.switch(*order, client, permit).await, client);
    }
    let Ok((point, write, held)) = prepare(device, change) else {
        return Fault::Unsupported.into();
    };
    let written = client.write(point.point.register, &write, permit).await;
    let held =
        PointValue { unit: point.own_point_and_unit().1.clone(), ..finding((point, Some(held))) };
    let point_values = PointValues { points: vec![held], ..PointValues::default() };
    unrecorded(written.map(|_| point_values).map_err(Fault::from), client)
}

fn unrecorded(result: Result<PointValues, Fault>, client: &Client) -> Outcome {
    Outcome { result, entries: Vec::new(), heard: client.answered_last() }
}

fn prepare<'a>(
    device: &'a ModbusDevice,
    change: &Change,
) -> Result<(&'a NamedPoint, Write, Value), InvalidStep> {
    let Change::Write(name, value) = change else { return Err(InvalidStep::Unsupported) };
    let point = named(device, name).ok_or(InvalidStep::UnknownPoint)?;
    if !point.writable {
        return Err(InvalidStep::NotWritable);
    }
    let (write, held) =
        point.own_point_and_unit().0.encode(value).map_err(|error| match error {
            WriteError::NotANumber => InvalidStep::NotANumber,
            WriteError::NotABool => InvalidStep::NotABool,
            WriteError::OutOfRange(range) => InvalidStep::OutOfRange(range),
            WriteError::BadText(max_bytes) => InvalidStep::BadText { max_bytes },
        })?;
    Ok((point, write, held))
}

fn named<'a>(device: &'a ModbusDevice, name: &str) -> Option<&'a NamedPoint> {
    device.points.iter().find(|point| point.name == name)
}

fn finding((point, value): (&NamedPoint, Option<Value>)) -> PointValue {
    PointValue { name: point.name.clone(), value, unit: point.unit.clone() }
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        let text = Text::of(&failure);
        match failure {
            // "Accepted, and still being worked on."
            Failure::Exception(tokio_modbus::ExceptionCode::Acknowledge) => Self::BadReply(text),
            Failure::Exception(_) => Self::Denied(text),
            Failure::Timeout(timeout) => Self::Timeout(timeout),
            Failure::Ignored(timeout, key) => Self::Ignored(timeout, key),
            Failure::Unanswered(_) => Self::BadReply(text),
            Failure::Broken(_) => Self::LinkLost(text),
            Failure::Unsent(_) => Self::LinkDown(text),
            Failure::Expired => Self::Expired,
        }
    }
}

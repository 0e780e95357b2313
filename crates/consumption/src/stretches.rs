//! Cuts a device's past into stretches of one meter at one ratio.

use metergate_telemetry::Number;

use crate::corrections::{Settled, settle};
use crate::device::same_ratios;
use crate::{Device, Meter, STAND_IN_LIMIT_MS, Sample};

/// One meter's time at the device. Its register goes on through a change of transformer.
pub(crate) struct Service<'a> {
    pub(crate) stretches: Vec<Stretch<'a>>,
    pub(crate) samples: Vec<Settled>,
}

/// Where two do not meet, it is not known when the change between them was made.
pub(crate) struct Stretch<'a> {
    pub(crate) from_ts: i64,
    pub(crate) to_ts: i64,
    pub(crate) meter_id: Option<String>,
    pub(crate) ratios: [Option<Number>; 2],
    pub(crate) entry: Option<&'a Meter>,
}

pub(crate) fn services(device: &Device, samples: Vec<Sample>) -> Vec<Service<'_>> {
    if device.meters.is_empty() { as_sampled(samples) } else { as_dated(device, samples) }
}

fn as_dated(device: &Device, mut samples: Vec<Sample>) -> Vec<Service<'_>> {
    let mut services = Vec::<Service<'_>>::new();
    for (index, meter) in device.meters.iter().enumerate() {
        let stretch = Stretch {
            from_ts: meter.from_ts,
            to_ts: device.meters.get(index + 1).map_or(i64::MAX, |next| next.from_ts),
            meter_id: meter.number.clone(),
            ratios: [meter.ct, meter.pt],
            entry: Some(meter),
        };
        match services.last_mut().filter(|_| meter.is_same_meter_as(&device.meters[index - 1])) {
            Some(service) => service.stretches.push(stretch),
            None => services.push(Service { stretches: vec![stretch], samples: Vec::new() }),
        }
    }
    samples.retain(|sample| !is_a_later_meters(device, sample));
    for service in &mut services {
        let (first, last) =
            (&service.stretches[0], &service.stretches[service.stretches.len() - 1]);
        // A freeze at the very time of a swap is the old meter's only if it says so.
        let is_its = |sample: &mut Sample| {
            let is_named = sample.meter_id.is_some() && sample.meter_id == first.meter_id;
            (first.from_ts..last.to_ts).contains(&sample.at())
                || (sample.at() == last.to_ts && is_named)
        };
        let own = samples.extract_if(.., is_its).collect();
        service.samples = settle(own);
        service.samples.iter_mut().for_each(|it| it.sample.is_assumed = false);
    }
    services
}

/// A new meter brings the freezes that it made elsewhere.
fn is_a_later_meters(device: &Device, sample: &Sample) -> bool {
    let (at, id) = (sample.at(), &sample.meter_id);
    let is_another = id.is_some() && device.meter_at(at).is_some_and(|it| it.number != *id);
    let is_listed_later = || device.meters.iter().any(|it| it.from_ts > at && it.number == *id);
    is_another && (is_listed_later() || (sample.is_assumed && device.is_replaced_after(at)))
}

fn as_sampled<'a>(samples: Vec<Sample>) -> Vec<Service<'a>> {
    let stretch = |from_ts, meter_id, ratios| Stretch {
        from_ts,
        to_ts: i64::MAX,
        meter_id,
        ratios,
        entry: None,
    };
    let settled = settle(samples);
    let first = stretch(i64::MIN, None, settled.first().map_or([None; 2], |it| it.sample.ratios));
    let (mut done, mut service) =
        (Vec::new(), Service { stretches: vec![first], samples: Vec::new() });
    for it in settled {
        let (sample, last_at) =
            (&it.sample, service.samples.last().map_or(i64::MIN, |it| it.sample.at()));
        let current = service.stretches.last_mut().expect("a service has a stretch");
        let meter_id = sample.meter_id.clone().or(current.meter_id.clone());
        let is_new_meter = current.meter_id.is_some() && current.meter_id != meter_id;
        if is_new_meter && sample.is_assumed {
            continue;
        }
        if is_new_meter {
            current.to_ts = last_at;
            let stretches = vec![stretch(sample.at(), meter_id, sample.ratios)];
            done.push(std::mem::replace(&mut service, Service { stretches, samples: Vec::new() }));
        } else if same_ratios(current.ratios, sample.ratios) {
            current.meter_id = meter_id;
        } else {
            let is_watched = sample.at() - last_at <= STAND_IN_LIMIT_MS + 60_000;
            current.to_ts = if is_watched { sample.at() } else { last_at };
            service.stretches.push(stretch(sample.at(), meter_id, sample.ratios));
        }
        service.samples.push(it);
    }
    done.push(service);
    done
}

mod ctwing;
mod onenet;
mod plain;
mod servers;
mod vectors;

use crate::{Event, Kind, Progress, Request, Uplink};

fn uplink(event: &Event) -> &Uplink {
    let Kind::Uplink(uplink) = &event.kind else { panic!("{event:?}") };
    uplink
}

fn values(event: &Event) -> String {
    serde_json::to_string(&uplink(event).values).unwrap()
}

fn news(event: &Event) -> (String, Progress) {
    let Kind::Downlink { ids, progress, .. } = &event.kind else { panic!("{event:?}") };
    (ids.join(" "), *progress)
}

fn header<'a>(request: &'a Request, name: &str) -> &'a str {
    &request.headers.iter().find(|(own, _)| *own == name).unwrap().1
}

fn beijing(time: jiff::civil::DateTime) -> Option<i64> {
    Some(jiff::tz::offset(8).to_timestamp(time).ok()?.as_millisecond())
}

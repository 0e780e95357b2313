//! Compares the topic with what the journal committed.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::time::{Duration, Instant};

use anyhow::ensure;
use rdkafka::consumer::Consumer;
use rdkafka::{Message, Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};

use super::TOPIC;
use super::broker::Broker;

#[derive(Debug, PartialEq, Eq, Serialize)]
pub(super) struct Tally {
    journaled: u64,
    delivered: u64,
    duplicated: u64,
    pub(super) missing: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Identity {
    gateway_id: String,
    seq: u64,
}

/// Reads the topic from `start_offsets` to its present end.
pub(super) fn count(
    broker: &Broker,
    start_offsets: &[(i32, i64)],
    gateway_id: &str,
    journaled: u64,
    deadline: Instant,
) -> anyhow::Result<Tally> {
    let mut unread: HashMap<i32, i64> = broker.end_offsets(deadline)?.into_iter().collect();
    let mut assignment = TopicPartitionList::new();
    for &(partition, start) in start_offsets {
        assignment.add_partition_offset(TOPIC, partition, Offset::Offset(start))?;
        unread.retain(|known, end| *known != partition || *end > start);
    }
    let consumer = broker.consumer()?;
    consumer.assign(&assignment)?;
    let mut values = Vec::new();
    while !unread.is_empty() && Instant::now() < deadline {
        if let Some(Ok(message)) = consumer.poll(Duration::from_millis(100)) {
            values.extend(message.payload().map(<[u8]>::to_vec));
            unread.retain(|partition, end| {
                *partition != message.partition() || *end > message.offset() + 1
            });
        }
    }
    Tally::of(values, gateway_id, journaled)
}

impl Tally {
    fn of(values: Vec<Vec<u8>>, gateway_id: &str, journaled: u64) -> anyhow::Result<Self> {
        let (mut seen, mut duplicated) = (BTreeMap::new(), 0);
        for value in values {
            let Ok(Identity { gateway_id: sender, seq }) = serde_json::from_slice(&value) else {
                continue;
            };
            if sender == gateway_id
                && let Some(earlier) = seen.insert(seq, value)
            {
                ensure!(earlier == seen[&seq], "seq {seq} arrived with two different values");
                duplicated += 1;
            }
        }
        let delivered = seen.range(1..=journaled).count() as u64;
        Ok(Self { journaled, delivered, duplicated, missing: journaled - delivered })
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { journaled, delivered, duplicated, missing } = self;
        write!(
            formatter,
            "journaled   {journaled}\ndelivered   {delivered}\nduplicated  {duplicated}\nmissing     {missing}"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tally(messages: &[(&str, u64, u64)]) -> anyhow::Result<Tally> {
        let value = |(id, seq, value): &(&str, u64, u64)| {
            format!(r#"{{"gatewayId":"{id}","seq":{seq},"v":{value}}}"#).into_bytes()
        };
        Tally::of(messages.iter().map(value).collect(), "ours", 3)
    }

    #[test]
    fn losses_duplicates_and_conflicts_are_all_noticed() {
        let counted =
            tally(&[("ours", 1, 0), ("other", 2, 0), ("ours", 3, 0), ("ours", 3, 0)]).unwrap();
        assert_eq!(counted, Tally { journaled: 3, delivered: 2, duplicated: 1, missing: 1 });
        assert!(tally(&[("ours", 1, 0), ("ours", 1, 9)]).is_err());
    }
}

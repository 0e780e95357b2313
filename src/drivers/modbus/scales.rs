//! Values whose scale is in another register, which the device may change at any moment.
//!
//! A value counts if one reply holds both, or if the scale is the same before and after it.

use std::collections::{BTreeMap, BTreeSet};

use metergate_modbus::{Block, Decoded, Kind, Point, Register};
use metergate_text::{Text, text};

use super::client::Client;

/// The replies of one poll, in their order.
#[derive(Default)]
pub(super) struct Replies(Vec<(Block, Vec<u16>)>);

/// Adds each scale register as a point, so that it is planned, split and parked like any other.
pub(super) fn add_registers(points: &mut Vec<Point>) {
    let registers = BTreeSet::from_iter(points.iter().filter_map(|it| it.scale_register));
    points.extend(registers.into_iter().map(|it| Point::new(it, Kind::Signed { words: 1 })));
}

impl Replies {
    pub(super) fn add(&mut self, block: &Block, words: Vec<u16>) {
        self.0.push((block.clone(), words));
    }

    pub(super) fn has(&self, block: &Block) -> bool {
        self.0.iter().any(|(answered, _)| answered == block)
    }

    pub(super) fn words_of(&self, point: &Point) -> Option<&[u16]> {
        self.0.iter().find_map(|(block, words)| block.words_of(point, words))
    }

    /// Hands over what each point that was read holds, with its index.
    pub(super) async fn decode(
        &self,
        points: &[Point],
        client: &mut Client,
        mut take: impl FnMut(usize, Decoded),
    ) {
        let mut apart = Vec::new();
        for (at, (block, words)) in self.0.iter().enumerate() {
            for &index in &block.members {
                let point = &points[index];
                let Some(own) = block.words_of(point, words) else { continue };
                let Some(scale) = point.scale_point() else {
                    take(index, point.read(own, None));
                    continue;
                };
                if let Some(power) = block.words_of(&scale, words) {
                    take(index, point.read(own, Some(power)));
                } else if let Some(scale_at) = self.holding(&scale) {
                    apart.push(Apart { index, at, scale, scale_at });
                }
            }
        }
        let early = apart.iter().filter(|it| it.at < it.scale_at).map(|it| it.at);
        let later_values = self.read_again(early.collect(), client).await;
        let later_scales =
            self.read_again(apart.iter().map(|it| it.scale_at).collect(), client).await;
        for Apart { index, at, scale, scale_at } in apart {
            let (point, (block, words)) = (&points[index], &self.0[at]);
            let words = if at < scale_at { later_values.get(&at) } else { Some(words) };
            let own = words.and_then(|words| block.words_of(point, words));
            let (block, words) = &self.0[scale_at];
            let before = block.words_of(&scale, words);
            let after = later_scales.get(&scale_at).and_then(|words| block.words_of(&scale, words));
            let decoded = match own {
                Some(own) if before == after => point.read(own, before),
                _ => Err(unsteady(scale.register)),
            };
            take(index, decoded);
        }
    }

    fn holding(&self, point: &Point) -> Option<usize> {
        self.0.iter().position(|(block, words)| block.words_of(point, words).is_some())
    }

    /// It stops at a failure, so that a unit that has died costs one timeout.
    async fn read_again(
        &self,
        replies: BTreeSet<usize>,
        client: &mut Client,
    ) -> BTreeMap<usize, Vec<u16>> {
        let mut again = BTreeMap::new();
        for at in replies {
            let Ok(words) = client.read(&self.0[at].0).await else { break };
            again.insert(at, words);
        }
        again
    }
}

/// A point, and the two replies that hold it and its scale.
struct Apart {
    index: usize,
    at: usize,
    scale: Point,
    scale_at: usize,
}

fn unsteady(register: Register) -> Text {
    text!(
        "its `scale_register` {register} was not read the same before and after it",
        "其 `scale_register`（{register}）在读数前后两次读取的结果不一致"
    )
}

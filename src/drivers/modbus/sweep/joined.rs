//! Puts one read in the place of several, and takes it apart again.

use metergate_modbus::{Block, ReadShape, SafeRanges, plan};

use super::{Read, Replies, Sweep};

impl Sweep {
    /// Of its requests to a device that refuses nothing, whichever of them come to be joined.
    pub(in crate::drivers::modbus) fn usual_reads(&self, safe: &SafeRanges) -> Vec<ReadShape> {
        let reads = self.planned();
        let joins = safe.joins(&reads, self.limits);
        reads.iter().chain(joins.iter().map(|it| &it.span)).map(Block::shape).collect()
    }

    /// Before anything is learnt, in address order.
    pub(in crate::drivers::modbus) fn planned(&self) -> Vec<Block> {
        plan(&self.points, self.limits, |_| true)
    }

    /// Whether these answer every read that is not parked, and the next poll will send the same.
    pub(in crate::drivers::modbus) fn is_settled_by(&self, replies: &Replies) -> bool {
        !self.needs_new_plan
            && self.reads.iter().all(|it| it.parked.is_some() || replies.has(&it.block))
    }

    /// In address order.
    pub(in crate::drivers::modbus) fn joinable(&self) -> Vec<Block> {
        let reads = self.reads.iter().filter(|it| it.is_joinable());
        let mut blocks = Vec::from_iter(reads.map(|it| it.block.clone()));
        blocks.sort_by_key(|it| it.start);
        blocks
    }

    /// No join reaches across a point that is parked, or across another join.
    pub(in crate::drivers::modbus) fn allows(&self, span: &Block) -> bool {
        self.reads.iter().all(|it| it.is_joinable() || !span.holds(&it.block))
    }

    pub(in crate::drivers::modbus) fn join(&mut self, span: &Block, parts: &[Block]) {
        let members = parts.iter().flat_map(|it| it.members.iter().copied()).collect();
        let read = Read::new(Block { members, ..*span }, 0);
        self.reads.retain(|it| !parts.contains(&it.block));
        let at =
            self.reads.iter().take_while(|it| it.parked.is_none() && it.block.start < span.start);
        self.reads.insert(at.count(), Read { was_answered: true, parts: parts.into(), ..read });
    }

    pub(in crate::drivers::modbus) fn undo_joins(&mut self) {
        while let Some(at) = self.reads.iter().position(|it| !it.parts.is_empty()) {
            self.split(at);
        }
    }
}

impl Read {
    fn is_joinable(&self) -> bool {
        self.parked.is_none() && self.parts.is_empty()
    }
}

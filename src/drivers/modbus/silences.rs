//! The reads that a unit has met with silence while it answered others.
//!
//! Each costs a timeout, so a read on demand or at midnight must not have to find them again.

use metergate_modbus::Block;

/// None of them holds another.
#[derive(Default)]
pub(super) struct Silences(Vec<Block>);

impl Silences {
    pub(super) fn note(&mut self, block: &Block) {
        self.0.retain(|known| !known.holds(block));
        if !self.touch(block) {
            self.0.push(Block { members: Vec::new(), ..*block });
        }
    }

    pub(super) fn note_answered(&mut self, block: &Block) {
        self.0.retain(|known| !block.holds(known));
    }

    /// Whether this read would meet silence too.
    pub(super) fn touch(&self, block: &Block) -> bool {
        self.0.iter().any(|known| block.holds(known))
    }
}

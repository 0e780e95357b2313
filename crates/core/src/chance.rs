//! Seeded choices, for the simulations.

use std::ops::Range;
use std::time::Duration;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

pub struct Chance(TestRng);

impl Chance {
    pub fn new(seed: u64) -> Self {
        Self(TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4)))
    }

    pub fn below(&mut self, end: u64) -> u64 {
        self.0.next_u64() % end
    }

    pub fn millis(&mut self, end: u64) -> Duration {
        Duration::from_millis(self.below(end))
    }
}

/// `SIMULATION_SEEDS=5000` runs more.
pub fn seeds(usual: u64) -> Range<u64> {
    0..std::env::var("SIMULATION_SEEDS").map_or(usual, |count| count.parse().unwrap())
}

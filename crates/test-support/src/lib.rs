//! What the crates' tests share.

use std::io::Write;

use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

/// From a crate, where cargo runs its tests. A path that is compiled in would outlive its clone.
const VECTORS: &str = "../../../shared/vectors";

/// For a property test that tries the same cases at every run.
pub fn seeded(cases: u32) -> Config {
    Config { rng_seed: RngSeed::Fixed(1), cases, failure_persistence: None, ..Config::default() }
}

/// The captured frames of one file. Without it the test is skipped and says so, or fails in CI.
pub fn vectors(name: &str) -> Option<Vec<Value>> {
    let path = format!("{VECTORS}/{name}.jsonl");
    let Ok(text) = std::fs::read_to_string(&path) else {
        assert!(std::env::var_os("CI").is_none(), "{path} is missing");
        // Straight to the stream, since the test harness hides what a passing test prints.
        let _ = writeln!(std::io::stderr(), "SKIPPED: {path} is missing");
        return None;
    };
    Some(text.lines().map(|line| serde_json::from_str(line).unwrap()).collect())
}

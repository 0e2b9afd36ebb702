//! Fuzzes the target that `FUZZ_TARGET` names. `cargo xtask fuzz` builds and runs it.

#![no_main]

use std::sync::LazyLock;

use pubscope_fuzz::{TARGETS, Target};

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let target_name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    TARGETS.into_iter().find(|(name, _)| *name == target_name).expect("FUZZ_TARGET names no target").1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));

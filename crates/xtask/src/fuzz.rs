//! Coverage-guided fuzzing with libFuzzer, on stable Rust. It needs a C++ compiler.

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

const INPUTS_DIR: &str = "crates/fuzz/inputs";
const COVERAGE_RUSTFLAGS: &str = "--cfg=fuzzing -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=4 \
                     -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
                     -Cllvm-args=-sanitizer-coverage-trace-compares";

/// Runs each named target, or all. An input that fails is written to its target's directory, where the tests run it.
pub fn run_targets(shell: &Shell, seconds: &str, names: &[String]) -> Result<()> {
    let seconds = seconds.parse::<u32>().context("expected the seconds for each target")?.to_string();
    // Naming the target keeps the flags away from build scripts.
    let host = cmd!(shell, "rustc --print host-tuple").quiet().read()?;
    cmd!(shell, "cargo build --locked -p pubscope-fuzz --features libfuzzer --profile fuzz --target {host}")
        .env("RUSTFLAGS", COVERAGE_RUSTFLAGS)
        .run()?;
    let all_names =
        shell.read_dir(INPUTS_DIR)?.into_iter().filter_map(|path| Some(path.file_name()?.to_str()?.to_owned()));
    for name in if names.is_empty() { all_names.collect() } else { names.to_vec() } {
        let corpus = shell.create_dir(format!("target/corpus/{name}"))?;
        cmd!(
            shell,
            "target/{host}/fuzz/fuzz {corpus} {INPUTS_DIR}/{name} -artifact_prefix={INPUTS_DIR}/{name}/
            -dict=crates/fuzz/dictionary -max_total_time={seconds} -timeout=5 -verbosity=0 -print_final_stats=1"
        )
        .env("FUZZ_TARGET", &name)
        .run()?;
    }
    Ok(())
}

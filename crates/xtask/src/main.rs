//! `cargo xtask`: each task first installs its missing prerequisites.

mod dist;
mod fuzz;
mod setup;

use std::path::Path;

use anyhow::{Result, bail};
use xshell::{Shell, cmd};

const USAGE: &str = "cargo xtask run [FLAGS]               build and run pubscope, such as: cargo xtask run --demo
cargo xtask test                      run every check and test
cargo xtask test rust [ARGUMENTS]     run only the Rust tests, with no WebAssembly build, such as: \
                                      rust -p pubscope-broker seek
cargo xtask test browser [ARGUMENTS]  run only Playwright's tests, such as: browser emulator/full-read
cargo xtask bench [NAME...]           run the benchmarks
cargo xtask fuzz SECONDS [TARGET...]  fuzz each parser for that long
cargo xtask dist                      write the packages to target/dist";

const WASM_TARGET: &str = "wasm32-unknown-unknown";

/// Read by the binary's build script.
const SKIP_WASM_BUILD: &str = "PUBSCOPE_SKIP_WASM_BUILD";

fn main() -> Result<()> {
    let shell = Shell::new()?;
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    shell.change_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize()?);
    match arguments.split_first().map(|(task, rest)| (task.as_str(), rest)) {
        Some(("run", flags)) => run_pubscope(&shell, flags),
        Some(("test", [])) => run_all_checks(&shell),
        Some(("test", [suite, filters @ ..])) if suite == "rust" => run_rust_tests(&shell, filters),
        Some(("test", [suite, filters @ ..])) if suite == "browser" => run_browser_tests(&shell, filters),
        Some(("bench", names)) => run_benchmarks(&shell, names),
        Some(("fuzz", [seconds, names @ ..])) => fuzz::run_targets(&shell, seconds, names),
        Some(("dist", [])) => dist::build_packages(&shell),
        _ => bail!("expected one of:\n{USAGE}"),
    }
}

fn run_pubscope(shell: &Shell, flags: &[String]) -> Result<()> {
    let mut command = std::process::Command::new(setup::build_binary(shell)?);
    command.args(flags);
    // Replaces the xtask process, so that a signal reaches pubscope and it can clean up.
    #[cfg(unix)]
    return Err(std::os::unix::process::CommandExt::exec(&mut command).into());
    #[cfg(not(unix))]
    std::process::exit(command.status()?.code().unwrap_or(1));
}

fn run_linters(shell: &Shell) -> Result<()> {
    cmd!(shell, "npx oxlint --deny-warnings crates public tests playwright.config.js").run()?;
    cmd!(shell, "cargo clippy --locked --workspace --all-targets -- -D warnings").env(SKIP_WASM_BUILD, "1").run()?;
    let wasm_packages = ["pubscope-dashboard", "pubscope-client", "pubscope-codec", "pubscope-js"]
        .into_iter()
        .flat_map(|package| ["-p", package]);
    cmd!(
        shell,
        "cargo clippy --locked --target {WASM_TARGET} {wasm_packages...} --all-targets --all-features -- -D warnings"
    )
    .run()?;
    Ok(())
}

fn run_all_checks(shell: &Shell) -> Result<()> {
    setup::install_rust_tools(shell)?;
    cmd!(shell, "cargo fmt --all --check").run()?;
    // Much of the release build uses one core, so the downloads and the linters run beside it.
    let build_shell = shell.clone();
    let release_build = std::thread::spawn(move || setup::build_binary(&build_shell));
    let lint_result = setup::install_test_tools(shell).and_then(|()| run_linters(shell));
    release_build.join().expect("the release build's thread panicked")?;
    lint_result?;
    cmd!(shell, "cargo test --locked --workspace --exclude pubscope-dashboard --exclude pubscope-js")
        .env(SKIP_WASM_BUILD, "1")
        .run()?;
    cmd!(shell, "cargo build --locked -p pubscope-client --example worker").run()?;
    dist::build_packages(shell)?;
    cmd!(shell, "npx tsc --project tsconfig.json").run()?;
    Ok(cmd!(shell, "npx playwright test").run()?)
}

/// `arguments` go to `cargo test`. Unless they choose a package, it tests those that need no WebAssembly build.
fn run_rust_tests(shell: &Shell, arguments: &[String]) -> Result<()> {
    let has_package = arguments.iter().any(|argument| argument.starts_with("-p") || argument.starts_with("--package"));
    let workspace = ["--workspace", "--exclude=pubscope", "--exclude=pubscope-dashboard", "--exclude=pubscope-js"];
    let packages = if has_package { &[][..] } else { &workspace[..] };
    Ok(cmd!(shell, "cargo test --locked {packages...} {arguments...}").run()?)
}

/// `arguments` go to `playwright test`.
fn run_browser_tests(shell: &Shell, arguments: &[String]) -> Result<()> {
    setup::install_test_tools(shell)?;
    dist::build_packages(shell)?;
    Ok(cmd!(shell, "npx playwright test {arguments...}").run()?)
}

fn run_benchmarks(shell: &Shell, names: &[String]) -> Result<()> {
    setup::install_test_tools(shell)?;
    dist::build_packages(shell)?;
    Ok(cmd!(shell, "node tests/bench/run.js {names...}").run()?)
}

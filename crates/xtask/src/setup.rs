//! Installs missing prerequisites. Each step does nothing if its tool is already installed.

use std::path::PathBuf;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::WASM_TARGET;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(30);

pub fn install_wasm_target(shell: &Shell) -> Result<()> {
    if !shell.path_exists(cmd!(shell, "rustc --print target-libdir --target {WASM_TARGET}").quiet().read()?) {
        cmd!(shell, "rustup target add {WASM_TARGET}").run().context("pubscope needs Rust's WebAssembly target")?;
    }
    Ok(())
}

pub fn install_rust_tools(shell: &Shell) -> Result<()> {
    for (command, component) in [("fmt", "rustfmt"), ("clippy", "clippy")] {
        if cmd!(shell, "cargo {command} --version").quiet().ignore_stderr().read().is_err() {
            cmd!(shell, "rustup component add {component}").run()?;
        }
    }
    install_wasm_target(shell)
}

/// Builds the release binary, and returns its path.
pub fn build_binary(shell: &Shell) -> Result<PathBuf> {
    install_wasm_target(shell)?;
    // Cargo hides the dashboard's build, which runs inside the binary's build script and would look stuck.
    // The thread ends when the sender is dropped.
    let (_sender, receiver) = mpsc::channel::<()>();
    let start_time = Instant::now();
    std::thread::spawn(move || {
        while receiver.recv_timeout(PROGRESS_INTERVAL) == Err(mpsc::RecvTimeoutError::Timeout) {
            eprintln!(
                "    Still building ({} s). The first build, with the dashboard's WebAssembly, takes several minutes.",
                start_time.elapsed().as_secs()
            );
        }
    });
    cmd!(shell, "cargo build --locked --release -p pubscope --target-dir target").run()?;
    Ok(shell.current_dir().join(format!("target/release/pubscope{}", std::env::consts::EXE_SUFFIX)))
}

fn install_apt_packages(shell: &Shell, packages: &[&str]) -> Result<()> {
    let is_root = cmd!(shell, "id -u").quiet().read()? == "0";
    let apt: &[&str] = if is_root { &["apt-get"] } else { &["sudo", "apt-get"] };
    cmd!(shell, "env {apt...} update -qq").run()?;
    Ok(cmd!(shell, "env DEBIAN_FRONTEND=noninteractive {apt...} install -y -qq {packages...}").run()?)
}

/// Runs `install` unless it last succeeded on the same contents of `manifest_path`.
fn install_once(
    shell: &Shell,
    manifest_path: &str,
    stamp_path: &str,
    install: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let manifest = shell.read_file(manifest_path)?;
    if shell.read_file(stamp_path).ok().as_ref() != Some(&manifest) {
        install()?;
        shell.write_file(stamp_path, manifest)?;
    }
    Ok(())
}

pub fn install_node_packages(shell: &Shell) -> Result<()> {
    if which::which("npm").is_err() {
        install_apt_packages(shell, &["nodejs", "npm"])
            .context("The tests and the npm package need Node 20 or later")?;
    }
    install_once(shell, "package-lock.json", "node_modules/.installed", || Ok(cmd!(shell, "npm ci").run()?))
}

/// Google's emulator and gcloud are not installed, nor Firefox outside Debian. The tests that need them
/// report that they are skipped.
pub fn install_test_tools(shell: &Shell) -> Result<()> {
    install_node_packages(shell)?;
    let is_debian = shell.read_file("/etc/os-release").is_ok_and(|release| release.contains("\nID=debian"));
    if is_debian && which::which("firefox-esr").or(which::which("firefox")).is_err() {
        install_apt_packages(shell, &["firefox-esr"])?;
    }
    if which::which("chromium").is_err() {
        if is_debian {
            install_apt_packages(shell, &["chromium"])?;
        } else {
            cmd!(shell, "npx playwright install --with-deps chromium").run()?;
        }
    }
    install_once(shell, "tests/requirements.txt", "target/venv/.installed", || {
        let create_venv = || cmd!(shell, "python3 -m venv target/venv").run();
        if create_venv().is_err() {
            install_apt_packages(shell, &["python3-venv"])
                .context("The tests of Google's Python client need Python 3")?;
            create_venv()?;
        }
        Ok(cmd!(shell, "target/venv/bin/pip install --quiet -r tests/requirements.txt").run()?)
    })
}

//! The packages: the binary's archive, the static site and the npm package.

use std::env::consts::{ARCH, OS};

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::{WASM_TARGET, setup};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const DIST_DIR: &str = "target/dist";

pub fn build_packages(shell: &Shell) -> Result<()> {
    let binary = setup::build_binary(shell)?;
    shell.remove_path(DIST_DIR)?;
    shell.create_dir(DIST_DIR)?;

    let name = format!("pubscope-{VERSION}-{ARCH}-{OS}");
    let directory = shell.create_dir(format!("{DIST_DIR}/{name}"))?;
    for file in [binary.as_path(), "LICENSE".as_ref(), "README.md".as_ref()] {
        shell.copy_file(file, &directory)?;
    }
    cmd!(shell, "tar -czf {DIST_DIR}/{name}.tar.gz -C {DIST_DIR} {name}").run()?;
    shell.remove_path(directory)?;

    cmd!(shell, "{binary} --write-site {DIST_DIR}/site").run()?;
    cmd!(shell, "tar -czf {DIST_DIR}/pubscope-site-{VERSION}.tar.gz -C {DIST_DIR} site").run()?;
    build_npm_package(shell)
}

fn build_npm_package(shell: &Shell) -> Result<()> {
    setup::install_node_packages(shell)?;
    // The same flags and directory as the dashboard's build, so that the two share their dependencies.
    let remap_flag =
        shell.var("CARGO_HOME").map(|home| format!("\x1f--remap-path-prefix={home}=cargo")).unwrap_or_default();
    cmd!(
        shell,
        "cargo build --locked -p pubscope-js --profile wasm --target {WASM_TARGET} --target-dir target/ui-wasm"
    )
    .env("CARGO_ENCODED_RUSTFLAGS", format!("--cfg=erase_components\x1f-Ctarget-feature=+simd128{remap_flag}"))
    .run()?;
    let bindings = "target/npm/bindings";
    let compiled = "target/npm/compiled";
    let package = "target/npm/package";
    shell.remove_path("target/npm")?;
    cmd!(
        shell,
        "cargo run --locked -p xtask --example bindgen --
        target/ui-wasm/{WASM_TARGET}/wasm/pubscope_js.wasm {bindings}"
    )
    .run()?;
    cmd!(shell, "npx tsc --project crates/js/package").run()?;
    shell.copy_file(format!("{bindings}/core_bg.wasm"), package)?;
    // The declarations use `Symbol.dispose`, which a user's `lib` setting may lack.
    let types = shell.read_file(format!("{bindings}/core.d.ts"))?;
    shell
        .write_file(format!("{package}/core.d.ts"), format!("/// <reference lib=\"esnext.disposable\" />\n{types}"))?;
    shell.copy_file(format!("{bindings}/core.js"), compiled)?;
    let entries = ["index", "load-browser", "load-deno", "load-node", "load-workerd"];
    let entries = entries.map(|name| format!("{compiled}/{name}.js"));
    cmd!(
        shell,
        "npx esbuild {entries...} --outdir={package} --bundle --minify --keep-names --format=esm --platform=node
        --target=es2022 --external:#load --external:*.wasm --log-level=warning"
    )
    .run()?;
    shell.copy_file("crates/js/package/package.json", package)?;
    shell.copy_file("LICENSE", package)?;
    shell.copy_file("docs/javascript.md", format!("{package}/README.md"))?;
    Ok(cmd!(shell, "npm pack --silent ./{package} --pack-destination {DIST_DIR}").run()?)
}

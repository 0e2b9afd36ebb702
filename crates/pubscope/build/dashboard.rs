//! Builds the dashboard for WebAssembly, compresses it, and writes the list of files that the binary embeds.

use std::fmt::Write;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::page;

const TARGET: &str = "wasm32-unknown-unknown";
/// The dashboard's source paths, relative to the workspace.
const SOURCES: [&str; 12] = [
    "Cargo.lock",
    "Cargo.toml",
    "public",
    "src",
    "style",
    "crates/client/src",
    "crates/codec/src",
    "crates/dashboard-core/src",
    "crates/formats/src",
    "crates/inspection/src",
    "crates/model/src",
    "crates/remote/src",
];

/// If it is set, the binary embeds no files. The lints and the Rust tests set it, since they never load the page.
const SKIP_VARIABLE: &str = "PUBSCOPE_SKIP_WASM_BUILD";

struct Build {
    workspace: PathBuf,
    /// Beside `debug` and `release`: a cargo that shared their directory would deadlock on its lock.
    target_dir: PathBuf,
    site_directory: PathBuf,
    is_release: bool,
}

pub fn build_assets() -> Result<()> {
    let output_directory = PathBuf::from(env::var("OUT_DIR")?);
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize()?;
    for source in SOURCES {
        println!("cargo::rerun-if-changed={}", workspace.join(source).display());
    }
    println!("cargo::rerun-if-env-changed={SKIP_VARIABLE}");
    if env::var_os(SKIP_VARIABLE).is_some() {
        println!("cargo::rustc-env=SCRIPT_HASH=");
        println!("cargo::rustc-env=STYLE_HASH=");
        return Ok(fs::write(output_directory.join("assets.rs"), "&[]")?);
    }
    let rustc_output =
        Command::new(env::var("RUSTC")?).args(["--print", "target-libdir", "--target", TARGET]).output()?;
    if !Path::new(str::from_utf8(&rustc_output.stdout)?.trim()).exists() {
        println!("cargo::error=The dashboard needs the WebAssembly target. Run: rustup target add {TARGET}");
        return Ok(());
    }
    let target_dir =
        output_directory.ancestors().nth(4).context("OUT_DIR is not inside a target directory")?.join("ui-wasm");
    let build = Build {
        workspace,
        target_dir,
        site_directory: output_directory.join("site"),
        is_release: env::var("PROFILE")? == "release",
    };
    let _ = fs::remove_dir_all(&build.site_directory);
    fs::create_dir_all(&build.site_directory)?;
    build.build_dashboard()?;
    let codec_path = build.compile_wasm("pubscope-codec", "pubscope_codec", &[])?;
    build.generate_bindings(&codec_path, "pubscope-codec")?;
    build.copy_static_files()?;
    let page::CspHashes { script, style } = page::inline_assets(&build.site_directory)?;
    println!("cargo::rustc-env=SCRIPT_HASH={script}");
    println!("cargo::rustc-env=STYLE_HASH={style}");
    let asset_list = build.compress_assets(&output_directory.join("compressed"))?;
    fs::write(output_directory.join("assets.rs"), asset_list)?;
    Ok(())
}

impl Build {
    fn compile_wasm(&self, package: &str, library: &str, extra_args: &[&str]) -> Result<PathBuf> {
        let profile = if self.is_release { "wasm" } else { "wasm-dev" };
        let remap_flag =
            env::var("CARGO_HOME").map(|home| format!("\x1f--remap-path-prefix={home}=cargo")).unwrap_or_default();
        let status = Command::new(env::var("CARGO")?)
            .current_dir(&self.workspace)
            .args(["rustc", "--lib", "--crate-type=cdylib", "--locked"])
            .args(["-p", package, "--profile", profile, "--target", TARGET])
            .arg("--target-dir")
            .arg(&self.target_dir)
            .args(extra_args)
            .env("CARGO_BUILD_BUILD_DIR", &self.target_dir)
            // This also overrides the host's flags, which would break linking.
            .env("CARGO_ENCODED_RUSTFLAGS", format!("--cfg=erase_components\x1f-Ctarget-feature=+simd128{remap_flag}"))
            .env_remove("RUSTC_WORKSPACE_WRAPPER")
            .status()?;
        ensure!(status.success(), "{package} did not build for WebAssembly");
        Ok(self.target_dir.join(TARGET).join(profile).join(library).with_extension("wasm"))
    }

    /// A release build is split into a main module and modules that load on demand.
    fn build_dashboard(&self) -> Result<()> {
        if !self.is_release {
            let wasm_path = self.compile_wasm("pubscope-dashboard", "dashboard", &[])?;
            return self.generate_bindings(&wasm_path, "pubscope-dashboard");
        }
        // A browser compiles each function when it is first called, so fewer and larger ones start sooner.
        let split_args = ["--features=split", "--", "-Clink-arg=--emit-relocs", "-Cllvm-args=-inline-threshold=25"];
        let wasm_path = self.compile_wasm("pubscope-dashboard", "dashboard", &split_args)?;
        let unsplit_module = fs::read(wasm_path)?;
        let main_module_path = self.site_directory.with_file_name("main.wasm");
        let mut options = wasm_split_cli_support::Options::new(&unsplit_module);
        options.output_dir = &self.site_directory;
        options.main_out_path = &main_module_path;
        options.main_module = "./pubscope-dashboard.js";
        wasm_split_cli_support::transform(options).map_err(|error| anyhow::anyhow!("{error:?}"))?;
        self.generate_bindings(&main_module_path, "pubscope-dashboard")
    }

    fn generate_bindings(&self, wasm_path: &Path, name: &str) -> Result<()> {
        let mut bindgen = wasm_bindgen_cli_support::Bindgen::new();
        bindgen.input_path(wasm_path).out_name(name).web(true)?.demangle(false).keep_lld_exports(true);
        bindgen.remove_name_section(self.is_release).remove_producers_section(true).generate(&self.site_directory)
    }

    fn copy_static_files(&self) -> Result<()> {
        for directory in ["public", "style"] {
            for entry in fs::read_dir(self.workspace.join(directory))? {
                let entry = entry?;
                fs::copy(entry.path(), self.site_directory.join(entry.file_name()))?;
            }
        }
        Ok(())
    }

    /// Returns Rust source for the list of assets. A file that has not changed is not compressed again.
    fn compress_assets(&self, cache_directory: &Path) -> Result<String> {
        fs::create_dir_all(cache_directory)?;
        let mut asset_list = String::from("&[");
        let mut used_paths = Vec::new();
        for entry in fs::read_dir(&self.site_directory)? {
            let entry = entry?;
            let name = entry.file_name();
            let contents = fs::read(entry.path())?;
            let mut hasher = DefaultHasher::new();
            contents.hash(&mut hasher);
            let content_hash = format!("{:016x}", hasher.finish());
            let path = cache_directory.join(&content_hash);
            if !path.exists() {
                let quality = if self.is_release { 11 } else { 1 };
                let options = brotli::enc::BrotliEncoderParams { quality, ..Default::default() };
                let mut compressed = Vec::new();
                brotli::BrotliCompress(&mut contents.as_slice(), &mut compressed, &options)?;
                fs::write(&path, compressed)?;
            }
            let etag = format!("W/\"{content_hash}\"");
            writeln!(asset_list, "Asset {{ name: {name:?}, etag: {etag:?}, brotli: include_bytes!({path:?}) }},")?;
            used_paths.push(path);
        }
        let cached_paths = fs::read_dir(cache_directory)?.flatten().map(|entry| entry.path());
        for stale_path in cached_paths.filter(|path| !used_paths.contains(path)) {
            fs::remove_file(stale_path)?;
        }
        Ok(asset_list + "]")
    }
}

//! The build script. It does nothing without the `dashboard` feature.

#[cfg(feature = "dashboard")]
mod dashboard;
#[cfg(feature = "dashboard")]
mod page;

fn main() -> anyhow::Result<()> {
    println!("cargo::rerun-if-changed=build");
    #[cfg(feature = "dashboard")]
    dashboard::build_assets()?;
    Ok(())
}

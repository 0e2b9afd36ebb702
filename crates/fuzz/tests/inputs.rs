use std::path::Path;

#[test]
fn every_stored_input_passes_its_target() -> std::io::Result<()> {
    for (name, target) in pubscope_fuzz::TARGETS {
        for entry in Path::new(env!("CARGO_MANIFEST_DIR")).join("inputs").join(name).read_dir()? {
            let path = entry?.path();
            println!("{}", path.display());
            target(&std::fs::read(path)?);
        }
    }
    Ok(())
}

//! `bindgen WASM DIR` writes the npm package's bindings. It is separate from xtask so that xtask itself builds quickly.

fn main() -> anyhow::Result<()> {
    let [_, wasm, directory] = &std::env::args().collect::<Vec<_>>()[..] else {
        anyhow::bail!("expected a module and an output directory")
    };
    let mut bindgen = wasm_bindgen_cli_support::Bindgen::new();
    bindgen.input_path(wasm).out_name("core").web(true)?.typescript(true).omit_default_module_path(true);
    bindgen.remove_name_section(true).remove_producers_section(true).generate(directory)
}

//! Inlines the styles and the scripts in the page. Separate files would increase the time to the first rows by 25%.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use sha2::{Digest, Sha256};

const LOADER_FILE: &str = "__wasm_split.js";
const BINDINGS_FILE: &str = "pubscope-dashboard.js";
/// Matches the lines of `public/index.html` that only Trunk needs, or that reference an inlined file.
const REMOVED_LINE_PATTERNS: [&str; 4] = ["data-trunk", "\"stylesheet\"", "\"modulepreload\"", "boot.js"];

/// The Content-Security-Policy hash sources that allow the inline script and the inline style.
pub struct CspHashes {
    pub script: String,
    pub style: String,
}

fn read_and_remove(site_directory: &Path, name: &str) -> Result<String> {
    let text = fs::read_to_string(site_directory.join(name))?;
    fs::remove_file(site_directory.join(name))?;
    // A browser normalizes line endings to LF before it computes the hash.
    Ok(text.replace("\r\n", "\n"))
}

/// The three modules import only each other, so their concatenation is one valid module.
fn bundle_scripts(site_directory: &Path) -> Result<String> {
    let loader = if site_directory.join(LOADER_FILE).exists() {
        read_and_remove(site_directory, LOADER_FILE)?
    } else {
        String::new()
    };
    let export_names = loader.lines().filter_map(|line| line.strip_prefix("export const ")?.split(' ').next());
    let exports = export_names.collect::<Vec<_>>().join(", ");
    let source = [
        loader.as_str(),
        &read_and_remove(site_directory, BINDINGS_FILE)?,
        &read_and_remove(site_directory, "boot.js")?,
    ]
    .join("\n");
    let resolve_import = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        ["import", "*", "as", name, ..] => format!("const {name} = {{ {exports} }};\n"),
        ["import", "init", ..] => "const init = __wbg_init;\n".into(),
        ["import", ..] => String::new(),
        _ => format!("{line}\n"),
    };
    let is_comment = |line: &&str| matches!(line.split(' ').next(), Some("//" | "/**" | "*" | "*/"));
    Ok(source.lines().map(str::trim).filter(|line| !is_comment(line)).map(resolve_import).collect())
}

pub fn inline_assets(site_directory: &Path) -> Result<CspHashes> {
    let script = bundle_scripts(site_directory)?;
    let style = read_and_remove(site_directory, "base.css")? + &read_and_remove(site_directory, "screens.css")?;
    ensure!(
        !script.contains("</script") && !style.contains("</style"),
        "the script contains `</script` or the style contains `</style`, so it can't be inlined"
    );
    let page = read_and_remove(site_directory, "index.html")?;
    let page: String = page
        .split_inclusive('\n')
        .filter(|line| !REMOVED_LINE_PATTERNS.iter().any(|pattern| line.contains(pattern)))
        .collect();
    let preload_link = r#"<link rel="preload" href="pubscope/about" as="fetch" crossorigin />"#;
    let head = format!("{preload_link}<style>{style}</style><script type=\"module\">{script}</script></head>");
    fs::write(site_directory.join("index.html"), page.replacen("</head>", &head, 1))?;
    let compute_hash =
        |text: &str| format!("'sha256-{}'", base64_simd::STANDARD.encode_to_string(Sha256::digest(text)));
    Ok(CspHashes { script: compute_hash(&script), style: compute_hash(&style) })
}

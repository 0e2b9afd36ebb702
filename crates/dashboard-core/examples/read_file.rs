//! Prints how the dashboard parses a file: `read_file messages FILE` or `read_file topology FILE`.

use std::io::Write;

use pubscope_formats::{files, topology};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let (Some(kind), Some(path)) = (arguments.next(), arguments.next()) else {
        return Err("expected a kind and a file".into());
    };
    let contents = std::fs::read(&path)?;
    let output: Vec<u8> = match kind.as_str() {
        "topology" => {
            topology::format_as_yaml(&topology::parse_topology_file(&contents, Default::default())?.into(), "").into()
        }
        _ => files::parse_message_file(&path, &contents, false)?
            .messages
            .iter()
            .flat_map(files::format_json_line)
            .collect(),
    };
    Ok(std::io::stdout().write_all(&output)?)
}

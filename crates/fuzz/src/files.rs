//! Message files, topology files and schemas.

use pubscope_codec::Schema;
use pubscope_formats::files::{format_csv_header, format_csv_line, format_json_line, parse_message_file};
use pubscope_formats::topology::{
    Export, UnknownFields, format_as_gcloud_script, format_as_yaml, parse_topology_file, parse_topology_variable,
};

use crate::split_first_line;

/// Every imported message must be valid, and must round-trip through both export formats.
pub fn fuzz_messages(input: &[u8]) {
    for (name, rows_are_bodies) in [("a.csv", false), ("a.csv", true), ("a.json", false), ("a.json", true)] {
        let Ok(imported) = parse_message_file(name, input, rows_are_bodies) else { continue };
        let messages = imported.messages;
        assert!(messages.iter().all(|message| message.validate().is_ok()));
        let json_lines: Vec<u8> = messages.iter().flat_map(format_json_line).collect();
        let csv: Vec<u8> = format_csv_header().into_iter().chain(messages.iter().flat_map(format_csv_line)).collect();
        for (name, export) in [("b.jsonl", json_lines), ("b.csv", csv)] {
            assert_eq!(
                parse_message_file(name, &export, false).map(|reparsed| reparsed.messages).as_ref(),
                Ok(&messages),
                "{name}"
            );
        }
    }
}

/// Every parsed topology must be exportable, and its YAML must round-trip.
pub fn fuzz_topology(input: &[u8]) {
    let _ = parse_topology_variable(&String::from_utf8_lossy(input));
    let parse_export = |file: &[u8]| parse_topology_file(file, UnknownFields::Reject).map(Export::from);
    let Ok(topology) = parse_export(input) else { return };
    let yaml = format_as_yaml(&topology, "p");
    assert_eq!(parse_export(yaml.as_bytes()).map(|reparsed| format_as_yaml(&reparsed, "p")), Ok(yaml));
    assert!(format_as_gcloud_script(&topology, "p").contains("gcloud pubsub"));
}

/// The first line is a definition, and the rest is a payload.
pub fn fuzz_schema(input: &[u8]) {
    let (definition, payload) = split_first_line(input);
    for schema in
        ["AVRO", "PROTOCOL_BUFFER"].into_iter().flat_map(|schema_type| Schema::compile(schema_type, &definition))
    {
        let _ = schema.validate_json(payload);
        if let Ok(decoded) = schema.decode_to_json(payload) {
            assert_eq!(schema.validate_binary(payload), Ok(()));
            assert_eq!(pubscope_formats::json::validate_json(decoded.as_bytes()), Ok(()));
        }
    }
}

//! The message exports and the topology file that release 0.1.0 wrote are parsed without loss.

use pubscope_formats::files::parse_message_file;
use pubscope_formats::topology::{UnknownFields, format_as_yaml, parse_topology_file};
use pubscope_model::Message;

fn read_fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/../../tests/fixtures/version-1/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[test]
fn both_exports_import_to_the_same_bytes() {
    let expected = [
        Message::new("nacked twice").with_attribute("region", "eu").with_ordering_key("k"),
        Message::new(vec![0x00, 0xff, 0xfe, 0x80, 0x41]).with_ordering_key("k"),
        Message::new("").with_attribute("only", "attributes, \"quoted\" é"),
        Message::new("=1+1"),
        Message::new("{\"a\":9007199254740993,\"c\":1.10}\r\n"),
    ];
    for name in ["messages.jsonl", "messages.csv"] {
        assert_eq!(parse_message_file(name, &read_fixture(name), false).unwrap().messages, expected, "{name}");
    }
}

#[test]
fn a_topology_keeps_every_field() {
    let file = read_fixture("topology.yaml");
    let topology = parse_topology_file(&file, UnknownFields::Reject).unwrap();
    assert_eq!(format_as_yaml(&topology.into(), "shop"), String::from_utf8(file).unwrap());
}

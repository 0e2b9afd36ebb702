//! Message files and topology files, in the variants that real tools and editors produce.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use pubscope_formats::files::{format_csv_header, format_csv_line, format_json_line, parse_message_file};
use pubscope_formats::topology::{self, TopologyError, UnknownFields, format_as_yaml, parse_topology_variable};
use pubscope_model::{Message, SignedDuration};

fn import_messages(name: &str, file: impl AsRef<[u8]>) -> Vec<Message> {
    parse_message_file(name, file.as_ref(), false).unwrap().messages
}

fn parse_strictly(file: &[u8]) -> Result<pubscope_client::Topology, TopologyError> {
    topology::parse_topology_file(file, UnknownFields::Reject)
}

fn get_import_error(name: &str, file: impl AsRef<[u8]>) -> String {
    parse_message_file(name, file.as_ref(), false).unwrap_err().to_string()
}

#[test]
fn imports_pull_publish_and_push_json() {
    let received_message = concat!(
        r#"{"ackId":"A","deliveryAttempt":2,"#,
        r#""message":{"data":"-__-AQ==","messageId":"1","publishTime":"2027-01-02T16:27:57.593Z"}}"#,
    );
    for file in [
        format!("[{received_message}]"),
        format!(r#"{{"receivedMessages":[{received_message}]}}"#),
        r#"{"messages":[{"data":"+//+AQ"}]}"#.into(),
    ] {
        assert_eq!(import_messages("a.json", file), [Message::new(vec![0xfb, 0xff, 0xfe, 1])]);
    }
    let push = concat!(
        r#"{"subscription":"projects/p/subscriptions/s","#,
        r#""message":{"data":"+//+","messageId":"9","message_id":"9","attributes":{"a":"1"}}}"#,
    );
    assert_eq!(import_messages("a.json", push), [Message::new(vec![0xfb, 0xff, 0xfe]).with_attribute("a", "1")]);
}

#[test]
fn plain_json_rows_are_bodies_as_written() {
    let expected = [r#"{"z":9007199254740993,"data":1.10}"#, "text"].map(Message::new);
    assert_eq!(import_messages("a.json", r#"[{"z":9007199254740993,"data":1.10}, "text"]"#), expected);
    assert_eq!(
        import_messages("a.txt", "\u{feff}{\"z\":9007199254740993,\"data\":1.10}\r\n\r\n\"text\"\r\n"),
        expected
    );
}

#[test]
fn every_csv_dialect_imports_the_same_messages() {
    let expected =
        [Message::new("a, é").with_attribute("region", "eu"), Message::new("b").with_attribute("region", "us")];
    let utf16: Vec<u8> =
        "\u{feff}data\tregion\r\na, é\teu\r\nb\tus".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        "data; region\na, é; eu\nb; us",
        "data,region\n\"a, é\",eu\nb,us\n",
        "\u{feff}DATA;region\r\na, é;eu\r\n;\r\n\r\nb;us",
        "Orders, today\n\n Body ,region,\n\"a, é\",eu,\nb,us,\n",
    ];
    for file in texts.map(Vec::from).into_iter().chain([utf16]) {
        assert_eq!(import_messages("a.csv", file), expected);
    }
    assert_eq!(import_messages("a.csv", "```csv\r\ndata\r\nx\r\n```\r\n"), [Message::new("x")]);
    assert_eq!(import_messages("a.csv", "id,type\n1,login\n2,message\n3,data").len(), 3);
    assert_eq!(import_messages("a.csv", "Title\nsku,count\nx,01"), [Message::new(r#"{"sku":"x","count":"01"}"#)]);
}

#[test]
fn another_separator_in_a_cell_is_part_of_its_value() {
    let cases = [
        ("id;address\r\n1;Berlin\r\n2;Flat 2, 10 High St, Leeds\r\n3;Rome", r#"{"id":"1","address":"Berlin"}"#, 3),
        ("Preis;Menge\n1,5;2,5\n3,5;4,5", r#"{"Preis":"1,5","Menge":"2,5"}"#, 2),
        ("id,tags\n1,a\n2,\"a|b|c\"\n3,red;green;blue", r#"{"id":"1","tags":"a"}"#, 3),
        ("name\nAnn\nSmith, Bob\nCy", r#"{"name":"Ann"}"#, 3),
    ];
    for (file, first_body, message_count) in cases {
        let messages = import_messages("a.csv", file);
        assert_eq!(messages[0], Message::new(first_body));
        assert_eq!(messages.len(), message_count);
    }
}

#[test]
fn an_invalid_row_is_reported_with_its_line() {
    assert_eq!(get_import_error("a.csv", "data,k\na,1\n\"b,2\nc,3\n"), "Line 3: A quote is opened and never closed.");
    assert!(get_import_error("a.csv", "data,k\ra,1\rb,2,3\r").starts_with("Line 3:"));
    assert!(get_import_error("a.csv", "data,tag,tag\nx,1,2").starts_with("Two columns are named \"tag\""));
    assert!(
        get_import_error("a.csv", "data,data_base64\nedited,AAEC").starts_with("Line 2: It has two different bodies")
    );
    assert!(
        get_import_error("a.csv", "data,a\nx,1\n\ny,2,3\n")
            .starts_with("Line 4: It has a value in a column with no name")
    );
    assert!(get_import_error("a.csv", "data,google\nx,\ny,2\n").starts_with("Line 3: Attribute \"google\""));
    assert!(
        get_import_error("a.jsonl", "{\"data\":\"eA==\"}\n{\"other\":1}")
            .starts_with("Row 2 (line 2): It is not a Pub/Sub message")
    );
    assert!(get_import_error("a.jsonl", "{}\n{\"a\":").contains("line 2"));
    assert!(get_import_error("a.csv", b"data\ncaf\xe9").contains("Save it as UTF-8"));
}

#[test]
fn equivalent_topology_files_parse_equally() {
    let expected = parse_strictly(
        b"topics:\n  - name: orders\nsubscriptions:\n  \
          - { name: workers, topic: orders, ackDeadlineSeconds: 30, messageRetentionDuration: 86400s }",
    )
    .unwrap();
    assert_eq!(expected.subscriptions[0].message_retention_duration, Some(SignedDuration::from_days(1)));
    let equivalent_files = [
        "\u{feff}# ours\r\nSubscriptions:\r\n- name: workers\r\n  topic: orders\r\n  \
         ack_deadline_seconds: '30'\r\n  message_retention_duration: 1d\r\ntopics: [orders]\r\n",
        concat!(
            r#"{"topics":[{"name":"orders"}],"subscriptions":[{"name":"workers","topic":"orders","#,
            r#""ackDeadlineSeconds":30,"messageRetentionDuration":"86400s","state":"ACTIVE"}]}"#
        ),
        &format_as_yaml(&expected.clone().into(), "p"),
    ];
    for file in equivalent_files {
        assert_eq!(parse_strictly(file.as_bytes()).unwrap(), expected);
    }
    let (project, declared) = parse_topology_variable("proj,topicA,topicB:sub1:sub2").unwrap();
    assert_eq!(project, "proj");
    assert_eq!(declared.topics.len(), 2);
    assert_eq!(declared.subscriptions[1].topic, "topicB");
}

#[test]
fn an_invalid_topology_is_rejected_with_its_line() {
    let cases = [
        ("topics: [aaa]\nsubscription: []", "Line 2", "topics, subscriptions"),
        ("topics:\n- aaa\n- aaa", "Line 3", "twice"),
        ("subscriptions:\n- name: aaa", "Line 2", "needs a topic"),
        ("subscriptions:\n\n- {name: aaa, topic: bbb, retryPolicy: {minBackoff: 1s}}", "Line 3", "minBackoff"),
        ("{\"topics\": [\n{\"name\": \"a b\"}]}", "Line 2", "a space"),
        ("subscriptions:\n- {name: aaa, topic: bbb, pushConfig: {endpoint: x}}", "Line 2", "pushConfig.endpoint"),
        ("version: 2\ntopics: [aaa]", "Line 1", "newer pubscope"),
    ];
    for (file, line, cause) in cases {
        let error_message = parse_strictly(file.as_bytes()).unwrap_err().to_string();
        assert!(error_message.starts_with(line) && error_message.contains(cause), "{error_message}");
    }
}

#[test]
fn newer_fields_and_tags_pass_through_and_misspellings_do_not() {
    let parse_subscription = |fields: &str| {
        let file = format!("subscriptions:\n- {{name: workers, topic: orders, {fields}}}");
        topology::parse_topology_file(file.as_bytes(), UnknownFields::PassThrough)
    };
    let topology = parse_subscription("pubsubExportConfig: {topic: copy}, tags: {123/env: prod}").unwrap();
    let fields = serde_json::json!(topology.subscriptions[0]);
    let expected = serde_json::json!({
        "name": "workers",
        "topic": "orders",
        "pubsubExportConfig": { "topic": "copy" },
        "tags": { "123/env": "prod" },
    });
    assert_eq!(fields, expected);
    for misspelled in ["ackDeadline: 30", "fitler: x", "pushConfig: {endpoint: x}"] {
        assert!(parse_subscription(misspelled).unwrap_err().to_string().contains("has no field"), "{misspelled}");
    }
}

fn generate_messages() -> impl Strategy<Value = Vec<Message>> {
    let text_pattern = "[-=+@'\",; a\t\r\né]{0,6}";
    let data = prop_oneof![text_pattern.prop_map(String::into_bytes), prop::collection::vec(any::<u8>(), 0..6)];
    let message = (data, prop::option::of(text_pattern), text_pattern).prop_map(|(data, attribute, ordering_key)| {
        let message = Message::new(data).with_ordering_key(ordering_key);
        match attribute {
            Some(value) => message.with_attribute("k", value),
            None => message,
        }
    });
    prop::collection::vec(message.prop_filter("empty", |message| message.validate().is_ok()), 1..5)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1_500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn an_export_imports_back_byte_for_byte(messages in generate_messages()) {
        let json_lines: Vec<u8> = messages.iter().flat_map(format_json_line).collect();
        prop_assert_eq!(&import_messages("a.jsonl", json_lines), &messages);
        let csv = [format_csv_header(), messages.iter().flat_map(format_csv_line).collect()].concat();
        prop_assert_eq!(&import_messages("a.csv", csv), &messages);
    }

    #[test]
    fn any_file_has_only_valid_messages_and_the_same_result_with_a_bom(
        file in r#"(data|attributes|message|"data":|"messages":|[\[\]{}",;:\n\r é1\\]){0,16}"#,
        name in "a\\.(csv|json)",
    ) {
        let result = parse_message_file(&name, file.as_bytes(), false);
        if let Ok(parsed_file) = &result {
            prop_assert!(parsed_file.messages.iter().all(|message| message.validate().is_ok()));
        }
        prop_assert_eq!(parse_message_file(&name, format!("\u{feff}{file}").as_bytes(), false), result);
    }

    #[test]
    fn any_topology_has_only_valid_resources_and_the_same_result_with_a_bom(
        file in r"(topics:|subscriptions:|name: |topic: |labels: |aaa|[-\[\]{},:\n &*!1]){0,16}",
    ) {
        let result = parse_strictly(file.as_bytes());
        if let Ok(topology) = &result {
            prop_assert!(topology.subscriptions.iter().all(|subscription| subscription.validate().is_ok()));
        }
        prop_assert_eq!(parse_strictly(format!("\u{feff}{file}").as_bytes()), result);
    }
}

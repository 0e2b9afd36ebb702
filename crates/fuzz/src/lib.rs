//! Each target takes arbitrary bytes, and panics if an invariant is violated. Its directory in `inputs` has the seed
//! inputs and the failing inputs that the fuzzer has found, and the tests run them all.

mod broker;
mod files;
mod text;

pub type Target = fn(&[u8]);

pub const TARGETS: [(&str, Target); 9] = [
    ("filter", text::fuzz_filter),
    ("search", text::fuzz_search),
    ("json", text::fuzz_json),
    ("values", text::fuzz_values),
    ("messages", files::fuzz_messages),
    ("topology", files::fuzz_topology),
    ("schema", files::fuzz_schema),
    ("rest", broker::fuzz_rest),
    ("grpc", broker::fuzz_grpc),
];

/// Returns the first line as text, and the bytes after it.
fn split_first_line(input: &[u8]) -> (String, &[u8]) {
    let mut parts = input.splitn(2, |byte| *byte == b'\n');
    (String::from_utf8_lossy(parts.next().unwrap_or_default()).into(), parts.next().unwrap_or_default())
}

//! Limits what YAML aliases expand to. Each alias copies its anchor, so a small file can describe gigabytes.

use std::fmt;

use serde::Deserializer;
use serde::de::{self, DeserializeSeed, EnumAccess, MapAccess, SeqAccess, VariantAccess, Visitor};

use super::error::TopologyError;

/// Aliases may add this many values to the maximum for a file without aliases, which is one value per byte.
const MAX_ADDED_VALUES: usize = 500_000;
/// Aliases may add this many bytes of strings to the file's own size.
const MAX_ADDED_STRING_BYTES: usize = 30_000_000;

/// Visits a document with its aliases expanded, stores nothing, and fails as soon as a limit is exceeded.
struct SizeCounter {
    file_bytes: usize,
    value_count: usize,
    string_bytes: usize,
}

impl SizeCounter {
    fn is_over_limit(&self) -> bool {
        self.value_count > self.file_bytes + MAX_ADDED_VALUES
            || self.string_bytes > self.file_bytes + MAX_ADDED_STRING_BYTES
    }
}

impl<'de> DeserializeSeed<'de> for &mut SizeCounter {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        self.value_count += 1;
        if self.is_over_limit() {
            return Err(de::Error::custom("alias expansion limit exceeded"));
        }
        deserializer.deserialize_any(self)
    }
}

macro_rules! accept_scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E>(self, _: $type) -> Result<(), E> {
            Ok(())
        }
    )*};
}

impl<'de> Visitor<'de> for &mut SizeCounter {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("any YAML value")
    }

    accept_scalars!(visit_bool: bool, visit_f64: f64);
    accept_scalars!(visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128);

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        self.string_bytes += text.len();
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<(), A::Error> {
        while sequence.next_element_seed(&mut *self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while map.next_key_seed(&mut *self)?.is_some() {
            map.next_value_seed(&mut *self)?;
        }
        Ok(())
    }

    /// The parser presents a tagged value, such as `!tag [1]`, as an enum.
    fn visit_enum<A: EnumAccess<'de>>(self, tagged_value: A) -> Result<(), A::Error> {
        let ((), content) = tagged_value.variant_seed(&mut *self)?;
        content.newtype_variant_seed(self)
    }
}

/// Fails if the aliases in `text` expand past the limits. Syntax errors are left for the reader, which names the line.
pub(super) fn check_alias_expansion(text: &str) -> Result<(), TopologyError> {
    if !text.contains('&') || !text.contains('*') {
        return Ok(());
    }
    let mut counter = SizeCounter { file_bytes: text.len(), value_count: 0, string_bytes: 0 };
    let result = counter.deserialize(serde_norway::Deserializer::from_str(text));
    if result.is_err() && counter.is_over_limit() {
        return Err(TopologyError::AliasExpansionTooLarge {
            max_values: MAX_ADDED_VALUES,
            max_bytes: MAX_ADDED_STRING_BYTES,
        });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::topology::{UnknownFields, parse_topology_file};

    /// Returns a topology of `topic_count` topics that all share `anchored_value` through an alias.
    fn build_topology(anchored_value: &str, topic_count: usize) -> String {
        let mut file = format!("topics:\n- name: first\n  messageTransforms: &shared {anchored_value}\n");
        for index in 1..topic_count {
            file += &format!("- name: topic-{index}\n  messageTransforms: *shared\n");
        }
        file
    }

    #[test]
    fn aliases_within_the_limits_are_expanded() {
        let topology =
            parse_topology_file(build_topology("[{disabled: true}]", 500).as_bytes(), UnknownFields::Reject).unwrap();
        assert_eq!(topology.topics.len(), 500);
    }

    #[test]
    fn aliases_past_either_limit_are_rejected() {
        let many_values = format!("[{}]", "[],".repeat(2_000));
        let tagged_values = format!("[!tag {many_values}]");
        let long_string = format!("[{}]", "x".repeat(100_000));
        for anchored_value in [many_values, tagged_values, long_string] {
            let error_message =
                parse_topology_file(build_topology(&anchored_value, 400).as_bytes(), UnknownFields::Reject)
                    .unwrap_err()
                    .to_string();
            assert!(error_message.contains("aliases expand"), "{error_message}");
        }
    }
}

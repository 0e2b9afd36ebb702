use std::collections::BTreeMap;

use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value;
use serde::ser::{Error, Serialize, Serializer};

use crate::error::{PayloadError, SchemaError};

/// Each record, union, array and map is a level. The library's default of 32 allows only ten nodes of a linked list.
/// A level takes about 10 KB of stack, and WebAssembly has 1 MB.
const MAX_DEPTH: usize = 64;

pub(crate) fn compile_schema(definition: &str) -> Result<Schema, SchemaError> {
    Schema::parse_str(definition).map_err(|error| SchemaError::InvalidDefinition(error.to_string()))
}

pub(crate) fn read_value(schema: &Schema, mut payload: &[u8]) -> Result<Value, PayloadError> {
    apache_avro::util::max_decode_recursion_depth(MAX_DEPTH);
    let reader = GenericDatumReader::builder(schema).build().map_err(PayloadError::from_library)?;
    let value = reader.read_value(&mut payload).map_err(|error| {
        let error_message = error.to_string();
        if error_message.contains("max_decode_recursion_depth") {
            PayloadError::TooDeep { max_depth: MAX_DEPTH }
        } else {
            PayloadError::Library(error_message)
        }
    })?;
    if !payload.is_empty() {
        return Err(PayloadError::TrailingBytes { byte_count: payload.len() });
    }
    Ok(value)
}

pub(crate) fn decode_to_json(schema: &Schema, payload: &[u8]) -> Result<String, PayloadError> {
    let value = read_value(schema, payload)?;
    serde_json::to_string(&InSchemaOrder(&value)).map_err(PayloadError::from_library)
}

/// Serializes a record's fields in schema order. The library's conversion to JSON sorts them by name.
struct InSchemaOrder<'a>(&'a Value);

impl Serialize for InSchemaOrder<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Record(fields) => serializer.collect_map(fields.iter().map(|(name, value)| (name, Self(value)))),
            Value::Map(entries) => {
                let sorted_entries: BTreeMap<_, _> = entries.iter().map(|(key, value)| (key, Self(value))).collect();
                sorted_entries.serialize(serializer)
            }
            Value::Array(items) => serializer.collect_seq(items.iter().map(Self)),
            Value::Union(_, value) => Self(value).serialize(serializer),
            Value::Float(number) => number.serialize(serializer),
            leaf => serde_json::Value::try_from(leaf.clone()).map_err(Error::custom)?.serialize(serializer),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_deepest_value_fits_on_a_thread_s_stack() {
        let schema = r#"{"type": "record", "name": "Node", "fields": [{"name": "next", "type": ["null", "Node"]}]}"#;
        let schema = compile_schema(schema).unwrap();
        let decode_list = |node_count: usize| decode_to_json(&schema, &[vec![2; node_count - 1], vec![0]].concat());
        assert_eq!(decode_list(20).unwrap().matches("next").count(), 20);
        assert_eq!(decode_list(100_000).unwrap_err().to_string(), "it is nested more than 64 levels deep");
    }
}

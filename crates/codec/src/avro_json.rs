//! Avro's JSON encoding, which the Avro library does not read. It differs from plain JSON in its unions: a value
//! other than null is wrapped in an object whose one key names its type.

use apache_avro::Schema;
use apache_avro::schema::{NamesRef, ResolvedSchema, UnionSchema};
use serde_json::Value;

use crate::error::PayloadError;

pub(crate) fn validate_payload(schema: &Schema, payload: &[u8]) -> Result<(), PayloadError> {
    let value = serde_json::from_slice(payload).map_err(|error| PayloadError::InvalidJson(error.to_string()))?;
    let resolved_schema = ResolvedSchema::try_from(schema).map_err(PayloadError::from_library)?;
    validate_value(schema, &value, resolved_schema.get_names())
}

/// Returns the name that tags `schema` in a union. A logical type has the name of its underlying type.
fn get_type_name(schema: &Schema) -> String {
    if let Some(name) = schema.name() {
        return name.fullname(None);
    }
    let schema_json = serde_json::to_value(schema).unwrap_or_default();
    schema_json.get("type").unwrap_or(&schema_json).as_str().unwrap_or_default().into()
}

/// Returns the branch of `union` that the only key of `value` names, and the value at that key.
fn find_union_branch<'a>(union: &'a UnionSchema, value: &'a Value) -> Option<(&'a Schema, &'a Value)> {
    let object = value.as_object().filter(|object| object.len() == 1)?;
    let (tag, inner_value) = object.iter().next()?;
    let branch = union.variants().iter().find(|branch| get_type_name(branch) == *tag)?;
    Some((branch, inner_value))
}

fn validate_value(schema: &Schema, value: &Value, named_types: &NamesRef) -> Result<(), PayloadError> {
    let is_valid = match (schema, value) {
        (Schema::Ref { name }, _) => {
            let referenced_schema = named_types.get(name).ok_or(PayloadError::UndefinedType)?;
            return validate_value(referenced_schema, value, named_types);
        }
        (Schema::Record(record), Value::Object(fields)) => {
            return record.fields.iter().try_for_each(|field| match fields.get(&field.name) {
                Some(value) => validate_value(&field.schema, value, named_types)
                    .map_err(|error| PayloadError::InvalidField { name: field.name.clone(), error: Box::new(error) }),
                None => Err(PayloadError::MissingField { name: field.name.clone() }),
            });
        }
        (Schema::Array(array), Value::Array(items)) => {
            return items.iter().try_for_each(|item| validate_value(&array.items, item, named_types));
        }
        (Schema::Map(map), Value::Object(entries)) => {
            return entries.values().try_for_each(|entry| validate_value(&map.types, entry, named_types));
        }
        (Schema::Union(union), Value::Null) if union.is_nullable() => true,
        (Schema::Union(union), _) => {
            let (branch, inner_value) = find_union_branch(union, value).ok_or(PayloadError::UntaggedUnion)?;
            return validate_value(branch, inner_value, named_types);
        }
        (Schema::Enum(enum_schema), Value::String(symbol)) => enum_schema.symbols.contains(symbol),
        (Schema::Fixed(fixed), Value::String(bytes)) => bytes.chars().count() == fixed.size,
        (Schema::Record(_) | Schema::Enum(_) | Schema::Fixed(_), _) => false,
        _ => match get_type_name(schema).as_str() {
            "null" => value.is_null(),
            "boolean" => value.is_boolean(),
            "int" => value.as_i64().is_some_and(|number| i32::try_from(number).is_ok()),
            "long" => value.is_i64(),
            "float" | "double" => value.is_number(),
            "array" | "map" => false,
            _ => value.is_string(),
        },
    };
    if is_valid { Ok(()) } else { Err(PayloadError::TypeMismatch { expected_type: get_type_name(schema) }) }
}

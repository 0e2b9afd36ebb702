//! Protobuf's JSON mapping, for generated types that lack it. `shapes.rs` lists their fields.

use std::collections::BTreeMap;

use bytes::Bytes;
use pubscope_model::{SignedDuration, base64};
use serde_json::{Value, json};

use super::convert::{from_proto_timestamp, to_proto_timestamp};

pub(super) trait JsonMapping: Sized {
    /// Returns null for a default value, which JSON omits.
    fn to_json(&self) -> Value;
    /// Returns the default value if `json` is null or has the wrong type.
    fn from_json(json: &Value) -> Self;
}

/// The Protobuf names of the fields that [`JsonMapping`] maps.
#[cfg(test)]
pub(super) trait MappedFields {
    const FIELD_NAMES: &[&str];
}

/// Implements [`JsonMapping`] for scalar types, each written as `Type: value => to JSON, json => from JSON;`.
macro_rules! map_scalars {
    ($($type:ty: $value:ident => $to:expr, $json:ident => $from:expr;)*) => {$(
        impl JsonMapping for $type {
            fn to_json(&self) -> Value {
                let $value = self;
                if *self == <$type>::default() { Value::Null } else { json!($to) }
            }

            fn from_json($json: &Value) -> Self {
                $from.unwrap_or_default()
            }
        }
    )*};
}

map_scalars! {
    String: text => text, json => json.as_str().map(String::from);
    bool: flag => flag, json => json.as_bool();
    i32: number => number, json => json.as_i64().and_then(|number| number.try_into().ok());
    i64: number => number.to_string(), json => json.as_i64().or(json.as_str().and_then(|text| text.parse().ok()));
    Bytes: bytes => base64::encode(bytes), json => json.as_str().and_then(base64::decode).map(Bytes::from);
    BTreeMap<String, String>: map => map, json => serde_json::from_value(json.clone());
    prost_types::FieldMask: mask => mask.paths.join(","),
        json => json.as_str().map(|paths| Self { paths: paths.split(',').map(String::from).collect() });
}

impl JsonMapping for () {
    fn to_json(&self) -> Value {
        Value::Null
    }

    fn from_json(_: &Value) {}
}

impl JsonMapping for prost_types::Duration {
    fn to_json(&self) -> Value {
        let millis = self.seconds.saturating_mul(1_000).saturating_add(i64::from(self.nanos / 1_000_000));
        json!(SignedDuration::from_millis(millis))
    }

    fn from_json(json: &Value) -> Self {
        let millis = json.as_str().and_then(|text| text.parse::<SignedDuration>().ok()).unwrap_or_default().as_millis();
        Self { seconds: millis / 1_000, nanos: (millis % 1_000) as i32 * 1_000_000 }
    }
}

impl JsonMapping for prost_types::Timestamp {
    fn to_json(&self) -> Value {
        json!(from_proto_timestamp(self))
    }

    fn from_json(json: &Value) -> Self {
        to_proto_timestamp(json.as_str().and_then(|text| text.parse().ok()).unwrap_or_default())
    }
}

impl<T: JsonMapping> JsonMapping for Option<T> {
    fn to_json(&self) -> Value {
        self.as_ref().map_or(Value::Null, T::to_json)
    }

    fn from_json(json: &Value) -> Self {
        (!json.is_null()).then(|| T::from_json(json))
    }
}

impl<T: JsonMapping> JsonMapping for Vec<T> {
    fn to_json(&self) -> Value {
        if self.is_empty() { Value::Null } else { self.iter().map(T::to_json).collect() }
    }

    fn from_json(json: &Value) -> Self {
        json.as_array().into_iter().flatten().map(T::from_json).collect()
    }
}

pub(super) fn get_json_name(field: &str) -> String {
    pubscope_model::fields::convert_name_to_camel_case(field.trim_start_matches("r#"))
}

/// Implements [`JsonMapping`] for messages, each written as `Type { plain fields; enum fields; oneof fields }`.
/// A field that is not listed is dropped.
macro_rules! map_messages {
    ($($type:path {
        $($field:ident),*
        $(; enum $($enum_field:ident: $enum_type:path),*)?
        $(; oneof $($oneof_field:ident: $oneof_type:path { $($variant:ident),* }),*)?
    })*) => {$(
        impl JsonMapping for $type {
            fn to_json(&self) -> Value {
                #[allow(unused_mut)]
                let mut fields: Vec<(&str, Value)> = vec![$((stringify!($field), self.$field.to_json())),*];
                $($(
                    let enum_value = <$enum_type>::try_from(self.$enum_field).ok().filter(|_| self.$enum_field != 0);
                    fields.push((stringify!($enum_field), json!(enum_value.map(|value| value.as_str_name()))));
                )*)?
                $($({
                    use $oneof_type as Oneof;
                    match &self.$oneof_field {
                        $(Some(Oneof::$variant(value)) => fields.push((stringify!($variant), value.to_json())),)*
                        None => {}
                    }
                })*)?
                fields.retain(|(_, value)| !value.is_null());
                fields.into_iter().map(|(name, value)| (get_json_name(name), value)).collect()
            }

            #[allow(unused_variables, clippy::needless_update)]
            fn from_json(json: &Value) -> Self {
                let get_field = |name: &str| &json[get_json_name(name)];
                Self {
                    $($field: JsonMapping::from_json(get_field(stringify!($field))),)*
                    $($($enum_field: {
                        let value_name = get_field(stringify!($enum_field)).as_str();
                        value_name.and_then(<$enum_type>::from_str_name).map_or(0, Into::into)
                    },)*)?
                    $($($oneof_field: {
                        use $oneof_type as Oneof;
                        None$(.or_else(|| Option::from_json(get_field(stringify!($variant))).map(Oneof::$variant)))*
                    },)*)?
                    ..Default::default()
                }
            }
        }

        #[cfg(test)]
        impl $crate::grpc::json::MappedFields for $type {
            const FIELD_NAMES: &[&str] = &[
                $(stringify!($field),)*
                $($(stringify!($enum_field),)*)?
                $($($(stringify!($variant),)*)*)?
            ];
        }
    )*};
}
pub(super) use map_messages;

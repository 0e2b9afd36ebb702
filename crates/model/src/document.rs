//! Untyped access to a JSON object. It suffices for code that reads a few fields or forwards a resource, and compiles
//! to far less WebAssembly than a type for each object.

use std::fmt;

use serde::de::{DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

/// A JSON object that keeps the source text of its values. A `path` is field names joined by dots. `Display` writes
/// JSON.
///
/// ```
/// use pubscope_model::RawJsonObject;
///
/// let object = RawJsonObject::parse(br#"{"ratio": 1.50, "policy": {"attempts": "5"}}"#)?;
/// assert_eq!(object.get_integer("policy.attempts"), 5);
///
/// let object = object.with_string_field("policy.topic", "dead");
/// assert_eq!(object.to_string(), r#"{"ratio":1.50,"policy":{"attempts":"5","topic":"dead"}}"#);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RawJsonObject(Vec<(String, String)>);

fn quote_json_string(text: &str) -> String {
    serde_json::to_string(text).unwrap_or_default()
}

fn parse_json<T: DeserializeOwned>(json: &str) -> Option<T> {
    serde_json::from_slice(json.as_bytes()).ok()
}

impl RawJsonObject {
    /// Parses a JSON object.
    ///
    /// # Errors
    /// If `json` is not valid JSON, or not an object.
    pub fn parse(json: &[u8]) -> serde_json::Result<Self> {
        serde_json::from_slice(json)
    }

    /// Serializes `value`. Returns an empty object if its JSON is not an object.
    pub fn from_serializable(value: &impl Serialize) -> Self {
        serde_json::to_vec(value).and_then(|json| Self::parse(&json)).unwrap_or_default()
    }

    fn find_index(&self, field: &str) -> Option<usize> {
        // The last of duplicate fields takes precedence, as in `JSON.parse`.
        self.0.iter().rposition(|(name, _)| name == field)
    }

    /// Returns the JSON source text of the field at `path`.
    pub fn get_raw(&self, path: &str) -> Option<String> {
        let (field, rest) = path.split_once('.').unwrap_or((path, ""));
        let (_, json) = self.0.get(self.find_index(field)?)?;
        if rest.is_empty() { Some(json.clone()) } else { parse_json::<Self>(json)?.get_raw(rest) }
    }

    /// Deserializes the field at `path`. Returns `None` if it is missing or has another type.
    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Option<T> {
        parse_json(&self.get_raw(path)?)
    }

    /// Returns the string at `path`, or an empty one if the field is missing or has another type.
    pub fn get_string(&self, path: &str) -> String {
        self.get(path).unwrap_or_default()
    }

    /// Returns the integer at `path`, which Google's JSON may quote, or 0 if the field is missing or has another type.
    pub fn get_integer(&self, path: &str) -> i64 {
        self.get_raw(path).and_then(|json| json.trim_matches('"').parse().ok()).unwrap_or(0)
    }

    /// Returns whether the field at `path` is the boolean `true`.
    pub fn is_true(&self, path: &str) -> bool {
        self.get_raw(path).is_some_and(|json| json == "true")
    }

    /// Sets the field at `path` to a value whose `Display` is JSON: an integer, a boolean or a [`RawJsonObject`].
    #[must_use]
    pub fn with_raw_field(mut self, path: &str, json: &dyn fmt::Display) -> Self {
        let (field, json) = match path.split_once('.') {
            Some((field, rest)) => {
                let nested_object = self.get::<Self>(field).unwrap_or_default();
                (field, nested_object.with_raw_field(rest, json).to_string())
            }
            None => (path, json.to_string()),
        };
        match self.find_index(field).and_then(|index| self.0.get_mut(index)) {
            Some((_, existing_json)) => *existing_json = json,
            None => self.0.push((field.into(), json)),
        }
        self
    }

    /// Sets the field at `path` to the string `text`.
    #[must_use]
    pub fn with_string_field(self, path: &str, text: &str) -> Self {
        self.with_raw_field(path, &quote_json_string(text))
    }
}

impl fmt::Display for RawJsonObject {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("{")?;
        for (index, (name, json)) in self.0.iter().enumerate() {
            let separator = if index == 0 { "" } else { "," };
            write!(f, "{separator}{}:{json}", quote_json_string(name))?;
        }
        f.write_str("}")
    }
}

impl<'de> Deserialize<'de> for RawJsonObject {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct ObjectVisitor;

        impl<'de> Visitor<'de> for ObjectVisitor {
            type Value = RawJsonObject;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<RawJsonObject, A::Error> {
                let mut fields = Vec::new();
                while let Some((name, json)) = map.next_entry::<String, &RawValue>()? {
                    fields.push((name, json.get().into()));
                }
                Ok(RawJsonObject(fields))
            }
        }
        deserializer.deserialize_map(ObjectVisitor)
    }
}

use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A map from string to string, sorted by key. Most have few entries, so a vector is far smaller than a tree.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attributes(Vec<(String, String)>);

impl Attributes {
    /// Returns the index of `key`, or as the error the index at which to insert it.
    fn find_index(&self, key: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|(entry_key, _)| entry_key.as_str().cmp(key))
    }

    /// Returns the value for `key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.find_index(key).ok().map(|index| self.0[index].1.as_str())
    }

    /// Sets the value for `key`, and returns the previous one.
    pub fn insert(&mut self, key: String, value: String) -> Option<String> {
        match self.find_index(&key) {
            Ok(index) => Some(std::mem::replace(&mut self.0[index].1, value)),
            Err(index) => {
                self.0.insert(index, (key, value));
                None
            }
        }
    }

    /// Iterates over the keys and values, in key order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// Returns the number of entries.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Returns whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl FromIterator<(String, String)> for Attributes {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(entries: I) -> Self {
        let mut attributes = Self::default();
        for (key, value) in entries {
            attributes.insert(key, value);
        }
        attributes
    }
}

impl Serialize for Attributes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Attributes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        /// Bounds the quadratic cost of sorted insertion. Google allows 100 entries, and its emulator any number.
        const MAX_ENTRIES: usize = 10_000;
        struct AttributesVisitor;

        impl<'de> Visitor<'de> for AttributesVisitor {
            type Value = Attributes;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("an object whose values are strings")
            }

            fn visit_unit<E>(self) -> Result<Attributes, E> {
                Ok(Attributes::default())
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Attributes, A::Error> {
                let mut attributes = Attributes::default();
                while let Some((key, value)) = map.next_entry()? {
                    attributes.insert(key, value);
                    if attributes.len() > MAX_ENTRIES {
                        return Err(de::Error::custom("more than 10,000 attributes"));
                    }
                }
                Ok(attributes)
            }
        }
        deserializer.deserialize_any(AttributesVisitor)
    }
}

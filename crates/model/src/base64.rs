//! Base64 as in Google's JSON. This module also serves as `#[serde(with)]` for a [`Bytes`] field.

use base64_simd::{STANDARD, STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use bytes::Bytes;
use serde::de::{self, Visitor};
use serde::{Deserializer, Serializer};

/// Encodes with the standard alphabet and padding.
pub fn encode(bytes: &[u8]) -> String {
    STANDARD.encode_to_string(bytes)
}

/// Encodes with the URL-safe alphabet and no padding, as in a JSON Web Token.
pub fn encode_url(bytes: &[u8]) -> String {
    URL_SAFE_NO_PAD.encode_to_string(bytes)
}

/// Decodes the standard or the URL-safe alphabet, padded or not. Returns `None` for invalid base64.
pub fn decode(text: &str) -> Option<Vec<u8>> {
    decode_bytes(text.as_bytes())
}

fn decode_bytes(mut text: &[u8]) -> Option<Vec<u8>> {
    while let [rest @ .., b'='] = text {
        text = rest;
    }
    STANDARD_NO_PAD.decode_to_vec(text).or_else(|_| URL_SAFE_NO_PAD.decode_to_vec(text)).ok()
}

/// Serializes `bytes` as a base64 string.
///
/// # Errors
/// Any error of `serializer`.
pub fn serialize<S: Serializer>(bytes: &Bytes, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&encode(bytes))
}

/// Deserializes a base64 string. `null` yields no bytes.
///
/// # Errors
/// If the value is neither valid base64 nor `null`.
pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Bytes, D::Error> {
    struct Base64Visitor;

    impl<'de> Visitor<'de> for Base64Visitor {
        type Value = Bytes;

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("base64 text")
        }

        fn visit_none<E>(self) -> Result<Bytes, E> {
            Ok(Bytes::new())
        }

        /// Requests bytes: decoding validates each one anyway, and serde's string validation is slower than decoding.
        fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Bytes, D::Error> {
            deserializer.deserialize_bytes(self)
        }

        fn visit_bytes<E: de::Error>(self, text: &[u8]) -> Result<Bytes, E> {
            decode_bytes(text).map(Bytes::from).ok_or_else(|| E::custom("\"data\" is not base64"))
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<Bytes, E> {
            self.visit_bytes(text.as_bytes())
        }
    }
    deserializer.deserialize_option(Base64Visitor)
}

//! The entry point that `public/codec-worker.js` calls.

use std::error::Error;
use std::str::FromStr;

#[cfg(target_arch = "wasm32")]
use wasm_bindgen::prelude::*;

use crate::compression::{decompress_gzip, decompress_zstd};
use crate::error::SchemaError;
use crate::schema::{Schema, SchemaType};

enum DecodeStep {
    Gzip,
    Zstd,
    Schema(SchemaType),
}

impl FromStr for DecodeStep {
    type Err = SchemaError;

    fn from_str(name: &str) -> Result<Self, SchemaError> {
        match name {
            "gzip" => Ok(Self::Gzip),
            "zstd" => Ok(Self::Zstd),
            schema_type => schema_type.parse().map(Self::Schema),
        }
    }
}

fn run_step(step_name: &str, definition: &str, payload: &[u8]) -> Result<Vec<u8>, Box<dyn Error>> {
    let output = match step_name.parse()? {
        DecodeStep::Gzip => decompress_gzip(payload)?,
        DecodeStep::Zstd => decompress_zstd(payload)?,
        DecodeStep::Schema(schema_type) => {
            let schema = Schema::compile_as(schema_type, definition)?;
            schema.decode_to_json(payload)?.into_bytes()
        }
    };
    Ok(output)
}

/// Decodes one payload. `step_name` is `gzip`, `zstd`, `AVRO` or `PROTOCOL_BUFFER`. An error is thrown to JavaScript as
/// a string, which distinguishes it from a WebAssembly trap.
#[cfg_attr(target_arch = "wasm32", wasm_bindgen)]
pub fn run(step_name: &str, definition: &str, payload: &[u8]) -> Result<Vec<u8>, String> {
    run_step(step_name, definition, payload).map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn step_names_select_their_decoders() {
        assert!(matches!("gzip".parse(), Ok(DecodeStep::Gzip)));
        assert!(matches!("zstd".parse(), Ok(DecodeStep::Zstd)));
        assert!(matches!("PROTOCOL_BUFFER".parse(), Ok(DecodeStep::Schema(SchemaType::Protobuf))));
        assert_eq!(run("AVRO", r#""int""#, &[2]), Ok(b"1".to_vec()));
        assert_eq!(run("brotli", "", &[]), Err(SchemaError::UnknownType.to_string()));
    }
}

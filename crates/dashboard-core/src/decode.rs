//! Decompressing a payload and decoding it with its schema. If a step fails, the previous step's output is returned.

use std::fmt::Display;

use bytes::Bytes;
use pubscope_client::Client;
use pubscope_formats::payload::{self, Compression, PayloadView};
use pubscope_model::{Message, Schema, SchemaSettings, get_resource_id, schema_attribute};

/// A decoder's error message is truncated to this length.
const MAX_ERROR_BYTES: usize = 400;

/// Why a payload is not fully decoded.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum DecodeError {
    /// The payload is not valid for the compression or the schema that `step` names.
    #[error("It can't be shown as {step}: {error_message}.")]
    StepFailed { step: String, error_message: String },
    /// The request for the schema failed.
    #[error("The schema {schema_id} can't be read. {source} You can drop its file here.")]
    SchemaUnavailable { schema_id: String, source: pubscope_client::Error },
    /// The user chose [`DecoderChoice::Schema`], and neither the message nor its topic names a schema.
    #[error("The topic has no schema. Drop an .avsc or .proto file here.")]
    NoSchema,
    /// An uploaded schema file is not text.
    #[error("{file_name} is not UTF-8 text.")]
    SchemaFileNotUtf8 { file_name: String },
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum DecoderChoice {
    #[default]
    Auto,
    Raw,
    Decompress(Compression),
    Schema,
}

impl DecoderChoice {
    pub const ALL: [(Self, &str); 5] = [
        (Self::Auto, "Decode: auto"),
        (Self::Raw, "As sent"),
        (Self::Decompress(Compression::Gzip), "gzip"),
        (Self::Decompress(Compression::Zstd), "zstd"),
        (Self::Schema, "Avro or Protobuf"),
    ];
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DecodedPayload {
    pub data: Bytes,
    /// The labels of the decoding steps that succeeded, in order.
    pub steps: Vec<String>,
    pub error: Option<DecodeError>,
}

/// Where a schema may come from, besides the message's own attributes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DecodingSchemas {
    pub uploaded_schema: Option<Schema>,
    pub topic_schema: Option<SchemaSettings>,
}

pub fn parse_schema_file(name: &str, contents: &[u8]) -> Result<Schema, DecodeError> {
    let text = str::from_utf8(contents).map_err(|_| DecodeError::SchemaFileNotUtf8 { file_name: name.into() })?;
    let definition = text.trim_start_matches('\u{feff}').to_owned();
    let schema_type = if definition.trim_start().starts_with(['{', '[', '"']) { "AVRO" } else { "PROTOCOL_BUFFER" };
    Ok(Schema { name: name.into(), schema_type: schema_type.into(), definition, ..Schema::default() })
}

impl DecodingSchemas {
    /// Returns `None` if `message` has no schema, or if `requires_binary` is set and the encoding is not `BINARY`.
    async fn fetch_schema(
        &self,
        client: &Client,
        message: &Message,
        requires_binary: bool,
    ) -> Result<Option<Schema>, DecodeError> {
        if let Some(schema) = &self.uploaded_schema {
            return Ok(Some(schema.clone()));
        }
        let get_attribute = |key| message.attributes.get(key);
        let from_message = get_attribute(schema_attribute::NAME).zip(get_attribute(schema_attribute::ENCODING));
        let from_topic =
            self.topic_schema.as_ref().map(|settings| (settings.schema.as_str(), settings.encoding.as_str()));
        let Some((name, encoding)) = from_message.or(from_topic) else { return Ok(None) };
        if requires_binary && encoding != "BINARY" {
            return Ok(None);
        }
        let revision_id = get_attribute(schema_attribute::REVISION).unwrap_or_default();
        match client.schema_revision(name, revision_id).await {
            Ok(schema) => Ok(Some(schema)),
            Err(source) => Err(DecodeError::SchemaUnavailable { schema_id: get_resource_id(name).into(), source }),
        }
    }
}

/// `run_codec` takes the codec's name (`gzip`, `zstd` or a schema type), the schema definition and the input bytes.
pub async fn decode_payload<E: Display>(
    client: &Client,
    message: &Message,
    choice: DecoderChoice,
    schemas: &DecodingSchemas,
    run_codec: impl AsyncFn(&str, &str, &[u8]) -> Result<Vec<u8>, E>,
) -> DecodedPayload {
    let mut decoded = DecodedPayload { data: message.data.clone(), ..DecodedPayload::default() };
    decoded.error = run_steps(client, message, choice, schemas, run_codec, &mut decoded).await.err();
    decoded
}

async fn run_steps<E: Display>(
    client: &Client,
    message: &Message,
    choice: DecoderChoice,
    schemas: &DecodingSchemas,
    run_codec: impl AsyncFn(&str, &str, &[u8]) -> Result<Vec<u8>, E>,
    decoded: &mut DecodedPayload,
) -> Result<(), DecodeError> {
    let compression = match choice {
        DecoderChoice::Raw => return Ok(()),
        DecoderChoice::Decompress(compression) => Some(compression),
        DecoderChoice::Auto | DecoderChoice::Schema => Compression::detect(&message.data),
    };
    if let Some(name) = compression.map(Compression::get_name) {
        let result = run_codec(name, "", &decoded.data).await;
        let decompressed =
            result.map_err(|error| DecodeError::StepFailed { step: name.into(), error_message: error.to_string() })?;
        decoded.data = decompressed.into();
        decoded.steps.push(name.into());
    }

    let is_schema_requested = choice == DecoderChoice::Schema;
    if !is_schema_requested && PayloadView::detect_view(&decoded.data).0 == PayloadView::Json {
        return Ok(());
    }
    let Some(schema) = schemas.fetch_schema(client, message, !is_schema_requested).await? else {
        return if is_schema_requested { Err(DecodeError::NoSchema) } else { Ok(()) };
    };
    let type_label = if schema.schema_type == "AVRO" { "Avro" } else { "Protobuf" };
    let step = format!("{type_label} {}", get_resource_id(&schema.name));
    let json = run_codec(&schema.schema_type, &schema.definition, &decoded.data).await.map_err(|error| {
        let error_message = payload::truncate_utf8(&error.to_string(), MAX_ERROR_BYTES).into();
        DecodeError::StepFailed { step: step.clone(), error_message }
    })?;
    decoded.data = json.into();
    decoded.steps.push(step);
    Ok(())
}

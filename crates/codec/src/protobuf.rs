use prost_reflect::{DynamicMessage, MessageDescriptor, SerializeOptions};
use protox::file::{ChainFileResolver, File, FileResolver, GoogleFileResolver};

use crate::error::{PayloadError, SchemaError};

const FILE_NAME: &str = "schema.proto";

/// Resolves `FILE_NAME` to a schema's definition.
struct DefinitionResolver(String);

impl FileResolver for DefinitionResolver {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        if name == FILE_NAME { File::from_source(name, &self.0) } else { Err(protox::Error::file_not_found(name)) }
    }
}

pub(crate) fn compile_schema(definition: &str) -> Result<MessageDescriptor, SchemaError> {
    let mut resolver = ChainFileResolver::new();
    resolver.add(DefinitionResolver(definition.into()));
    resolver.add(GoogleFileResolver::new());
    let mut compiler = protox::Compiler::with_file_resolver(resolver);
    compiler.open_file(FILE_NAME).map_err(|error| SchemaError::InvalidDefinition(format!("{error:?}")))?;
    let file = compiler.descriptor_pool().get_file_by_name(FILE_NAME);
    file.and_then(|file| file.messages().next()).ok_or(SchemaError::NoMessage)
}

pub(crate) fn read_message(descriptor: &MessageDescriptor, payload: &[u8]) -> Result<DynamicMessage, PayloadError> {
    DynamicMessage::decode(descriptor.clone(), payload).map_err(PayloadError::from_library)
}

pub(crate) fn decode_to_json(descriptor: &MessageDescriptor, payload: &[u8]) -> Result<String, PayloadError> {
    let message = read_message(descriptor, payload)?;
    // Almost any bytes parse as a message of unknown fields, which would show as a misleading `{}`.
    if message.fields().next().is_none() && message.unknown_fields().next().is_some() {
        return Err(PayloadError::OnlyUnknownFields { message_name: descriptor.name().into() });
    }
    let options = SerializeOptions::new().use_proto_field_name(true).stringify_64_bit_integers(false);
    let mut json = serde_json::Serializer::new(Vec::new());
    message.serialize_with_options(&mut json, &options).map_err(PayloadError::from_library)?;
    String::from_utf8(json.into_inner()).map_err(PayloadError::from_library)
}

pub(crate) fn validate_json(descriptor: &MessageDescriptor, payload: &[u8]) -> Result<(), PayloadError> {
    let mut json = serde_json::Deserializer::from_slice(payload);
    DynamicMessage::deserialize(descriptor.clone(), &mut json).map_err(PayloadError::from_library)?;
    json.end().map_err(PayloadError::from_library)
}

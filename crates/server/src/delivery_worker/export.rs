//! BigQuery and Cloud Storage subscriptions, as JSON Lines files in the export directory.

use std::collections::HashSet;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use pubscope_broker::PulledMessage;
use pubscope_model::{DeliveryType, ExportService, Message, Subscription, base64, get_resource_id, route};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::broker_handle::BrokerHandle;
use crate::files;

/// Why messages were not exported.
#[derive(Debug, thiserror::Error)]
pub(super) enum ExportError {
    /// The subscription exports to Bigtable.
    #[error("The embedded broker does not write to Bigtable.")]
    BigtableUnsupported,
    /// The subscription takes its columns from a schema, and the payload does not decode to a JSON object.
    #[error("A message is not a JSON object, so it has no columns.")]
    NotJsonObject,
    /// The export file or its directory could not be created or written.
    #[error("Can't write {}: {source}", path.display())]
    Write { path: PathBuf, source: io::Error },
    /// The task that writes the file panicked or was cancelled.
    #[error(transparent)]
    Task(#[from] tokio::task::JoinError),
}

/// Percent-encodes `text` as one path component, which has no separator and no leading dot.
fn encode_file_name(text: &str) -> String {
    let encoded = route::percent_encode(text);
    match encoded.strip_prefix('.') {
        Some(suffix) => format!("%2E{suffix}"),
        None => encoded,
    }
}

fn get_relative_path(config: &Subscription) -> Result<PathBuf, ExportError> {
    match config.get_delivery_type() {
        DeliveryType::Export { service: ExportService::BigQuery, destination } => {
            Ok(Path::new("bigquery").join(encode_file_name(destination) + ".jsonl"))
        }
        DeliveryType::Export { service: ExportService::CloudStorage, destination } => {
            let storage_config = config.cloud_storage_config.as_ref();
            let prefix = storage_config.and_then(|storage| storage.filename_prefix.as_deref()).unwrap_or_default();
            let (directories, file_name_prefix) = prefix.rsplit_once('/').unwrap_or(("", prefix));
            let mut path = Path::new("storage").join(encode_file_name(destination));
            for directory in directories.split('/').filter(|directory| !directory.is_empty()) {
                path.push(encode_file_name(directory));
            }
            path.push(encode_file_name(&format!("{file_name_prefix}{}.jsonl", get_resource_id(&config.name))));
            Ok(path)
        }
        _ => Err(ExportError::BigtableUnsupported),
    }
}

/// Returns `data` on one line, or `None` if it is not JSON. In JSON, a line break can only be whitespace.
fn format_json_line(data: &[u8]) -> Option<String> {
    serde_json::from_slice::<&RawValue>(data).ok().map(|json| json.get().replace(['\r', '\n'], " "))
}

fn build_data_column(message: &Message) -> Value {
    match str::from_utf8(&message.data) {
        Ok(text) => json!({ "data": text }),
        Err(_) => json!({ "data_base64": base64::encode(&message.data) }),
    }
}

fn format_line(handle: &BrokerHandle, config: &Subscription, message: &Message) -> Result<String, ExportError> {
    let Some(bigquery) = config.bigquery_config.as_ref().filter(|bigquery| bigquery.table.is_some()) else {
        return Ok(format_json_line(&message.data).unwrap_or_else(|| build_data_column(message).to_string()));
    };
    let columns = if bigquery.use_topic_schema == Some(true) || bigquery.use_table_schema == Some(true) {
        let object = handle
            .with_broker(|broker, _| broker.decode_with_schema(message))
            .or_else(|| format_json_line(&message.data));
        object.filter(|json| json.starts_with('{')).ok_or(ExportError::NotJsonObject)?
    } else {
        build_data_column(message).to_string()
    };
    if bigquery.write_metadata != Some(true) {
        return Ok(columns);
    }
    let metadata = json!({
        "subscription_name": config.name,
        "message_id": message.message_id,
        "publish_time": message.publish_time,
        "attributes": message.attributes,
    });
    // The objects are concatenated as strings, which preserves the formatting of the payload's numbers.
    Ok(match columns[1..columns.len() - 1].trim() {
        "" => metadata.to_string(),
        payload_fields => format!("{{{payload_fields},{}", &metadata.to_string()[1..]),
    })
}

/// Appends all of `lines` or none.
fn append_lines(path: &Path, lines: &str) -> io::Result<()> {
    if let Some(directory) = path.parent() {
        std::fs::create_dir_all(directory)?;
    }
    let mut file = files::get_read_write_options().open(path)?;
    file.lock()?;
    let old_length = file.seek(SeekFrom::End(0))?;
    let result = file.write_all(lines.as_bytes()).and_then(|()| file.sync_data());
    if result.is_err() {
        file.set_len(old_length)?;
    }
    result
}

async fn append_to_export(handle: &BrokerHandle, config: &Subscription, lines: String) -> Result<(), ExportError> {
    let relative_path = get_relative_path(config)?;
    let handle = handle.clone();
    let append = move || {
        let mut path = relative_path;
        let result = handle.get_export_directory().with_path(|directory| {
            path = directory.join(&path);
            append_lines(&path, &lines)
        });
        result.map_err(|source| ExportError::Write { path, source })
    };
    tokio::task::spawn_blocking(append).await?
}

#[derive(Default)]
pub(super) struct ExportResult {
    pub written: Vec<PulledMessage>,
    /// Groups of messages that were not written, each with its error.
    pub failed: Vec<(Vec<PulledMessage>, ExportError)>,
}

pub(super) async fn write_messages(
    handle: &BrokerHandle,
    config: &Subscription,
    messages: Vec<PulledMessage>,
) -> ExportResult {
    let mut result = ExportResult::default();
    let mut lines = String::new();
    // A message is redelivered with an earlier one that has the same ordering key and failed. It fails with the same
    // error, so that it is not written twice.
    let mut failed_keys = HashSet::<String>::new();
    for received in messages {
        let key = &received.message.ordering_key;
        let line = if failed_keys.contains(key) {
            Err(ExportError::NotJsonObject)
        } else {
            format_line(handle, config, &received.message)
        };
        match line {
            Ok(line) => {
                lines.extend([&line, "\n"]);
                result.written.push(received);
            }
            Err(error) => {
                if config.enable_message_ordering && !key.is_empty() {
                    failed_keys.insert(key.clone());
                }
                result.failed.push((vec![received], error));
            }
        }
    }
    if !result.written.is_empty()
        && let Err(error) = append_to_export(handle, config, lines).await
    {
        result.failed.push((std::mem::take(&mut result.written), error));
    }
    result
}

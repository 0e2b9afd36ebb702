//! A message as the user is writing it.

use bytes::Bytes;
use pubscope_client::runtime;
use pubscope_formats::json;
use pubscope_formats::payload::{self, PayloadView};
use pubscope_model::{Message, Status, base64};
use serde::{Deserialize, Serialize};

/// A larger body makes typing in a text box slow, so it is stored as a file.
pub const MAX_EDITABLE_BYTES: usize = 200_000;
const MAX_SENT_DRAFTS: usize = 20;
/// A sent draft with a larger body is not stored.
const MAX_SENT_DRAFT_BYTES: usize = MAX_EDITABLE_BYTES / 10;
const MAX_SUMMARY_BYTES: usize = 100;

/// Why a [`Draft`] can't be converted to a message.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum DraftError {
    /// The format is [`BodyFormat::Base64`], and the body does not decode.
    #[error("The body is not base64. Correct it, or choose Text.")]
    InvalidBase64,
    /// The format is [`BodyFormat::Hex`], and the body does not decode.
    #[error("The body is not hex: it takes pairs of 0-9 and a-f. Correct it, or choose Text.")]
    InvalidHex,
    /// The format is [`BodyFormat::Json`], and the body has a syntax error.
    #[error("The body is not JSON: {error_message}. Correct it, or choose Text.")]
    InvalidJson { error_message: String },
    /// The format is [`BodyFormat::File`], and the draft has no file.
    #[error("Choose a file, or another format.")]
    MissingFile,
    /// Two attribute rows have the same key.
    #[error("The attribute \"{key}\" is there twice. Remove one.")]
    DuplicateAttribute { key: String },
    /// Pub/Sub would reject the message.
    #[error(transparent)]
    InvalidMessage(Status),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum BodyFormat {
    #[default]
    Text,
    Json,
    Base64,
    Hex,
    File,
}

impl BodyFormat {
    pub const ALL: [(Self, &str); 5] = [
        (Self::Text, "Text"),
        (Self::Json, "JSON"),
        (Self::Base64, "Base64"),
        (Self::Hex, "Hex"),
        (Self::File, "File"),
    ];
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Draft {
    pub format: BodyFormat,
    pub body: String,
    /// A name and its contents. Too large to keep in the browser's storage.
    #[serde(skip)]
    pub file: Option<(String, Bytes)>,
    /// As typed: a row may be blank.
    pub attributes: Vec<(String, String)>,
    pub ordering_key: String,
    /// Whether `{{uuid}}`, `{{counter}}` and `{{now}}` are filled in.
    #[serde(rename = "placeholders")]
    pub expands_placeholders: bool,
}

impl From<&Message> for Draft {
    /// Returns a draft that builds the same message, without the fields that the service added.
    fn from(message: &Message) -> Self {
        let Message { data, attributes, ordering_key, .. } = message.copy_for_republish();
        // A text box turns CRLF into LF.
        let text = payload::get_text_prefix(&data, data.len()).filter(|text| !text.contains('\r'));
        let (format, body, file) = match text {
            _ if data.len() > MAX_EDITABLE_BYTES => {
                (BodyFormat::File, String::new(), Some((format!("message-{}", message.message_id), data)))
            }
            Some(text) if PayloadView::detect_view(&data).0 == PayloadView::Json => {
                (BodyFormat::Json, text.into(), None)
            }
            Some(text) => (BodyFormat::Text, text.into(), None),
            None => (BodyFormat::Base64, base64::encode(&data), None),
        };
        let attributes = attributes.iter().map(|(key, value)| (key.into(), value.into())).collect();
        Self { format, body, file, attributes, ordering_key, expands_placeholders: false }
    }
}

/// Returns each placeholder with its value for one message.
fn create_substitutions(counter: u64) -> Vec<(&'static str, String)> {
    let uuid = uuid::Builder::from_random_bytes(runtime::rng().u128(..).to_le_bytes()).into_uuid();
    vec![("{{uuid}}", uuid.to_string()), ("{{counter}}", counter.to_string()), ("{{now}}", runtime::now().to_string())]
}

fn remove_whitespace(text: &str) -> String {
    text.split_ascii_whitespace().collect()
}

impl Draft {
    /// Builds the message without checking Pub/Sub's limits. `counter` is the value of `{{counter}}`.
    pub fn build_unvalidated_message(&self, counter: u64) -> Result<Message, DraftError> {
        let substitutions = if self.expands_placeholders { create_substitutions(counter) } else { Vec::new() };
        let expand_placeholders =
            |text: &str| substitutions.iter().fold(text.to_owned(), |text, (name, value)| text.replace(name, value));
        let data: Bytes = match self.format {
            BodyFormat::Text | BodyFormat::Json => expand_placeholders(&self.body).into(),
            BodyFormat::Base64 => {
                base64::decode(&remove_whitespace(&self.body)).ok_or(DraftError::InvalidBase64)?.into()
            }
            BodyFormat::Hex => {
                let digits = remove_whitespace(&self.body);
                hex::decode(digits.trim_start_matches("0x")).map_err(|_| DraftError::InvalidHex)?.into()
            }
            BodyFormat::File => {
                let (_, contents) = self.file.as_ref().ok_or(DraftError::MissingFile)?;
                if self.expands_placeholders
                    && let Ok(text) = str::from_utf8(contents)
                {
                    expand_placeholders(text).into()
                } else {
                    contents.clone()
                }
            }
        };
        let mut message = Message::new(data).with_ordering_key(expand_placeholders(&self.ordering_key));
        for (key, value) in self.attributes.iter().filter(|(key, value)| !key.is_empty() || !value.is_empty()) {
            if message.attributes.insert(key.clone(), expand_placeholders(value)).is_some() {
                return Err(DraftError::DuplicateAttribute { key: key.clone() });
            }
        }
        Ok(message)
    }

    pub fn build_message(&self, counter: u64) -> Result<Message, DraftError> {
        let message = self.build_unvalidated_message(counter)?;
        if self.format == BodyFormat::Json && !message.data.is_empty() {
            json::validate_json(&message.data)
                .map_err(|error| DraftError::InvalidJson { error_message: error.to_string() })?;
        }
        message.validate().map_err(DraftError::InvalidMessage)?;
        Ok(message)
    }

    /// Returns one line that identifies this draft in a list.
    pub fn format_summary(&self) -> String {
        let attributes = self.attributes.iter().filter(|(key, _)| !key.is_empty());
        let mut summary: String = attributes.map(|(key, value)| format!("{key}={value} ")).collect();
        summary += payload::truncate_utf8(&self.body, MAX_SUMMARY_BYTES);
        payload::truncate_utf8(&summary, MAX_SUMMARY_BYTES).into()
    }
}

/// The drafts of one topic, in browser storage.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DraftStore {
    #[serde(rename = "current")]
    pub current_draft: Draft,
    /// Newest first.
    #[serde(rename = "history")]
    pub sent_drafts: Vec<Draft>,
    pub templates: Vec<(String, Draft)>,
    /// The last value of `{{counter}}`.
    pub counter: u64,
}

impl DraftStore {
    pub fn record_sent_draft(&mut self, draft: Draft) {
        if draft.format != BodyFormat::File && draft.body.len() <= MAX_SENT_DRAFT_BYTES {
            self.sent_drafts.retain(|earlier| *earlier != draft);
            self.sent_drafts.insert(0, draft);
            self.sent_drafts.truncate(MAX_SENT_DRAFTS);
        }
    }

    /// Also clears the current draft if it was sent, since it is then a copy of an entry.
    pub fn clear_sent_drafts(&mut self) {
        if self.sent_drafts.contains(&self.current_draft) {
            self.current_draft = Draft::default();
        }
        self.sent_drafts.clear();
    }

    /// Reserves `count` values of `{{counter}}`, so that no other tab uses them. Returns the value before the first.
    pub fn reserve_counter(&mut self, count: u64) -> u64 {
        self.counter += count;
        self.counter - count
    }

    /// Releases the unused end of a reservation, unless another was made after it.
    pub fn release_counter(&mut self, unused: std::ops::Range<u64>) {
        if self.counter == unused.end {
            self.counter = unused.start;
        }
    }

    pub fn save_template(&mut self, name: &str) {
        self.templates.retain(|(saved, _)| saved != name);
        self.templates.push((name.into(), self.current_draft.clone()));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn drafts_round_trip_in_their_stored_format() {
        let draft =
            json!({ "format": "json", "body": "{}", "attributes": [], "orderingKey": "a", "placeholders": true });
        let stored = json!({ "current": draft, "history": [draft], "templates": [["empty", draft]], "counter": 7 });
        let drafts: DraftStore = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(json!(drafts), stored);
    }
}

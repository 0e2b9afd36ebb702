//! Formats a message as a command that publishes it. All user data is quoted for a POSIX shell.

use pubscope_model::api::PublishRequest;
use pubscope_model::{Message, route};

use crate::payload;

const GOOGLE_ENDPOINT: &str = "https://pubsub.googleapis.com";
/// Linux rejects a single argument over 128 KiB.
const MAX_ARGUMENT_BYTES: usize = 100_000;

pub fn quote_shell_word(text: &str) -> String {
    let is_shell_safe = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:=,@%+".contains(c));
    if is_shell_safe { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

fn serialize_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

pub fn format_as_json(message: &Message) -> String {
    serde_json::to_string_pretty(message).unwrap_or_default()
}

/// `endpoint` is `None` for Google Cloud. The body goes through `printf`, a builtin, so that it can be of any size.
pub fn format_as_curl(message: &Message, topic: &str, endpoint: Option<&str>) -> String {
    let request = PublishRequest { messages: [message.copy_for_republish()] };
    let body = quote_shell_word(&serialize_json(&request));
    let url = format!("{}/v1/{}:publish", endpoint.unwrap_or(GOOGLE_ENDPOINT), route::encode_resource_path(topic));
    let url = quote_shell_word(&url);
    let auth_header =
        if endpoint.is_none() { r#" -H "Authorization: Bearer $(gcloud auth print-access-token)""# } else { "" };
    format!("printf %s {body} | curl -sS{auth_header} -H 'Content-Type: application/json' --data-binary @- {url}")
}

/// Returns whether `text` can be a key or a value in gcloud's `--attribute=KEY=VALUE,...` syntax without escaping.
fn is_safe_in_attribute_flag(text: &str) -> bool {
    text.chars().all(|c| !c.is_control() && !",=^\"'{}[]()".contains(c)) && text.trim() == text
}

/// `endpoint` is `None` for Google Cloud.
pub fn format_as_gcloud(message: &Message, topic: &str, endpoint: Option<&str>) -> String {
    let Message { data, attributes, ordering_key, .. } = message.copy_for_republish();
    let Some(text) = payload::get_text_prefix(&data, data.len()) else {
        let curl_command = format_as_curl(message, topic, endpoint);
        return format!("# gcloud publishes only text, so this uses curl.\n{curl_command}");
    };
    let environment = endpoint.map_or_else(String::new, |endpoint| {
        let endpoint = quote_shell_word(&format!("{endpoint}/"));
        format!("CLOUDSDK_API_ENDPOINT_OVERRIDES_PUBSUB={endpoint} CLOUDSDK_AUTH_DISABLE_CREDENTIALS=true ")
    });
    let command = format!("{environment}gcloud pubsub topics publish {}", quote_shell_word(topic));
    let fits_in_arguments = text.len() < MAX_ARGUMENT_BYTES
        && !ordering_key.contains('\0')
        && attributes.iter().all(|(key, value)| is_safe_in_attribute_flag(key) && is_safe_in_attribute_flag(value));

    let mut flags = Vec::new();
    if !text.is_empty() {
        flags.push(("--message", if fits_in_arguments { text.into() } else { serialize_json(&text) }));
    }
    if !attributes.is_empty() {
        let pairs: Vec<_> = attributes.iter().map(|(key, value)| format!("{key}={value}")).collect();
        flags.push(("--attribute", if fits_in_arguments { pairs.join(",") } else { serialize_json(&attributes) }));
    }
    if !ordering_key.is_empty() {
        flags.push(("--ordering-key", if fits_in_arguments { ordering_key } else { serialize_json(&ordering_key) }));
    }

    if fits_in_arguments {
        let arguments: String =
            flags.iter().map(|(flag, value)| format!(" {flag}={}", quote_shell_word(value))).collect();
        return command + &arguments;
    }
    // A flags file is YAML, which can hold any attribute and a body of any size.
    let flags_file: String = flags.iter().map(|(flag, value)| format!("{flag}: {value}\n")).collect();
    format!("printf %s {} | {command} --flags-file=-", quote_shell_word(&flags_file))
}

//! The panel that shows the focused message.

use leptos::prelude::*;
use pubscope_dashboard_core::decode::{DecoderChoice, DecodingSchemas, parse_schema_file};
use pubscope_dashboard_core::draft::Draft;
use pubscope_formats::files::{format_as_curl, format_as_gcloud, format_as_json};
use pubscope_formats::payload::{get_cloud_event_fields, list_claim_check_links, truncate_utf8};
use pubscope_model::{Message, ResourceKind, base64, dead_letter};

use super::deliveries::DeliveryList;
use super::message_history::MessageHistory;
use super::payload::Payload;
use super::resend_dialog::ResendDialog;
use super::state::{MessageTableState, OpenMessage};
use crate::browser::files::{FileResult, read_file, save_file};
use crate::browser::time::{TimeFormat, format_local_time};
use crate::components::outcome::TraceLink;
use crate::state::{ProjectContext, use_project};
use crate::widgets::{Button, DescriptionList, FilePicker, Keyed, Menu, Modal, Select, TaskScope};

const MAX_ATTRIBUTES: usize = 200;
const MAX_ATTRIBUTE_VALUE_BYTES: usize = 2_000;

#[component]
fn PropertyGroup(title: &'static str, entries: Vec<(String, String)>) -> impl IntoView {
    (!entries.is_empty()).then(|| {
        view! {
            <h2>{title}</h2>
            <DescriptionList entries value_class="mono" />
        }
    })
}

#[component]
fn MessageProperties(message: Message) -> impl IntoView {
    let mut attributes = Vec::new();
    let mut dead_letter_attributes = Vec::new();
    for (key, value) in message.attributes.iter().take(MAX_ATTRIBUTES) {
        let value = truncate_utf8(value, MAX_ATTRIBUTE_VALUE_BYTES).to_owned();
        match key.strip_prefix(dead_letter::PREFIX) {
            Some(short_key) => dead_letter_attributes.push((short_key.to_owned(), value)),
            None => attributes.push((key.to_owned(), value)),
        }
    }
    let mut metadata =
        vec![("Published".to_owned(), format_local_time(message.get_publish_time(), TimeFormat::DateTimeMillis))];
    if !message.ordering_key.is_empty() {
        metadata.push(("Ordering key".into(), message.ordering_key.clone()));
    }
    let render_link =
        |(name, href)| view! { <p><a class="mono" href=href target="_blank" rel="noreferrer">{name}</a></p> };
    view! {
        {list_claim_check_links(&message).into_iter().map(render_link).collect_view()}
        <PropertyGroup title="CloudEvent" entries=get_cloud_event_fields(&message) />
        <PropertyGroup title="Attributes" entries=attributes />
        <PropertyGroup title="Dead letter source" entries=dead_letter_attributes />
        <PropertyGroup title="Message" entries=metadata />
    }
}

#[derive(Clone, Copy)]
enum CopyFormat {
    Curl,
    Gcloud,
    Json,
    Body,
}

const COPY_FORMATS: [(CopyFormat, &str); 4] = [
    (CopyFormat::Curl, "curl"),
    (CopyFormat::Gcloud, "gcloud"),
    (CopyFormat::Json, "JSON"),
    (CopyFormat::Body, "Body only"),
];

fn copy_message(project: ProjectContext, message: &Message, topic: &str, format: CopyFormat) {
    let session = project.get_session();
    let endpoint = project.capabilities.is_emulator_host.then(|| session.client.endpoint());
    let (description, text) = match format {
        CopyFormat::Curl => ("curl command", format_as_curl(message, topic, endpoint)),
        CopyFormat::Gcloud => ("gcloud command", format_as_gcloud(message, topic, endpoint)),
        CopyFormat::Json => ("message as JSON", format_as_json(message)),
        CopyFormat::Body => match str::from_utf8(&message.data) {
            Ok(text) => ("body", text.into()),
            Err(_) => ("body as base64, since it is not text", base64::encode(&message.data)),
        },
    };
    project.copy_to_clipboard(text, format!("Copied the {description}."));
}

#[component]
fn MessageActions(
    messages: MessageTableState,
    message: StoredValue<Message>,
    topic: StoredValue<String>,
) -> impl IntoView {
    let project = use_project();
    let modal: Modal = expect_context();
    // A copy of a dead letter is meant for the service that failed on it, and not for the dead-letter topic.
    let get_topic = move || match project.get_catalog().get_origin_topic(&message.read_value()) {
        Some(origin_topic) => origin_topic.to_owned(),
        None => topic.get_value(),
    };
    let open_resend_dialog = move |()| {
        let topic = get_topic();
        let draft = Draft::from(&message.get_value());
        modal.open("Edit and resend", move || {
            view! { <ResendDialog topic=topic.clone() draft=draft.clone() report_to=messages.runner /> }
        });
    };
    let copy_as = move |index: usize| copy_message(project, &message.get_value(), &get_topic(), COPY_FORMATS[index].0);
    let save_payload = move |()| {
        let message = message.get_value();
        save_file(&format!("message-{}", message.message_id), &message.data);
    };
    let copy_labels = COPY_FORMATS.map(|(_, label)| label.into()).into();
    // The History page shows the trace itself.
    let has_trace_link = project.capabilities.has_history && messages.get_source_kind().is_some();
    let message_id = message.read_value().message_id.clone();
    view! {
        <div class="toolbar pinned">
            {has_trace_link.then(|| view! { <TraceLink class="button" message_id /> })}
            <Button
                label="Edit and resend"
                in_palette=true
                denial_reason=project.require_write_access()
                on_click=open_resend_dialog
            />
            <Menu title="Copy as" items=copy_labels on_select=copy_as />
            <Button label="Download" in_palette=true on_click=save_payload />
        </div>
    }
}

fn load_schema_file(project: ProjectContext, messages: MessageTableState, result: FileResult) {
    match result.map(|file| parse_schema_file(&file.name, &file.contents)) {
        Ok(Ok(schema)) => messages.schemas.write().uploaded_schema = Some(schema),
        Ok(Err(error)) => project.show_toast(error.to_string()),
        Err(error) => project.show_toast(error.to_string()),
    }
}

#[component]
fn MessageDetails(messages: MessageTableState, open_message: OpenMessage) -> impl IntoView {
    let OpenMessage { message, topic } = open_message;
    let topic = StoredValue::new(topic);
    let publish_time = message.get_publish_time();
    let project = use_project();
    let message_id = message.message_id.clone();
    let message = StoredValue::new(message);
    let decoder_index = RwSignal::new(0_usize);
    let get_decoder = move || DecoderChoice::ALL[decoder_index.get()].0;
    let decoder_labels = DecoderChoice::ALL.map(|(_, label)| label.into()).into();
    let render_payload = move |(decoder, schemas): (DecoderChoice, DecodingSchemas)| {
        let catalog = project.get_catalog();
        let topic_schema = catalog.get_topic(&topic.get_value()).and_then(|topic| topic.schema_settings.clone());
        let schemas = DecodingSchemas { topic_schema, ..schemas };
        view! { <Payload message=message.get_value() decoder schemas /> }
    };
    let is_from_subscription = messages.get_source_kind() == Some(ResourceKind::Subscription);
    let deliveries = project.capabilities.has_history.then(|| {
        let get_message_id = move || message.read_value().message_id.clone();
        view! {
            <MessageHistory message_id=get_message_id() publish_time runner=messages.runner>
                <Show when=move || is_from_subscription>
                    <DeliveryList subscription=messages.source.get_value() message_id=get_message_id() />
                </Show>
            </MessageHistory>
        }
    });
    view! {
        <div class="title">
            <span class="mono">{message_id}</span>
            <Select aria_label="Decoding" options=decoder_labels selected_index=decoder_index />
        </div>
        <Show when=move || get_decoder() == DecoderChoice::Schema>
            <FilePicker
                label="Choose an .avsc or .proto file"
                on_select=move |result: FileResult| load_schema_file(project, messages, result)
            />
        </Show>
        <Keyed key=move || (get_decoder(), messages.schemas.get()) children=render_payload />
        {deliveries}
        <MessageProperties message=message.get_value() />
        <MessageActions messages message topic />
    }
}

/// A schema file can be dropped on it.
#[component]
pub fn DetailsPanel(messages: MessageTableState) -> impl IntoView {
    let project = use_project();
    let task_scope = TaskScope::new();
    let render_message = move |open_message| match open_message {
        Some(open_message) => view! { <MessageDetails messages open_message /> }.into_any(),
        None => view! { <p class="empty-notice">"Choose a message to see its details."</p> }.into_any(),
    };
    let handle_drop = move |event: web_sys::DragEvent| {
        event.prevent_default();
        if let Some(file) = event.data_transfer().and_then(|transfer| transfer.files()?.get(0)) {
            task_scope.spawn(async move { load_schema_file(project, messages, read_file(file).await) });
        }
    };
    view! {
        <section
            class="card details"
            aria-label="Message details"
            on:dragover=|event| event.prevent_default()
            on:drop=handle_drop
        >
            <Keyed key=move || messages.open_message.get() children=render_message />
        </section>
    }
}

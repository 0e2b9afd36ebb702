//! Editing a message: to publish it, to resend it, or before a redrive.

use leptos::prelude::*;
use pubscope_dashboard_core::draft::{BodyFormat, Draft, MAX_EDITABLE_BYTES};
use pubscope_formats::format::format_bytes;
use pubscope_formats::json::format_json;
use pubscope_model::limits::MAX_MESSAGE_BYTES;
use wasm_bindgen::JsCast;

use crate::browser::files::FileResult;
use crate::widgets::{Binding, Button, Checkbox, Field, FilePicker, Paragraph, Select, TextArea, TextInput, Variant};

type Attribute = (String, String);

#[component]
fn AttributeRow(attributes: StoredValue<Binding<Vec<Attribute>>>, index: usize) -> impl IntoView {
    let get_attributes = move || attributes.get_value().get();
    let bind_part = move |get_part: fn(&mut Attribute) -> &mut String| {
        let get_text = move || get_attributes().get_mut(index).map(|row| get_part(row).clone()).unwrap_or_default();
        let set_text = move |text| {
            let mut rows = get_attributes();
            rows.resize(rows.len().max(index + 1), Attribute::default());
            *get_part(&mut rows[index]) = text;
            attributes.get_value().set(rows);
        };
        Binding::new(get_text, set_text)
    };
    let key = bind_part(|(key, _)| key);
    let value = bind_part(|(_, value)| value);
    let has_row = move || index < get_attributes().len();
    let remove_row = move |()| {
        let mut rows = get_attributes();
        if index < rows.len() {
            rows.remove(index);
            attributes.get_value().set(rows);
        }
    };
    let number = index + 1;
    view! {
        <div class="pair">
            <TextInput aria_label=format!("Attribute key {number}") placeholder="key" value=key />
            <TextInput aria_label=format!("Attribute value {number}") placeholder="value" value />
            <Button
                label="×"
                variant=Variant::Custom("icon")
                aria_label=format!("Remove attribute {number}")
                is_enabled=has_row
                on_click=remove_row
            />
        </div>
    }
}

/// It always ends with a blank row, so it needs no button to add one.
#[component]
pub fn AttributeEditor(#[prop(into)] attributes: Binding<Vec<Attribute>>) -> impl IntoView {
    let attributes = StoredValue::new(attributes);
    view! {
        <For each=move || 0..=attributes.get_value().get().len() key=|index| *index let:index>
            <AttributeRow attributes index />
        </For>
    }
}

#[component]
fn SizeMeter(draft: RwSignal<Draft>) -> impl IntoView {
    move || match draft.read().build_unvalidated_message(1).map(|message| message.get_size_bytes()) {
        Ok(size) if size > MAX_MESSAGE_BYTES => view! {
            <span class="alarm">
                {format_bytes(size)}
                " is over the limit of 10 MB. Store the payload in Cloud Storage and publish its gs:// reference "
                "(the claim-check pattern)."
            </span>
        }
        .into_any(),
        Ok(size) => view! {
            <meter aria-label="Size" max=MAX_MESSAGE_BYTES.to_string() value=size.to_string()></meter>
            <span class="muted">{format!("{} of 10 MB", format_bytes(size))}</span>
        }
        .into_any(),
        Err(error) => view! { <span class="warning">{error.to_string()}</span> }.into_any(),
    }
}

#[component]
fn BodyEditor(draft: RwSignal<Draft>) -> impl IntoView {
    let error_message = RwSignal::new(None::<String>);
    let body_format = Memo::new(move |_| draft.read().format);
    let body = Binding::new(
        move || draft.with(|draft| if draft.format == BodyFormat::File { String::new() } else { draft.body.clone() }),
        move |text| {
            draft.write().set_body(text);
            error_message.set(None);
        },
    );
    let format_index = Binding::new(
        move || BodyFormat::ALL.iter().position(|(format, _)| *format == body_format.get()).unwrap_or(0),
        move |index| draft.write().format = BodyFormat::ALL[index].0,
    );
    // A large text never reaches the text area, which would take long to lay it out.
    let handle_paste = move |event: web_sys::Event| {
        let clipboard = event.unchecked_ref::<web_sys::ClipboardEvent>().clipboard_data();
        let text = clipboard.and_then(|clipboard| clipboard.get_data("text/plain").ok());
        if let Some(text) = text.filter(|text| text.len() > MAX_EDITABLE_BYTES) {
            event.prevent_default();
            draft.write().set_body(text);
        }
    };
    let set_file = move |result: FileResult| match result {
        Ok(file) => draft.write().file = Some((file.name, file.contents)),
        Err(error) => error_message.set(Some(error.to_string())),
    };
    let describe_file =
        move || draft.read().file.as_ref().map(|(name, contents)| format!("{name} · {}", format_bytes(contents.len())));
    let indent_json = move |()| match format_json(&draft.get().body) {
        Ok(json) => draft.write().set_body(json),
        Err(error) => error_message.set(Some(format!("The body is not JSON: {error}."))),
    };
    let is_text = move || matches!(body_format.get(), BodyFormat::Text | BodyFormat::Json);
    let format_labels = BodyFormat::ALL.map(|(_, label)| label.into()).into();
    view! {
        <div class="stack" on:paste=move |event| handle_paste(event.into())>
            <Show when=move || body_format.get() == BodyFormat::File>
                <div class="file-body">
                    <FilePicker label="Choose a file" on_select=set_file />
                    {describe_file}
                </div>
            </Show>
            <TextArea aria_label="Message body" placeholder="Message body" value=body />
            <div class="toolbar">
                <Select aria_label="Body format" options=format_labels selected_index=format_index />
                <Button label="Format JSON" in_palette=true is_enabled=is_text on_click=indent_json />
                <SizeMeter draft />
            </div>
            {move || error_message.get().map(|text| view! { <Paragraph class="alarm" text /> })}
        </div>
    }
}

#[component]
pub fn MessageEditor(draft: RwSignal<Draft>) -> impl IntoView {
    let attributes = Binding::new(move || draft.read().attributes.clone(), move |rows| draft.write().attributes = rows);
    let ordering_key =
        Binding::new(move || draft.read().ordering_key.clone(), move |key| draft.write().ordering_key = key);
    let fills_placeholders = Binding::new(
        move || draft.read().expands_placeholders,
        move |is_checked| draft.write().expands_placeholders = is_checked,
    );
    view! {
        <div class="editor">
            <BodyEditor draft />
            <div class="stack">
                <span class="label">"Attributes"</span>
                <AttributeEditor attributes />
                <Field label="Ordering key"><TextInput value=ordering_key /></Field>
                <Checkbox label="Fill in {{uuid}}, {{counter}} and {{now}}" is_checked=fills_placeholders />
            </div>
        </div>
    }
}

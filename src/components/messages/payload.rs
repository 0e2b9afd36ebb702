//! A payload: decoded as far as possible, in the view that suits it or that the user selects.

use std::collections::BTreeSet;

use leptos::prelude::*;
use pubscope_dashboard_core::decode::{DecodedPayload, DecoderChoice, DecodingSchemas, decode_payload};
use pubscope_formats::format::format_bytes;
use pubscope_formats::payload::{PayloadView, TreeLine, build_tree, get_json_error};
use pubscope_model::{Bytes, Message};

use crate::browser::codec_worker::run_decoder;
use crate::browser::files::save_file;
use crate::state::use_project;
use crate::widgets::{Button, Keyed, Paragraph, TaskScope, Variant};

const INDENT_PIXELS: usize = 14;
const MAX_PAGE_COUNT: usize = 8;

/// `toggled_offsets` are those of the containers that the user has opened or closed.
#[component]
fn JsonTreeLine(line: TreeLine, toggled_offsets: RwSignal<BTreeSet<usize>>) -> impl IntoView {
    let TreeLine { depth, key, text, class, has_trailing_comma, fold, .. } = line;
    let fold_button = fold.map(|(offset, is_open)| {
        let toggle_container = move |_| {
            let mut offsets = toggled_offsets.write();
            if !offsets.remove(&offset) {
                offsets.insert(offset);
            }
        };
        let aria_label = format!("Fold {}", key.as_deref().unwrap_or("value"));
        view! {
            <button
                type="button"
                class="fold"
                aria-label=aria_label
                aria-expanded=is_open.to_string()
                on:click=toggle_container
            ></button>
        }
    });
    view! {
        <div style:padding-left=format!("{}px", INDENT_PIXELS * (depth + 1))>
            {fold_button}
            {key.map(|key| view! { <span class="key">{key}</span>": " })}
            <span class=class>{text}</span>
            {has_trailing_comma.then_some(",")}
        </div>
    }
}

#[component]
fn PayloadContents(data: Bytes, payload_view: PayloadView, file_name: StoredValue<String>) -> impl IntoView {
    let data = StoredValue::new(data);
    let page_count = RwSignal::new(1_usize);
    let toggled_offsets = RwSignal::new(BTreeSet::new());
    let render_truncation_notice = move || {
        view! {
            <div class="toolbar muted">
                <span>{format!("Truncated ({} total).", format_bytes(data.read_value().len()))}</span>
                <Button
                    label="Show more"
                    variant=Variant::Quiet
                    in_palette=true
                    is_enabled={move || page_count.get() < MAX_PAGE_COUNT}
                    on_click=move |()| *page_count.write() += 1
                />
                <Button
                    label="Download all"
                    variant=Variant::Quiet
                    in_palette=true
                    on_click=move |()| save_file(&file_name.get_value(), &data.get_value())
                />
            </div>
        }
    };
    move || {
        let (contents, is_truncated) = if payload_view == PayloadView::Json {
            let (lines, has_more_lines) = build_tree(&data.get_value(), &toggled_offsets.read(), page_count.get());
            let is_truncated = has_more_lines || lines.iter().any(|line| line.is_truncated);
            let lines = lines.into_iter().map(|line| view! { <JsonTreeLine line toggled_offsets /> }).collect_view();
            (view! { <div class="tree mono">{lines}</div> }.into_any(), is_truncated)
        } else {
            let (text, is_truncated) = payload_view.format_payload(&data.get_value(), page_count.get());
            (view! { <pre class:hex={payload_view == PayloadView::Hex}>{text}</pre> }.into_any(), is_truncated)
        };
        view! { {contents} {is_truncated.then(render_truncation_notice)} }
    }
}

#[component]
fn PayloadTabs(decoded: DecodedPayload, file_name: StoredValue<String>) -> impl IntoView {
    let DecodedPayload { data, mut steps, error } = decoded;
    let (detected_view, detection_warning) = PayloadView::detect_view(&data);
    let selected_view = RwSignal::new(detected_view);
    steps.push(format_bytes(data.len()));
    let render_tab = |(payload_view, label): (PayloadView, &'static str)| {
        view! {
            <button
                type="button"
                class="quiet"
                aria-pressed=move || (selected_view.get() == payload_view).to_string()
                on:click=move |_| selected_view.set(payload_view)
            >
                {label}
            </button>
        }
    };
    let render_view = move |requested_view: PayloadView| {
        let warning = match requested_view {
            _ if requested_view == detected_view => detection_warning.clone(),
            PayloadView::Json => get_json_error(&data),
            _ => None,
        };
        let is_invalid_json = requested_view == PayloadView::Json && warning.is_some();
        let payload_view = if is_invalid_json { detected_view } else { requested_view };
        view! {
            {warning.map(|warning| view! { <Paragraph class="warning" text=warning.to_string() /> })}
            <PayloadContents data=data.clone() payload_view file_name />
        }
    };
    view! {
        <div class="tabs">
            {PayloadView::ALL.into_iter().map(render_tab).collect_view()}
            <span class="muted">{steps.join(" → ")}</span>
        </div>
        {error.map(|error| view! { <Paragraph class="warning" text=error.to_string() /> })}
        <Keyed key=move || selected_view.get() children=render_view />
    }
}

#[component]
pub fn Payload(message: Message, decoder: DecoderChoice, schemas: DecodingSchemas) -> impl IntoView {
    if message.data.is_empty() {
        return view! { <p class="muted">"The body is empty."</p> }.into_any();
    }
    let session = use_project().get_session();
    let file_name = StoredValue::new(format!("message-{}", message.message_id));
    let decoded = RwSignal::new(None);
    TaskScope::new().spawn(async move {
        decoded.set(Some(decode_payload(&session.client, &message, decoder, &schemas, run_decoder).await));
    });
    let render_payload = move || match decoded.get() {
        Some(decoded) => view! { <PayloadTabs decoded file_name /> }.into_any(),
        None => view! { <p class="muted">"Decoding…"</p> }.into_any(),
    };
    render_payload.into_any()
}

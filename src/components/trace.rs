//! The waterfall of one message's trace.

use leptos::prelude::*;
use pubscope_dashboard_core::trace::{
    AxisSpan, AxisTick, Waterfall, WaterfallRow, format_link, format_push_response, list_link_options, parse_link,
};
use pubscope_inspection::{InspectionService, Trace, TraceLink, TraceRequest};
use pubscope_model::{SignedDuration, Timestamp};

use super::expression_form::ExpressionForm;
use super::outcome::get_tone_class;
use crate::browser::focus::scroll_container_next_frame;
use crate::state::{start_polling, use_project};
use crate::widgets::{
    Binding, Button, Cell, ColumnHeader, ErrorBanner, Keyed, Paragraph, Select, Variant, set_if_changed,
};

const POLL_INTERVAL: SignedDuration = SignedDuration::from_seconds(1);

/// Formats an integer, since formatting a float would add 20 KB to the page.
fn format_axis_length(fraction: f64) -> String {
    format!("calc({}% / 100)", (fraction * 10_000.0).round() as u32)
}

fn render_span(class: String, span: AxisSpan) -> impl IntoView {
    let left = format_axis_length(span.start);
    let width = format_axis_length(span.end - span.start);
    view! { <i class=class style:left=left style:width=width></i> }
}

fn render_tick(tick: AxisTick) -> impl IntoView {
    view! { <span style:left=format_axis_length(tick.fraction)>{tick.label}</span> }
}

/// A click on one of the row's buttons bubbles to the row, which handles it.
#[component]
fn TraceRow(row: WaterfallRow, is_current: bool, is_expanded: bool, on_click: Callback<()>) -> impl IntoView {
    let tone_class = get_tone_class(row.tone);
    let response = row.push_response.as_ref().map(format_push_response);
    let is_clickable = row.message_id.is_some() || response.is_some();
    let label_tooltip = row.label.clone();
    let service_tooltip = row.service.clone();
    let label = match row.message_id {
        Some(message_id) => view! {
            <button type="button" class="quiet" aria-current=is_current.then_some("true")>
                <b>{row.label}</b>" "<span class="mono muted">{message_id}</span>
            </button>
        }
        .into_any(),
        None => row.label.into_any(),
    };
    let result = if response.is_some() {
        view! { <button type="button" class="quiet" aria-expanded=is_expanded.to_string()>{row.result}</button> }
            .into_any()
    } else {
        row.result.into_any()
    };
    let response_row = response.clone().filter(|_| is_expanded).map(|response| {
        view! {
            <div role="row" class="trace-response"><div role="cell" aria-colspan="4"><pre>{response}</pre></div></div>
        }
    });
    view! {
        <div
            role="row"
            class="trace-row"
            class:current=is_current
            class:clickable=is_clickable
            title=response
            on:click=move |_| on_click.run(())
        >
            <div role="cell" class="trace-label" title=label_tooltip style:padding-left=format!("{}em", row.depth)>
                {label}
            </div>
            <div role="cell" class="trace-service muted" title=service_tooltip>{row.service}</div>
            <Cell class="trace-timeline">
                {row.wait.map(|span| render_span("trace-wait".into(), span))}
                {row.bar.map(|span| render_span(format!("trace-bar {tone_class}"), span))}
            </Cell>
            <div role="cell" class=format!("trace-result {tone_class}")>{result}</div>
        </div>
        {response_row}
    }
}

#[component]
fn WaterfallTable(waterfall: Memo<Waterfall>, message_id: String, on_open_message: Callback<String>) -> impl IntoView {
    let message_id = StoredValue::new(Some(message_id));
    let expanded_index = RwSignal::new(None::<usize>);
    let has_rows = Memo::new(move |_| !waterfall.read().rows.is_empty());
    Effect::new(move || {
        if has_rows.get() {
            scroll_container_next_frame(".waterfall", ".trace-row.current");
        }
    });
    let render_row = move |index: usize| {
        let row = Memo::new(move |_| waterfall.read().rows.get(index).cloned().unwrap_or_default());
        let on_click = Callback::new(move |()| match row.get().message_id {
            Some(message_id) => on_open_message.run(message_id),
            None => expanded_index.set((expanded_index.get() != Some(index)).then_some(index)),
        });
        move || {
            let row = row.get();
            let is_current = row.message_id == *message_id.read_value();
            let is_expanded = expanded_index.get() == Some(index);
            view! { <TraceRow row is_current is_expanded on_click /> }
        }
    };
    view! {
        <div role="table" class="waterfall" aria-label="Waterfall">
            <div role="row" class="trace-row head">
                <ColumnHeader class="trace-label" title="Topic, subscription, attempt" />
                <ColumnHeader class="trace-service" title="Service" />
                <div role="columnheader" class="trace-timeline">
                    {move || waterfall.read().ticks.clone().into_iter().map(render_tick).collect_view()}
                </div>
                <ColumnHeader class="trace-result" title="Result" />
            </div>
            <For each=move || 0..waterfall.read().rows.len() key=|index| *index children=render_row />
        </div>
    }
}

/// Its last option shows a form for any attribute or JSON field.
#[component]
fn LinkSelect(trace: RwSignal<Option<Trace>>, link: StoredValue<Binding<Option<TraceLink>>>) -> impl IntoView {
    let links = Memo::new(move |_| trace.read().as_ref().map(list_link_options).unwrap_or_default());
    let is_form_open = RwSignal::new(false);
    let get_selected_index = move || {
        let selected_link = link.get_value().get().or_else(|| Some(trace.read().as_ref()?.link.clone()));
        let index = links.read().iter().position(|option| Some(option) == selected_link.as_ref());
        index.filter(|_| !is_form_open.get()).unwrap_or(links.read().len())
    };
    let select_index = move |index: usize| {
        let selected_link = links.read().get(index).cloned();
        is_form_open.set(selected_link.is_none());
        if selected_link.is_some() {
            link.get_value().set(selected_link);
        }
    };
    let list_labels = move || {
        let mut labels: Vec<String> = links.read().iter().map(format_link).collect();
        labels.push("Another attribute or field…".into());
        labels
    };
    let on_submit = Callback::new(move |text: String| {
        let typed_link = parse_link(&text)?;
        is_form_open.set(false);
        link.get_value().set(Some(typed_link));
        Ok(())
    });
    view! {
        <span class="muted" aria-hidden="true">"linked by"</span>
        <Keyed key=list_labels let:options>
            <Select aria_label="Linked by" options selected_index=Binding::new(get_selected_index, select_index) />
        </Keyed>
        <Show when=move || is_form_open.get()><ExpressionForm submit_label="Link" on_submit /></Show>
    }
}

#[component]
pub fn TracePanel(
    message_id: String,
    publish_time: Timestamp,
    /// `None` is the back end's first suggestion.
    #[prop(into)]
    link: Binding<Option<TraceLink>>,
    /// Receives the id of a message whose row was clicked.
    on_open_message: Callback<String>,
    /// The URL that "Copy link" copies.
    href: Signal<String>,
) -> impl IntoView {
    let project = use_project();
    let link = StoredValue::new(link);
    let selected_link = Memo::new(move |_| link.get_value().get());
    let trace = RwSignal::new(None::<Trace>);
    let error_message = RwSignal::new(None::<String>);
    let message_id = StoredValue::new(message_id);
    let poll = start_polling(move || async move {
        let session = project.get_session();
        let request = TraceRequest {
            project: project.get_id(),
            message_id: message_id.get_value(),
            publish_time: Some(publish_time),
            link: selected_link.get(),
        };
        let result = session.get_trace(request).await;
        set_if_changed(error_message, result.as_ref().err().map(|error| session.format_error(error)));
        // After an error the previous trace is dropped, since its leases and waits would keep growing.
        set_if_changed(trace, result.ok());
        POLL_INTERVAL
    });
    Effect::watch(move || selected_link.get(), move |_, _, _| poll.trigger_refresh(), false);
    let waterfall = Memo::new(move |_| {
        trace.read().as_ref().map(|trace| Waterfall::new(trace, project.clock.get())).unwrap_or_default()
    });
    let has_trace = move || trace.read().is_some();
    let is_loading = move || !has_trace() && error_message.read().is_none();
    let copy_link = move |()| project.copy_to_clipboard(href.get(), "Copied the link to this trace.".into());
    view! {
        <section class="card trace" aria-label="Trace">
            <div class="toolbar">
                <h2>"Trace"</h2>
                <Show when=has_trace>
                    <span class="muted">{move || waterfall.read().format_summary()}" ·"</span>
                    <LinkSelect trace link />
                </Show>
                <div class="actions"><Button label="Copy link" variant=Variant::Quiet on_click=copy_link /></div>
            </div>
            {move || error_message.get().map(|message| view! { <ErrorBanner message /> })}
            <Show when=is_loading><Paragraph class="empty-notice" text="Loading…" /></Show>
            <Show when=has_trace><WaterfallTable waterfall message_id=message_id.get_value() on_open_message /></Show>
            {move || waterfall.read().format_omission().map(|text| view! { <Paragraph class="muted" text /> })}
        </section>
    }
}

//! Groups the rows that match the search, and selects the rows of one group.

use std::sync::Arc;

use leptos::prelude::*;
use pubscope_client::runtime::now;
use pubscope_dashboard_core::grouping::{
    DeadLetterResponses, Group, GroupKey, GroupScan, Grouping, list_matching_row_ids, suggest_groupings,
};
use pubscope_dashboard_core::messages::{Column, RowId};
use pubscope_formats::format::{format_count, format_integer};
use pubscope_model::SignedDuration;

use super::state::MessageTableState;
use crate::browser::yield_to_event_loop;
use crate::components::expression_form::ExpressionForm;
use crate::state::use_project;
use crate::widgets::{Button, ErrorBanner, Field, Keyed, Modal, Paragraph, Select, TaskScope};

const SLICE_DURATION: SignedDuration = SignedDuration::from_millis(10);

/// The rows that matched the search when the dialog opened.
struct GroupingInput {
    row_ids: Vec<RowId>,
    responses: DeadLetterResponses,
}

/// Calls `run_slice` with a deadline check until it returns true, and yields to the event loop after each call.
async fn run_in_slices(mut run_slice: impl FnMut(&dyn Fn() -> bool) -> bool) {
    loop {
        let start_time = now();
        let is_finished = run_slice(&|| now() - start_time > SLICE_DURATION);
        yield_to_event_loop().await;
        if is_finished {
            return;
        }
    }
}

#[component]
fn GroupItem(messages: MessageTableState, group: Arc<Group>) -> impl IntoView {
    let modal: Modal = expect_context();
    let label = group.key.format_label();
    let label_class = if matches!(&group.key, GroupKey::Value(value) if !value.is_empty()) { "mono" } else { "muted" };
    let row_count = format_integer(group.get_row_count() as u64);
    let aria_label = format!("Select {label}");
    let select_rows = move |()| {
        messages.update_table(|table| group.select_rows(table));
        modal.close();
    };
    view! {
        <li>
            <b>{row_count}</b>
            <span class=label_class>{label}</span>
            <Button label="Select" aria_label on_click=select_rows />
        </li>
    }
}

#[component]
fn GroupList(messages: MessageTableState, grouping: Grouping, input: Arc<GroupingInput>) -> impl IntoView {
    let groups = RwSignal::new(None::<Vec<Arc<Group>>>);
    TaskScope::new().spawn(async move {
        let table = messages.get_shared_table();
        let mut scan = GroupScan::new(grouping, input.row_ids.clone());
        run_in_slices(|is_past_deadline| scan.scan_rows(&table.borrow(), &input.responses, is_past_deadline)).await;
        groups.set(Some(scan.into_groups().into_iter().map(Arc::new).collect()));
    });
    let format_status = move || {
        let Some(groups) = groups.get() else { return "Grouping…".into() };
        let row_count: usize = groups.iter().map(|group| group.get_row_count()).sum();
        format!("{} in {}", format_count(row_count, "row"), format_count(groups.len(), "group"))
    };
    let render_item = move |group| view! { <GroupItem messages group /> };
    view! {
        <p class="muted" aria-live="polite">{format_status}</p>
        <ul class="groups" aria-label="Groups">
            {move || groups.get().into_iter().flatten().map(render_item).collect_view()}
        </ul>
    }
}

#[component]
fn GroupingPicker(messages: MessageTableState, input: Arc<GroupingInput>) -> impl IntoView {
    let suggestions = suggest_groupings(&messages.get_shared_table().borrow(), &input.responses);
    let groupings = RwSignal::new(suggestions);
    let selected_index = RwSignal::new(0_usize);
    let input = StoredValue::new(input);
    let on_submit = Callback::new(move |text: String| {
        let grouping = Grouping::Column(Column::parse(&text)?);
        if !groupings.read().contains(&grouping) {
            groupings.write().push(grouping.clone());
        }
        selected_index.set(groupings.read().iter().position(|option| *option == grouping).unwrap_or_default());
        Ok(())
    });
    let list_titles = move || groupings.read().iter().map(Grouping::format_title).collect::<Vec<_>>();
    let get_grouping = move || groupings.read().get(selected_index.get()).cloned();
    view! {
        <Field label="Group by">
            <Keyed key=list_titles let:options><Select options selected_index /></Keyed>
        </Field>
        <ExpressionForm submit_label="Group" on_submit />
        <Keyed key=get_grouping let:grouping>
            {grouping.map(|grouping| view! { <GroupList messages grouping input=input.get_value() /> })}
        </Keyed>
    }
}

#[component]
pub fn GroupDialog(messages: MessageTableState) -> impl IntoView {
    let project = use_project();
    let modal: Modal = expect_context();
    let input = RwSignal::new(None::<Arc<GroupingInput>>);
    let error_message = RwSignal::new(None::<String>);
    TaskScope::new().spawn(async move {
        let table = messages.get_shared_table();
        run_in_slices(|is_past_deadline| table.borrow_mut().scan_rows(is_past_deadline)).await;
        let row_ids = list_matching_row_ids(&table.borrow());
        let session = project.get_session();
        let result = DeadLetterResponses::fetch_for_rows(&session, &project.get_id(), &table, &row_ids).await;
        let responses = result.unwrap_or_else(|error| {
            let cause = session.format_error(&error);
            error_message.set(Some(format!("The push responses of dead letters could not be read. {cause}")));
            DeadLetterResponses::default()
        });
        input.set(Some(Arc::new(GroupingInput { row_ids, responses })));
    });
    let render_picker = move || match input.get() {
        Some(input) => view! { <GroupingPicker messages input /> }.into_any(),
        None => view! { <Paragraph class="muted" text="Loading…" /> }.into_any(),
    };
    view! {
        {move || error_message.get().map(|message| view! { <ErrorBanner message /> })}
        {render_picker}
        <div class="buttons"><Button label="Close" on_click=move |()| modal.close() /></div>
    }
}

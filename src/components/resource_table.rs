//! The parts of a list page.

use std::sync::Arc;

use leptos::prelude::*;
use pubscope_dashboard_core::catalog::matches_name_search;
use pubscope_formats::format::{format_count, format_integer};
use pubscope_model::{ResourceKind, get_resource_id};

use super::delete_button::DeleteButton;
use super::resource_link::ResourceLink;
use crate::state::{ProjectContext, use_project};
use crate::widgets::{
    Button, Cell, ColumnHeader, InputKind, ListRole, Paragraph, TextInput, Variant, VirtualList, VirtualListState,
};

const ROW_HEIGHT: usize = 40;

#[component]
pub fn ListTitle(title: &'static str, kind: ResourceKind, open_create_dialog: fn(ProjectContext)) -> impl IntoView {
    let project = use_project();
    view! {
        <div class="title">
            <h1>{title}</h1>
            <div class="actions">
                <Button
                    label=format!("New {}", kind.get_singular_name())
                    variant=Variant::Primary
                    denial_reason=project.require_write_access()
                    on_click=move |()| open_create_dialog(project)
                />
            </div>
        </div>
    }
}

#[component]
fn ResourceRow(kind: ResourceKind, name: String, children: Children) -> impl IntoView {
    let label = match kind {
        ResourceKind::Snapshot => view! { <span>{get_resource_id(&name).to_owned()}</span> }.into_any(),
        _ => view! { <ResourceLink name=name.clone() /> }.into_any(),
    };
    view! {
        <div role="row" class="row">
            <Cell class="name">{label}</Cell>
            {children()}
            <Cell class="end"><DeleteButton kind name is_in_row=true /></Cell>
        </div>
    }
}

/// A searchable table with three columns, of which the first is the resource's id.
#[component]
pub fn ResourceTable(
    kind: ResourceKind,
    column_titles: [&'static str; 3],
    #[prop(into)] names: Signal<Vec<String>>,
    /// Takes a full name, and returns the second and third cells of its row.
    #[prop(into)]
    render_cells: Callback<String, AnyView>,
) -> impl IntoView {
    let search = RwSignal::new(String::new());
    let total_count = Memo::new(move |_| names.with(Vec::len));
    let matches = Memo::new(move |_| {
        let search = search.get();
        let mut names = names.get();
        names.retain(|name| matches_name_search(get_resource_id(name), &search));
        Arc::new(names)
    });
    let list = VirtualListState::new(ROW_HEIGHT, Signal::derive(move || matches.get().len()));
    let render_row = move |index: usize| {
        let render_current_row = move || {
            let name = matches.get().get(index).cloned()?;
            let cells = render_cells.run(name.clone());
            Some(view! { <ResourceRow kind name>{cells}</ResourceRow> })
        };
        render_current_row.into_any()
    };
    let format_row_count = move || {
        let total = format_count(total_count.get(), kind.get_singular_name());
        match matches.get().len() {
            match_count if match_count == total_count.get() => total,
            match_count => format!("{} of {total}", format_integer(match_count as u64)),
        }
    };
    let get_empty_notice = move || match total_count.get() {
        0 => Some(format!("No {} yet.", kind.get_collection_name())),
        _ => matches.get().is_empty().then(|| format!("No {} matches.", kind.get_singular_name())),
    };
    let placeholder = format!("Search {}", kind.get_collection_name());
    view! {
        <div class="card list resources">
            <div class="toolbar">
                <TextInput kind=InputKind::Search aria_label="Search" placeholder value=search />
                <div class="muted">{format_row_count}</div>
            </div>
            <div class="rows">
                <VirtualList state=list role=ListRole::Table aria_label=kind.get_collection_name() render_row>
                    <div role="row" class="row head">
                        <ColumnHeader class="name" title=column_titles[0] />
                        <ColumnHeader title=column_titles[1] />
                        <ColumnHeader class="optional" title=column_titles[2] />
                        <ColumnHeader class="end" title="Delete" is_hidden=true />
                    </div>
                </VirtualList>
            </div>
            {move || get_empty_notice().map(|text| view! { <Paragraph class="empty-notice" text /> })}
        </div>
    }
}

//! The parts of a table that is made of `div`s.

use leptos::prelude::*;
use web_sys::KeyboardEvent;

#[component]
pub fn Cell(#[prop(optional)] class: &'static str, children: Children) -> impl IntoView {
    view! { <div role="cell" class=class>{children()}</div> }
}

#[component]
pub fn ColumnHeader(
    #[prop(optional)] class: &'static str,
    title: &'static str,
    /// Shows the title only to screen readers.
    #[prop(optional)]
    is_hidden: bool,
) -> impl IntoView {
    view! {
        <div role="columnheader" class=class>
            <span class={is_hidden.then_some("hidden")}>{title}</span>
        </div>
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum SortDirection {
    Ascending,
    Descending,
}

/// A header that sorts its column.
#[component]
pub fn SortHeader(
    #[prop(optional)] class: &'static str,
    #[prop(into)] title: String,
    /// `None` while the table is sorted by another column.
    direction: Signal<Option<SortDirection>>,
    on_sort: Callback<()>,
) -> impl IntoView {
    let get_aria_sort = move || match direction.get() {
        Some(SortDirection::Ascending) => "ascending",
        Some(SortDirection::Descending) => "descending",
        None => "none",
    };
    let handle_key = move |event: KeyboardEvent| {
        if matches!(event.key().as_str(), "Enter" | " ") {
            event.prevent_default();
            event.stop_propagation();
            on_sort.run(());
        }
    };
    view! {
        <div
            role="columnheader"
            class=class
            tabindex="0"
            aria-sort=get_aria_sort
            on:click=move |_| on_sort.run(())
            on:keydown=handle_key
        >
            {title}
        </div>
    }
}

//! The table of subscriptions, with their metrics and health.

mod health_index;
mod row;

use std::sync::Arc;

use leptos::prelude::*;
use pubscope_client::runtime::now;
use pubscope_dashboard_core::catalog::sort_indices_by_key;
use pubscope_dashboard_core::overview::SortBy;
use pubscope_model::{SignedDuration, Timestamp};

pub use self::health_index::HealthIndex;
use self::row::SubscriptionRow;
pub use self::row::get_health_class;
use crate::browser::focus::find_element;
use crate::state::use_project;
use crate::widgets::{
    ColumnHeader, InputKind, Keyed, ListRole, Paragraph, SortDirection, SortHeader, TextInput, VirtualList,
    VirtualListState, set_if_changed,
};

const ROW_HEIGHT: usize = 40;
/// The rows keep their order for this long after the pointer has moved over them.
const REORDER_DELAY: SignedDuration = SignedDuration::from_seconds(4);

#[derive(Clone, Copy, PartialEq)]
struct SortOrder {
    column: SortBy,
    is_reversed: bool,
}

#[component]
fn SortColumn(
    #[prop(optional)] class: &'static str,
    title: &'static str,
    column: SortBy,
    order: RwSignal<SortOrder>,
) -> impl IntoView {
    let direction = Signal::derive(move || {
        let order = order.get();
        // Names start in ascending order, and metrics with the largest.
        let is_descending = order.is_reversed == matches!(column, SortBy::Name | SortBy::Topic);
        (order.column == column).then_some(if is_descending {
            SortDirection::Descending
        } else {
            SortDirection::Ascending
        })
    });
    let on_sort = Callback::new(move |()| {
        order.update(|order| *order = SortOrder { column, is_reversed: order.column == column && !order.is_reversed });
    });
    view! { <SortHeader class title direction on_sort /> }
}

#[component]
pub fn SubscriptionTable(
    health_index: HealthIndex,
    #[prop(into)] caption: Signal<String>,
    /// With it, each row has a checkbox that adds the subscription to this list. Otherwise it has a Delete button.
    #[prop(optional)]
    compared: Option<RwSignal<Vec<String>>>,
) -> impl IntoView {
    let project = use_project();
    let is_comparing = compared.is_some();
    let column = if is_comparing { SortBy::Health } else { SortBy::Name };
    let order = RwSignal::new(SortOrder { column, is_reversed: false });
    let search = RwSignal::new(String::new());
    let last_pointer_time = StoredValue::new(Timestamp::EPOCH);
    // New metrics reorder the rows only while the user is not about to click one. The first metrics always do.
    let reorder_trigger = Memo::new(move |previous: Option<&(bool, u32)>| {
        let has_metrics = !project.summaries.get().subscriptions.is_empty()
            && project.table_subscriptions.with_untracked(Option::is_some);
        let is_in_use = now() - last_pointer_time.get_value() < REORDER_DELAY
            || find_element(".subscriptions .row :focus-visible").is_some();
        let reorder_count = previous.map_or(0, |(_, reorder_count)| reorder_count + u32::from(!is_in_use));
        (has_metrics, reorder_count)
    });
    let names = Memo::new(move |_| {
        reorder_trigger.with(|_| project.catalog.track());
        let order = order.get();
        Arc::new(health_index.list_sorted_names(&search.get(), order.column, order.is_reversed))
    });
    let list = VirtualListState::new(ROW_HEIGHT, Signal::derive(move || names.get().len()));
    Effect::new(move || {
        let names = names.get();
        let visible_names = names.get(list.get_rendered_range()).unwrap_or_default();
        // Sorted by name, so that reordering the same rows sends no new request.
        let indices = sort_indices_by_key(visible_names.len(), &|index| &visible_names[index]);
        let sorted_names = indices.into_iter().map(|index| visible_names[index].clone()).collect();
        set_if_changed(project.table_subscriptions, Some(sorted_names));
    });
    on_cleanup(move || _ = project.table_subscriptions.try_set(None));
    let render_row = move |index: usize| {
        view! {
            <Keyed key=move || names.get().get(index).cloned() let:name>
                {name.map(|name| view! { <SubscriptionRow name health_index compared /> })}
            </Keyed>
        }
        .into_any()
    };
    let get_empty_notice = move || {
        let text = if search.read().is_empty() { "No subscriptions yet." } else { "No subscription matches." };
        names.get().is_empty().then_some(text)
    };
    view! {
        {move || project.summaries.get().warning.clone().map(|text| view! {
            <Paragraph class="banner warning" text />
        })}
        <section class="card list subscriptions" class:partial=is_comparing>
            <div class="toolbar">
                <TextInput kind=InputKind::Search aria_label="Search" placeholder="Search subscriptions" value=search />
                <span class="muted">
                    {move || format!("{} · {}", caption.get(), project.capabilities.backlog_source)}
                </span>
            </div>
            <div
                class="rows"
                on:pointermove=move |_| last_pointer_time.set_value(now())
                on:pointerleave=move |_| _ = last_pointer_time.try_set_value(Timestamp::EPOCH)
            >
                <VirtualList state=list role=ListRole::Table aria_label="Subscriptions" render_row>
                    <div role="row" class="row head">
                        <SortColumn class="name" title="Subscription" column=SortBy::Name order />
                        <SortColumn class="optional" title="Topic" column=SortBy::Topic order />
                        <SortColumn class="number" title="Backlog" column=SortBy::Backlog order />
                        <ColumnHeader class="wide-only" title="Backlog trend" is_hidden=true />
                        <SortColumn class="number optional" title="Oldest" column=SortBy::Oldest order />
                        <SortColumn
                            class="number optional"
                            title="Redeliveries / s"
                            column=SortBy::Redeliveries
                            order
                        />
                        <ColumnHeader class="wide-only" title="Redelivery trend" is_hidden=true />
                        <SortColumn title="Health" column=SortBy::Health order />
                        <ColumnHeader
                            class="end"
                            title={if is_comparing { "Chart" } else { "Delete" }}
                            is_hidden=!is_comparing
                        />
                    </div>
                </VirtualList>
            </div>
            {move || get_empty_notice().map(|text| view! { <Paragraph class="empty-notice" text /> })}
        </section>
    }
}

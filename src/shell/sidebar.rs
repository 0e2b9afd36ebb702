//! Links to the pages, and the tree of topics and subscriptions.

use std::sync::Arc;
use std::time::Duration;

use leptos::prelude::*;
use pubscope_dashboard_core::catalog::TreeRow;
use pubscope_dashboard_core::diagnostics::DiagnosticContext;
use pubscope_dashboard_core::route::{
    LIST_PAGES, Page, format_history_href, format_list_href, format_project_href, format_requests_href,
    format_resource_href,
};
use pubscope_formats::format::format_integer;
use pubscope_inspection::MetricValue;
use pubscope_model::{ResourceKind, get_resource_id};

use crate::components::get_severity_class;
use crate::state::{start_polling, use_project};
use crate::widgets::{ListRole, VirtualList, VirtualListState, set_if_changed};

const ROW_HEIGHT: usize = 29;

/// A [`TreeRow`] that owns its resource's name.
#[derive(Clone, PartialEq)]
enum SidebarRow {
    Topic(String),
    OrphanHeader,
    Subscription(String),
}

impl From<TreeRow<'_>> for SidebarRow {
    fn from(row: TreeRow) -> Self {
        match row {
            TreeRow::Topic(topic) => Self::Topic(topic.name.clone()),
            TreeRow::OrphanHeader => Self::OrphanHeader,
            TreeRow::Subscription(subscription) => Self::Subscription(subscription.name.clone()),
        }
    }
}

#[component]
fn SidebarItem(
    href: String,
    #[prop(into)] label: String,
    is_current: bool,
    #[prop(optional)] is_nested: bool,
    #[prop(optional)] children: Option<Children>,
) -> impl IntoView {
    let title = label.clone();
    view! {
        <div class="item" class:nested=is_nested class:current=is_current>
            <a href=href title=title aria-current={is_current.then_some("page")}>{label}</a>
            {children.map(|render_children| render_children())}
        </div>
    }
}

#[component]
fn BacklogBadge(name: String) -> impl IntoView {
    let project = use_project();
    move || {
        let summaries = project.summaries.get();
        let catalog = project.get_catalog();
        let context = DiagnosticContext {
            subscription: catalog.get_subscription(&name)?,
            catalog: &catalog,
            summary: summaries.subscriptions.iter().find(|summary| summary.name == name),
            capabilities: project.capabilities,
            now: project.clock.get_untracked(),
        };
        let text =
            match context.get_fresh_summary().map_or(MetricValue::Unknown, |summary| summary.latest.stats.backlog) {
                MetricValue::Exact(backlog) => format_integer(backlog),
                MetricValue::LowerBound(backlog) => format!("≥ {}", format_integer(backlog)),
                MetricValue::Estimated(backlog) => format!("≈ {}", format_integer(backlog)),
                MetricValue::Unknown => "?".into(),
            };
        let severity = context.get_diagnostics().first().map(|diagnostic| diagnostic.severity);
        Some(view! { <span class=get_severity_class(severity)>{text}</span> })
    }
}

#[component]
fn FailedRequestsBadge() -> impl IntoView {
    let count = use_project().failed_request_count;
    move || (count.get() > 0).then(|| view! { <span class="alarm">{format_integer(count.get()) + " failed"}</span> })
}

#[component]
fn TreeItem(row: SidebarRow, current_page: Page) -> impl IntoView {
    let (kind, name) = match row {
        SidebarRow::Topic(name) => (ResourceKind::Topic, name),
        SidebarRow::Subscription(name) => (ResourceKind::Subscription, name),
        SidebarRow::OrphanHeader => {
            return view! { <div class="item"><span class="orphan-header">"Topic deleted or external"</span></div> }
                .into_any();
        }
    };
    let href = format_resource_href(&name);
    let label = get_resource_id(&name).to_owned();
    let is_current = current_page == Page::Resource(kind, name.clone());
    let is_nested = kind == ResourceKind::Subscription;
    view! {
        <SidebarItem href label is_current is_nested>{is_nested.then(|| view! { <BacklogBadge name /> })}</SidebarItem>
    }
    .into_any()
}

#[component]
pub fn Sidebar(page: Memo<Page>) -> impl IntoView {
    let project = use_project();
    let render_page_links = move || {
        let project_id = project.get_id();
        let mut links = vec![
            (Page::Overview, format_project_href(&project_id), "Overview"),
            (Page::History, format_history_href(&project_id), "History"),
        ];
        links.push((Page::Requests, format_requests_href(&project_id), "Requests"));
        links.extend(LIST_PAGES.map(|(kind, label)| (Page::List(kind), format_list_href(&project_id, kind), label)));
        let render_link = |(target, href, label)| {
            let badge = (target == Page::Requests).then(|| view! { <FailedRequestsBadge /> });
            view! { <SidebarItem href label is_current={page.get() == target}>{badge}</SidebarItem> }
        };
        links.into_iter().map(render_link).collect_view()
    };
    let rows =
        Memo::new(move |_| Arc::new(project.get_catalog().iter_tree_rows().map(SidebarRow::from).collect::<Vec<_>>()));
    // The tree is rendered after the page's own contents are painted.
    let is_page_painted = RwSignal::new(false);
    request_animation_frame(move || set_timeout(move || _ = is_page_painted.try_set(true), Duration::ZERO));
    Effect::new(move || {
        if is_page_painted.get() && project.capabilities.has_request_log {
            start_polling(move || project.poll_failed_requests());
        }
    });
    let list = VirtualListState::new(
        ROW_HEIGHT,
        Signal::derive(move || if is_page_painted.get() { rows.get().len() } else { 0 }),
    );
    Effect::new(move || {
        let rows = rows.get();
        let visible_names = rows.get(list.get_rendered_range()).into_iter().flatten().filter_map(|row| match row {
            SidebarRow::Subscription(name) => Some(name.clone()),
            _ => None,
        });
        set_if_changed(project.sidebar_subscriptions, visible_names.collect());
    });
    let render_row = move |index: usize| {
        let render_current_row =
            move || rows.get().get(index).cloned().map(|row| view! { <TreeItem row current_page=page.get() /> });
        render_current_row.into_any()
    };
    view! {
        <nav class="side" aria-label="Project">
            <div class="pages">{render_page_links}</div>
            <h2>"Topology"</h2>
            <VirtualList state=list role=ListRole::Group aria_label="Topology" render_row />
        </nav>
    }
}

//! The frame around every page, and routing.

mod activity_list;
mod alert_banners;
mod header;
mod palette;
mod shortcuts;
mod sidebar;

use leptos::prelude::*;
use pubscope_client::runtime::{now, sleep};
use pubscope_dashboard_core::projects::get_default_project;
use pubscope_dashboard_core::route::{Page, Route, format_project_href};
use pubscope_dashboard_core::session::Session;
use pubscope_model::{ResourceKind, SignedDuration, get_resource_id};

use self::activity_list::ActivityList;
use self::alert_banners::AlertBanners;
use self::header::Header;
use self::palette::open_palette;
use self::shortcuts::open_shortcuts_dialog;
use self::sidebar::Sidebar;
use crate::browser::{self, focus, location};
use crate::components::ProjectPicker;
use crate::pages::{
    HistoryPage, OverviewPage, RequestsPage, SchemaPage, SchemasPage, SnapshotsPage, SubscriptionPage,
    SubscriptionsPage, TopicPage, TopicsPage,
};
use crate::state::{
    Activities, AlertContext, ProjectContext, get_current_route, load_recent_projects, save_recent_project, use_project,
};
use crate::widgets::{ErrorBanner, Keyed, Link, Modal, ModalHost, TaskScope, load_on_demand, set_if_changed};

/// The page waits this long for the catalog, so that it is laid out once, and not first with "Loading…".
const FIRST_RENDER_TIMEOUT: SignedDuration = SignedDuration::from_millis(150);
const TOAST_DURATION: SignedDuration = SignedDuration::from_seconds(6);

/// A page for before there is a project to show.
#[component]
pub fn WelcomePage(title: &'static str, children: Children) -> impl IntoView {
    view! {
        <nav class="brand" aria-label="pubscope">"pubscope"</nav>
        <main class="card welcome"><h1>{title}</h1>{children()}</main>
    }
}

#[component]
fn PageContents(page: Page) -> impl IntoView {
    match page {
        Page::Overview => view! { <OverviewPage /> }.into_any(),
        Page::History => load_on_demand!(workbench, || view! { <HistoryPage /> }),
        Page::Requests => load_on_demand!(workbench, || view! { <RequestsPage /> }),
        Page::List(ResourceKind::Topic) => view! { <TopicsPage /> }.into_any(),
        Page::List(ResourceKind::Subscription) => view! { <SubscriptionsPage /> }.into_any(),
        Page::List(ResourceKind::Snapshot) | Page::Resource(ResourceKind::Snapshot, _) => {
            load_on_demand!(workbench, || view! { <SnapshotsPage /> })
        }
        Page::List(ResourceKind::Schema) => load_on_demand!(workbench, || view! { <SchemasPage /> }),
        Page::Resource(ResourceKind::Schema, name) => {
            load_on_demand!(workbench, |name: String| view! { <SchemaPage name /> })
        }
        Page::Resource(ResourceKind::Topic, name) => {
            load_on_demand!(workbench, |name: String| view! { <TopicPage name /> })
        }
        Page::Resource(ResourceKind::Subscription, name) => {
            load_on_demand!(workbench, |name: String| view! { <SubscriptionPage name /> })
        }
        Page::NotFound => view! {
            <h1>"No such page"</h1>
            <p>"Check the address."</p>
            <Link href=format_project_href(&use_project().get_id()) text="Go to the overview" />
        }
        .into_any(),
    }
}

fn handle_shortcut(project: ProjectContext, event: &web_sys::KeyboardEvent) {
    let target = event_target::<web_sys::Element>(event);
    let is_typing = target.matches("input:not([type=checkbox]), textarea, select, dialog *").unwrap_or(false);
    match event.key().as_str() {
        "k" | "K" if event.ctrl_key() || event.meta_key() => {
            // The palette would replace an open dialog, and what is typed there.
            if !Modal::is_any_open() {
                open_palette(project);
            }
        }
        "?" if !is_typing => open_shortcuts_dialog(project),
        "/" if !is_typing => focus::focus_element(focus::find_element("main input[type=search]")),
        _ => return,
    }
    event.prevent_default();
}

#[component]
fn ProjectLayout(page: Memo<Page>) -> impl IntoView {
    let project = use_project();
    let alerts: AlertContext = expect_context();
    browser::add_window_listener("keydown", move |event| handle_shortcut(project, &event));
    browser::add_window_listener("hashchange", move |_: web_sys::Event| project.modal.close());
    Effect::new(move || {
        let alert_prefix = match alerts.state.read().raised.len() {
            0 => String::new(),
            alert_count => format!("({alert_count}) ⚠ "),
        };
        let resource_prefix = match page.get() {
            Page::Resource(_, name) => format!("{} · ", get_resource_id(&name)),
            _ => String::new(),
        };
        document().set_title(&format!("{alert_prefix}{resource_prefix}{} · pubscope", project.get_id()));
    });
    let get_toast_text = move || {
        project.clock.track();
        let toast = project.toast.get().filter(|toast| now() - toast.start_time < TOAST_DURATION);
        toast.map(|toast| toast.text).unwrap_or_default()
    };
    view! {
        <div class="shell" class:production=project.capabilities.holds_live_data>
            <Header />
            <Sidebar page />
            <main>
                {move || project.catalog_error.get().map(|message| view! { <ErrorBanner message /> })}
                <AlertBanners />
                <Keyed key=move || page.get() let:page><PageContents page /></Keyed>
                <ActivityList />
                <p class="toast" aria-live="polite">{get_toast_text}</p>
            </main>
            <ModalHost modal=project.modal />
        </div>
    }
}

/// `session` is in the project to show.
#[component]
fn ProjectRoot(session: Session, route: RwSignal<Route>) -> impl IntoView {
    let project_id = session.client.project().to_owned();
    save_recent_project(&session, &project_id);
    // A route to another project replaces this component, and must not first open its page in this one.
    let page = Memo::new(move |previous_page: Option<&Page>| match (route.get(), previous_page) {
        (route, Some(previous_page)) if route.project.as_ref() != Some(&project_id) => previous_page.clone(),
        (route, _) => route.page,
    });
    let project = ProjectContext::start(session);
    provide_context(project);
    let is_timed_out = RwSignal::new(false);
    TaskScope::new().spawn(async move {
        sleep(FIRST_RENDER_TIMEOUT).await;
        is_timed_out.set(true);
    });
    view! { <Show when=move || is_timed_out.get() || project.catalog.read().is_some()><ProjectLayout page /></Show> }
}

#[component]
pub fn Shell(session: Session) -> impl IntoView {
    let default_project = get_default_project(&session.server_info, &load_recent_projects(&session));
    let resolve_route = move || {
        if let Some(project) = default_project.as_ref().filter(|_| get_current_route().project.is_none()) {
            location::replace_url(&format_project_href(project));
        }
        get_current_route()
    };
    let route = RwSignal::new(resolve_route());
    browser::add_window_listener("hashchange", move |_: web_sys::Event| set_if_changed(route, resolve_route()));
    provide_context(AlertContext::start(session.clone()));
    provide_context(Activities::new());
    let session = StoredValue::new_local(session);
    let render_project = move |project_id: Option<String>| {
        let session = session.get_value();
        if let Some(project_id) = project_id {
            return view! { <ProjectRoot session=session.with_project(&project_id) route /> }.into_any();
        }
        let title = session.get_capabilities().title;
        let picker = load_on_demand!(workbench, |session: Session| view! { <ProjectPicker session /> });
        view! { <WelcomePage title>{picker}</WelcomePage> }.into_any()
    };
    view! { <Keyed key=move || route.get().project children=render_project /> }
}

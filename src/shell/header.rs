use leptos::prelude::*;
use pubscope_dashboard_core::route::format_project_href;

use super::palette::open_palette;
use crate::browser::theme::toggle_theme;
use crate::components::open_project_picker;
use crate::state::use_project;
use crate::widgets::{Button, Link, Variant};

#[component]
pub fn Header() -> impl IntoView {
    let project = use_project();
    let server_info = project.get_session().server_info;
    let connection = format!("{} · {}", project.capabilities.title, server_info.address);
    let change_link = (!server_info.is_served_by_binary).then(|| {
        let href = window().location().pathname().unwrap_or_default() + "?connect";
        view! { <Link href text="Change" /> }
    });
    view! {
        <header class="top">
            <Link class="brand" href=format_project_href(&project.get_id()) text="pubscope" />
            <span class="connection" class:down=move || project.catalog_error.read().is_some()>
                <i></i>
                <span>{connection}</span>
                {change_link}
            </span>
            <Button
                label=project.get_id()
                variant=Variant::Custom("menu")
                aria_label=format!("Project: {}", project.get_id())
                on_click=move |()| open_project_picker(project)
            />
            {project.is_read_only.then(|| view! { <span class="pill">"read-only"</span> })}
            <Button label="Jump to" variant=Variant::Custom("jump") on_click=move |()| open_palette(project) />
            <Button
                label=""
                variant=Variant::Custom("icon theme")
                aria_label="Switch between light and dark"
                on_click=|()| toggle_theme()
            />
        </header>
    }
}

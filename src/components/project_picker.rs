use leptos::prelude::*;
use pubscope_dashboard_core::catalog::sort_indices_by_key;
use pubscope_dashboard_core::projects::suggest_projects;
use pubscope_dashboard_core::route::format_project_href;
use pubscope_dashboard_core::session::Session;
use pubscope_inspection::InspectionService;
use pubscope_model::validate_project_id;

use crate::browser::{focus, location};
use crate::state::{ProjectContext, load_recent_projects};
use crate::widgets::{ErrorBanner, Field, Link, Paragraph, TaskScope, TextInput, load_on_demand};

pub fn open_project_picker(project: ProjectContext) {
    project.modal.open("Switch project", move || {
        let session = project.get_session();
        load_on_demand!(workbench, |session: Session| view! { <ProjectPicker session /> })
    });
}

/// No list of projects is complete, so an id can always be typed.
#[component]
pub fn ProjectPicker(session: Session) -> impl IntoView {
    let project_id = RwSignal::new(String::new());
    let validation_error = RwSignal::new(None::<String>);
    let list_error = RwSignal::new(None::<String>);
    let known_projects = RwSignal::new([session.server_info.projects.clone(), load_recent_projects(&session)].concat());
    TaskScope::new().spawn(async move {
        match session.list_projects().await {
            Ok(projects) => {
                let order = sort_indices_by_key(projects.len(), &|index| &projects[index]);
                known_projects.write().extend(order.into_iter().map(|index| projects[index].clone()));
            }
            Err(error) => {
                let cause = session.format_error(&error);
                list_error.set(Some(format!("Projects can't be listed, so type an id. {cause}")));
            }
        }
    });
    let render_suggestions = move || {
        let suggestions = suggest_projects(&known_projects.get(), &project_id.get());
        suggestions.into_iter().map(|id| view! { <Link href=format_project_href(&id) text=id /> }).collect_view()
    };
    let handle_submit = move |event: web_sys::SubmitEvent| {
        event.prevent_default();
        let id = project_id.get();
        match validate_project_id(id.trim()) {
            Ok(()) => location::navigate(&format_project_href(id.trim())),
            Err(status) => validation_error.set(Some(status.message)),
        }
    };
    focus::focus_next_frame("form.projects input");
    view! {
        <form class="projects" on:submit=handle_submit>
            <Field label="Project id">
                <TextInput value=project_id placeholder="my-project" />
            </Field>
            {move || validation_error.get().map(|message| view! { <ErrorBanner message /> })}
            {move || list_error.get().map(|text| view! { <Paragraph class="muted" text /> })}
            <div class="choices">{render_suggestions}</div>
            <div class="buttons">
                <button type="submit" class="primary">"Open"</button>
            </div>
        </form>
    }
}

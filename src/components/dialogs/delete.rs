use leptos::prelude::*;
use pubscope_dashboard_core::alerts::AlertRule;
use pubscope_dashboard_core::consequences::describe_deletion;
use pubscope_dashboard_core::route::{Page, format_list_href};
use pubscope_model::{ResourceKind, get_resource_id};

use crate::browser::location;
use crate::components::confirm_form::{ConfirmForm, SubmitAction};
use crate::state::{ActionResult, AlertContext, get_current_route, use_project};
use crate::widgets::TaskScope;

#[component]
pub fn DeleteDialog(kind: ResourceKind, name: String) -> impl IntoView {
    let project = use_project();
    let alerts: AlertContext = expect_context();
    let name = StoredValue::new(name);
    let consequences = RwSignal::new("Checking what goes with it…".to_owned());
    TaskScope::new().spawn(async move {
        consequences
            .set(describe_deletion(&project.get_session(), &project.get_catalog(), kind, &name.get_value()).await);
    });
    let action = SubmitAction::new(move |_| {
        let session = project.get_session();
        let name = name.get_value();
        async move {
            session.client.delete(kind, &name).await.map_err(|error| session.format_error(&error))?;
            project.refresh();
            if kind == ResourceKind::Subscription {
                alerts.save_rule(AlertRule { subscription: name.clone(), ..AlertRule::default() });
            }
            if get_current_route().page == Page::Resource(kind, name.clone()) {
                location::navigate(&format_list_href(session.client.project(), kind));
            }
            Ok(ActionResult::complete(format!("Deleted the {} {}.", kind.get_singular_name(), get_resource_id(&name))))
        }
    });
    view! {
        <ConfirmForm label="Delete" progress_label="Deleting" destroys=Some(name.get_value()) action>
            <p>{move || consequences.get()}" This can't be undone."</p>
        </ConfirmForm>
    }
}

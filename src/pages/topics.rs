//! The list of topics.

use leptos::prelude::*;
use pubscope_formats::format::{format_duration, format_name_list};
use pubscope_model::{Resource, ResourceKind, Topic, get_resource_id};

use crate::components::dialogs::open_new_topic_dialog;
use crate::components::{CatalogGate, ListTitle, ResourceTable};
use crate::state::use_project;
use crate::widgets::Cell;

fn format_settings(topic: &Topic) -> String {
    let schema = topic.schema_settings.as_ref().map(|settings| format!("schema {}", get_resource_id(&settings.schema)));
    let retention = topic.message_retention_duration.map(|duration| format!("retention {}", format_duration(duration)));
    schema.into_iter().chain(retention).collect::<Vec<_>>().join(" · ")
}

#[component]
pub fn TopicsPage() -> impl IntoView {
    let project = use_project();
    let names = move || project.get_catalog().topics().iter().map(|topic| topic.name.clone()).collect::<Vec<_>>();
    let render_cells = move |name: String| {
        let catalog = project.get_catalog();
        let (class, subscriptions) = match format_name_list(catalog.iter_topic_subscriptions(&name).map(Resource::id)) {
            list if list.is_empty() && catalog.is_complete => ("warning", "none in this project".into()),
            list => ("muted", list),
        };
        let settings = catalog.get_topic(&name).map(format_settings);
        view! {
            <Cell><span class=class>{subscriptions}</span></Cell>
            <Cell class="optional"><span class="muted">{settings}</span></Cell>
        }
        .into_any()
    };
    view! {
        <ListTitle title="Topics" kind=ResourceKind::Topic open_create_dialog=open_new_topic_dialog />
        <CatalogGate>
            <ResourceTable
                kind=ResourceKind::Topic
                column_titles=["Topic", "Subscriptions", "Settings"]
                names
                render_cells
            />
        </CatalogGate>
    }
}

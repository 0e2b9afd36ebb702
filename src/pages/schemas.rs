//! The list of schemas.

use leptos::prelude::*;
use pubscope_formats::format::format_name_list;
use pubscope_model::{Resource, ResourceKind, Schema, Topic};

use crate::components::dialogs::{get_schema_type_label, open_schema_dialog};
use crate::components::{ListTitle, ResourceListLoader, ResourceTable};
use crate::state::use_project;
use crate::widgets::Cell;

#[component]
pub fn SchemasPage() -> impl IntoView {
    let project = use_project();
    let schemas = RwSignal::new(Vec::<Schema>::new());
    let names = move || schemas.read().iter().map(|schema| schema.name.clone()).collect::<Vec<_>>();
    let render_cells = move |name: String| {
        let type_label = schemas.read().iter().find(|schema| schema.name == name).map(get_schema_type_label);
        let uses_schema =
            |topic: &&Topic| topic.schema_settings.as_ref().is_some_and(|settings| settings.schema == name);
        let topics = format_name_list(project.get_catalog().topics().iter().filter(uses_schema).map(Resource::id));
        view! {
            <Cell><span>{type_label}</span></Cell>
            <Cell class="optional"><span class="muted">{topics}</span></Cell>
        }
        .into_any()
    };
    view! {
        <ListTitle
            title="Schemas"
            kind=ResourceKind::Schema
            open_create_dialog=|project| open_schema_dialog(project, None)
        />
        <ResourceListLoader resources=schemas>
            <ResourceTable kind=ResourceKind::Schema column_titles=["Schema", "Type", "Topics"] names render_cells />
        </ResourceListLoader>
    }
}

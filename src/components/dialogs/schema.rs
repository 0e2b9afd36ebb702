use leptos::prelude::*;
use pubscope_dashboard_core::decode::parse_schema_file;
use pubscope_model::Schema;

use crate::browser::files::FileResult;
use crate::components::confirm_form::{ConfirmForm, SubmitAction};
use crate::state::{ActionResult, open_resource, use_project};
use crate::widgets::{Binding, ErrorBanner, Field, FilePicker, Select, TextArea, TextInput};

/// Each value of `Schema::schema_type`, with its label.
const SCHEMA_TYPES: [(&str, &str); 2] = [("AVRO", "Avro"), ("PROTOCOL_BUFFER", "Protobuf")];

fn get_type_index(schema: &Schema) -> usize {
    usize::from(schema.schema_type != SCHEMA_TYPES[0].0)
}

pub fn get_schema_type_label(schema: &Schema) -> &'static str {
    SCHEMA_TYPES[get_type_index(schema)].1
}

#[component]
fn SchemaIdentityFields(schema: RwSignal<Schema>) -> impl IntoView {
    let schema_id = Binding::new(move || schema.read().name.clone(), move |name| schema.write().name = name);
    let selected_index = Binding::new(
        move || schema.with(get_type_index),
        move |index| schema.write().schema_type = SCHEMA_TYPES[index].0.into(),
    );
    let options = SCHEMA_TYPES.map(|(_, label)| label.into()).into();
    view! {
        <div class="fields">
            <Field label="Schema id"><TextInput value=schema_id /></Field>
            <Field label="Type"><Select options selected_index /></Field>
        </div>
    }
}

#[component]
pub fn SchemaDialog(existing: Option<Schema>) -> impl IntoView {
    let project = use_project();
    let is_revision = existing.is_some();
    let schema =
        RwSignal::new(existing.unwrap_or(Schema { schema_type: SCHEMA_TYPES[0].0.into(), ..Schema::default() }));
    let file_error = RwSignal::new(None::<String>);
    let definition =
        Binding::new(move || schema.read().definition.clone(), move |text| schema.write().definition = text);
    let load_file = move |result: FileResult| match result.map(|file| parse_schema_file(&file.name, &file.contents)) {
        Ok(Ok(loaded)) => schema.update(|schema| {
            schema.schema_type = loaded.schema_type;
            schema.definition = loaded.definition;
        }),
        Ok(Err(error)) => file_error.set(Some(error.to_string())),
        Err(error) => file_error.set(Some(error.to_string())),
    };
    let action = SubmitAction::new(move |_| {
        let session = project.get_session();
        let Schema { name, schema_type, definition, .. } = schema.get();
        let schema = Schema { name: name.trim().into(), schema_type, definition, ..Schema::default() };
        async move {
            let client = &session.client;
            let result =
                if is_revision { client.commit_schema(schema).await } else { client.create_schema(schema).await };
            let saved = result.map_err(|error| session.format_error(&error))?;
            open_resource(saved.name.split('@').next().unwrap_or_default());
            Ok(ActionResult::complete(format!("Saved revision {}.", saved.revision_id)))
        }
    });
    view! {
        <ConfirmForm label={if is_revision { "Commit" } else { "Create" }} progress_label="Saving" action>
            {(!is_revision).then(|| view! { <SchemaIdentityFields schema /> })}
            <TextArea
                aria_label="Definition"
                placeholder="An Avro schema in JSON, or a .proto file with one message"
                value=definition
            />
            <div class="toolbar"><FilePicker label="Read from a file" on_select=load_file /></div>
            {move || file_error.get().map(|message| view! { <ErrorBanner message /> })}
        </ConfirmForm>
    }
}

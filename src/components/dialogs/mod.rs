//! The dialogs that create, change and delete resources. The code of each loads when it is first opened.

mod alert;
mod delete;
mod schema;
mod settings;
mod snapshot;
mod topology;

use leptos::prelude::*;
use pubscope_dashboard_core::settings::SettingsForm;
use pubscope_model::{Attributes, ResourceKind, Schema, get_resource_id};
use serde_json::{Value, json};

use self::alert::AlertDialog;
use self::delete::DeleteDialog;
use self::schema::SchemaDialog;
pub use self::schema::get_schema_type_label;
use self::settings::SettingsDialog;
use self::snapshot::SnapshotDialog;
use self::topology::TopologyDialog;
use crate::state::{ProjectContext, use_project};
use crate::widgets::load_on_demand;

fn open_form(project: ProjectContext, title: String, kind: ResourceKind, resource: Value, samples: Vec<Attributes>) {
    project.modal.open(title, move || {
        load_on_demand!(workbench, |kind: ResourceKind, resource: Value, samples: Vec<Attributes>| {
            let is_edit = resource.get("name").is_some();
            let form = SettingsForm::new(kind, &use_project().get_id(), resource, is_edit);
            view! { <SettingsDialog form samples /> }
        })
    });
}

pub fn open_new_topic_dialog(project: ProjectContext) {
    open_form(project, "New topic".into(), ResourceKind::Topic, json!({}), Vec::new());
}

pub fn open_new_subscription_dialog(project: ProjectContext, topic: Option<String>) {
    let resource = topic.map_or(json!({}), |topic| json!({ "topic": topic }));
    open_form(project, "New subscription".into(), ResourceKind::Subscription, resource, Vec::new());
}

/// `samples` are the attributes of the messages in view, on which the dialog tests a filter.
pub fn open_settings_dialog(project: ProjectContext, kind: ResourceKind, resource: Value, samples: Vec<Attributes>) {
    let title = format!("Settings of {}", get_resource_id(resource["name"].as_str().unwrap_or_default()));
    open_form(project, title, kind, resource, samples);
}

pub fn open_new_snapshot_dialog(project: ProjectContext) {
    project.modal.open("New snapshot", || load_on_demand!(workbench, || view! { <SnapshotDialog /> }));
}

/// Creates a schema or, given `existing`, a revision of it.
pub fn open_schema_dialog(project: ProjectContext, existing: Option<Schema>) {
    let title = if existing.is_some() { "New revision" } else { "New schema" };
    project.modal.open(title, move || {
        load_on_demand!(workbench, |existing: Option<Schema>| view! { <SchemaDialog existing /> })
    });
}

pub fn open_alert_dialog(project: ProjectContext, subscription: String) {
    project.modal.open(format!("Alert on {}", get_resource_id(&subscription)), move || {
        load_on_demand!(workbench, |subscription: String| view! { <AlertDialog subscription /> })
    });
}

pub fn open_delete_dialog(project: ProjectContext, kind: ResourceKind, name: String) {
    project.modal.open(format!("Delete the {} {}?", kind.get_singular_name(), get_resource_id(&name)), move || {
        load_on_demand!(workbench, |kind: ResourceKind, name: String| view! { <DeleteDialog kind name /> })
    });
}

pub fn open_topology_dialog(project: ProjectContext) {
    project.modal.open("Import / export topology", || load_on_demand!(files, || view! { <TopologyDialog /> }));
}

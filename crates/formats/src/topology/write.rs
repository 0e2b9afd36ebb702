//! Formats a topology so that it applies to any project: names become ids, and output-only fields are omitted.

use pubscope_client::Topology;
use pubscope_model::fields::{get_path, set_path};
use pubscope_model::{Resource, ResourceKind, get_resource_id};
use serde_json::{Map, Value, json};

use crate::fields::{FormField, InputKind, get_form_fields, shorten_name, strip_output_fields};
use crate::files::quote_shell_word;

#[derive(Clone, Debug, Default)]
pub struct Export {
    pub topology: Topology,
    /// Each omitted setting, as the resource's name and the field.
    pub omitted_fields: Vec<(String, String)>,
}

/// Returns whether a field makes a resource write to or read from a system outside Pub/Sub. Every delivery type,
/// including any newer than this version, has a field that ends in `Config`.
fn is_external(field: &str, value: &Value) -> bool {
    let is_set = value.as_object().is_some_and(|object| !object.is_empty());
    is_set && (field.ends_with("Config") || field == "ingestionDataSourceSettings")
}

/// Works on the JSON, so that it also covers kinds of export that this version does not model. Returns the resource's
/// name with each removed field.
fn remove_external_fields<R: Resource + Default>(resource: &mut R) -> Vec<(String, String)> {
    let Value::Object(fields) = json!(resource) else { return Vec::new() };
    let (external_fields, kept_fields): (Map<_, _>, Map<_, _>) =
        fields.into_iter().partition(|(field, value)| is_external(field, value));
    *resource = serde_json::from_value(kept_fields.into()).unwrap_or_default();
    external_fields.into_iter().map(|(field, _)| (resource.name().to_owned(), field)).collect()
}

impl From<Topology> for Export {
    fn from(topology: Topology) -> Self {
        Self { topology, omitted_fields: Vec::new() }
    }
}

impl Export {
    /// Removes push endpoints, export destinations and ingestion sources, and records which.
    pub fn omit_external_fields(&mut self) {
        for topic in &mut self.topology.topics {
            self.omitted_fields.extend(remove_external_fields(topic));
        }
        for subscription in &mut self.topology.subscriptions {
            self.omitted_fields.extend(remove_external_fields(subscription));
        }
    }

    /// Returns comment lines, for YAML and for a shell script.
    fn format_omissions(&self) -> String {
        let format_line = |(name, field): &(String, String)| {
            format!("# Left out: {} of {}\n", field.escape_default(), get_resource_id(name).escape_default())
        };
        self.omitted_fields.iter().map(format_line).collect()
    }
}

/// Replaces each name in `project` by its resource id.
fn shorten_resource_names(kind: ResourceKind, resource: &mut Value, project: &str) {
    let name_fields = get_form_fields(kind).iter().filter(|field| matches!(field.input, InputKind::Name(_)));
    for path in name_fields.map(|field| field.path).chain(["name"]) {
        let name = get_path(resource, path).and_then(Value::as_str);
        let short_name = name.map(|name| shorten_name(name, project).into());
        set_path(resource, path, short_name);
    }
}

fn remove_default_settings(subscription: &mut Value) {
    // Exactly-once delivery has a different default ack deadline.
    if subscription.get("enableExactlyOnceDelivery").is_some() {
        return;
    }
    let defaults = json!({
        "pushConfig": {},
        "ackDeadlineSeconds": 10,
        "messageRetentionDuration": "604800s",
        "expirationPolicy": { "ttl": "2678400s" },
    });
    if let Some(fields) = subscription.as_object_mut() {
        fields.retain(|name, value| defaults[name] != *value);
    }
}

/// Returns the resources of each kind as JSON that does not depend on `project`, in creation order.
fn list_portable_resources(topology: &Topology, project: &str) -> [(ResourceKind, Vec<Value>); 3] {
    let lists = [
        (ResourceKind::Schema, json!(topology.schemas)),
        (ResourceKind::Topic, json!(topology.topics)),
        (ResourceKind::Subscription, json!(topology.subscriptions)),
    ];
    lists.map(|(kind, mut list)| {
        let mut resources = list.as_array_mut().map(std::mem::take).unwrap_or_default();
        for resource in &mut resources {
            strip_output_fields(resource);
            shorten_resource_names(kind, resource, project);
            if kind == ResourceKind::Subscription {
                remove_default_settings(resource);
            }
        }
        (kind, resources)
    })
}

/// Puts `name` and `topic` first. Inserting a key into the mapping again does not move it.
fn convert_to_yaml(resource: &Value) -> serde_norway::Value {
    let leading_fields = ["name", "topic"].into_iter().filter_map(|name| resource.as_object()?.get_key_value(name));
    let mut mapping = serde_norway::Mapping::new();
    for (name, value) in leading_fields.chain(resource.as_object().into_iter().flatten()) {
        mapping.insert(name.as_str().into(), serde_norway::to_value(value).unwrap_or_default());
    }
    serde_norway::Value::Mapping(mapping)
}

pub fn format_as_yaml(export: &Export, project: &str) -> String {
    let mut file = serde_norway::Mapping::new();
    file.insert("version".into(), super::VERSION.into());
    for (kind, resources) in list_portable_resources(&export.topology, project) {
        if !resources.is_empty() {
            file.insert(kind.get_collection_name().into(), resources.iter().map(convert_to_yaml).collect());
        }
    }
    export.format_omissions() + &serde_norway::to_string(&file).unwrap_or_default()
}

fn list_gcloud_fields(kind: ResourceKind) -> impl Iterator<Item = &'static FormField> {
    get_form_fields(kind).iter().filter(|field| !field.gcloud_flag.is_empty())
}

/// Returns `None` if `field` is absent or false in `resource`.
fn format_gcloud_flag(field: &FormField, resource: &Value) -> Option<String> {
    let flag = field.gcloud_flag;
    let Some(value) = get_path(resource, field.path) else {
        let never_expires = field.get_root_name() == "expirationPolicy" && resource.get("expirationPolicy").is_some();
        return never_expires.then(|| format!("--{flag}=never"));
    };
    if *value == false {
        return None;
    }
    Some(match (field.input, value.as_str()) {
        (InputKind::Flag | InputKind::Presence, _) => format!("--{flag}"),
        (InputKind::Choice(_), Some(choice)) => format!("--{flag}={}", choice.to_ascii_lowercase()),
        (_, Some(text)) => format!("--{flag}={text}"),
        _ => format!("--{flag}={}", field.format_value(value).replace(", ", ",")),
    })
}

fn list_gcloud_flags(kind: ResourceKind, resource: &Value) -> Vec<String> {
    if kind == ResourceKind::Schema {
        let schema_type = resource["type"].as_str().unwrap_or_default().to_ascii_lowercase().replace('_', "-");
        let definition = resource["definition"].as_str().unwrap_or_default();
        return vec![format!("--type={schema_type}"), format!("--definition={definition}")];
    }
    list_gcloud_fields(kind).filter_map(|field| format_gcloud_flag(field, resource)).collect()
}

/// Returns the paths of the settings in `object` that have no gcloud flag. `prefix` is the object's path, with its
/// final dot.
fn list_paths_without_flag(kind: ResourceKind, object: &Value, prefix: &str) -> Vec<String> {
    let mut paths = Vec::new();
    for (name, value) in object.as_object().into_iter().flatten() {
        let path = format!("{prefix}{name}");
        let nested_prefix = format!("{path}.");
        let is_in_command =
            kind == ResourceKind::Schema || path == "name" || list_gcloud_fields(kind).any(|field| field.path == path);
        if list_gcloud_fields(kind).any(|field| field.path.starts_with(&nested_prefix)) {
            paths.extend(list_paths_without_flag(kind, value, &nested_prefix));
        } else if !is_in_command {
            paths.push(path);
        }
    }
    paths
}

/// Returns a shell script that creates every resource in gcloud's current project.
pub fn format_as_gcloud_script(export: &Export, project: &str) -> String {
    let mut script =
        "#!/bin/sh\n# Creates these in gcloud's current project. CLOUDSDK_CORE_PROJECT chooses another.\nset -eu\n"
            .to_owned();
    script += &export.format_omissions();
    for (kind, resources) in list_portable_resources(&export.topology, project) {
        for resource in resources {
            for path in list_paths_without_flag(kind, &resource, "") {
                script += &format!("# Not carried over by the next command: {}\n", path.escape_default());
            }
            let mut arguments = vec![quote_shell_word(resource["name"].as_str().unwrap_or_default())];
            arguments.extend(list_gcloud_flags(kind, &resource).iter().map(|flag| quote_shell_word(flag)));
            script += &format!("gcloud pubsub {} create {}\n", kind.get_collection_name(), arguments.join(" "));
        }
    }
    script
}

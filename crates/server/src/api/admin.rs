//! The admin methods, with JSON requests and responses.

use pubscope_broker::{Broker, PageRequest, Result};
use pubscope_model::api::SeekTarget;
use pubscope_model::route::{ApiMethod, Route};
use pubscope_model::{Code, ResourceKind, Schema, Status, Timestamp, fields};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::broker_handle::BrokerHandle;
use crate::store::ACK_STATE_ROW_BYTES;

const DEFAULT_PAGE_SIZE: usize = 1_000;
/// Far above the depth of any valid resource, and below the 128 at which the store's JSON parser fails.
const MAX_BODY_DEPTH: usize = 64;

/// The parameters that REST passes in the query string, and gRPC in the request message.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct QueryParams {
    #[serde(alias = "page_size")]
    pub page_size: usize,
    #[serde(alias = "page_token")]
    pub page_token: String,
    #[serde(alias = "update_mask")]
    pub update_mask: String,
    #[serde(alias = "schema_id")]
    pub schema_id: String,
    pub view: String,
}

impl QueryParams {
    /// Returns the full name of the schema that `route` creates. The route itself names only the collection.
    pub(crate) fn get_created_schema(&self, route: &Route) -> Option<String> {
        let creates_schema = (route.method, route.kind) == (ApiMethod::Create, ResourceKind::Schema);
        creates_schema.then(|| route.kind.format_name(&route.project, &self.schema_id))
    }
}

pub(crate) fn create_invalid_body_error(error: impl std::fmt::Display) -> Status {
    Status::invalid_argument(format!("The request's body is not valid: {error}."))
}

fn parse_value<T: DeserializeOwned>(value: Value) -> Result<T> {
    serde_json::from_value(value).map_err(create_invalid_body_error)
}

/// Parses `resource` with its `name` field set to `name`.
fn parse_resource<T: DeserializeOwned>(mut resource: Value, name: &str) -> Result<T> {
    if resource.is_null() || resource.is_object() {
        resource["name"] = name.into();
    }
    parse_value(resource)
}

fn build_list_response(items_key: &str, (items, next_page_token): (Vec<impl Serialize>, String)) -> Value {
    let mut response = Map::new();
    if !items.is_empty() {
        response.insert(items_key.into(), json!(items));
    }
    if !next_page_token.is_empty() {
        response.insert("nextPageToken".into(), next_page_token.into());
    }
    Value::Object(response)
}

fn get_json_depth(value: &Value) -> usize {
    let max_child_depth = match value {
        Value::Array(elements) => elements.iter().map(get_json_depth).max(),
        Value::Object(fields) => fields.values().map(get_json_depth).max(),
        _ => None,
    };
    1 + max_child_depth.unwrap_or(0)
}

/// Converts a path of an update mask. A label's key is user-defined, so it is not converted.
fn convert_path_to_camel_case(path: &str) -> String {
    if path.starts_with("labels.") {
        return path.into();
    }
    path.split('.').map(fields::convert_name_to_camel_case).collect::<Vec<_>>().join(".")
}

fn parse_update_mask(body: &Value, query: &QueryParams) -> Vec<String> {
    let mask = body["updateMask"].as_str().unwrap_or(&query.update_mask);
    mask.split(',').filter(|path| !path.is_empty()).map(convert_path_to_camel_case).collect()
}

/// `body` is a JSON object whose keys are in camel case.
pub(crate) async fn handle_admin_request(
    handle: &BrokerHandle,
    route: &Route,
    query: &QueryParams,
    body: Value,
) -> Result<Value> {
    if get_json_depth(&body) > MAX_BODY_DEPTH {
        return Err(create_invalid_body_error(format_args!("it is nested more than {MAX_BODY_DEPTH} levels deep")));
    }
    if route.method.is_read_only() {
        return handle.with_broker(|broker, now| dispatch_admin_request(broker, route, query, body, now));
    }
    // These methods read or replace a subscription's whole backlog, which is incomplete while a seek is in progress.
    let affected_subscription = match (route.method, route.kind) {
        (ApiMethod::Seek | ApiMethod::Detach, _) => Some(route.get_resource_name()),
        (ApiMethod::Create, ResourceKind::Snapshot) => body["subscription"].as_str().map(String::from),
        _ => None,
    };
    if let Some(subscription) = affected_subscription {
        handle.wait_for_job_progress(|broker| !broker.is_seeking(&subscription)).await;
    }
    let _reservation = handle.reserve_space(|broker| estimate_added_bytes(broker, route, &body)).await?;
    handle.commit(|broker, now| dispatch_admin_request(broker, route, query, body, now)).await
}

/// Estimates how many bytes the call would add to the store. Returns 0 for a call that must work on a full disk.
fn estimate_added_bytes(broker: &Broker, route: &Route, body: &Value) -> usize {
    let name = route.get_resource_name();
    let estimate_record_bytes = || body.to_string().len() + broker.get_record_bytes(&name);
    match (route.method, route.kind) {
        (ApiMethod::Delete | ApiMethod::DeleteRevision | ApiMethod::Detach, _) => 0,
        (ApiMethod::Seek, _) => SeekTarget::deserialize(body)
            .map_or(0, |target| ACK_STATE_ROW_BYTES * broker.count_seek_additions(&name, &target)),
        (ApiMethod::Create, ResourceKind::Snapshot) => {
            let unacked_count = broker.count_unacked_messages(body["subscription"].as_str().unwrap_or_default());
            estimate_record_bytes() + ACK_STATE_ROW_BYTES * unacked_count
        }
        // The database rounds a large value up to a power of two.
        _ => 2 * estimate_record_bytes(),
    }
}

fn dispatch_admin_request(
    broker: &mut Broker,
    route: &Route,
    query: &QueryParams,
    mut body: Value,
    now: Timestamp,
) -> Result<Value> {
    use ResourceKind::*;
    pubscope_model::validate_project_id(&route.project)?;
    let name = route.get_resource_name();
    let project = route.project.as_str();
    let kind = route.kind;
    let page_size = if query.page_size == 0 { DEFAULT_PAGE_SIZE } else { query.page_size };
    let page = PageRequest { size: page_size, token: &query.page_token };
    let update_mask = parse_update_mask(&body, query);
    let to_empty_response = |()| json!({});
    Ok(match (route.method, kind) {
        (ApiMethod::List, Topic) => build_list_response("topics", broker.list_topics(project, page)),
        (ApiMethod::List, Subscription) => {
            build_list_response("subscriptions", broker.list_subscriptions(project, page))
        }
        (ApiMethod::List, Snapshot) => build_list_response("snapshots", broker.list_snapshots(project, page)),
        (ApiMethod::List, Schema) => build_schema_list_response(broker.list_schemas(project, page), query),
        (ApiMethod::ListAttached(attached_kind), _) => build_list_response(
            attached_kind.get_collection_name(),
            broker.list_attached_resources(&name, attached_kind, page)?,
        ),
        (ApiMethod::Get, Topic) => json!(broker.get_topic(&name)?),
        (ApiMethod::Get, Subscription) => json!(broker.get_subscription(&name)?),
        (ApiMethod::Get, Snapshot) => json!(broker.get_snapshot(&name)?),
        (ApiMethod::Get, Schema) => json!(apply_schema_view(broker.get_schema(&name)?, query.view != "BASIC")),
        (ApiMethod::Create, Topic) => json!(broker.create_topic(parse_resource(body, &name)?)?),
        (ApiMethod::Create, Subscription) => json!(broker.create_subscription(parse_resource(body, &name)?, now)?),
        (ApiMethod::Create, Snapshot) => json!(broker.create_snapshot(&name, parse_value(body)?, now)?),
        (ApiMethod::Create, Schema) => {
            let schema = parse_resource(body, &kind.format_name(project, &query.schema_id))?;
            json!(broker.create_schema(schema, now)?)
        }
        (ApiMethod::Update, Topic) => {
            let patch = parse_resource(body["topic"].take(), &name)?;
            json!(broker.update_topic(&patch, &update_mask, now)?)
        }
        (ApiMethod::Update, Subscription) => {
            let patch = parse_resource(body["subscription"].take(), &name)?;
            json!(broker.update_subscription(&patch, &update_mask, now)?)
        }
        (ApiMethod::Update, Snapshot) => {
            let patch = parse_resource(body["snapshot"].take(), &name)?;
            json!(broker.update_snapshot(&patch, &update_mask)?)
        }
        (ApiMethod::Delete, Topic) => broker.delete_topic(&name).map(to_empty_response)?,
        (ApiMethod::Delete, Subscription) => broker.delete_subscription(&name).map(to_empty_response)?,
        (ApiMethod::Delete, Snapshot) => broker.delete_snapshot(&name).map(to_empty_response)?,
        (ApiMethod::Delete, Schema) => broker.delete_schema(&name).map(to_empty_response)?,
        (ApiMethod::ModifyPushConfig, _) => {
            let patch = parse_resource(body, &name)?;
            broker.update_subscription(&patch, &["pushConfig".into()], now)?;
            json!({})
        }
        (ApiMethod::Seek, _) => broker.seek(&name, &parse_value(body)?, now).map(to_empty_response)?,
        (ApiMethod::Detach, _) => broker.detach_subscription(&name, now).map(to_empty_response)?,
        (ApiMethod::Commit, _) => json!(broker.commit_schema(parse_resource(body["schema"].take(), &name)?, now)?),
        (ApiMethod::Rollback, _) => {
            let revision_id = body["revisionId"].as_str().unwrap_or_default();
            json!(broker.roll_back_schema(&name, revision_id, now)?)
        }
        (ApiMethod::ListRevisions, _) => {
            build_schema_list_response((broker.list_schema_revisions(&name)?, String::new()), query)
        }
        (ApiMethod::DeleteRevision, _) => json!(broker.delete_schema_revision(&name)?),
        (ApiMethod::Validate, _) => {
            broker.validate_schema(parse_value(body["schema"].take())?).map(to_empty_response)?
        }
        (ApiMethod::ValidateMessage, _) => broker.validate_message(parse_value(body)?).map(to_empty_response)?,
        (ApiMethod::GetIamPolicy, _) => broker.get_policy(kind, &name)?,
        (ApiMethod::SetIamPolicy, _) => broker.set_policy(kind, &name, body["policy"].take())?,
        (ApiMethod::TestIamPermissions, _) => {
            // Fails if the resource does not exist. Otherwise every permission is granted.
            broker.get_policy(kind, &name)?;
            json!({ "permissions": body["permissions"] })
        }
        (
            ApiMethod::Update
            | ApiMethod::Publish
            | ApiMethod::Pull
            | ApiMethod::Acknowledge
            | ApiMethod::ModifyAckDeadline,
            _,
        ) => {
            return Err(Status::new(Code::Unimplemented, "Pub/Sub has no such call."));
        }
    })
}

fn apply_schema_view(schema: &Schema, includes_definition: bool) -> Schema {
    let definition = if includes_definition { schema.definition.clone() } else { String::new() };
    Schema { definition, ..schema.clone() }
}

fn build_schema_list_response((schemas, next_page_token): (Vec<&Schema>, String), query: &QueryParams) -> Value {
    let schemas = schemas.into_iter().map(|schema| apply_schema_view(schema, query.view == "FULL")).collect();
    build_list_response("schemas", (schemas, next_page_token))
}

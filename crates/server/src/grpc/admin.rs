//! The admin methods. Each is mapped to the equivalent [`Route`] and JSON body.

use std::sync::Arc;

use axum::extract::Request;
use axum::response::Response;
use googleapis_tonic_google_iam_v1::google::iam::v1 as iam;
use pubscope_broker::Result;
use pubscope_model::route::{ApiMethod, Route};
use pubscope_model::{ResourceKind, ResourceName, Status};
use serde::Deserialize;
use serde_json::Value;

use super::handler::serve_unary;
use super::json::JsonMapping;
use super::proto;
use crate::api::admin::{QueryParams, create_invalid_body_error, handle_admin_request};
use crate::broker_handle::BrokerHandle;
use crate::calls::{Call, Method, list_referenced_resources};

/// `name_pointer` is the JSON pointer to the field of `body` that names the resource or the project. A `kind` of `None`
/// accepts any kind of resource.
async fn call_admin_api(
    handle: &BrokerHandle,
    client_name: &Arc<str>,
    method: ApiMethod,
    kind: Option<ResourceKind>,
    name_pointer: &str,
    mut body: Value,
) -> Result<Value> {
    let name = body.pointer(name_pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
    let is_project_name = matches!(name_pointer, "/project" | "/parent");
    let resource = match (is_project_name, kind) {
        (true, Some(kind)) => name.strip_prefix("projects/").map(|project| ResourceName { project, kind, id: "" }),
        _ => ResourceName::split(&name).filter(|resource| kind.is_none_or(|kind| kind == resource.kind)),
    };
    let Some(resource) = resource else {
        let message = format!("\"{name}\" is not a valid name here, such as projects/P/topics/T.");
        let result = Err(Status::invalid_argument(message));
        let logged_method = Method::Api(method, kind.unwrap_or(ResourceKind::Topic));
        handle.record_call(Call::new(client_name, logged_method, &name), &result);
        return result;
    };
    let query = QueryParams::deserialize(&body).map_err(create_invalid_body_error)?;
    match (method, resource.kind) {
        (ApiMethod::Create, ResourceKind::Schema) => body = body["schema"].take(),
        (ApiMethod::Seek | ApiMethod::ModifyPushConfig, _) => {
            if let Some(fields) = body.as_object_mut() {
                fields.remove("subscription");
            }
        }
        _ => {}
    }
    let route = Route { method, project: resource.project.into(), kind: resource.kind, id: resource.id.into() };
    let references = list_referenced_resources(&body);
    let result = handle_admin_request(handle, &route, &query, body).await;
    let logged_name = query.get_created_schema(&route).unwrap_or_else(|| route.get_resource_name());
    let call = Call::new(client_name, Method::Api(method, route.kind), logged_name.trim_end_matches('/'));
    handle.record_call(Call { references: &references, ..call }, &result);
    result
}

/// Returns `None` if no method is called `method_name`. Request types with the same fields share one entry in
/// `shapes.rs`: a delete request is decoded as a get request, for instance.
pub(super) async fn serve_method(
    handle: &BrokerHandle,
    method_name: &str,
    request: Request,
    client_name: &Arc<str>,
) -> Option<Response> {
    macro_rules! dispatch_methods {
        ($($name:literal: $request:ty => $response:ty, $method:expr, $kind:expr, $name_pointer:literal;)*) => {
            match method_name {
                $($name => Some(serve_unary(request, |decoded: $request| async move {
                    let body = decoded.to_json();
                    let json = call_admin_api(handle, client_name, $method, $kind.into(), $name_pointer, body).await?;
                    Ok(<$response>::from_json(&json).into())
                }).await),)*
                _ => None,
            }
        };
    }
    use ApiMethod::*;
    use ResourceKind::*;
    dispatch_methods! {
        "CreateTopic": proto::Topic => proto::Topic, Create, Topic, "/name";
        "GetTopic": proto::GetTopicRequest => proto::Topic, Get, Topic, "/topic";
        "UpdateTopic": proto::UpdateTopicRequest => proto::Topic, Update, Topic, "/topic/name";
        "DeleteTopic": proto::GetTopicRequest => (), Delete, Topic, "/topic";
        "ListTopics": proto::ListTopicsRequest => proto::ListTopicsResponse, List, Topic, "/project";
        "ListTopicSubscriptions": proto::ListTopicSubscriptionsRequest => proto::ListTopicSubscriptionsResponse,
            ListAttached(Subscription), Topic, "/topic";
        "ListTopicSnapshots": proto::ListTopicSubscriptionsRequest => proto::ListTopicSnapshotsResponse,
            ListAttached(Snapshot), Topic, "/topic";
        "DetachSubscription": proto::GetSubscriptionRequest => (), Detach, Subscription, "/subscription";

        "CreateSubscription": proto::Subscription => proto::Subscription, Create, Subscription, "/name";
        "GetSubscription": proto::GetSubscriptionRequest => proto::Subscription, Get, Subscription, "/subscription";
        "UpdateSubscription": proto::UpdateSubscriptionRequest => proto::Subscription,
            Update, Subscription, "/subscription/name";
        "DeleteSubscription": proto::GetSubscriptionRequest => (), Delete, Subscription, "/subscription";
        "ListSubscriptions": proto::ListTopicsRequest => proto::ListSubscriptionsResponse,
            List, Subscription, "/project";
        "ModifyPushConfig": proto::ModifyPushConfigRequest => (), ModifyPushConfig, Subscription, "/subscription";
        "Seek": proto::SeekRequest => (), Seek, Subscription, "/subscription";

        "CreateSnapshot": proto::CreateSnapshotRequest => proto::Snapshot, Create, Snapshot, "/name";
        "GetSnapshot": proto::GetSnapshotRequest => proto::Snapshot, Get, Snapshot, "/snapshot";
        "UpdateSnapshot": proto::UpdateSnapshotRequest => proto::Snapshot, Update, Snapshot, "/snapshot/name";
        "DeleteSnapshot": proto::GetSnapshotRequest => (), Delete, Snapshot, "/snapshot";
        "ListSnapshots": proto::ListTopicsRequest => proto::ListSnapshotsResponse, List, Snapshot, "/project";

        "CreateSchema": proto::CreateSchemaRequest => proto::Schema, Create, Schema, "/parent";
        "GetSchema": proto::GetSchemaRequest => proto::Schema, Get, Schema, "/name";
        "DeleteSchema": proto::GetSchemaRequest => (), Delete, Schema, "/name";
        "ListSchemas": proto::ListSchemasRequest => proto::ListSchemasResponse, List, Schema, "/parent";
        "ListSchemaRevisions": proto::GetSchemaRequest => proto::ListSchemasResponse, ListRevisions, Schema, "/name";
        "CommitSchema": proto::CommitSchemaRequest => proto::Schema, Commit, Schema, "/name";
        "RollbackSchema": proto::RollbackSchemaRequest => proto::Schema, Rollback, Schema, "/name";
        "DeleteSchemaRevision": proto::RollbackSchemaRequest => proto::Schema, DeleteRevision, Schema, "/name";
        "ValidateSchema": proto::CreateSchemaRequest => (), Validate, Schema, "/parent";
        "ValidateMessage": proto::ValidateMessageRequest => (), ValidateMessage, Schema, "/parent";

        "GetIamPolicy": iam::GetIamPolicyRequest => iam::Policy, GetIamPolicy, None, "/resource";
        "SetIamPolicy": iam::SetIamPolicyRequest => iam::Policy, SetIamPolicy, None, "/resource";
        "TestIamPermissions": iam::TestIamPermissionsRequest => iam::TestIamPermissionsResponse,
            TestIamPermissions, None, "/resource";
    }
}

//! What is recorded about one API call.

use std::sync::Arc;

use pubscope_model::ResourceKind;
use pubscope_model::route::ApiMethod;
use serde_json::Value;

use super::excerpts::PayloadExcerpts;

/// JSON pointers to the fields of an admin request that name another resource, with that resource's kind.
const REFERENCE_FIELDS: [(&str, ResourceKind); 6] = [
    ("/topic", ResourceKind::Topic),
    ("/deadLetterPolicy/deadLetterTopic", ResourceKind::Topic),
    ("/subscription/deadLetterPolicy/deadLetterTopic", ResourceKind::Topic),
    ("/subscription", ResourceKind::Subscription),
    ("/snapshot", ResourceKind::Snapshot),
    ("/schemaSettings/schema", ResourceKind::Schema),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Method {
    Api(ApiMethod, ResourceKind),
    StreamingPull,
    /// The request matches no route.
    Unknown,
}

impl Method {
    pub(crate) const PUBLISH: Self = Self::Api(ApiMethod::Publish, ResourceKind::Topic);
    pub(crate) const PULL: Self = Self::Api(ApiMethod::Pull, ResourceKind::Subscription);
    pub(crate) const ACKNOWLEDGE: Self = Self::Api(ApiMethod::Acknowledge, ResourceKind::Subscription);
    pub(crate) const MODIFY_ACK_DEADLINE: Self = Self::Api(ApiMethod::ModifyAckDeadline, ResourceKind::Subscription);

    pub(crate) fn is_read_only(self) -> bool {
        matches!(self, Self::Api(method, _) if method.is_read_only())
    }

    pub(super) fn is_pull(self) -> bool {
        matches!(self, Self::PULL | Self::StreamingPull)
    }

    pub(super) fn is_create(self) -> bool {
        matches!(self, Self::Api(ApiMethod::Create, _))
    }

    /// Returns the kind of the resource that must exist for the call to succeed.
    pub(super) fn get_required_kind(self) -> Option<ResourceKind> {
        use ApiMethod::*;
        match self {
            Self::Api(Create | List | Validate | ValidateMessage, _) | Self::Unknown => None,
            Self::Api(_, kind) => Some(kind),
            Self::StreamingPull => Some(ResourceKind::Subscription),
        }
    }

    /// Returns the name of the gRPC method.
    pub(super) fn get_name(self) -> &'static str {
        use ApiMethod::*;
        let (method, kind) = match self {
            Self::Api(method, kind) => (method, kind),
            Self::StreamingPull => return "StreamingPull",
            Self::Unknown => return "Unknown",
        };
        let select_name = |[topic, subscription, snapshot, schema]: [&'static str; 4]| match kind {
            ResourceKind::Topic => topic,
            ResourceKind::Subscription => subscription,
            ResourceKind::Snapshot => snapshot,
            ResourceKind::Schema => schema,
        };
        match method {
            List => select_name(["ListTopics", "ListSubscriptions", "ListSnapshots", "ListSchemas"]),
            Create => select_name(["CreateTopic", "CreateSubscription", "CreateSnapshot", "CreateSchema"]),
            Get => select_name(["GetTopic", "GetSubscription", "GetSnapshot", "GetSchema"]),
            Update => select_name(["UpdateTopic", "UpdateSubscription", "UpdateSnapshot", "UpdateSchema"]),
            Delete => select_name(["DeleteTopic", "DeleteSubscription", "DeleteSnapshot", "DeleteSchema"]),
            ListAttached(ResourceKind::Snapshot) => "ListTopicSnapshots",
            ListAttached(_) => "ListTopicSubscriptions",
            Publish => "Publish",
            Pull => "Pull",
            Acknowledge => "Acknowledge",
            ModifyAckDeadline => "ModifyAckDeadline",
            ModifyPushConfig => "ModifyPushConfig",
            Seek => "Seek",
            Detach => "DetachSubscription",
            Commit => "CommitSchema",
            Rollback => "RollbackSchema",
            ListRevisions => "ListSchemaRevisions",
            DeleteRevision => "DeleteSchemaRevision",
            Validate => "ValidateSchema",
            ValidateMessage => "ValidateMessage",
            GetIamPolicy => "GetIamPolicy",
            SetIamPolicy => "SetIamPolicy",
            TestIamPermissions => "TestIamPermissions",
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub client_name: &'a Arc<str>,
    pub method: Method,
    pub resource: &'a str,
    /// The other resources that the request names.
    pub references: &'a [(ResourceKind, String)],
    pub payloads: Option<&'a PayloadExcerpts>,
}

impl<'a> Call<'a> {
    pub(crate) fn new(client_name: &'a Arc<str>, method: Method, resource: &'a str) -> Self {
        Self { client_name, method, resource, references: &[], payloads: None }
    }
}

/// Returns the resources that `body`, an admin request, names.
pub(crate) fn list_referenced_resources(body: &Value) -> Vec<(ResourceKind, String)> {
    let read_field = |&(pointer, kind): &(&str, ResourceKind)| Some((kind, body.pointer(pointer)?.as_str()?.into()));
    REFERENCE_FIELDS.iter().filter_map(read_field).collect()
}

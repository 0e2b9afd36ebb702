//! The REST API's routes: the mapping from an HTTP method and a path to an API method.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::{ResourceKind, ResourceName};

const ESCAPED_CHARACTERS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Percent-encodes `text` for use as one path segment or one query value.
pub fn percent_encode(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED_CHARACTERS).to_string()
}

/// Decodes percent escapes. Invalid UTF-8 becomes U+FFFD.
pub fn percent_decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// Returns the URL path for a resource name, with no leading slash.
pub fn encode_resource_path(name: &str) -> String {
    name.split('/').map(percent_encode).collect::<Vec<_>>().join("/")
}

/// A method of the REST API.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ApiMethod {
    /// Lists a project's resources of one kind.
    List,
    /// Creates a resource.
    Create,
    /// Returns a resource.
    Get,
    /// Changes the fields of a resource that the update mask names.
    Update,
    /// Deletes a resource.
    Delete,
    /// Lists the names of a topic's subscriptions or snapshots.
    ListAttached(ResourceKind),
    /// Publishes messages to a topic.
    Publish,
    /// Leases messages from a subscription.
    Pull,
    /// Acks messages by ack id.
    Acknowledge,
    /// Changes the deadlines of leases. A deadline of 0 is a nack.
    ModifyAckDeadline,
    /// Replaces a subscription's `pushConfig`.
    ModifyPushConfig,
    /// Resets a subscription's ack state to a time or a snapshot.
    Seek,
    /// Detaches a subscription from its topic and drops its messages.
    Detach,
    /// Adds a revision to a schema.
    Commit,
    /// Adds a schema revision that is a copy of an earlier one.
    Rollback,
    /// Lists a schema's revisions.
    ListRevisions,
    /// Deletes one revision of a schema.
    DeleteRevision,
    /// Validates a schema definition.
    Validate,
    /// Validates a payload against a schema.
    ValidateMessage,
    /// Returns a resource's IAM policy.
    GetIamPolicy,
    /// Replaces a resource's IAM policy.
    SetIamPolicy,
    /// Returns which of the given permissions the caller has on a resource.
    TestIamPermissions,
}

impl ApiMethod {
    /// Returns whether the method changes no resource or message. A pull is not read-only, since it leases messages.
    pub fn is_read_only(self) -> bool {
        use ApiMethod::*;
        matches!(
            self,
            List | Get
                | ListAttached(_)
                | ListRevisions
                | Validate
                | ValidateMessage
                | GetIamPolicy
                | TestIamPermissions
        )
    }
}

/// The API method and the resource that a REST request addresses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    /// The API method.
    pub method: ApiMethod,
    /// The project id, percent-decoded and not validated.
    pub project: String,
    /// The kind of the resource or collection.
    pub kind: ResourceKind,
    /// The resource id, percent-decoded and not validated. Empty for a call on the collection.
    pub id: String,
}

impl Route {
    /// Parses a request's HTTP method and its undecoded `path`, without the query. Returns `None` for an unknown route.
    pub fn parse(http_method: &str, path: &str) -> Option<Self> {
        use ResourceKind::*;
        let (project, rest) = path.strip_prefix("/v1/projects/")?.split_once('/')?;
        let (rest, verb) = rest.rsplit_once(':').unwrap_or((rest, ""));
        let mut segments = rest.splitn(3, '/');
        let kind = ResourceKind::from_collection(segments.next()?)?;
        let id = segments.next().unwrap_or_default();
        let subcollection = segments.next();
        let has_id = !id.is_empty();
        let method = match (http_method, kind, has_id, subcollection, verb) {
            ("GET", _, false, None, "") => ApiMethod::List,
            ("POST", Schema, false, None, "") | ("PUT", Topic | Subscription | Snapshot, true, None, "") => {
                ApiMethod::Create
            }
            ("POST", Schema, false, None, "validate") => ApiMethod::Validate,
            ("POST", Schema, false, None, "validateMessage") => ApiMethod::ValidateMessage,
            (_, _, false, ..) => return None,
            ("GET", Topic, _, Some("subscriptions"), "") => ApiMethod::ListAttached(Subscription),
            ("GET", Topic, _, Some("snapshots"), "") => ApiMethod::ListAttached(Snapshot),
            (.., Some(_), _) => return None,
            ("GET", .., "") => ApiMethod::Get,
            ("DELETE", .., "") => ApiMethod::Delete,
            ("PATCH", Topic | Subscription | Snapshot, .., "") => ApiMethod::Update,
            ("POST", Topic, .., "publish") => ApiMethod::Publish,
            ("POST", Subscription, .., "pull") => ApiMethod::Pull,
            ("POST", Subscription, .., "acknowledge") => ApiMethod::Acknowledge,
            ("POST", Subscription, .., "modifyAckDeadline") => ApiMethod::ModifyAckDeadline,
            ("POST", Subscription, .., "modifyPushConfig") => ApiMethod::ModifyPushConfig,
            ("POST", Subscription, .., "seek") => ApiMethod::Seek,
            ("POST", Subscription, .., "detach") => ApiMethod::Detach,
            ("POST", Schema, .., "commit") => ApiMethod::Commit,
            ("POST", Schema, .., "rollback") => ApiMethod::Rollback,
            ("GET", Schema, .., "listRevisions") => ApiMethod::ListRevisions,
            ("DELETE", Schema, .., "deleteRevision") => ApiMethod::DeleteRevision,
            ("GET", .., "getIamPolicy") => ApiMethod::GetIamPolicy,
            ("POST", .., "setIamPolicy") => ApiMethod::SetIamPolicy,
            ("POST", .., "testIamPermissions") => ApiMethod::TestIamPermissions,
            _ => return None,
        };
        Some(Self { method, project: percent_decode(project), kind, id: percent_decode(id) })
    }

    /// Returns the full name of the addressed resource.
    pub fn get_resource_name(&self) -> String {
        ResourceName { project: &self.project, kind: self.kind, id: &self.id }.to_string()
    }
}

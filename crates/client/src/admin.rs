//! The admin calls, on resources as the REST API's JSON. `resources.rs` and `schemas.rs` add typed wrappers.

use bytes::Bytes;
use pubscope_model::api::Page;
use pubscope_model::{RawJsonObject, ResourceKind, get_resource_id, route};
use serde::de::DeserializeOwned;

use crate::retry::RetryPolicy;
use crate::{Client, Result};

const PAGE_SIZE: usize = 1_000;

/// The fields that name another resource, where an id stands for a name in the client's project.
const REFERENCE_FIELDS: [(&str, ResourceKind); 5] = [
    ("topic", ResourceKind::Topic),
    ("deadLetterPolicy.deadLetterTopic", ResourceKind::Topic),
    ("subscription", ResourceKind::Subscription),
    ("snapshot", ResourceKind::Snapshot),
    ("schemaSettings.schema", ResourceKind::Schema),
];

/// An operation on a resource, for [`Client::send_admin_request`].
#[derive(Clone, Debug)]
pub enum AdminRequest<'a> {
    /// Reads the resource.
    Get,
    /// Reads a schema revision with its definition. An empty revision id means the latest.
    Revision(&'a str),
    /// Creates the resource with these settings.
    Create(RawJsonObject),
    /// Sets the fields in the update mask, which is a comma-separated list.
    Update(RawJsonObject, &'a str),
    /// Deletes the resource.
    Delete,
    /// Seeks a subscription to a `time` or a `snapshot`.
    Seek(RawJsonObject),
    /// Adds a revision to a schema.
    Commit(RawJsonObject),
    /// Lists every resource of the kind in the project. The name is ignored.
    List,
    /// Lists the names of a topic's subscriptions.
    Subscriptions,
    /// Lists every revision of a schema, with its definition.
    Revisions,
}

pub(crate) struct PreparedRequest {
    retry_policy: RetryPolicy,
    method: &'static str,
    path: String,
    body: Bytes,
    is_paged: bool,
}

impl PreparedRequest {
    fn build_page_path(&self, page_token: &str) -> String {
        if !self.is_paged {
            return self.path.clone();
        }
        let separator = if self.path.contains('?') { '&' } else { '?' };
        let first_page_path = format!("{}{separator}pageSize={PAGE_SIZE}", self.path);
        if page_token.is_empty() {
            return first_page_path;
        }
        format!("{first_page_path}&pageToken={}", route::percent_encode(page_token))
    }
}

fn get_read_retry_policy(kind: ResourceKind) -> RetryPolicy {
    if kind == ResourceKind::Schema { RetryPolicy::OTHER } else { RetryPolicy::IDEMPOTENT }
}

impl Client {
    /// Replaces the ids in the [`REFERENCE_FIELDS`] of `resource` with full names.
    pub(crate) fn expand_references(&self, mut resource: RawJsonObject) -> Result<RawJsonObject> {
        for (path, kind) in REFERENCE_FIELDS {
            let id = resource.get_string(path);
            if !id.is_empty() && !id.starts_with("_deleted-") {
                resource = resource.with_string_field(path, &self.get_full_name(kind, &id)?);
            }
        }
        Ok(resource)
    }

    pub(crate) fn prepare_list_request(&self, kind: ResourceKind) -> Result<PreparedRequest> {
        let path = self.build_collection_path(kind)?;
        let retry_policy = get_read_retry_policy(kind);
        Ok(PreparedRequest { retry_policy, method: "GET", path, body: Bytes::new(), is_paged: true })
    }

    fn prepare_request(&self, kind: ResourceKind, id: &str, request: AdminRequest) -> Result<PreparedRequest> {
        if let AdminRequest::List = request {
            return self.prepare_list_request(kind);
        }
        let name = self.get_full_name(kind, id)?;
        let mut path = self.build_resource_path(kind, id, "")?;
        let is_paged = matches!(request, AdminRequest::Subscriptions | AdminRequest::Revisions);
        // Returns, for example, `{"topic": resource}`.
        let wrap_resource = |resource| -> Result<RawJsonObject> {
            let resource = self.expand_references(resource)?.with_string_field("name", &name);
            Ok(RawJsonObject::default().with_raw_field(kind.get_singular_name(), &resource))
        };
        let (retry_policy, method, suffix, body) = match request {
            AdminRequest::Get | AdminRequest::List => (get_read_retry_policy(kind), "GET", "", None),
            AdminRequest::Revision(revision_id) => {
                if !revision_id.is_empty() {
                    path = format!("{path}@{}", route::percent_encode(revision_id));
                }
                (RetryPolicy::OTHER, "GET", "?view=FULL", None)
            }
            AdminRequest::Create(schema) if kind == ResourceKind::Schema => {
                let (collection_path, _) = path.rsplit_once('/').unwrap_or_default();
                path = format!("{collection_path}?schemaId={}", get_resource_id(&path));
                (RetryPolicy::OTHER, "POST", "", Some(schema.with_string_field("name", "")))
            }
            // A snapshot's request has no field for its name.
            AdminRequest::Create(snapshot) if kind == ResourceKind::Snapshot => {
                (RetryPolicy::OTHER, "PUT", "", Some(self.expand_references(snapshot)?))
            }
            AdminRequest::Create(resource) => {
                let is_idempotent = kind == ResourceKind::Subscription;
                let retry_policy = if is_idempotent { RetryPolicy::IDEMPOTENT } else { RetryPolicy::OTHER };
                let body = self.expand_references(resource)?.with_string_field("name", &name);
                (retry_policy, "PUT", "", Some(body))
            }
            AdminRequest::Update(resource, update_mask) => {
                let body = wrap_resource(resource)?.with_string_field("updateMask", update_mask);
                (RetryPolicy::OTHER, "PATCH", "", Some(body))
            }
            AdminRequest::Delete => (RetryPolicy::OTHER, "DELETE", "", None),
            AdminRequest::Seek(target) => {
                (RetryPolicy::IDEMPOTENT, "POST", ":seek", Some(self.expand_references(target)?))
            }
            AdminRequest::Commit(schema) => (RetryPolicy::OTHER, "POST", ":commit", Some(wrap_resource(schema)?)),
            AdminRequest::Subscriptions => (RetryPolicy::IDEMPOTENT, "GET", "/subscriptions", None),
            AdminRequest::Revisions => (RetryPolicy::OTHER, "GET", ":listRevisions?view=FULL", None),
        };
        let body = body.map(|body| body.to_string()).unwrap_or_default().into();
        Ok(PreparedRequest { retry_policy, method, path: path + suffix, body, is_paged })
    }

    pub(crate) async fn fetch_page(&self, request: &PreparedRequest, page_token: &str) -> Result<Bytes> {
        let path = request.build_page_path(page_token);
        self.send_with_limited_attempts(request.retry_policy, request.method, &path, request.body.clone()).await
    }

    /// Sends an untyped admin request. Returns the JSON of its response, or of each page of a list.
    ///
    /// # Errors
    ///
    /// `ALREADY_EXISTS` if a resource to create exists, and `NOT_FOUND` if any other that `request` needs does not.
    pub async fn send_admin_request(
        &self,
        kind: ResourceKind,
        name: &str,
        request: AdminRequest<'_>,
    ) -> Result<Vec<Bytes>> {
        let has_empty_response = matches!(request, AdminRequest::Delete | AdminRequest::Seek(_));
        let request = self.prepare_request(kind, name, request)?;
        let mut pages = Vec::new();
        let mut page_token = String::new();
        loop {
            let page = self.fetch_page(&request, &page_token).await?;
            if has_empty_response {
                return Ok(pages);
            }
            page_token = self.parse_response::<RawJsonObject>(&page)?.get_string("nextPageToken");
            pages.push(page);
            if page_token.is_empty() {
                return Ok(pages);
            }
        }
    }

    /// Sends a request whose response is one resource.
    pub(crate) async fn fetch_one<T: DeserializeOwned>(
        &self,
        kind: ResourceKind,
        name: &str,
        request: AdminRequest<'_>,
    ) -> Result<T> {
        let mut pages = self.send_admin_request(kind, name, request).await?;
        self.parse_response(&pages.pop().unwrap_or_default())
    }

    /// Sends a list request, and returns the items of all its pages.
    pub(crate) async fn fetch_all<T: DeserializeOwned>(
        &self,
        kind: ResourceKind,
        name: &str,
        request: AdminRequest<'_>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        for page in self.send_admin_request(kind, name, request).await? {
            items.extend(self.parse_response::<Page<T>>(&page)?.items);
        }
        Ok(items)
    }
}

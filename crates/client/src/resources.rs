//! Creating, reading, updating and deleting topics, subscriptions and snapshots.

use pubscope_model::api::{CreateSnapshotRequest, Page, SeekTarget};
use pubscope_model::{Attributes, RawJsonObject, Resource, ResourceKind, Snapshot, Subscription, Topic};

use crate::client::serialize_json;
use crate::retry::RetryPolicy;
use crate::{AdminRequest, Client, Result};

impl Client {
    /// Creates a topic, and returns it as the server stored it.
    ///
    /// # Errors
    ///
    /// `ALREADY_EXISTS` if its name is taken.
    pub async fn create_topic(&self, topic: Topic) -> Result<Topic> {
        self.create_resource(topic).await
    }

    /// Creates a subscription, and returns it with the defaults that the server filled in.
    ///
    /// # Errors
    ///
    /// `ALREADY_EXISTS` if its name is taken, and `NOT_FOUND` if its topic does not exist.
    ///
    /// # Examples
    ///
    /// ```no_run
    /// # use pubscope_client::{Client, Subscription, Topic};
    /// # async fn example(client: Client) -> pubscope_client::Result<()> {
    /// client.create_topic(Topic::new("orders")).await?;
    /// let subscription = Subscription { ack_deadline_seconds: 30, ..Subscription::new("orders-workers", "orders") };
    /// client.create_subscription(subscription).await?;
    /// for subscription in client.list::<Subscription>().await? {
    ///     println!("{} is attached to {}", subscription.name, subscription.topic);
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn create_subscription(&self, subscription: Subscription) -> Result<Subscription> {
        self.create_resource(subscription).await
    }

    /// Captures a subscription's unacked messages, and every message published to its topic from now on.
    ///
    /// # Errors
    ///
    /// `ALREADY_EXISTS` if the name `snapshot` is taken, and `NOT_FOUND` if `subscription` does not exist.
    pub async fn create_snapshot(&self, snapshot: &str, subscription: &str) -> Result<Snapshot> {
        self.create_labelled_snapshot(snapshot, subscription, Attributes::default()).await
    }

    /// Like [`Client::create_snapshot`], with labels on the snapshot.
    ///
    /// # Errors
    ///
    /// `INVALID_ARGUMENT` if a label is invalid. Otherwise as for [`Client::create_snapshot`].
    pub async fn create_labelled_snapshot(
        &self,
        snapshot: &str,
        subscription: &str,
        labels: Attributes,
    ) -> Result<Snapshot> {
        let subscription = self.get_full_name(ResourceKind::Subscription, subscription)?;
        let body = RawJsonObject::from_serializable(&CreateSnapshotRequest { subscription, labels });
        self.fetch_one(ResourceKind::Snapshot, snapshot, AdminRequest::Create(body)).await
    }

    /// Reads a resource: `client.get::<Topic>("orders")`.
    ///
    /// # Errors
    ///
    /// `NOT_FOUND` if the resource does not exist.
    pub async fn get<R: Resource>(&self, name: &str) -> Result<R> {
        self.fetch_one(R::KIND, name, AdminRequest::Get).await
    }

    /// Lists every resource of a kind in the project, through all pages: `client.list::<Topic>()`.
    ///
    /// # Errors
    ///
    /// `INVALID_ARGUMENT` if the project id is malformed. If one page fails, no items are returned.
    pub async fn list<R: Resource>(&self) -> Result<Vec<R>> {
        self.fetch_all(R::KIND, "", AdminRequest::List).await
    }

    /// Lists one page. An empty `page_token` requests the first.
    ///
    /// # Errors
    ///
    /// `INVALID_ARGUMENT` if the project id or `page_token` is malformed.
    pub async fn list_page<R: Resource>(&self, page_token: &str) -> Result<Page<R>> {
        let request = self.prepare_list_request(R::KIND)?;
        self.parse_response(&self.fetch_page(&request, page_token).await?)
    }

    /// Lists the full names of a topic's subscriptions, in every project.
    ///
    /// # Errors
    ///
    /// `NOT_FOUND` if the topic does not exist.
    pub async fn list_topic_subscriptions(&self, topic: &str) -> Result<Vec<String>> {
        self.fetch_all(ResourceKind::Topic, topic, AdminRequest::Subscriptions).await
    }

    /// Sets the named fields, such as `labels`, to their values in `topic`, and leaves the others unchanged.
    ///
    /// # Errors
    ///
    /// `NOT_FOUND` if the topic does not exist. `INVALID_ARGUMENT` if a field is unknown, immutable or invalid.
    pub async fn update_topic(&self, topic: Topic, fields: &[&str]) -> Result<Topic> {
        self.update_resource(topic, fields).await
    }

    /// Sets the named fields, such as `ackDeadlineSeconds`, to their values in `subscription`.
    ///
    /// # Errors
    ///
    /// `NOT_FOUND` if the subscription does not exist. `INVALID_ARGUMENT` if a field is unknown, immutable or invalid.
    ///
    /// # Examples
    ///
    /// ```no_run
    /// # use pubscope_client::{Client, Subscription};
    /// # async fn example(client: Client) -> pubscope_client::Result<()> {
    /// let mut subscription: Subscription = client.get("orders-workers").await?;
    /// subscription.ack_deadline_seconds = 60;
    /// client.update_subscription(subscription, &["ackDeadlineSeconds"]).await?;
    /// # Ok(()) }
    /// ```
    pub async fn update_subscription(&self, subscription: Subscription, fields: &[&str]) -> Result<Subscription> {
        self.update_resource(subscription, fields).await
    }

    /// Deletes a resource.
    ///
    /// # Errors
    ///
    /// `NOT_FOUND` if it does not exist.
    pub async fn delete(&self, kind: ResourceKind, name: &str) -> Result<()> {
        self.send_admin_request(kind, name, AdminRequest::Delete).await.map(drop)
    }

    /// Marks the messages before `target` as acked, and the retained ones after it as unacked.
    ///
    /// # Errors
    ///
    /// `NOT_FOUND` if the subscription or the snapshot does not exist. The server also rejects a snapshot of another
    /// topic.
    ///
    /// # Examples
    ///
    /// ```no_run
    /// # use pubscope_client::{Client, SeekTarget, SignedDuration};
    /// # async fn example(client: Client) -> pubscope_client::Result<()> {
    /// client.create_snapshot("before-deploy", "orders-workers").await?;
    /// client.seek("orders-workers", SeekTarget::Snapshot("before-deploy".into())).await?;
    ///
    /// let one_hour_ago = client.get_server_time() - SignedDuration::from_seconds(3_600);
    /// client.seek("orders-workers", SeekTarget::Time(one_hour_ago)).await?;
    /// # Ok(()) }
    /// ```
    pub async fn seek(&self, subscription: &str, target: SeekTarget) -> Result<()> {
        let request = AdminRequest::Seek(RawJsonObject::from_serializable(&target));
        self.send_admin_request(ResourceKind::Subscription, subscription, request).await?;
        Ok(())
    }

    /// Returns those of `permissions`, such as `pubsub.topics.publish`, that the caller has on a resource.
    ///
    /// # Errors
    ///
    /// `NOT_FOUND` if the resource does not exist, and `UNIMPLEMENTED` from an emulator without IAM.
    pub async fn test_permissions(&self, kind: ResourceKind, name: &str, permissions: &[&str]) -> Result<Vec<String>> {
        #[derive(serde::Serialize, serde::Deserialize)]
        struct Permissions {
            #[serde(default)]
            permissions: Vec<String>,
        }
        let body = serialize_json(&Permissions { permissions: permissions.iter().map(|&name| name.into()).collect() })?;
        let path = self.build_resource_path(kind, name, ":testIamPermissions")?;
        let response = self.send_with_limited_attempts(RetryPolicy::OTHER, "POST", &path, body).await?;
        Ok(self.parse_response::<Permissions>(&response)?.permissions)
    }

    pub(crate) async fn create_resource<R: Resource>(&self, resource: R) -> Result<R> {
        let request = AdminRequest::Create(RawJsonObject::from_serializable(&resource));
        self.fetch_one(R::KIND, resource.name(), request).await
    }

    async fn update_resource<R: Resource>(&self, resource: R, fields: &[&str]) -> Result<R> {
        let update_mask = fields.join(",");
        let request = AdminRequest::Update(RawJsonObject::from_serializable(&resource), &update_mask);
        self.fetch_one(R::KIND, resource.name(), request).await
    }
}

//! Extending and releasing leases: those on the table's rows, and those of a bulk operation.

use std::collections::{BTreeMap, HashMap, HashSet};

use pubscope_client::Client;
use pubscope_client::runtime::now;
use pubscope_model::{ReceivedMessage, SignedDuration, Timestamp};

/// Leases that a bulk operation adopts from the table may expire soon, so its first extension is early.
const FIRST_EXTENSION_DELAY: SignedDuration = SignedDuration::from_seconds(2);
const MAX_ACK_IDS_PER_KEEPALIVE_REQUEST: usize = 250;

#[derive(Clone, Copy)]
pub(super) struct LeasePolicy {
    /// The ack deadline that each extension sets.
    extension: SignedDuration,
    /// A lease is extended once it expires in less than this.
    margin: SignedDuration,
}

impl LeasePolicy {
    /// The extension is short, so that real consumers soon receive the messages of a tab that crashed.
    pub(super) const TABLE: Self =
        Self { extension: SignedDuration::from_seconds(30), margin: SignedDuration::from_seconds(20) };
    const BULK: Self = Self { extension: SignedDuration::from_seconds(60), margin: SignedDuration::from_seconds(40) };
}

/// Decides when a lease is due for extension, and sends the requests that extend and release leases.
pub(super) struct LeaseKeeper<'a> {
    client: &'a Client,
    subscription: &'a str,
    policy: LeasePolicy,
}

/// The result of [`LeaseKeeper::extend_leases`].
pub(super) struct Extension {
    /// When the extended leases expire.
    pub(super) expires_at: Timestamp,
    /// The leases that were not extended. Their messages are redelivered, which loses nothing.
    pub(super) failed_ack_ids: HashSet<String>,
}

impl<'a> LeaseKeeper<'a> {
    pub(super) fn new(client: &'a Client, subscription: &'a str, policy: LeasePolicy) -> Self {
        Self { client, subscription, policy }
    }

    pub(super) fn is_extension_due(&self, expires_at: Timestamp, now: Timestamp) -> bool {
        expires_at - now < self.policy.margin
    }

    pub(super) async fn extend_leases(&self, ack_ids: &[String]) -> Extension {
        let expires_at = now() + self.policy.extension;
        let deadline_seconds = self.policy.extension.as_seconds() as i32;
        let failures = self.client.send_ack_requests(self.subscription, ack_ids, Some(deadline_seconds)).await;
        Extension { expires_at, failed_ack_ids: failures.into_iter().map(|(ack_id, _)| ack_id).collect() }
    }

    /// Nacks `ack_ids` in order. Errors are ignored, because a lease that is not released expires.
    pub(super) async fn release_leases(&self, ack_ids: &[String]) {
        let _ = self.client.nack(self.subscription, ack_ids).await;
    }

    /// Releases leases in concurrent keepalive requests, which outlive the page.
    pub(super) async fn release_leases_on_unload(&self, ack_ids: &[String]) {
        let client = self.client.with_keepalive();
        let keeper = LeaseKeeper::new(&client, self.subscription, self.policy);
        let requests = ack_ids.chunks(MAX_ACK_IDS_PER_KEEPALIVE_REQUEST).map(|chunk| keeper.release_leases(chunk));
        futures::future::join_all(requests).await;
    }
}

/// The leases of one bulk operation, which are extended together.
pub(super) struct LeaseSet<'a> {
    pub(super) keeper: LeaseKeeper<'a>,
    /// By message id, each with its index in the order of arrival.
    leases: HashMap<String, (usize, ReceivedMessage)>,
    arrival_count: usize,
    /// The expiry time that schedules the next extension.
    expires_at: Timestamp,
}

impl<'a> LeaseSet<'a> {
    pub(super) fn new(client: &'a Client, subscription: &'a str) -> Self {
        Self {
            keeper: LeaseKeeper::new(client, subscription, LeasePolicy::BULK),
            leases: HashMap::new(),
            arrival_count: 0,
            expires_at: now() + LeasePolicy::BULK.margin + FIRST_EXTENSION_DELAY,
        }
    }

    /// Returns false if it replaces a lease on the same message.
    pub(super) fn insert(&mut self, received: ReceivedMessage) -> bool {
        self.arrival_count += 1;
        self.leases.insert(received.message.message_id.clone(), (self.arrival_count, received)).is_none()
    }

    pub(super) fn remove(&mut self, message_id: &str) {
        self.leases.remove(message_id);
    }

    pub(super) fn get_ack_id(&self, message_id: &str) -> Option<&String> {
        self.leases.get(message_id).map(|(_, received)| &received.ack_id)
    }

    pub(super) async fn extend_if_due(&mut self) {
        if self.keeper.is_extension_due(self.expires_at, now()) {
            let ack_ids: Vec<String> = self.leases.values().map(|(_, received)| received.ack_id.clone()).collect();
            self.expires_at = self.keeper.extend_leases(&ack_ids).await.expires_at;
        }
    }

    /// Removes all leases, and returns them in the order of arrival.
    pub(super) fn take_all(&mut self) -> Vec<ReceivedMessage> {
        let by_arrival: BTreeMap<usize, ReceivedMessage> = self.leases.drain().map(|(_, lease)| lease).collect();
        by_arrival.into_values().collect()
    }
}

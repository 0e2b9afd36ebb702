//! A model of what the client has been told about its leases, built only from its requests and their responses.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use pubscope_client::runtime::{Task, lock, now};
use pubscope_client::transport::{Failure, Reply, Request, Transport};
use pubscope_client::{SignedDuration, Timestamp};
use pubscope_model::Status;
use pubscope_model::api::PullResponse;

use crate::support::server::{Operation, RecordedRequest, Server};

struct ObservedLease {
    /// The latest time at which the lease can end, given the responses so far.
    expiry_time: Timestamp,
    /// Whether the server rejected the ack id, or delivered the message again.
    is_lost: bool,
    /// Whether the client has sent an ack or a nack.
    is_settled: bool,
    /// The ack id of the previous message with this ordering key in the same pull.
    predecessor: Option<String>,
}

#[derive(Default)]
pub struct Observations {
    leases: HashMap<String, ObservedLease>,
    /// The ack ids that may still be outstanding, which keeps counting them cheap.
    outstanding_ack_ids: HashSet<String>,
    latest_ack_ids: HashMap<String, String>,
    /// Known once the client has read the subscription.
    ack_deadline: Option<SignedDuration>,
    requested_count: usize,
    publish_request_count: usize,
    /// The maximum of the outstanding messages plus those requested.
    pub peak_outstanding_count: usize,
    pub peak_publish_request_count: usize,
}

impl Observations {
    /// Whether the client has the information that this lease has ended.
    pub fn is_known_lost(&self, ack_id: &str) -> bool {
        let lease = &self.leases[ack_id];
        lease.is_lost || now() >= lease.expiry_time
    }

    /// A message is not outstanding once its lease, or that of an earlier message with its key, may have ended.
    fn is_outstanding(&self, ack_id: &str) -> bool {
        let mut chain = std::iter::successors(Some(ack_id), |ack_id| self.leases[*ack_id].predecessor.as_deref());
        // The client counts an extension from its request, up to 10 s before the response that this model counts from.
        let may_have_ended = |ack_id| {
            let lease: &ObservedLease = &self.leases[ack_id];
            lease.is_lost || now() + SignedDuration::from_seconds(10) > lease.expiry_time
        };
        !self.leases[ack_id].is_settled && !chain.any(may_have_ended)
    }

    fn record_request(&mut self, request: &RecordedRequest) {
        self.requested_count += get_requested_count(request);
        match request.operation {
            Operation::WaitingPull | Operation::ImmediatePull => {
                let outstanding_count =
                    self.outstanding_ack_ids.iter().filter(|ack_id| self.is_outstanding(ack_id)).count();
                self.peak_outstanding_count = self.peak_outstanding_count.max(outstanding_count + self.requested_count);
            }
            Operation::Publish => {
                self.publish_request_count += 1;
                self.peak_publish_request_count = self.peak_publish_request_count.max(self.publish_request_count);
            }
            Operation::Ack | Operation::Nack => {
                for ack_id in get_ack_ids(request) {
                    self.leases.get_mut(ack_id).unwrap().is_settled = true;
                    self.outstanding_ack_ids.remove(ack_id);
                }
            }
            _ => {}
        }
    }

    fn record_response(&mut self, request: &RecordedRequest, response: &Reply) {
        match request.operation {
            Operation::Get if response.status == 200 => {
                let config: serde_json::Value = serde_json::from_slice(&response.body).unwrap();
                self.ack_deadline = config["ackDeadlineSeconds"].as_i64().map(SignedDuration::from_seconds);
            }
            Operation::WaitingPull | Operation::ImmediatePull if response.status == 200 => {
                self.record_pull_response(serde_json::from_slice(&response.body).unwrap());
            }
            Operation::Extend => self.record_extension_response(request, response),
            _ => {}
        }
    }

    fn record_pull_response(&mut self, response: PullResponse) {
        let mut last_ack_id_by_key = HashMap::new();
        for received in response.received_messages {
            let ack_id = received.ack_id;
            if let Some(superseded_id) = self.latest_ack_ids.insert(received.message.message_id, ack_id.clone()) {
                self.leases.get_mut(&superseded_id).unwrap().is_lost = true;
                self.outstanding_ack_ids.remove(&superseded_id);
            }
            let ordering_key = Some(received.message.ordering_key).filter(|key| !key.is_empty());
            let predecessor = ordering_key.and_then(|key| last_ack_id_by_key.insert(key, ack_id.clone()));
            let expiry_time = now() + self.ack_deadline.unwrap_or(SignedDuration::from_seconds(600));
            self.outstanding_ack_ids.insert(ack_id.clone());
            self.leases.insert(ack_id, ObservedLease { expiry_time, is_lost: false, is_settled: false, predecessor });
        }
    }

    fn record_extension_response(&mut self, request: &RecordedRequest, response: &Reply) {
        let rejected_ids = Status::from_response(response.status, &response.body).info.map(|info| info.metadata);
        if response.status != 200 && rejected_ids.is_none() {
            return;
        }
        let extension = SignedDuration::from_seconds(request.body["ackDeadlineSeconds"].as_i64().unwrap());
        for ack_id in get_ack_ids(request) {
            let lease = self.leases.get_mut(ack_id).unwrap();
            if rejected_ids.as_ref().is_some_and(|ids| ids.get(ack_id).is_some()) {
                lease.is_lost = true;
                continue;
            }
            // The client may have dropped a message whose lease looked expired before this response.
            if now() + SignedDuration::from_seconds(10) > lease.expiry_time {
                self.outstanding_ack_ids.remove(ack_id);
            }
            lease.expiry_time = now() + extension;
        }
    }
}

fn get_requested_count(request: &RecordedRequest) -> usize {
    request.body["maxMessages"].as_u64().unwrap_or(0) as usize
}

fn get_ack_ids(request: &RecordedRequest) -> impl Iterator<Item = &str> {
    request.body["ackIds"].as_array().unwrap().iter().map(|ack_id| ack_id.as_str().unwrap())
}

/// Counts a request as in flight until it completes or is cancelled.
struct InFlightRequest<'a> {
    observations: &'a Mutex<Observations>,
    request: RecordedRequest,
}

impl Drop for InFlightRequest<'_> {
    fn drop(&mut self) {
        let observations = &mut *lock(self.observations);
        observations.requested_count -= get_requested_count(&self.request);
        observations.publish_request_count -= usize::from(self.request.operation == Operation::Publish);
    }
}

/// A transport between the client and the faults, so it sees exactly what the client sees.
#[derive(Clone)]
pub struct Observer {
    pub server: Server,
    pub observations: Arc<Mutex<Observations>>,
}

impl Transport for Observer {
    fn send<'a>(&'a self, request: Request<'a>) -> Task<'a, Result<Reply, Failure>> {
        Box::pin(async move {
            let in_flight =
                InFlightRequest { observations: &self.observations, request: RecordedRequest::new(&request) };
            lock(&self.observations).record_request(&in_flight.request);
            let response = self.server.send(request).await?;
            lock(&self.observations).record_response(&in_flight.request, &response);
            Ok(response)
        })
    }
}

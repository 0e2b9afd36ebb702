//! The rows of the call log. Their number and the length of each field are limited, which bounds the log's size.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use pubscope_inspection::{
    FAILURE_ALARM_DURATION, FailureLevel, LikelyCause, LoggedRequest, PayloadExcerpt, RequestFailure, RequestLogPage,
    RequestLogQuery,
};
use pubscope_model::route::ApiMethod;
use pubscope_model::{Code, SignedDuration, Status, Timestamp};

use super::call::{Call, Method};
use super::cause::Diagnosis;
use crate::services::ServiceDirectory;

const MAX_ROWS: usize = 1_000;
/// Failures beyond this many are evicted before any successful call, so that they can't displace all services.
const MAX_PROTECTED_FAILURES: usize = 500;
const EVICTION_BATCH_SIZE: usize = 100;
const MAX_RESOURCE_BYTES: usize = 600;
const MAX_MESSAGE_BYTES: usize = 1_000;
const MAX_PAYLOADS_PER_ROW: usize = 16;
const MAX_PAYLOAD_BYTES_PER_ROW: usize = 4_096;
/// `NOT_FOUND` is routine if the resource is created within this time.
const CREATION_WINDOW: SignedDuration = SignedDuration::from_seconds(10);
/// `NOT_FOUND` from a get or a create raises no alarm for this long, since the client usually creates the resource.
const ALARM_DELAY: SignedDuration = SignedDuration::from_seconds(2);
/// A failure that repeats is diagnosed again at this interval.
const DIAGNOSIS_INTERVAL: SignedDuration = SignedDuration::from_seconds(1);

struct Failure {
    code: Code,
    message: String,
    diagnosis: Diagnosis,
    diagnosis_time: Option<Timestamp>,
    is_resource_created: bool,
    payloads: Vec<PayloadExcerpt>,
    rejected_message_count: u64,
}

impl Failure {
    fn new(code: Code, message: &str) -> Self {
        Self {
            code,
            message: message.into(),
            diagnosis: Diagnosis::default(),
            diagnosis_time: None,
            is_resource_created: false,
            payloads: Vec::new(),
            rejected_message_count: 0,
        }
    }

    /// Always keeps the first payload.
    fn truncate_payloads(&mut self) {
        self.payloads.truncate(MAX_PAYLOADS_PER_ROW);
        let mut total_bytes = 0;
        self.payloads.retain(|payload| {
            total_bytes += payload.text.len();
            total_bytes <= MAX_PAYLOAD_BYTES_PER_ROW.max(payload.text.len())
        });
    }
}

/// Rows are evicted in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum RetentionPriority {
    Other,
    PublishOrPull,
    Failure,
}

pub(super) struct Row {
    id: u64,
    /// `None` while the look-up of the service name is in progress.
    service: Option<Arc<str>>,
    pub client_name: Arc<str>,
    pub method: Method,
    pub resource: String,
    call_count: u64,
    first_time: Timestamp,
    pub last_time: Timestamp,
    failure: Option<Box<Failure>>,
}

fn get_project(resource: &str) -> Option<&str> {
    resource.strip_prefix("projects/")?.split('/').next().filter(|project| !project.is_empty())
}

fn truncate_text(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

impl Row {
    pub(super) fn get_service_name(&self, directory: &ServiceDirectory) -> Arc<str> {
        self.service.clone().unwrap_or_else(|| directory.get_service_name(&self.client_name))
    }

    fn concerns_project(&self, project: &str) -> bool {
        let diagnosis = self.failure.as_ref().map(|failure| &failure.diagnosis);
        let is_named_by_cause = match diagnosis.and_then(|diagnosis| diagnosis.likely_cause.as_ref()) {
            Some(LikelyCause::WrongProject { projects, .. }) => projects.iter().any(|named| named == project),
            Some(
                LikelyCause::WrongKind { existing, .. }
                | LikelyCause::Misspelled { existing, .. }
                | LikelyCause::IncompleteName { existing },
            ) => get_project(existing) == Some(project),
            None => false,
        };
        is_named_by_cause || get_project(&self.resource) == Some(project)
    }

    fn is_routine_failure(&self) -> bool {
        self.failure.as_ref().is_some_and(|failure| match (failure.code, self.method) {
            (Code::AlreadyExists, Method::Api(ApiMethod::Create, _)) => true,
            (Code::NotFound, Method::Api(ApiMethod::Delete, _)) => true,
            _ => failure.is_resource_created,
        })
    }

    /// Returns `None` for a successful call.
    fn get_level(&self, project: &str, now: Timestamp) -> Option<FailureLevel> {
        let failure = self.failure.as_ref()?;
        if self.is_routine_failure() {
            return Some(FailureLevel::Routine);
        }
        let may_become_routine = failure.code == Code::NotFound
            && matches!(self.method, Method::Api(ApiMethod::Get | ApiMethod::Create, _))
            && now - self.first_time < ALARM_DELAY;
        let is_recent = now - self.last_time < FAILURE_ALARM_DURATION;
        let is_alarm = is_recent && !may_become_routine && self.concerns_project(project);
        Some(if is_alarm { FailureLevel::Alarm } else { FailureLevel::Notice })
    }

    fn get_retention_priority(&self) -> RetentionPriority {
        match &self.failure {
            Some(_) if !self.is_routine_failure() => RetentionPriority::Failure,
            None if self.method == Method::PUBLISH || self.method.is_pull() => RetentionPriority::PublishOrPull,
            _ => RetentionPriority::Other,
        }
    }

    fn merge_row(&mut self, mut other: Row) {
        if other.last_time > self.last_time {
            std::mem::swap(self, &mut other);
        }
        self.id = self.id.min(other.id);
        self.call_count += other.call_count;
        self.first_time = self.first_time.min(other.first_time);
        if let (Some(failure), Some(older_failure)) = (&mut self.failure, other.failure) {
            failure.rejected_message_count += older_failure.rejected_message_count;
            failure.payloads.extend(older_failure.payloads);
            failure.truncate_payloads();
        }
    }

    fn to_logged_request(&self, level: Option<FailureLevel>, directory: &ServiceDirectory) -> LoggedRequest {
        LoggedRequest {
            id: self.id,
            service: self.get_service_name(directory),
            client: self.client_name.clone(),
            method: self.method.get_name().into(),
            resource: self.resource.clone(),
            // The count is 0 for a stream that was opened before its row was evicted.
            call_count: self.call_count.max(1),
            first_time: self.first_time,
            last_time: self.last_time,
            failure: self.failure.as_ref().zip(level).map(|(failure, level)| RequestFailure {
                code: failure.code.get_name().into(),
                message: failure.message.clone(),
                level,
                likely_cause: failure.diagnosis.likely_cause.clone(),
                payloads: failure.payloads.clone(),
                omitted_payload_count: failure.rejected_message_count - failure.payloads.len() as u64,
            }),
        }
    }
}

#[derive(Hash)]
enum Caller<'a> {
    Service(&'a str),
    /// The address of the client name's allocation, until the service name is known.
    UnresolvedClient(usize),
}

/// What the calls of one row have in common.
#[derive(Hash)]
struct RowKey<'a> {
    caller: Caller<'a>,
    method: &'static str,
    resource: &'a str,
    error: Option<(i32, &'a str)>,
}

pub(crate) struct CallLog {
    directory: ServiceDirectory,
    hasher: RandomState,
    /// By the 64-bit hash of a [`RowKey`], so that finding a row allocates nothing.
    rows: HashMap<u64, Row>,
    last_id: u64,
    evicted_count: u64,
}

impl CallLog {
    pub(crate) fn new(directory: ServiceDirectory) -> Self {
        Self { directory, hasher: RandomState::new(), rows: HashMap::new(), last_id: 0, evicted_count: 0 }
    }

    pub(crate) fn clear(&mut self) {
        self.rows.clear();
        self.evicted_count = 0;
    }

    /// Returns the row of `call`, with its last time set to `now`. Adds the row if there is none.
    fn touch_row(&mut self, call: Call, status: Option<&Status>, now: Timestamp) -> &mut Row {
        let service = self.directory.get_final_service_name(call.client_name);
        let resource = truncate_text(call.resource, MAX_RESOURCE_BYTES);
        let error = status.map(|status| (status.code, truncate_text(&status.message, MAX_MESSAGE_BYTES)));
        let key = self.hasher.hash_one(RowKey {
            caller: match &service {
                Some(name) => Caller::Service(name),
                None => Caller::UnresolvedClient(Arc::as_ptr(call.client_name).addr()),
            },
            method: call.method.get_name(),
            resource,
            error: error.map(|(code, message)| (code.to_grpc(), message)),
        });
        if self.rows.len() >= MAX_ROWS && !self.rows.contains_key(&key) {
            self.evict_rows();
        }
        let row = self.rows.entry(key).or_insert_with(|| {
            self.last_id += 1;
            Row {
                id: self.last_id,
                service,
                client_name: call.client_name.clone(),
                method: call.method,
                resource: resource.into(),
                call_count: 0,
                first_time: now,
                last_time: now,
                failure: error.map(|(code, message)| Box::new(Failure::new(code, message))),
            }
        });
        row.client_name = call.client_name.clone();
        row.last_time = now;
        row
    }

    pub(crate) fn record_success(&mut self, call: Call, now: Timestamp) {
        self.touch_row(call, None, now).call_count += 1;
        if call.method.is_create() {
            self.record_creation(call.resource, now);
        }
    }

    /// Updates the time at which the client of `call`, a stream that is still open, was last seen.
    pub(crate) fn record_stream_activity(&mut self, call: Call, now: Timestamp) {
        self.touch_row(call, None, now);
    }

    fn record_creation(&mut self, resource: &str, now: Timestamp) {
        for row in self.rows.values_mut() {
            // Publishes that were rejected for longer may have lost messages, which the new topic does not restore.
            let failure_time = if row.method == Method::PUBLISH { row.first_time } else { row.last_time };
            if let Some(failure) = &mut row.failure
                && failure.diagnosis.missing_resource.as_deref() == Some(resource)
                && now - failure_time <= CREATION_WINDOW
            {
                failure.is_resource_created = true;
            }
        }
    }

    pub(crate) fn record_failure(
        &mut self,
        call: Call,
        status: &Status,
        diagnose_failure: impl FnOnce() -> Diagnosis,
        now: Timestamp,
    ) {
        let row = self.touch_row(call, Some(status), now);
        row.call_count += 1;
        let Some(failure) = &mut row.failure else { return };
        failure.is_resource_created = false;
        if failure.diagnosis_time.is_none_or(|time| now - time >= DIAGNOSIS_INTERVAL) {
            failure.diagnosis = diagnose_failure();
            failure.diagnosis_time = Some(now);
        }
        if let Some(payloads) = call.payloads {
            failure.rejected_message_count += payloads.payload_count as u64;
            failure.payloads.splice(..0, payloads.iter_excerpts());
            failure.truncate_payloads();
        }
    }

    /// Moves the calls that were recorded before their service name was known into the rows of that service.
    fn merge_resolved_rows(&mut self) {
        let resolve_row = |_: &u64, row: &mut Row| {
            if row.service.is_some() {
                return false;
            }
            row.service = self.directory.get_final_service_name(&row.client_name);
            row.service.is_some()
        };
        let resolved_rows: Vec<(u64, Row)> = self.rows.extract_if(resolve_row).collect();
        for (_, row) in resolved_rows {
            let key = self.hasher.hash_one(RowKey {
                caller: Caller::Service(row.service.as_deref().unwrap_or_default()),
                method: row.method.get_name(),
                resource: &row.resource,
                error: row.failure.as_ref().map(|failure| (failure.code.to_grpc(), failure.message.as_str())),
            });
            match self.rows.entry(key) {
                Entry::Occupied(mut entry) => entry.get_mut().merge_row(row),
                Entry::Vacant(entry) => drop(entry.insert(row)),
            }
        }
    }

    fn evict_rows(&mut self) {
        self.merge_resolved_rows();
        let mut candidates: Vec<_> =
            self.rows.iter().map(|(key, row)| (row.get_retention_priority(), row.last_time, row.id, *key)).collect();
        candidates.sort_unstable();
        let first_failure_index = candidates.partition_point(|(priority, ..)| *priority < RetentionPriority::Failure);
        let excess_failure_count = (candidates.len() - first_failure_index).saturating_sub(MAX_PROTECTED_FAILURES);
        candidates[..first_failure_index + excess_failure_count].rotate_right(excess_failure_count);
        let eviction_count = candidates.len().saturating_sub(MAX_ROWS - EVICTION_BATCH_SIZE);
        for (.., key) in &candidates[..eviction_count] {
            self.rows.remove(key);
        }
        self.evicted_count += eviction_count as u64;
    }

    pub(crate) fn count_alarms(&self, project: &str, now: Timestamp) -> u64 {
        let alarms = self.rows.values().filter(|row| row.get_level(project, now) == Some(FailureLevel::Alarm));
        alarms.map(|row| row.call_count).sum()
    }

    /// A call that names no project is listed in every project.
    pub(crate) fn list_requests(&mut self, query: &RequestLogQuery, now: Timestamp) -> RequestLogPage {
        self.merge_resolved_rows();
        let mut rows: Vec<(Option<FailureLevel>, &Row)> = (self.rows.values())
            .filter(|row| row.concerns_project(&query.project) || get_project(&row.resource).is_none())
            .map(|row| (row.get_level(&query.project, now), row))
            .filter(|(level, _)| !query.is_alarms_only || *level == Some(FailureLevel::Alarm))
            .collect();
        rows.sort_unstable_by_key(|(level, row)| (level.is_none(), *level, Reverse(row.id)));
        let requests = rows.into_iter().map(|(level, row)| row.to_logged_request(level, &self.directory)).collect();
        RequestLogPage { requests, evicted_count: self.evicted_count }
    }

    pub(super) fn iter_successes(&self, project: &str) -> impl Iterator<Item = &Row> {
        self.rows.values().filter(move |row| row.failure.is_none() && row.concerns_project(project))
    }
}

#[cfg(test)]
mod tests {
    use pubscope_model::ResourceKind;

    use super::*;
    use crate::calls::PayloadExcerpts;

    const TOPIC: &str = "projects/shop/topics/orders";
    const GET_TOPIC: Method = Method::Api(ApiMethod::Get, ResourceKind::Topic);
    const CREATE_TOPIC: Method = Method::Api(ApiMethod::Create, ResourceKind::Topic);

    fn get_time(seconds: i64) -> Timestamp {
        Timestamp::from_millis(seconds * 1_000)
    }

    fn record_not_found(log: &mut CallLog, method: Method, resource: &str, seconds: i64) {
        let payloads = PayloadExcerpts::new([&[b'x'; 5_000][..]].into_iter());
        let client_name = "node".into();
        let call = Call { payloads: Some(&payloads), ..Call::new(&client_name, method, resource) };
        let diagnose = || Diagnosis { missing_resource: Some(resource.into()), likely_cause: None };
        log.record_failure(call, &Status::new(Code::NotFound, "missing"), diagnose, get_time(seconds));
    }

    fn record_success(log: &mut CallLog, method: Method, resource: &str, seconds: i64) {
        log.record_success(Call::new(&"node".into(), method, resource), get_time(seconds));
    }

    fn list_requests(log: &mut CallLog) -> RequestLogPage {
        log.list_requests(&RequestLogQuery { project: "shop".into(), is_alarms_only: false }, get_time(10))
    }

    #[test]
    fn repeats_share_a_row_with_bounded_payloads_and_their_alarm_ends() {
        let mut log = CallLog::new(ServiceDirectory::default());
        for _ in 0..100 {
            record_not_found(&mut log, Method::PUBLISH, TOPIC, 0);
        }
        let [request] = &list_requests(&mut log).requests[..] else { panic!("expected one row") };
        let failure = request.failure.as_ref().unwrap();
        assert_eq!((request.call_count, failure.payloads.len(), failure.omitted_payload_count), (100, 4, 96));
        assert_eq!(failure.payloads[0], PayloadExcerpt { text: "x".repeat(1_024), omitted_bytes: 3_976 });
        assert_eq!([0, 899, 900].map(|seconds| log.count_alarms("shop", get_time(seconds))), [100, 100, 0]);
        assert_eq!(log.count_alarms("other", get_time(0)), 0);
    }

    #[test]
    fn not_found_is_routine_only_if_the_resource_is_created_soon() {
        for (creation_seconds, expected_count) in [(1, 0), (60, 1)] {
            let mut log = CallLog::new(ServiceDirectory::default());
            record_not_found(&mut log, GET_TOPIC, TOPIC, 0);
            assert_eq!(log.count_alarms("shop", get_time(0)), 0);
            record_success(&mut log, CREATE_TOPIC, TOPIC, creation_seconds);
            assert_eq!(log.count_alarms("shop", get_time(61)), expected_count);
        }
    }

    #[test]
    fn a_full_log_keeps_failures_and_publishers() {
        let mut log = CallLog::new(ServiceDirectory::default());
        record_not_found(&mut log, Method::PULL, "projects/shop/subscriptions/workers", 0);
        record_success(&mut log, Method::PUBLISH, TOPIC, 1);
        for index in 0..3 * MAX_ROWS {
            record_success(&mut log, CREATE_TOPIC, &format!("{TOPIC}-{index}"), 2);
        }
        assert_eq!(list_requests(&mut log).requests[0].method, "Pull");
        for index in 0..3 * MAX_ROWS {
            record_not_found(&mut log, GET_TOPIC, &format!("{TOPIC}-{index}"), 3);
        }
        let page = list_requests(&mut log);
        assert!(page.requests.len() <= MAX_ROWS);
        assert_eq!(page.requests.len() + page.evicted_count as usize, 6 * MAX_ROWS + 2);
        assert!(page.requests.iter().any(|request| request.method == "Publish"));
    }
}

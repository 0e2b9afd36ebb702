//! Who publishes and consumes in a project.

use std::collections::BTreeMap;
use std::sync::Arc;

use pubscope_broker::Broker;
use pubscope_inspection::{MetricValue, Service, ServiceList};
use pubscope_model::{DeliveryType, ResourceKind};

use super::call::Method;
use super::log::CallLog;
use crate::services::{ServiceDirectory, format_push_consumer_name};

const MAX_SERVICES: usize = 100;
/// Limits the time for which counting leases holds the broker's lock.
const MAX_SCANNED_LEASES: usize = 20_000;

fn get_or_add_service(services: &mut BTreeMap<Arc<str>, Service>, name: Arc<str>) -> &mut Service {
    services.entry(name.clone()).or_insert_with(|| Service { name, ..Service::default() })
}

pub(crate) fn build_service_list(
    broker: &Broker,
    log: &CallLog,
    directory: &ServiceDirectory,
    project: &str,
) -> ServiceList {
    let mut services = BTreeMap::new();
    for row in log.iter_successes(project) {
        let is_publisher = row.method == Method::PUBLISH && broker.has_resource(ResourceKind::Topic, &row.resource);
        let is_consumer = row.method.is_pull() && broker.has_resource(ResourceKind::Subscription, &row.resource);
        if is_publisher || is_consumer {
            let service = get_or_add_service(&mut services, row.get_service_name(directory));
            service.last_seen_time = service.last_seen_time.max(Some(row.last_time));
            let resources = if is_publisher { &mut service.topics } else { &mut service.subscriptions };
            resources.push(row.resource.clone());
        }
    }
    let mut leased_counts = BTreeMap::<Arc<str>, u64>::new();
    let mut remaining_scan_count = MAX_SCANNED_LEASES;
    for (subscription, consumers) in broker.iter_lease_holders(project) {
        if let DeliveryType::Push { endpoint } = subscription.get_delivery_type() {
            let service = get_or_add_service(&mut services, format_push_consumer_name(endpoint));
            service.subscriptions.push(subscription.name.clone());
        }
        let consumers: Vec<Option<&Arc<str>>> = consumers.take(remaining_scan_count).collect();
        remaining_scan_count -= consumers.len();
        for leases in consumers.chunk_by(|first, second| first.map(Arc::as_ptr) == second.map(Arc::as_ptr)) {
            if let Some(consumer) = leases[0] {
                *leased_counts.entry(directory.get_service_name(consumer)).or_default() += leases.len() as u64;
            }
        }
    }
    let omitted_count = services.len().saturating_sub(MAX_SERVICES);
    let mut services: Vec<Service> = services.into_values().collect();
    services.sort_by_key(|service| std::cmp::Reverse(service.last_seen_time));
    services.truncate(MAX_SERVICES);
    services.sort_by(|first, second| first.name.cmp(&second.name));
    for service in &mut services {
        for resources in [&mut service.topics, &mut service.subscriptions] {
            resources.sort_unstable();
            resources.dedup();
        }
        service.leased_count = match (leased_counts.get(&service.name).copied(), remaining_scan_count) {
            (None, 0) => MetricValue::Unknown,
            (Some(count), 0) => MetricValue::LowerBound(count),
            (count, _) => MetricValue::Exact(count.unwrap_or(0)),
        };
    }
    ServiceList { services, omitted_count }
}

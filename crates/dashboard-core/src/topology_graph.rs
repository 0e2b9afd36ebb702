//! The layout of topics, subscriptions, services and destinations as a graph. Messages flow from left to right.

use std::collections::BTreeMap;

use pubscope_inspection::{BROWSER_SERVICE_NAME, Service};
use pubscope_model::{DeliveryType, ExportService, Subscription};

use crate::catalog::Catalog;

/// A project with more resources than this shows only those around one focused resource.
pub const MAX_NODES: usize = 60;
const MAX_SUBSCRIPTIONS_PER_TOPIC: usize = 15;
/// The number of dead-letter sources that are shown for a focused topic.
const MAX_DEAD_LETTER_SOURCES: usize = 3;
/// The number of publishers that are shown for a topic, and of consumers for a subscription.
const MAX_SERVICES_PER_RESOURCE: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub enum NodeKind {
    Topic,
    Subscription,
    Service,
    PushEndpoint,
    ExportDestination(ExportService),
    /// Stands for subscriptions of this topic that do not fit.
    More(usize),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub node_kind: NodeKind,
    pub name: String,
    pub column: usize,
    /// In half rows, so that a parent can sit between two children.
    pub half_row: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct GraphLayout {
    pub nodes: Vec<Node>,
    /// The source and target indices in `nodes`, and for a dead-letter edge the maximum delivery attempts.
    pub edges: Vec<(usize, usize, Option<i32>)>,
    pub row_count: usize,
    topic_node_indices: BTreeMap<String, usize>,
    service_node_indices: BTreeMap<String, usize>,
}

#[derive(Clone, Copy)]
struct LayoutInput<'a> {
    catalog: &'a Catalog,
    services: &'a [Service],
    focus: Option<&'a str>,
}

impl<'a> LayoutInput<'a> {
    /// Omits browsers, since the dashboard's own pulls and publishes are not part of the pipeline.
    fn iter_services(self) -> impl Iterator<Item = &'a Service> {
        self.services.iter().filter(|service| &*service.name != BROWSER_SERVICE_NAME)
    }

    fn iter_publishers(self, topic: &str) -> impl Iterator<Item = &'a Service> {
        let publishers = self.iter_services().filter(move |service| service.topics.iter().any(|name| name == topic));
        publishers.take(MAX_SERVICES_PER_RESOURCE)
    }

    fn iter_consumers(self, subscription: &'a String) -> impl Iterator<Item = &'a Service> {
        let consumers = self.iter_services().filter(|service| service.subscriptions.contains(subscription));
        consumers.take(MAX_SERVICES_PER_RESOURCE)
    }

    /// Returns whether messages reach `topic` from a subscription, through a dead-letter policy or a service.
    fn is_downstream(self, topic: &str) -> bool {
        let is_dead_letter_topic = self.catalog.iter_dead_letter_sources(topic).next().is_some();
        let mut publishers = self.iter_publishers(topic).peekable();
        let has_publishers = publishers.peek().is_some();
        is_dead_letter_topic || (has_publishers && publishers.all(|service| !service.subscriptions.is_empty()))
    }
}

impl GraphLayout {
    pub fn can_show_all(catalog: &Catalog) -> bool {
        catalog.topics().len() + catalog.subscriptions().len() <= MAX_NODES
    }

    /// Lays out the whole project, or the resources upstream and downstream of `focus`.
    pub fn new(catalog: &Catalog, services: &[Service], focus: Option<&str>) -> Self {
        let mut layout = Self::default();
        let input = LayoutInput { catalog, services, focus };
        let roots: Vec<&str> = match focus {
            Some(focus) => {
                let topic = catalog.get_subscription(focus).map_or(focus, |subscription| &subscription.topic);
                let sources = catalog.iter_dead_letter_sources(topic).take(MAX_DEAD_LETTER_SOURCES);
                sources.map(|source| source.topic.as_str()).chain([topic]).collect()
            }
            None => {
                let project_topics = catalog.topics().iter().map(|topic| topic.name.as_str());
                let subscribed_topics = catalog.subscriptions().iter().map(|subscription| subscription.topic.as_str());
                let all_topics = project_topics.chain(subscribed_topics);
                all_topics.clone().filter(|name| !input.is_downstream(name)).chain(all_topics).collect()
            }
        };
        for root in roots {
            layout.add_root_topic(input, root);
        }
        for (topic, topic_index) in layout.topic_node_indices.clone() {
            for publisher in input.iter_publishers(&topic) {
                let publisher_index = layout.add_publisher(publisher, topic_index, 2 * layout.row_count);
                layout.edges.push((publisher_index, topic_index, None));
            }
        }
        layout
    }

    /// Adds a topic at the start of a pipeline, with the services that only publish beside it.
    fn add_root_topic(&mut self, input: LayoutInput, name: &str) {
        if self.topic_node_indices.contains_key(name) {
            return;
        }
        let is_source = |service: &&Service| {
            service.subscriptions.is_empty() || (input.focus.is_some() && !self.has_service_node(service))
        };
        let mut sources: Vec<&Service> = input.iter_publishers(name).filter(is_source).collect();
        let column = usize::from(!sources.is_empty());
        let topic_index = self.add_topic(input, name, column);
        sources.retain(|service| !self.has_service_node(service));
        for (index, source) in sources.into_iter().enumerate() {
            self.add_publisher(source, topic_index, self.nodes[topic_index].half_row + 2 * index);
        }
    }

    fn has_service_node(&self, service: &Service) -> bool {
        self.service_node_indices.contains_key(&*service.name)
    }

    /// Returns the index of the node of `service`. If it has none, adds one in the column before the topic.
    fn add_publisher(&mut self, service: &Service, topic_index: usize, half_row: usize) -> usize {
        if let Some(&node_index) = self.service_node_indices.get(&*service.name) {
            return node_index;
        }
        let column = self.nodes[topic_index].column.saturating_sub(1);
        let (node_index, _) = self.add_node(NodeKind::Service, &service.name, column);
        self.service_node_indices.insert(service.name.to_string(), node_index);
        self.nodes[node_index].half_row = half_row;
        self.row_count = self.row_count.max(half_row.div_ceil(2) + 1);
        node_index
    }

    /// Returns the index of the node of `service`. If it has none, adds one, followed by the topics it publishes to.
    fn add_consumer(&mut self, input: LayoutInput, service: &Service, column: usize) -> usize {
        if let Some(&node_index) = self.service_node_indices.get(&*service.name) {
            return node_index;
        }
        let (node_index, first_row) = self.add_node(NodeKind::Service, &service.name, column);
        self.service_node_indices.insert(service.name.to_string(), node_index);
        for topic in &service.topics {
            if input.focus.is_none() || self.nodes.len() < MAX_NODES {
                self.add_topic(input, topic, column + 1);
            }
        }
        self.assign_row(node_index, first_row)
    }

    /// Puts a node beside the children that were added since `first_row`, or on a row of its own. Among many children
    /// it stays near the first, where it is in view.
    fn assign_row(&mut self, node_index: usize, first_row: usize) -> usize {
        self.row_count = self.row_count.max(first_row + 1);
        self.nodes[node_index].half_row = first_row + (self.row_count - 1).min(first_row + 2);
        node_index
    }

    /// Returns the index of the node, and the first free row.
    fn add_node(&mut self, node_kind: NodeKind, name: &str, column: usize) -> (usize, usize) {
        self.nodes.push(Node { node_kind, name: name.into(), column, half_row: 0 });
        (self.nodes.len() - 1, self.row_count)
    }

    fn add_leaf(&mut self, parent: usize, node_kind: NodeKind, name: &str) {
        let (node_index, row) = self.add_node(node_kind, name, self.nodes[parent].column + 1);
        self.assign_row(node_index, row);
        self.edges.push((parent, node_index, None));
    }

    fn add_topic(&mut self, input: LayoutInput, name: &str, column: usize) -> usize {
        if let Some(&node_index) = self.topic_node_indices.get(name) {
            return node_index;
        }
        let (node_index, first_row) = self.add_node(NodeKind::Topic, name, column);
        self.topic_node_indices.insert(name.into(), node_index);
        let mut hidden_count = 0;
        for (index, subscription) in input.catalog.iter_topic_subscriptions(name).enumerate() {
            let is_over_limit = index >= MAX_SUBSCRIPTIONS_PER_TOPIC || self.nodes.len() >= MAX_NODES;
            if input.focus.is_some_and(|focus| is_over_limit && focus != subscription.name) {
                hidden_count += 1;
            } else {
                let child = self.add_subscription(input, subscription, column + 1);
                self.edges.push((node_index, child, None));
            }
        }
        if hidden_count > 0 {
            self.add_leaf(node_index, NodeKind::More(hidden_count), name);
        }
        self.assign_row(node_index, first_row)
    }

    fn add_subscription(&mut self, input: LayoutInput, subscription: &Subscription, column: usize) -> usize {
        let (node_index, first_row) = self.add_node(NodeKind::Subscription, &subscription.name, column);
        match subscription.get_delivery_type() {
            DeliveryType::Push { endpoint } => self.add_leaf(node_index, NodeKind::PushEndpoint, endpoint),
            DeliveryType::Export { service, destination } => {
                self.add_leaf(node_index, NodeKind::ExportDestination(service), destination)
            }
            DeliveryType::Pull => {
                for consumer in input.iter_consumers(&subscription.name) {
                    let consumer_index = self.add_consumer(input, consumer, column + 1);
                    self.edges.push((node_index, consumer_index, None));
                }
            }
        }
        if let Some(policy) = &subscription.dead_letter_policy {
            let topic = self.add_topic(input, &policy.dead_letter_topic, column + 1);
            self.edges.push((node_index, topic, Some(policy.max_delivery_attempts)));
        }
        self.assign_row(node_index, first_row)
    }
}

#[cfg(test)]
mod tests {
    use pubscope_model::{Topic, get_resource_id};

    use super::*;

    const TOPIC_IDS: [&str; 3] = ["mail", "orders", "payments"];

    fn format_topic_name(id: &str) -> String {
        format!("projects/shop/topics/{id}")
    }

    fn format_subscription_name(topic_id: &str) -> String {
        format!("projects/shop/subscriptions/{topic_id}-sub")
    }

    /// Each of [`TOPIC_IDS`] has one subscription.
    fn create_catalog() -> Catalog {
        let topics = TOPIC_IDS.map(|id| Topic::new(format_topic_name(id)));
        let subscriptions = TOPIC_IDS.map(|id| Subscription::new(format_subscription_name(id), format_topic_name(id)));
        Catalog::new(topics.into(), subscriptions.into())
    }

    fn create_service(name: &str, consumed_ids: &[&str], published_ids: &[&str]) -> Service {
        Service {
            name: name.into(),
            subscriptions: consumed_ids.iter().copied().map(format_subscription_name).collect(),
            topics: published_ids.iter().copied().map(format_topic_name).collect(),
            ..Service::default()
        }
    }

    #[test]
    fn services_join_topics_into_one_pipeline() {
        let services = [
            create_service("browser", &["mail"], &["orders"]),
            create_service("order.py", &[], &["orders"]),
            create_service("payment.js", &["orders"], &["payments"]),
            create_service("receipt.js", &["payments"], &["mail"]),
        ];
        let mut layout = GraphLayout::new(&create_catalog(), &services, None);
        assert_eq!((layout.row_count, layout.edges.len()), (1, 8));
        layout.nodes.sort_by_key(|node| node.column);
        let ids: Vec<&str> = layout.nodes.iter().map(|node| get_resource_id(&node.name)).collect();
        let expected = "order.py orders orders-sub payment.js payments payments-sub receipt.js mail mail-sub";
        assert_eq!(ids.join(" "), expected);
    }

    #[test]
    fn no_nodes_overlap_for_any_wiring_of_two_services_including_cycles() {
        let catalog = create_catalog();
        let focus = format_topic_name("orders");
        for wiring in 0..1u32 << 12 {
            let select_ids = |shift: usize| -> Vec<&str> {
                (0..3).filter(|index| wiring >> (shift + index) & 1 == 1).map(|index| TOPIC_IDS[index]).collect()
            };
            let services = [
                create_service("first", &select_ids(0), &select_ids(3)),
                create_service("second", &select_ids(6), &select_ids(9)),
            ];
            for focus in [None, Some(focus.as_str())] {
                let GraphLayout { nodes, row_count, .. } = GraphLayout::new(&catalog, &services, focus);
                for (index, node) in nodes.iter().enumerate() {
                    let overlaps =
                        |other: &Node| other.column == node.column && other.half_row.abs_diff(node.half_row) < 2;
                    assert!(!nodes[..index].iter().any(overlaps), "wiring {wiring}: {nodes:?}");
                    assert!(node.half_row + 2 <= 2 * row_count, "wiring {wiring}: {nodes:?}");
                }
            }
        }
    }
}

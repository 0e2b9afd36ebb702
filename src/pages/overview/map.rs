//! The map: nodes that are links, over one SVG drawing of the edges.

use leptos::prelude::*;
use pubscope_dashboard_core::route::format_resource_href;
use pubscope_dashboard_core::topology_graph::{GraphLayout, Node, NodeKind};
use pubscope_formats::format::{format_decimal, format_integer, format_metric};
use pubscope_inspection::ServiceList;
use pubscope_model::{Resource, ResourceKind, ResourceName, get_resource_id};

use crate::components::{HealthIndex, get_severity_class};
use crate::state::{ProjectContext, use_project};
use crate::widgets::{Keyed, SuggestInput};

/// In pixels, like the constants below.
const NODE_WIDTH: usize = 192;
/// It must agree with the style sheet.
const NODE_HEIGHT: usize = 46;
const COLUMN_WIDTH: usize = 272;
const HALF_ROW_HEIGHT: usize = 30;
/// The horizontal distance of an edge's Bézier control points from its ends.
const CURVE_OFFSET: i64 = 40;
/// How far below its ends the control points of an edge that leads back to the left are.
const BACK_EDGE_OFFSET: usize = 56;
/// The map shrinks to this percentage of its width to fit the page, and then scrolls.
const MIN_WIDTH_PERCENT: usize = 72;

fn get_top_left(node: &Node) -> (usize, usize) {
    (node.column * COLUMN_WIDTH, node.half_row * HALF_ROW_HEIGHT)
}

fn format_relative_length(pixels: usize, map_width: usize) -> String {
    format!("calc(100% * {pixels} / {map_width})")
}

fn format_caption(project: ProjectContext, health_index: HealthIndex, node: &Node) -> String {
    let catalog = project.get_catalog();
    // A node has no room for a metric's age, so a stale metric counts as unknown.
    let get_current_health =
        |name| Some(health_index.get_health(name)).filter(|health| !health.is_stale).unwrap_or_default();
    match node.node_kind {
        NodeKind::Topic if catalog.get_topic(&node.name).is_none() => "deleted or in another project".into(),
        NodeKind::Topic => {
            let Some(subscription) = catalog.iter_topic_subscriptions(&node.name).next() else {
                return "no subscription".into();
            };
            let summary =
                get_current_health(&subscription.name).summary.filter(|_| project.capabilities.supports_message_lookup);
            let publish_rate =
                summary.and_then(|summary| Some(summary.recent.get_rate(summary.recent.counter_deltas?.published)));
            publish_rate.map_or("topic".into(), |rate| format!("{} / s", format_decimal(rate)))
        }
        NodeKind::Subscription => {
            let backlog = format_metric(get_current_health(&node.name).get_backlog(), format_integer);
            let is_ordered = catalog.get_subscription(&node.name).is_some_and(|config| config.enable_message_ordering);
            format!("backlog {backlog}{}", if is_ordered { " · ordered" } else { "" })
        }
        NodeKind::Service => "service".into(),
        NodeKind::PushEndpoint => "push".into(),
        NodeKind::ExportDestination(service) => service.to_string(),
        NodeKind::More(_) => "subscriptions".into(),
    }
}

#[component]
fn MapNode(node: Node, health_index: HealthIndex, map_width: usize) -> impl IntoView {
    let project = use_project();
    let (left, top) = get_top_left(&node);
    let resource_href = ResourceName::split(&node.name).map(|_| format_resource_href(&node.name));
    let (shape_class, title, href) = match node.node_kind {
        NodeKind::Topic => ("topic", get_resource_id(&node.name).into(), resource_href),
        NodeKind::Subscription => ("", get_resource_id(&node.name).into(), resource_href),
        NodeKind::PushEndpoint | NodeKind::ExportDestination(_) => ("outside", node.name.clone(), None),
        NodeKind::Service => ("service", node.name.clone(), None),
        NodeKind::More(hidden_count) => ("outside", format!("{hidden_count} more"), resource_href),
    };
    let node = StoredValue::new(node);
    let get_class = move || {
        let severity = health_index.get_health(&node.read_value().name).get_severity();
        format!("node {shape_class} {}", get_severity_class(severity))
    };
    let tooltip = title.clone();
    view! {
        <a
            class=get_class
            href=href
            title=tooltip
            style:left=format_relative_length(left, map_width)
            style:width=format_relative_length(NODE_WIDTH, map_width)
            style:top=format!("{top}px")
        >
            <b>{title}</b>
            <small>{move || format_caption(project, health_index, &node.read_value())}</small>
        </a>
    }
}

#[component]
fn MapDrawing(layout: GraphLayout, health_index: HealthIndex) -> impl IntoView {
    let map_width = layout.nodes.iter().map(|node| get_top_left(node).0).max().unwrap_or(0) + NODE_WIDTH;
    let mut map_height = layout.row_count * 2 * HALF_ROW_HEIGHT;
    let mut delivery_path = String::new();
    let mut dead_letter_path = String::new();
    let mut labels = Vec::new();
    for &(source_index, target_index, max_attempts) in &layout.edges {
        let (source_left, source_top) = get_top_left(&layout.nodes[source_index]);
        let (end_x, target_top) = get_top_left(&layout.nodes[target_index]);
        let start_x = source_left + NODE_WIDTH;
        let start_y = source_top + NODE_HEIGHT / 2;
        let end_y = target_top + NODE_HEIGHT / 2;
        // A straight edge to the left would be hidden behind the nodes of its row.
        let y_offset = if end_x < start_x { BACK_EDGE_OFFSET } else { 0 };
        map_height = map_height.max(start_y.max(end_y) + y_offset);
        let start_control = format!("{},{}", start_x as i64 + CURVE_OFFSET, start_y + y_offset);
        let end_control = format!("{},{}", end_x as i64 - CURVE_OFFSET, end_y + y_offset);
        let curve = format!("M{start_x},{start_y}C{start_control} {end_control} {end_x},{end_y}");
        let Some(max_attempts) = max_attempts else {
            delivery_path += &curve;
            continue;
        };
        dead_letter_path += &curve;
        labels.push(view! {
            <small
                style:left=format_relative_length(start_x, map_width)
                style:width=format_relative_length(COLUMN_WIDTH - NODE_WIDTH, map_width)
                style:top=format!("{start_y}px")
            >
                {format!("after {max_attempts} attempts")}
            </small>
        });
    }
    let width = format!("clamp({}px, 100%, {map_width}px)", map_width * MIN_WIDTH_PERCENT / 100);
    view! {
        <div class="drawing" style:width=width style:height=format!("{map_height}px")>
            <svg aria-hidden="true" viewBox=format!("0 0 {map_width} {map_height}") preserveAspectRatio="none">
                <path d=delivery_path />
                <path class="dead" d=dead_letter_path />
            </svg>
            {labels}
            {layout.nodes.into_iter().map(|node| view! { <MapNode node health_index map_width /> }).collect_view()}
        </div>
    }
}

/// Returns the name of the resource with the id `typed_id`, or else of the project's first.
fn find_focus(project: ProjectContext, typed_id: &str) -> Option<String> {
    let catalog = project.get_catalog();
    let format_name = |kind: ResourceKind| kind.format_name(&project.get_id(), typed_id.trim());
    let candidates = [
        catalog.get_subscription(&format_name(ResourceKind::Subscription)).map(Resource::name),
        catalog.get_topic(&format_name(ResourceKind::Topic)).map(Resource::name),
        catalog.subscriptions().first().map(Resource::name),
        catalog.topics().first().map(Resource::name),
    ];
    candidates.into_iter().flatten().next().map(String::from)
}

/// A project that is too large to show whole is shown around one resource.
#[component]
pub fn TopologyMap(health_index: HealthIndex, service_list: RwSignal<ServiceList>) -> impl IntoView {
    let project = use_project();
    let focus_id = RwSignal::new(String::new());
    let needs_focus = Memo::new(move |_| !GraphLayout::can_show_all(&project.get_catalog()));
    let compute_layout = move || {
        let focus = if needs_focus.get() { find_focus(project, &focus_id.get()) } else { None };
        GraphLayout::new(&project.get_catalog(), &service_list.read().services, focus.as_deref())
    };
    let suggestions = move || [project.list_topic_ids(), project.list_subscription_ids()].concat();
    let legend = if project.capabilities.has_request_log {
        "service → topic → subscription → service"
    } else {
        "topic → subscription → dead-letter topic"
    };
    let render_legend = move || view! { <span class="muted">{legend}</span> };
    view! {
        <section class="card map" aria-label="Map">
            <header>
                <h2>"Map"</h2>
                <Show when=move || needs_focus.get() fallback=render_legend>
                    <label class="inline">"Focus on"<SuggestInput value=focus_id suggestions /></label>
                </Show>
            </header>
            <div class="scroll">
                <Keyed key=compute_layout let:layout><MapDrawing layout health_index /></Keyed>
            </div>
        </section>
    }
}

//! What the command palette offers for a search, and in which order.

use pubscope_model::{Resource, ResourceKind, ResourceName, validate_id};

use crate::catalog::{Catalog, matches_name_search};
use crate::history::HistoryLocation;
use crate::route::{
    LIST_PAGES, format_history_href, format_list_href, format_project_href, format_requests_href, format_resource_href,
};

const MAX_RESOURCES: usize = 12;
/// With no search, the pages and the actions need the room.
const MAX_RESOURCES_WITHOUT_SEARCH: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub enum PaletteTarget {
    Href(String),
    /// The index of one of the caller's commands.
    Command(usize),
}

#[derive(Clone, Debug, PartialEq)]
pub struct PaletteEntry {
    pub label: String,
    /// Shown beside the label, such as `topic`.
    pub category: &'static str,
    pub target: PaletteTarget,
}

fn create_link(label: &str, category: &'static str, href: String) -> PaletteEntry {
    PaletteEntry { label: label.into(), category, target: PaletteTarget::Href(href) }
}

/// Returns the topics and subscriptions that match `search`, an exact match first.
fn find_resources(catalog: &Catalog, search: &str) -> Vec<PaletteEntry> {
    let topics = catalog.topics().iter().map(|topic| (topic.id(), topic.name(), "topic"));
    let subscriptions =
        catalog.subscriptions().iter().map(|subscription| (subscription.id(), subscription.name(), "subscription"));
    let resources = topics.chain(subscriptions);
    let exact_matches = resources.clone().filter(|(id, ..)| *id == search);
    let partial_matches = resources.filter(|(id, ..)| *id != search && matches_name_search(id, search));
    let max_count = if search.is_empty() { MAX_RESOURCES_WITHOUT_SEARCH } else { MAX_RESOURCES };
    let matches = exact_matches.chain(partial_matches).take(max_count);
    matches.map(|(id, name, category)| create_link(id, category, format_resource_href(name))).collect()
}

/// Returns resources, then pages, then `commands`, which are given as a label and a category. Of commands with the
/// same label, the first is offered.
pub fn find_entries(
    catalog: &Catalog,
    project: &str,
    commands: &[(&str, &'static str)],
    search: &str,
) -> Vec<PaletteEntry> {
    let mut candidates = vec![
        create_link("Overview", "page", format_project_href(project)),
        create_link("History", "page", format_history_href(project)),
        create_link("Requests", "page", format_requests_href(project)),
    ];
    candidates.extend(LIST_PAGES.map(|(kind, label)| create_link(label, "page", format_list_href(project, kind))));
    for (index, &(label, category)) in commands.iter().enumerate() {
        if candidates.iter().all(|candidate| candidate.label != label) {
            candidates.push(PaletteEntry { label: label.into(), category, target: PaletteTarget::Command(index) });
        }
    }
    let mut entries = find_resources(catalog, search);
    entries.extend(candidates.into_iter().filter(|candidate| matches_name_search(&candidate.label, search)));
    // For a user who may not list resources.
    if ResourceName::split(search).is_some() {
        entries.push(create_link(search, "open by name", format_resource_href(search)));
    } else if entries.is_empty() && validate_id(ResourceKind::Topic, search).is_ok() {
        for (kind, category) in [(ResourceKind::Subscription, "open subscription"), (ResourceKind::Topic, "open topic")]
        {
            entries.push(create_link(search, category, format_resource_href(&kind.format_name(project, search))));
        }
    }
    entries
}

/// Returns the entry that searches the project's History for `search`.
pub fn create_history_search_entry(project: &str, search: &str) -> PaletteEntry {
    let location = HistoryLocation { search: search.into(), ..HistoryLocation::default() };
    create_link(search, "search messages", location.format_href(project))
}

#[cfg(test)]
mod tests {
    use pubscope_model::{Subscription, Topic};

    use super::*;

    fn find_labels(search: &str) -> Vec<String> {
        let topic = "projects/shop/topics/all-orders";
        let catalog =
            Catalog::new(vec![Topic::new(topic)], vec![Subscription::new("projects/shop/subscriptions/orders", topic)]);
        let commands = [("New topic", "action"), ("New topic", "on this page")];
        let entries = find_entries(&catalog, "shop", &commands, search);
        entries.iter().map(|entry| format!("{} ({})", entry.label, entry.category)).collect()
    }

    #[test]
    fn an_exact_match_comes_first_and_a_command_is_offered_once() {
        assert_eq!(find_labels("orders"), ["orders (subscription)", "all-orders (topic)"]);
        assert_eq!(find_labels("topic"), ["Topics (page)", "New topic (action)"]);
    }

    #[test]
    fn an_unlisted_resource_opens_by_name() {
        assert_eq!(find_labels("billing"), ["billing (open subscription)", "billing (open topic)"]);
        assert_eq!(find_labels("projects/p/topics/t"), ["projects/p/topics/t (open by name)"]);
        assert!(find_labels("no such thing").is_empty());
    }
}

//! The page's addresses. They mirror resource names, after a `#` so that any static host serves them.

use pubscope_model::route::{encode_resource_path, percent_decode, percent_encode};
use pubscope_model::{ResourceKind, validate_project_id};

/// Each list page, with its title.
pub const LIST_PAGES: [(ResourceKind, &str); 4] = [
    (ResourceKind::Topic, "Topics"),
    (ResourceKind::Subscription, "Subscriptions"),
    (ResourceKind::Snapshot, "Snapshots"),
    (ResourceKind::Schema, "Schemas"),
];

#[derive(Clone, Debug, PartialEq)]
pub enum Page {
    Overview,
    History,
    Requests,
    List(ResourceKind),
    /// With the resource's full name.
    Resource(ResourceKind, String),
    NotFound,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Route {
    /// `None` if the address names no valid project.
    pub project: Option<String>,
    pub page: Page,
}

impl Route {
    /// Parses a URL fragment, such as `#/projects/shop/topics/orders`.
    pub fn parse(hash: &str) -> Self {
        let path = hash.split('?').next().unwrap_or_default().trim_start_matches('#').trim_matches('/');
        let segments: Vec<String> = match path.strip_prefix("projects/") {
            Some(rest) => rest.split('/').map(percent_decode).collect(),
            None => Vec::new(),
        };
        let project = segments.first().filter(|project| validate_project_id(project).is_ok()).cloned();
        let kind = segments.get(1).and_then(|collection| ResourceKind::from_collection(collection));
        let page = match (&project, kind, &segments[..]) {
            (_, _, [] | [_]) => Page::Overview,
            (_, _, [_, page]) if page == "history" => Page::History,
            (_, _, [_, page]) if page == "requests" => Page::Requests,
            (_, Some(kind), [_, _]) => Page::List(kind),
            (Some(project), Some(kind), [_, _, id]) => Page::Resource(kind, kind.format_name(project, id)),
            _ => Page::NotFound,
        };
        Self { project, page }
    }
}

pub fn format_project_href(project: &str) -> String {
    format!("#/projects/{}", percent_encode(project))
}

pub fn format_history_href(project: &str) -> String {
    format!("{}/history", format_project_href(project))
}

pub fn format_list_href(project: &str, kind: ResourceKind) -> String {
    format!("{}/{}", format_project_href(project), kind.get_collection_name())
}

pub fn format_requests_href(project: &str) -> String {
    format!("{}/requests", format_project_href(project))
}

pub fn format_resource_href(name: &str) -> String {
    format!("#/{}", encode_resource_path(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_formatted_address_parses_back() {
        let name = "projects/example.com:shop/topics/a+b%c";
        let route = Route::parse(&format_resource_href(name));
        assert_eq!(route.project.as_deref(), Some("example.com:shop"));
        assert_eq!(Route::parse(&format_requests_href("shop")).page, Page::Requests);
        assert_eq!(route.page, Page::Resource(ResourceKind::Topic, name.into()));
        assert_eq!(
            Route::parse(&format_list_href("shop", ResourceKind::Schema)).page,
            Page::List(ResourceKind::Schema)
        );
    }

    #[test]
    fn other_addresses_name_the_overview_or_no_page() {
        assert_eq!(Route::parse(""), Route { project: None, page: Page::Overview });
        assert_eq!(Route::parse("#/projects/shop/?x=1"), Route { project: Some("shop".into()), page: Page::Overview });
        assert_eq!(Route::parse("#/projects/shop/queues").page, Page::NotFound);
        assert_eq!(Route::parse("#/projects/shop/topics/a/b").page, Page::NotFound);
        assert_eq!(Route::parse("#/projects/a%20b").project, None);
    }
}

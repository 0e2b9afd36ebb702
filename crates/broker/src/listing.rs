//! Pagination of list calls.

use std::collections::BTreeMap;
use std::ops::Bound;

/// Selects one page of a list.
#[derive(Clone, Copy, Debug)]
pub struct PageRequest<'a> {
    pub size: usize,
    /// The first name on the page; empty for the first page.
    pub token: &'a str,
}

impl PageRequest<'_> {
    /// Takes a page from items in name order that start at the token, and returns the next page's token.
    pub(crate) fn take_page<'a, T>(self, mut items: impl Iterator<Item = (&'a String, T)>) -> (Vec<T>, String) {
        let page = items.by_ref().take(self.size).map(|(_, item)| item).collect();
        let next_page_token = items.next().map(|(name, _)| name.clone()).unwrap_or_default();
        (page, next_page_token)
    }
}

/// Iterates over the entries of `resources` that belong to `project`, starting at the name `token`.
pub(crate) fn iter_project_resources<'a, T>(
    resources: &'a BTreeMap<String, T>,
    project: &str,
    token: &str,
) -> impl Iterator<Item = (&'a String, &'a T)> + use<'a, T> {
    let prefix = format!("projects/{project}/");
    let remaining = resources.range::<str, _>((Bound::Included(token.max(&prefix)), Bound::Unbounded));
    remaining.take_while(move |(name, _)| name.starts_with(&prefix))
}

//! Which messages a redrive applies to.

use std::collections::BTreeSet;

use pubscope_formats::format::{format_count, format_integer, format_metric};
use pubscope_inspection::MetricValue;
use pubscope_model::dead_letter;

use crate::actions::Target;
use crate::catalog::Catalog;
use crate::messages::MessageTable;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RedriveScope {
    Selected,
    /// The rows that match the search.
    Matching,
    /// The whole backlog, also what is not in the table.
    All,
}

impl RedriveScope {
    /// Returns the scopes that apply to `table`, each with its label. The first is the default.
    pub fn list_options(table: &MessageTable, backlog: MetricValue) -> Vec<(Self, String)> {
        let mut options = Vec::new();
        if table.get_selected_count() > 0 {
            options.push((Self::Selected, format_count(table.get_selected_count(), "selected message")));
        }
        if table.is_searching() {
            let match_count = table.iter_matching_by_arrival().count();
            options.push((Self::Matching, format!("{} matching the search", format_count(match_count, "message"))));
        }
        let size = backlog.get_value().map(|_| format!(" ({})", format_metric(backlog, format_integer)));
        options.push((Self::All, format!("All that are in the subscription now{}", size.unwrap_or_default())));
        options
    }

    /// Returns the rows of `table` that are in this scope.
    pub fn collect_targets(self, table: &MessageTable) -> Vec<Target> {
        match self {
            Self::Selected => table.iter_selected().map(Target::from).collect(),
            Self::Matching => table.iter_matching_by_arrival().map(Target::from).collect(),
            Self::All => table.store.rows().map(Target::from).collect(),
        }
    }

    /// Returns the subscriptions that the rows came from. For `All`, also every other that dead-letters to `topic`.
    pub fn find_sources(self, table: &MessageTable, catalog: &Catalog, topic: &str) -> BTreeSet<String> {
        let mut sources = BTreeSet::new();
        if self == Self::All {
            sources.extend(catalog.iter_dead_letter_sources(topic).map(|source| source.name.clone()));
        }
        let targets = self.collect_targets(table);
        sources.extend(targets.iter().filter_map(|target| dead_letter::get_source_subscription(&target.message)));
        sources
    }
}

#[cfg(test)]
mod tests {
    use pubscope_model::{Message, Subscription};

    use super::*;

    #[test]
    fn a_selection_is_the_default_and_only_all_includes_unseen_sources() {
        let dead_letter_topic = "projects/shop/topics/dead";
        let unseen_source = Subscription::new("projects/shop/subscriptions/audit", "projects/shop/topics/orders")
            .with_dead_letters(dead_letter_topic, 5);
        let catalog = Catalog::new(Vec::new(), vec![unseen_source]);
        let message = Message { message_id: "1".into(), ..Message::new("{}") }
            .with_attribute(dead_letter::PROJECT, "shop")
            .with_attribute(dead_letter::SUBSCRIPTION, "billing");
        let mut table = MessageTable::default();
        table.store.upsert_row_evicting_oldest(message.into());
        table.scan_rows(|| false);
        let get_default = |table: &MessageTable| RedriveScope::list_options(table, MetricValue::Exact(9))[0].0;
        assert_eq!(get_default(&table), RedriveScope::All);
        table.select_all(true);
        assert_eq!(get_default(&table), RedriveScope::Selected);
        let count_sources = |scope: RedriveScope| scope.find_sources(&table, &catalog, dead_letter_topic).len();
        assert_eq!([RedriveScope::Selected, RedriveScope::All].map(count_sources), [1, 2]);
    }
}

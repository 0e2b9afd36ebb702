//! Groups the rows that match the search by one value.

mod dead_letter_responses;
mod suggestions;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::hash::BuildHasher;

use pubscope_formats::format::format_count;
use pubscope_formats::{json, payload};
use pubscope_inspection::PushResponse;
use pubscope_model::{Timestamp, dead_letter};

pub use self::dead_letter_responses::DeadLetterResponses;
pub use self::suggestions::suggest_groupings;
use crate::messages::{Column, MessageTable, Row, RowId};
use crate::trace::format_push_response;

/// Not counting [`GroupKey::Other`].
const MAX_GROUPS: usize = 100;
const MAX_LABEL_BYTES: usize = 300;
// A scan checks its deadline after this many rows or bytes.
const ROWS_PER_DEADLINE_CHECK: usize = 256;
const BYTES_PER_DEADLINE_CHECK: usize = 250_000;

#[derive(Clone, Debug, PartialEq)]
pub enum Grouping {
    /// An attribute, a JSON field or the ordering key.
    Column(Column),
    /// The subscription that dead-lettered the message.
    SourceSubscription,
    /// The latest response to a push of the message or, for a dead letter, of its source.
    PushResponse,
}

fn find_latest_push_response(row: &Row) -> Option<&PushResponse> {
    let attempts = row.record.as_ref()?.subscriptions.iter().flat_map(|record| &record.attempts);
    let answered_attempts = attempts.filter(|attempt| attempt.push_response.is_some());
    answered_attempts.max_by_key(|attempt| attempt.delivery.start_time)?.push_response.as_ref()
}

impl Grouping {
    pub fn format_title(&self) -> String {
        match self {
            Self::Column(column) => column.get_expression().unwrap_or_else(|| column.get_title().into()),
            Self::SourceSubscription => "Source subscription".into(),
            Self::PushResponse => "Push response".into(),
        }
    }

    /// Unlike a table cell, the value is not truncated, so that values with a common prefix stay distinct.
    fn find_value<'a>(&self, row: &'a Row, responses: &DeadLetterResponses) -> Option<Cow<'a, str>> {
        let message = &row.message;
        match self {
            Self::Column(Column::Attribute(key)) => message.attributes.get(key).map(Cow::from),
            Self::Column(Column::Field(_, path)) => path.find_value(&message.data).map(json::unquote),
            Self::Column(Column::OrderingKey) => Some(Cow::from(&message.ordering_key)).filter(|key| !key.is_empty()),
            Self::Column(column) => column.format_cell(row).map(Cow::from),
            Self::SourceSubscription => dead_letter::get_source_subscription(message).map(Cow::from),
            Self::PushResponse if dead_letter_responses::is_dead_letter(row) => {
                responses.get_response(&message.message_id).map(format_push_response).map(Cow::from)
            }
            Self::PushResponse => find_latest_push_response(row).map(format_push_response).map(Cow::from),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum GroupKey {
    /// Truncated, with an ellipsis, if it is long.
    Value(String),
    /// The rows that have no value.
    Missing,
    /// The rows of the least frequent values, beyond the limit on groups.
    Other { value_count: usize },
}

impl GroupKey {
    fn from_value(value: &str) -> Self {
        let prefix = payload::truncate_utf8(value, MAX_LABEL_BYTES);
        Self::Value(if prefix.len() < value.len() { format!("{prefix}…") } else { prefix.into() })
    }

    pub fn format_label(&self) -> String {
        match self {
            Self::Value(value) if value.is_empty() => "Empty string".into(),
            Self::Value(value) => value.clone(),
            Self::Missing => "No value".into(),
            Self::Other { value_count } => format!("Other ({})", format_count(*value_count, "value")),
        }
    }
}

#[derive(Debug)]
pub struct Group {
    pub key: GroupKey,
    /// Message ids with publish times. A `RowId` would name another message once the table is refilled.
    members: Vec<(String, Timestamp)>,
}

impl Group {
    fn new(key: GroupKey) -> Self {
        Self { key, members: Vec::new() }
    }

    pub fn get_row_count(&self) -> usize {
        self.members.len()
    }

    /// Replaces the selection with those of this group's rows that are still in `table`.
    pub fn select_rows(&self, table: &mut MessageTable) {
        table.select_all(false);
        for (message_id, publish_time) in &self.members {
            let Some(row_id) = table.store.find_row_id(message_id) else { continue };
            if table.store.get(row_id).is_some_and(|row| row.message.get_publish_time() == *publish_time) {
                table.set_selected(row_id, true);
            }
        }
    }
}

/// Returns the rows that match the search. `table` must be fully scanned.
pub fn list_matching_row_ids(table: &MessageTable) -> Vec<RowId> {
    (0..table.len()).filter_map(|index| table.get_row_id(index)).collect()
}

/// Groups a fixed list of rows in slices, so that a table of any size never delays a frame.
pub struct GroupScan {
    grouping: Grouping,
    unscanned_row_ids: std::vec::IntoIter<RowId>,
    value_groups: Vec<Group>,
    /// Keyed by a 64-bit hash of the value, because a value may be as large as a payload.
    group_indexes: HashMap<u64, usize>,
    missing_group: Group,
}

impl GroupScan {
    pub fn new(grouping: Grouping, row_ids: Vec<RowId>) -> Self {
        Self {
            grouping,
            unscanned_row_ids: row_ids.into_iter(),
            value_groups: Vec::new(),
            group_indexes: HashMap::new(),
            missing_group: Group::new(GroupKey::Missing),
        }
    }

    /// Scans rows until none is left or `is_past_deadline` returns true. Returns whether it finished.
    pub fn scan_rows(
        &mut self,
        table: &MessageTable,
        responses: &DeadLetterResponses,
        mut is_past_deadline: impl FnMut() -> bool,
    ) -> bool {
        let mut unchecked_bytes = 0;
        while let Some(row_id) = self.unscanned_row_ids.next() {
            let Some(row) = table.store.get(row_id) else { continue };
            let value = self.grouping.find_value(row, responses);
            let member = (row.message.message_id.clone(), row.message.get_publish_time());
            self.get_or_insert_group(value.as_deref()).members.push(member);
            unchecked_bytes += row.message.data.len();
            let is_check_due = self.unscanned_row_ids.len().is_multiple_of(ROWS_PER_DEADLINE_CHECK);
            if is_check_due || unchecked_bytes > BYTES_PER_DEADLINE_CHECK {
                unchecked_bytes = 0;
                if is_past_deadline() {
                    break;
                }
            }
        }
        self.unscanned_row_ids.len() == 0
    }

    fn get_or_insert_group(&mut self, value: Option<&str>) -> &mut Group {
        let Some(value) = value else { return &mut self.missing_group };
        let value_hash = self.group_indexes.hasher().hash_one(value);
        let group_index = *self.group_indexes.entry(value_hash).or_insert(self.value_groups.len());
        if group_index == self.value_groups.len() {
            self.value_groups.push(Group::new(GroupKey::from_value(value)));
        }
        &mut self.value_groups[group_index]
    }

    /// Returns the groups, largest first, with [`GroupKey::Other`] last.
    pub fn into_groups(self) -> Vec<Group> {
        let get_sort_key = |group: &Group| Reverse(group.get_row_count());
        let mut groups = self.value_groups;
        groups.sort_by_key(get_sort_key);
        let has_missing_group = self.missing_group.get_row_count() > 0;
        let kept_count = groups.len().min(MAX_GROUPS - usize::from(has_missing_group));
        let key = GroupKey::Other { value_count: groups.len() - kept_count };
        let other_group = Group { key, members: groups.drain(kept_count..).flat_map(|group| group.members).collect() };
        groups.push(self.missing_group);
        groups.sort_by_key(get_sort_key);
        groups.push(other_group);
        groups.retain(|group| group.get_row_count() > 0);
        groups
    }
}

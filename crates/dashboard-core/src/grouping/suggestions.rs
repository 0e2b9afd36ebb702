//! Finds the groupings that give few groups, from a sample of the rows.

use pubscope_model::dead_letter;

use super::{DeadLetterResponses, Grouping};
use crate::messages::{Column, MessageTable, Row};

const MAX_SAMPLED_ROWS: usize = 200;
/// The payload bytes that are read for each JSON field.
const MAX_SAMPLED_BYTES: usize = 100_000;
/// A prime above `MAX_ROWS`. Its multiples visit each index once, and do not alias with periodic values.
const SAMPLE_STRIDE: u64 = 1_000_003;
const MAX_SUGGESTED_GROUP_COUNT: usize = 20;

fn sample_rows(table: &MessageTable) -> Vec<&Row> {
    let get_row = |sample_index: usize| {
        let row_index = sample_index as u64 * SAMPLE_STRIDE % table.len() as u64;
        table.store.get(table.get_row_id(row_index as usize)?)
    };
    (0..table.len().min(MAX_SAMPLED_ROWS)).filter_map(get_row).collect()
}

/// Returns `None` if `rows` have no value, too many values, or a different one each.
fn count_sampled_groups(grouping: &Grouping, rows: &[&Row], responses: &DeadLetterResponses) -> Option<usize> {
    let reads_payload = matches!(grouping, Grouping::Column(Column::Field(..)));
    let mut remaining_bytes = MAX_SAMPLED_BYTES;
    let mut distinct_values = Vec::new();
    let mut has_repeated_value = false;
    for row in rows {
        let payload_bytes = if reads_payload { row.message.data.len() } else { 0 };
        if payload_bytes > remaining_bytes {
            continue;
        }
        remaining_bytes -= payload_bytes;
        let value = grouping.find_value(row, responses);
        if distinct_values.contains(&value) {
            has_repeated_value |= value.is_some();
        } else if distinct_values.len() < MAX_SUGGESTED_GROUP_COUNT {
            distinct_values.push(value);
        } else {
            return None;
        }
    }
    has_repeated_value.then_some(distinct_values.len())
}

/// Returns the groupings to offer, the most useful first: those that split the rows, then those with one value. The
/// push response and the source subscription are always included, and precede the columns of the same rank.
pub fn suggest_groupings(table: &MessageTable, responses: &DeadLetterResponses) -> Vec<Grouping> {
    let rows = sample_rows(table);
    let mut columns = table.suggest_columns();
    columns.retain(|column| !matches!(column, Column::Attribute(key) if key.starts_with(dead_letter::PREFIX)));
    let mut candidates = vec![Grouping::PushResponse, Grouping::SourceSubscription];
    candidates.extend(columns.into_iter().map(Grouping::Column));
    let rank_grouping = |grouping: Grouping| {
        let is_column = matches!(grouping, Grouping::Column(_));
        let rank = match count_sampled_groups(&grouping, &rows, responses) {
            None if is_column => return None,
            None => MAX_SUGGESTED_GROUP_COUNT + 2,
            Some(1) => MAX_SUGGESTED_GROUP_COUNT + 1,
            Some(group_count) if is_column => group_count,
            Some(_) => 0,
        };
        Some((rank, grouping))
    };
    let mut ranked_groupings: Vec<(usize, Grouping)> = candidates.into_iter().filter_map(rank_grouping).collect();
    ranked_groupings.sort_by_key(|(rank, _)| *rank);
    ranked_groupings.into_iter().map(|(_, grouping)| grouping).collect()
}

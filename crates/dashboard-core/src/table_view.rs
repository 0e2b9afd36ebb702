//! What the message table's controls offer: keyboard movement, suggested columns and the row count.

use pubscope_formats::format::{format_count, format_integer};
use pubscope_formats::json::list_field_paths;

use crate::messages::{Column, MessageTable};

const PAGE_ROWS: usize = 10;
const MAX_SAMPLED_ROWS: usize = 50;
const MAX_SAMPLED_BYTES: usize = 50_000;
const MAX_SUGGESTED_COLUMNS: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RowMovement {
    Next,
    Previous,
    NextPage,
    PreviousPage,
    First,
    Last,
}

impl MessageTable {
    /// Returns the index of the focused row among those that match the search.
    pub fn get_focused_index(&self) -> Option<usize> {
        self.find_row_index(self.focused_row?)
    }

    /// Returns the index of the row that `movement` leads to. With no focused row, a step leads to the first.
    pub fn get_movement_target(&self, movement: RowMovement) -> usize {
        let last_index = self.len().saturating_sub(1);
        match (movement, self.get_focused_index()) {
            (RowMovement::Last, _) => last_index,
            (RowMovement::First, _) | (_, None) => 0,
            (RowMovement::Next, Some(index)) => last_index.min(index + 1),
            (RowMovement::NextPage, Some(index)) => last_index.min(index + PAGE_ROWS),
            (RowMovement::Previous, Some(index)) => index.saturating_sub(1),
            (RowMovement::PreviousPage, Some(index)) => index.saturating_sub(PAGE_ROWS),
        }
    }

    /// Returns a column for each attribute and JSON field of the focused row and of the first rows.
    pub fn suggest_columns(&self) -> Vec<Column> {
        let mut columns = vec![Column::OrderingKey];
        let focused_row = self.focused_row.and_then(|row_id| self.store.get(row_id));
        for row in focused_row.into_iter().chain(self.iter_matching().take(MAX_SAMPLED_ROWS)) {
            let message = &row.message;
            let attribute_columns = message.attributes.iter().map(|(key, _)| Column::Attribute(key.into()));
            let paths = list_field_paths(&message.data[..message.data.len().min(MAX_SAMPLED_BYTES)]);
            for column in attribute_columns.chain(paths.iter().filter_map(|path| Column::parse(path).ok())) {
                if columns.len() < MAX_SUGGESTED_COLUMNS && !columns.contains(&column) {
                    columns.push(column);
                }
            }
        }
        columns
    }

    /// Returns text such as `2 selected · 15 of 1,000`. `history_match_count` is for a table that shows History.
    pub fn format_row_count(&self, history_match_count: Option<u64>) -> String {
        let row_count = self.len() as u64;
        let rows = match history_match_count {
            Some(match_count) if match_count > row_count => {
                format!("newest {} of {}", format_integer(row_count), format_integer(match_count))
            }
            Some(_) => format_count(row_count, "row"),
            None if self.is_searching() => {
                let ellipsis = if self.is_scanned() { "" } else { "…" };
                format!("{}{ellipsis} of {}", format_integer(row_count), format_integer(self.store.len() as u64))
            }
            None => format_count(self.store.len(), "row"),
        };
        match self.get_selected_count() {
            0 => rows,
            selected_count => format!("{} selected · {rows}", format_integer(selected_count as u64)),
        }
    }
}

#[cfg(test)]
mod tests {
    use pubscope_model::Message;

    use super::*;

    fn create_table(row_count: usize) -> MessageTable {
        let mut table = MessageTable::default();
        for index in 0..row_count {
            let message = Message::new(r#"{"order":{"id":1}}"#).with_attribute("region", "eu");
            table.store.upsert_row_evicting_oldest(Message { message_id: index.to_string(), ..message }.into());
        }
        table.scan_rows(|| false);
        table
    }

    #[test]
    fn movement_stays_inside_the_table() {
        use RowMovement::*;
        let mut table = create_table(12);
        assert_eq!(table.get_movement_target(NextPage), 0);
        table.focus_row(table.get_row_id(3).unwrap());
        let targets =
            [Next, Previous, NextPage, PreviousPage, First, Last].map(|movement| table.get_movement_target(movement));
        assert_eq!(targets, [4, 2, 11, 0, 0, 11]);
    }

    #[test]
    fn each_attribute_and_field_is_suggested_once() {
        let columns = create_table(3).suggest_columns();
        for expected in [Column::Attribute("region".into()), Column::parse("$.order.id").unwrap()] {
            assert_eq!(columns.iter().filter(|column| **column == expected).count(), 1);
        }
    }
}

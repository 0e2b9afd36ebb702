//! The rows that match the search, in order, and which of them are selected.
//!
//! A new search and newly arrived rows both leave unscanned rows. [`MessageTable::scan`] processes them in slices, so
//! that a store of any size never delays a frame.

use std::cmp::Ordering;

use super::Search;
use super::column::{Column, SortKey};
use super::store::{MessageStore, Row, RowId};

// A scan checks its deadline after this many rows or bytes.
const ROWS_PER_DEADLINE_CHECK: usize = 256;
const BYTES_PER_DEADLINE_CHECK: usize = 1_000_000;
/// The rows that a scan adds are sorted after its last deadline check, so their number is limited too.
const MAX_SORTED_ROWS_PER_SCAN: usize = 8_000;

#[derive(Default)]
pub struct MessageTable {
    pub store: MessageStore,
    search: Search,
    /// The sort column, and whether the order is descending.
    sort_order: Option<(Column, bool)>,
    /// The matching rows, in display order, each with its sort key if the table is sorted.
    matching_rows: Vec<(RowId, Option<Box<SortKey>>)>,
    /// Rows with a lower id have been tested against the search.
    next_unscanned_id: RowId,
    selected_count: usize,
    /// The row that the details panel shows.
    pub focused_row: Option<RowId>,
    /// Where a range selection starts.
    anchor: Option<RowId>,
    /// Unless it is sorted, it shows the latest arrival first.
    is_newest_first: bool,
}

impl MessageTable {
    pub fn len(&self) -> usize {
        self.matching_rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.matching_rows.is_empty()
    }

    pub fn is_searching(&self) -> bool {
        !self.search.is_empty()
    }

    pub fn is_scanned(&self) -> bool {
        self.next_unscanned_id >= self.store.get_row_id_range().end
    }

    pub fn get_sort_order(&self) -> Option<&(Column, bool)> {
        self.sort_order.as_ref()
    }

    pub fn get_row_id(&self, index: usize) -> Option<RowId> {
        Some(self.matching_rows.get(index)?.0)
    }

    pub fn find_row_index(&self, row_id: RowId) -> Option<usize> {
        self.matching_rows.iter().position(|(matching_id, _)| *matching_id == row_id)
    }

    pub fn iter_matching(&self) -> impl Iterator<Item = &Row> {
        self.matching_rows.iter().filter_map(|(row_id, _)| self.store.get(*row_id))
    }

    /// Ignores the sort, because messages must be republished in the order of arrival.
    pub fn iter_matching_by_arrival(&self) -> impl Iterator<Item = &Row> {
        self.store.rows().filter(|row| self.search.matches(&row.message))
    }

    /// Clears the selection too, so that an action never applies to a hidden row.
    pub fn set_search(&mut self, search: Search) {
        self.select_all(false);
        self.search = search;
        self.rescan();
    }

    /// Ascending, then descending, then in order of arrival.
    pub fn cycle_sort(&mut self, column: &Column) {
        self.sort_order = match self.sort_order.take() {
            Some((sort_column, is_descending)) if sort_column == *column => {
                (!is_descending).then_some((sort_column, true))
            }
            _ => Some((column.clone(), false)),
        };
        self.rescan();
    }

    /// Removes every row, and keeps the search.
    pub fn reset_rows(&mut self, is_newest_first: bool) {
        self.remove_where(|_| true);
        self.is_newest_first = is_newest_first;
    }

    fn rescan(&mut self) {
        self.matching_rows.clear();
        self.next_unscanned_id = 0;
    }

    /// Scans rows until none is left or `is_past_deadline` returns true. Returns whether it finished.
    pub fn scan_rows(&mut self, mut is_past_deadline: impl FnMut() -> bool) -> bool {
        let row_ids = self.store.get_row_id_range();
        let previous_count = self.matching_rows.len();
        self.next_unscanned_id = self.next_unscanned_id.max(row_ids.start);
        let mut unchecked_bytes = 0;
        while self.next_unscanned_id < row_ids.end {
            let row_id = self.next_unscanned_id;
            self.next_unscanned_id += 1;
            let Some(row) = self.store.get(row_id) else { continue };
            if self.search.matches(&row.message) {
                let sort_key = self.sort_order.as_ref().map(|(column, _)| Box::new(column.get_sort_key(row)));
                self.matching_rows.push((row_id, sort_key));
            }
            unchecked_bytes += row.message.data.len();
            if row_id.is_multiple_of(ROWS_PER_DEADLINE_CHECK) || unchecked_bytes > BYTES_PER_DEADLINE_CHECK {
                unchecked_bytes = 0;
                let added_count = self.matching_rows.len() - previous_count;
                if is_past_deadline() || (self.sort_order.is_some() && added_count >= MAX_SORTED_ROWS_PER_SCAN) {
                    break;
                }
            }
        }
        if self.is_newest_first && self.sort_order.is_none() {
            self.matching_rows[previous_count..].reverse();
            let added_count = self.matching_rows.len() - previous_count;
            self.matching_rows.rotate_right(added_count);
        }
        if let Some((_, is_descending)) = &self.sort_order
            && self.matching_rows.len() > previous_count
        {
            self.matching_rows.sort_by(|(_, left), (_, right)| match (left, right) {
                (Some(left), Some(right)) => left.compare(right, *is_descending),
                _ => Ordering::Equal,
            });
        }
        self.is_scanned()
    }

    /// Must be called after rows are removed from `store`.
    pub fn prune_removed_rows(&mut self) {
        self.matching_rows.retain(|(row_id, _)| self.store.get(*row_id).is_some());
        if self.selected_count > 0 {
            self.selected_count = self.store.rows().filter(|row| row.is_selected).count();
        }
        self.focused_row.take_if(|row_id| self.store.get(*row_id).is_none());
    }

    pub fn remove_where(&mut self, mut predicate: impl FnMut(&Row) -> bool) {
        for row_id in self.store.get_row_id_range() {
            if self.store.get(row_id).is_some_and(&mut predicate) {
                self.store.remove(row_id);
            }
        }
        self.prune_removed_rows();
    }

    pub fn get_selected_count(&self) -> usize {
        self.selected_count
    }

    /// Returns the rows that an action applies to, in order of arrival.
    pub fn iter_selected(&self) -> impl Iterator<Item = &Row> {
        self.store.rows().filter(|row| row.is_selected).take(self.selected_count)
    }

    pub(crate) fn set_selected(&mut self, row_id: RowId, is_selected: bool) {
        if let Some(row) = self.store.get_mut(row_id).filter(|row| row.is_selected != is_selected) {
            row.is_selected = is_selected;
            self.selected_count = if is_selected { self.selected_count + 1 } else { self.selected_count - 1 };
        }
    }

    fn set_range_selected(&mut self, indexes: impl Iterator<Item = usize>, is_selected: bool) {
        for index in indexes {
            let (row_id, _) = self.matching_rows[index];
            self.set_selected(row_id, is_selected);
        }
    }

    pub fn toggle_row(&mut self, row_id: RowId) {
        self.set_selected(row_id, self.store.get(row_id).is_some_and(|row| !row.is_selected));
        self.focus_row(row_id);
    }

    pub fn focus_row(&mut self, row_id: RowId) {
        self.focused_row = Some(row_id);
        self.anchor = Some(row_id);
    }

    /// Selects from the last row that was clicked or toggled to `row_id`.
    pub fn extend_selection_to(&mut self, row_id: RowId) {
        let Some(end_index) = self.find_row_index(row_id) else { return };
        let anchor_index = self.anchor.and_then(|anchor| self.find_row_index(anchor)).unwrap_or(end_index);
        let previous_end_index =
            self.focused_row.and_then(|focused| self.find_row_index(focused)).unwrap_or(anchor_index);
        let get_range_to = |index: usize| anchor_index.min(index)..=anchor_index.max(index);
        self.set_range_selected(get_range_to(previous_end_index), false);
        self.set_range_selected(get_range_to(end_index), true);
        self.focused_row = Some(row_id);
        self.anchor = self.get_row_id(anchor_index);
    }

    /// Selects every row that matches the search, scanned yet or not, or clears the selection.
    pub fn select_all(&mut self, is_selected: bool) {
        if is_selected {
            while !self.scan_rows(|| false) {}
            self.set_range_selected(0..self.matching_rows.len(), true);
        } else if self.selected_count > 0 {
            self.selected_count = 0;
            for row in self.store.rows_mut() {
                row.is_selected = false;
            }
        }
    }
}

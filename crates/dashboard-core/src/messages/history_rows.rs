//! Filling the table from pages of History.

use std::collections::HashSet;
use std::rc::Rc;

use pubscope_inspection::RecordedMessage;
use pubscope_model::{Message, Timestamp};

use super::store::RowId;
use super::table::MessageTable;

impl MessageTable {
    /// Returns the `known_messages` of a query.
    pub fn list_known_messages(&self) -> Vec<(String, Timestamp)> {
        self.store.rows().map(|row| (row.message.message_id.clone(), row.message.get_publish_time())).collect()
    }

    pub fn get_newest_publish_time(&self) -> Option<Timestamp> {
        self.store.rows().map(|row| row.message.get_publish_time()).max()
    }

    fn find_same_message(&self, message: &Message) -> Option<RowId> {
        let row_id = self.store.find_row_id(&message.message_id)?;
        (self.store.get(row_id)?.message.publish_time == message.publish_time).then_some(row_id)
    }

    /// Makes the rows equal to `messages`, which are newest first. A row that stays keeps its selection and focus, and
    /// the rows stay in publish order, in which a redrive sends them. Returns false if a payload was omitted whose row
    /// has been removed since the query; that message is left out.
    pub fn apply_history_page(&mut self, messages: Vec<RecordedMessage>) -> bool {
        let kept_row_ids: HashSet<RowId> =
            messages.iter().filter_map(|recorded| self.find_same_message(&recorded.message)).collect();
        for row_id in self.store.get_row_id_range().filter(|row_id| !kept_row_ids.contains(row_id)) {
            self.store.remove(row_id);
        }
        let mut is_complete = true;
        // A row can only be appended, so once one is, every newer row moves after it.
        let mut has_appended = false;
        for RecordedMessage { message, is_payload_omitted, record } in messages.into_iter().rev() {
            let row_id = match self.find_same_message(&message) {
                Some(row_id) if has_appended => self.move_row_to_end(row_id),
                Some(row_id) => Some(row_id),
                None if is_payload_omitted => None,
                None => {
                    has_appended = true;
                    let message_id = message.message_id.clone();
                    self.store.upsert_row(message.into());
                    self.store.find_row_id(&message_id)
                }
            };
            match row_id.and_then(|row_id| self.store.get_mut(row_id)) {
                Some(row) => row.record = Some(Rc::new(record)),
                None => is_complete = false,
            }
        }
        self.prune_removed_rows();
        is_complete
    }

    /// Returns the row's new id.
    fn move_row_to_end(&mut self, row_id: RowId) -> Option<RowId> {
        let old_row = self.store.remove(row_id)?;
        let message_id = old_row.message.message_id.clone();
        self.store.upsert_row(old_row.message.into()).is_selected = old_row.is_selected;
        let new_row_id = self.store.find_row_id(&message_id)?;
        if self.focused_row == Some(row_id) {
            self.focus_row(new_row_id);
        }
        Some(new_row_id)
    }
}

#[cfg(test)]
mod tests {
    use pubscope_inspection::{MessageOrigin, MessageRecord};

    use super::*;

    /// Builds the page that a server would return for the messages `numbers`, which are in ascending order.
    fn create_page(numbers: &[i64], known_messages: &[(String, Timestamp)]) -> Vec<RecordedMessage> {
        let create_message = |number: &i64| {
            let publish_time = Timestamp::from_millis(*number);
            let is_payload_omitted = known_messages.contains(&(number.to_string(), publish_time));
            let data = if is_payload_omitted { String::new() } else { format!("body {number}") };
            let message =
                Message { message_id: number.to_string(), publish_time: Some(publish_time), ..Message::new(data) };
            let origin = MessageOrigin::Published { service: "order.py".into() };
            let record =
                MessageRecord { topic: "t".into(), origin, subscriptions: Vec::new(), late_subscriptions: Vec::new() };
            RecordedMessage { message, is_payload_omitted, record }
        };
        numbers.iter().rev().map(create_message).collect()
    }

    #[test]
    fn after_any_pages_the_rows_are_the_last_page_with_payloads_selection_and_focus() {
        for seed in 0..100 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut table = MessageTable::default();
            table.reset_rows(true);
            let mut selected_number = None;
            for _ in 0..10 {
                let numbers: Vec<i64> = (1..12).filter(|_| rng.u8(..4) > 0).collect();
                assert!(table.apply_history_page(create_page(&numbers, &table.list_known_messages())));
                table.scan_rows(|| false);
                let expected_bodies: Vec<String> =
                    numbers.iter().rev().map(|number| format!("body {number}")).collect();
                let bodies: Vec<_> = table.iter_matching().map(|row| row.message.data.clone()).collect();
                assert_eq!(bodies, expected_bodies, "seed {seed}");
                assert!(table.store.rows().is_sorted_by_key(|row| row.message.publish_time));

                selected_number = selected_number.filter(|number| numbers.contains(number));
                let expected_id = selected_number.map(|number: i64| number.to_string());
                assert_eq!(table.iter_selected().next().map(|row| row.message.message_id.clone()), expected_id);
                let focused_row = table.focused_row.and_then(|row_id| table.store.get(row_id));
                assert_eq!(focused_row.map(|row| row.message.message_id.clone()), expected_id);
                if selected_number.is_none() {
                    selected_number = rng.choice(&numbers).copied();
                    table.toggle_row(table.store.find_row_id(&selected_number.unwrap().to_string()).unwrap());
                }
            }
        }
    }

    #[test]
    fn a_row_that_was_removed_during_the_query_is_never_shown_without_its_payload() {
        let mut table = MessageTable::default();
        table.apply_history_page(create_page(&[1], &[]));
        let page = create_page(&[1], &table.list_known_messages());
        table.remove_where(|_| true);
        assert!(!table.apply_history_page(page));
        assert!(table.store.is_empty());
    }
}

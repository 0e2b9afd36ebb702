//! The push responses that caused dead letters. They are in the record of the source message, not of the dead letter.

use std::cell::RefCell;
use std::collections::HashMap;

use pubscope_inspection::{DeadLetterResponsesRequest, InspectionService, MessageOrigin, PushResponse};
use pubscope_model::dead_letter;

use crate::messages::{MessageTable, Row, RowId};

/// Keeps a response small enough to parse within a frame.
const MAX_ROWS_PER_REQUEST: usize = 10_000;

pub(super) fn is_dead_letter(row: &Row) -> bool {
    match &row.record {
        Some(record) => matches!(record.origin, MessageOrigin::DeadLetter { .. }),
        None => row.message.attributes.get(dead_letter::SUBSCRIPTION).is_some(),
    }
}

fn list_dead_letter_ids(table: &MessageTable, row_ids: &[RowId]) -> Vec<String> {
    let rows = row_ids.iter().filter_map(|row_id| table.store.get(*row_id));
    rows.filter(|row| is_dead_letter(row)).map(|row| row.message.message_id.clone()).collect()
}

/// By the dead letter's message id.
#[derive(Default)]
pub struct DeadLetterResponses(HashMap<String, PushResponse>);

impl DeadLetterResponses {
    /// Sends no request if none of `row_ids` is a dead letter.
    pub async fn fetch_for_rows<S: InspectionService>(
        service: &S,
        project: &str,
        table: &RefCell<MessageTable>,
        row_ids: &[RowId],
    ) -> Result<Self, S::Error> {
        let mut responses_by_id = HashMap::new();
        for chunk in row_ids.chunks(MAX_ROWS_PER_REQUEST) {
            let message_ids = list_dead_letter_ids(&table.borrow(), chunk);
            if message_ids.is_empty() {
                continue;
            }
            let request = DeadLetterResponsesRequest { project: project.into(), message_ids: message_ids.clone() };
            let responses = service.list_dead_letter_responses(request).await?;
            let entries = message_ids.into_iter().zip(responses);
            responses_by_id.extend(entries.filter_map(|(message_id, response)| Some((message_id, response?))));
        }
        Ok(Self(responses_by_id))
    }

    pub(super) fn get_response(&self, message_id: &str) -> Option<&PushResponse> {
        self.0.get(message_id)
    }
}

//! One message's record in History, kept up to date.

use leptos::prelude::*;
use pubscope_client::Code;
use pubscope_inspection::{InspectionService, RecordedMessage, TraceLink, TraceRequest};
use pubscope_model::{SignedDuration, Timestamp};

use super::polling::start_polling;
use super::project::ProjectContext;
use crate::widgets::set_if_changed;

const POLL_INTERVAL: SignedDuration = SignedDuration::from_millis(200);
const ERROR_DELAY: SignedDuration = SignedDuration::from_seconds(2);

/// Returns the records of the message `message_id` and of those that it was dead-lettered or redriven from or to. The
/// list is empty while History does not hold the message. Without `publish_time`, that of the first record found is used.
pub fn poll_lineage(
    project: ProjectContext,
    message_id: String,
    publish_time: Option<Timestamp>,
) -> RwSignal<Vec<RecordedMessage>> {
    let lineage = RwSignal::new(Vec::new());
    let link = Some(TraceLink::LineageOnly);
    let request = StoredValue::new(TraceRequest { project: project.get_id(), message_id, publish_time, link });
    start_polling(move || async move {
        match project.get_session().get_trace(request.get_value()).await {
            Ok(trace) => {
                request.update_value(|request| {
                    request.publish_time = request.publish_time.or(trace.find_publish_time(&request.message_id));
                });
                set_if_changed(lineage, trace.messages);
                POLL_INTERVAL
            }
            Err(error) => {
                if error.code() == Code::NotFound {
                    set_if_changed(lineage, Vec::new());
                }
                ERROR_DELAY
            }
        }
    });
    lineage
}

//! A message's deliveries.

use leptos::prelude::*;
use pubscope_formats::format::{format_duration, format_seconds};
use pubscope_inspection::{DeliveriesRequest, DeliveryAttempt, DeliveryOutcome, InspectionService};
use pubscope_model::{SignedDuration, Timestamp};

use crate::browser::time::{TimeFormat, format_local_time};
use crate::state::{start_polling, use_project};
use crate::widgets::set_if_changed;

const POLL_INTERVAL: SignedDuration = SignedDuration::from_seconds(1);

/// Returns a class and a text.
fn describe_outcome(attempt: &DeliveryAttempt, now: Timestamp) -> (&'static str, String) {
    let duration = format_duration(attempt.end_time - attempt.start_time);
    match attempt.outcome {
        DeliveryOutcome::Leased => {
            let remaining_seconds = (attempt.end_time - now).as_seconds().max(0).unsigned_abs();
            ("", format!("leased, {} left", format_seconds(remaining_seconds)))
        }
        DeliveryOutcome::Acked => ("good", format!("acked after {duration}")),
        DeliveryOutcome::Nacked => ("warning", format!("nacked after {duration}")),
        DeliveryOutcome::Expired => ("alarm", "deadline expired".into()),
        DeliveryOutcome::PushFailed(Some(status)) => ("alarm", format!("push got HTTP {status}")),
        DeliveryOutcome::PushFailed(None) => ("alarm", "push got no response".into()),
        DeliveryOutcome::Revoked => ("muted", "redelivering: an earlier message with this ordering key failed".into()),
        DeliveryOutcome::DeadLettered => ("alarm", "dead-lettered".into()),
    }
}

#[component]
fn DeliveryLine(attempt: DeliveryAttempt, now: Timestamp) -> impl IntoView {
    let (outcome_class, outcome) = describe_outcome(&attempt, now);
    view! {
        <div class="delivery">
            <span>{attempt.number.to_string()}</span>
            <span>{format_local_time(attempt.start_time, TimeFormat::Time)}</span>
            <span class=outcome_class>{outcome}</span>
            <span class="muted">{attempt.consumer.to_string()}</span>
        </div>
    }
}

#[component]
pub fn DeliveryList(subscription: String, message_id: String) -> impl IntoView {
    let project = use_project();
    let attempts = RwSignal::new(Vec::new());
    let request = DeliveriesRequest { subscription, message_id };
    start_polling(move || {
        let request = request.clone();
        async move {
            if let Ok(current_attempts) = project.get_session().list_deliveries(request).await {
                set_if_changed(attempts, current_attempts);
            }
            POLL_INTERVAL
        }
    });
    let render_line = move |attempt| view! { <DeliveryLine attempt now=project.clock.get() /> };
    view! {
        <Show when=move || !attempts.read().is_empty()>
            <h2>"Deliveries"</h2>
            {move || attempts.get().into_iter().map(render_line).collect_view()}
        </Show>
    }
}

//! What History recorded of the open message, in the details panel.

use leptos::prelude::*;
use pubscope_dashboard_core::history::wording::{Label, describe_redelivery, describe_state, get_active_lease};
use pubscope_dashboard_core::trace::wording::{
    DISCARDED_TEXT, LATE_SUBSCRIPTION_TEXT, describe_attempt, get_publisher_name,
};
use pubscope_inspection::{
    InspectionService, MessageOrigin, MessageState, RecordedAttempt, RecordedMessage, RedeliverRequest,
    SubscriptionRecord, format_consumer,
};
use pubscope_model::{Timestamp, get_resource_id};

use crate::browser::time::{TimeFormat, format_local_time};
use crate::components::outcome::get_tone_class;
use crate::components::resource_link::ResourceLink;
use crate::state::{ActionOptions, ActionResult, ActionRunner, poll_lineage, use_project};
use crate::widgets::{Button, Variant};

#[component]
fn AttemptLine(attempt: RecordedAttempt) -> impl IntoView {
    let clock = use_project().clock;
    let delivery = attempt.delivery.clone();
    let consumer = format_consumer(&delivery.consumer, &attempt.client_name);
    let render_outcome = move || {
        let (text, tone) = describe_attempt(&attempt, clock.get());
        view! { <span class=get_tone_class(tone)>{text}</span> }
    };
    view! {
        <div class="delivery">
            <span>{delivery.number.to_string()}</span>
            <span>{format_local_time(delivery.start_time, TimeFormat::Time)}</span>
            {render_outcome}
            <span class="muted">{consumer}</span>
        </div>
    }
}

/// The deliveries, and the endpoint's response to the latest push.
#[component]
fn AttemptList(record: SubscriptionRecord) -> impl IntoView {
    let omitted_count = (record.delivery_count as usize).saturating_sub(record.attempts.len());
    let push_response = record.attempts.iter().rev().find_map(|attempt| {
        let response = attempt.push_response.as_ref().filter(|response| !response.excerpt.is_empty())?;
        Some(view! {
            <small>{format!("Response to attempt {}", attempt.delivery.number)}</small>
            <pre class="response">{response.excerpt.to_string()}</pre>
        })
    });
    view! {
        {record.attempts.into_iter().map(|attempt| view! { <AttemptLine attempt /> }).collect_view()}
        {(omitted_count > 0).then(|| view! {
            <small>{format!("{omitted_count} more attempts were not kept.")}</small>
        })}
        {push_response}
    }
}

#[component]
fn RedeliverButton(request: RedeliverRequest, is_unacked: bool, runner: ActionRunner) -> impl IntoView {
    let project = use_project();
    let (label, tooltip) = if is_unacked {
        ("Retry now", "Ends the message's retry backoff")
    } else {
        ("Redeliver", "Delivers the message again, with the same id, to this subscription only")
    };
    let aria_label = format!("{label} on {}", get_resource_id(&request.subscription));
    let on_click = move |()| {
        let session = project.get_session();
        let request = request.clone();
        runner.start(ActionOptions::new("Redelivering", Some(1)), |_| async move {
            match session.redeliver_message(request.clone()).await {
                Ok(outcome) => {
                    ActionResult::complete(describe_redelivery(outcome, &request.message_id, &request.subscription))
                }
                Err(error) => ActionResult::failed(session.format_error(&error)),
            }
        });
    };
    view! {
        <Button label tooltip aria_label variant=Variant::Quiet denial_reason=project.require_write_access() on_click />
    }
}

#[component]
fn SubscriptionOutcome(
    record: SubscriptionRecord,
    message_id: String,
    publish_time: Timestamp,
    runner: ActionRunner,
) -> impl IntoView {
    let clock = use_project().clock;
    let subscription = record.subscription.to_string();
    let is_unacked = record.state == MessageState::Unacked;
    let can_redeliver = match record.state {
        MessageState::Filtered { .. } | MessageState::SubscriptionRemoved { .. } => false,
        MessageState::Unacked => record.delivery_count > 0 && get_active_lease(&record).is_none(),
        _ => true,
    };
    let request = RedeliverRequest { subscription: subscription.clone(), message_id, publish_time };
    let attempts = view! { <AttemptList record=record.clone() /> };
    let render_state = move || {
        let Label { tone, text } = describe_state(&record, publish_time, clock.get());
        view! { <span class=get_tone_class(tone)>{text}</span> }
    };
    view! {
        <div class="subscription-outcome">
            <div>
                <ResourceLink name=subscription />
                {render_state}
                {can_redeliver.then(|| view! { <RedeliverButton request is_unacked runner /> })}
            </div>
            {attempts}
        </div>
    }
}

#[component]
fn MessageOutcomes(recorded: RecordedMessage, runner: ActionRunner) -> impl IntoView {
    let RecordedMessage { message, record, .. } = recorded;
    let publish_time = message.get_publish_time();
    let is_discarded = record.subscriptions.is_empty();
    let render_outcome =
        |record| view! { <SubscriptionOutcome record message_id=message.message_id.clone() publish_time runner /> };
    let render_late_subscription = |name: std::sync::Arc<str>| {
        view! {
            <div class="subscription-outcome">
                <div><ResourceLink name=name.to_string() /><span class="muted">{LATE_SUBSCRIPTION_TEXT}</span></div>
            </div>
        }
    };
    view! {
        <h2>"Deliveries"</h2>
        <p class="muted">
            "Published to "<ResourceLink name=record.topic.to_string() />" by "{get_publisher_name(&record.origin).to_owned()}
        </p>
        {is_discarded.then(|| view! { <p class="warning">{DISCARDED_TEXT}</p> })}
        {record.subscriptions.into_iter().map(render_outcome).collect_view()}
        {record.late_subscriptions.into_iter().map(render_late_subscription).collect_view()}
    }
}

/// Its children are shown instead if History does not hold the message.
#[component]
pub fn MessageHistory(
    message_id: String,
    publish_time: Timestamp,
    runner: ActionRunner,
    children: ChildrenFn,
) -> impl IntoView {
    let lineage = poll_lineage(use_project(), message_id.clone(), Some(publish_time));
    let recorded =
        Memo::new(move |_| lineage.read().iter().find(|recorded| recorded.message.message_id == message_id).cloned());
    let dead_letter_source = Memo::new(move |_| {
        let MessageOrigin::DeadLetter { subscription, source_message_id } = recorded.get()?.record.origin else {
            return None;
        };
        let source = lineage.get().into_iter().find(|other| other.message.message_id == source_message_id)?;
        source.record.subscriptions.into_iter().find(|record| record.subscription == subscription)
    });
    let render_source = |record: SubscriptionRecord| {
        view! {
            <h2>{format!("Attempts on {}", get_resource_id(&record.subscription))}</h2>
            <div class="subscription-outcome"><AttemptList record /></div>
        }
    };
    view! {
        {move || dead_letter_source.get().map(render_source)}
        {move || recorded.get().map(|recorded| view! { <MessageOutcomes recorded runner /> })}
        <Show when=move || recorded.read().is_none()>{children()}</Show>
    }
}

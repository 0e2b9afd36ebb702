//! The subscription's message table, with its toolbar: Browse, Pull, Ack, Nack and Redrive.

use leptos::prelude::*;
use pubscope_dashboard_core::actions::{Scope, Target};
use pubscope_formats::format::format_count;
use pubscope_model::DeliveryType;

use super::context::{SubscriptionContext, use_subscription};
use super::pull_cost::{PullConsent, PullCostNotice};
use super::redrive::open_redrive_dialog;
use crate::components::messages::{MessageWorkbench, RecentMessagesButton};
use crate::components::{ActivityStatus, ConfirmForm, SubmitAction};
use crate::state::{ActionOptions, ActionResult};
use crate::widgets::{Button, InputKind, Paragraph, TextInput, Variant};

/// Acking more browsed rows than this is confirmed first.
const MAX_UNCONFIRMED_ACKS: usize = 10;

fn start_ack(page: SubscriptionContext, targets: Vec<Target>) {
    let config = page.config.get_untracked();
    page.start_action(ActionOptions::new("Acking", Some(targets.len())), async move |controller, job| {
        ActionResult::from_report(&controller.ack_messages(&config, Scope::Rows(targets), None, &job).await)
    });
}

fn start_nack(page: SubscriptionContext) {
    let config = page.config.get_untracked();
    page.start_action(ActionOptions::new("Nacking", Some(1)), async move |controller, _| {
        ActionResult::from_report(&controller.nack(&config).await)
    });
}

#[component]
fn AckDialog(targets: Vec<Target>, needs_pull: bool) -> impl IntoView {
    let page = use_subscription();
    let consent = PullConsent::new(page, Signal::stored(needs_pull));
    let text = format!("Acks {}. No consumer will get them.", format_count(targets.len(), "message"));
    let action = SubmitAction::from_callback(move || start_ack(page, targets.clone()));
    view! {
        <ConfirmForm label="Ack" progress_label="Starting" is_ready=move || consent.can_proceed() action>
            <p>{text}</p>
            <PullCostNotice consent />
        </ConfirmForm>
    }
}

fn request_ack(page: SubscriptionContext) {
    let targets: Vec<Target> = page.messages.read_table(|table| table.iter_selected().map(Target::from).collect());
    let browsed_count = targets.iter().filter(|target| target.ack_id.is_none()).count();
    let needs_pull = browsed_count > 0 && !page.project.capabilities.supports_message_lookup;
    if browsed_count <= MAX_UNCONFIRMED_ACKS && !needs_pull {
        return start_ack(page, targets);
    }
    let title = format!("Ack {}?", format_count(targets.len(), "message"));
    page.modal.open(title, move || view! { <AckDialog targets=targets.clone() needs_pull /> });
}

#[component]
fn ReadControls() -> impl IntoView {
    let page = use_subscription();
    let is_idle = move || page.messages.runner.is_idle();
    let has_leases =
        Memo::new(move |_| page.messages.read_table(|table| table.store.rows().any(|row| row.lease.is_some())));
    // Only a billed Browse creates resources.
    let browse_denial =
        if page.project.capabilities.has_billed_reads { page.consume_denial } else { Signal::stored(None) };
    view! {
        <Button
            label="Browse"
            variant=Variant::Primary
            tooltip="Shows the backlog with no lease taken and no attempt spent"
            in_palette=true
            denial_reason=browse_denial
            is_enabled=is_idle
            on_click=move |()| page.request_browse()
        />
        <Button
            label="Pull"
            tooltip="Leases messages, as a consumer does"
            in_palette=true
            denial_reason=page.consume_denial
            is_enabled=is_idle
            on_click=move |()| page.request_pull(Vec::new())
        />
        <TextInput kind=InputKind::Number aria_label="Messages to pull" value=page.pull_count_text />
        <RecentMessagesButton messages=page.messages is_enabled=move || is_idle() && !has_leases.get() />
    }
}

#[component]
fn ActionControls() -> impl IntoView {
    let page = use_subscription();
    let SubscriptionContext { messages, consume_denial: denial_reason, .. } = page;
    let is_idle = move || messages.runner.is_idle();
    let has_selection = Memo::new(move |_| messages.read_table(|table| table.get_selected_count() > 0));
    let has_leased_selection =
        Memo::new(move |_| messages.read_table(|table| table.iter_selected().any(|row| row.lease.is_some())));
    let can_ack = move || is_idle() && has_selection.get();
    let can_nack = move || is_idle() && has_leased_selection.get();
    view! {
        <Button label="Ack" in_palette=true denial_reason is_enabled=can_ack on_click=move |()| request_ack(page) />
        <Button label="Nack" in_palette=true denial_reason is_enabled=can_nack on_click=move |()| start_nack(page) />
        <Button
            label="Redrive"
            in_palette=true
            denial_reason
            is_enabled=is_idle
            on_click=move |()| open_redrive_dialog(page)
        />
    }
}

#[component]
pub fn SubscriptionWorkbench() -> impl IntoView {
    let page = use_subscription();
    let SubscriptionContext { messages, config, .. } = page;
    let has_unrecorded_backlog = move || {
        let oldest_publish_time = page.get_current_sample().and_then(|sample| sample.stats.oldest_publish_time);
        let times = oldest_publish_time.zip(messages.history.totals.get()).filter(|_| messages.history.is_shown.get());
        times.is_some_and(|(publish_time, totals)| publish_time < totals.coverage.complete_since)
    };
    let format_attempt_note = move || {
        let config = config.read();
        let policy = config.dead_letter_policy.as_ref().filter(|_| config.get_delivery_type() == DeliveryType::Pull)?;
        Some(format!(
            "Pull spends one of a message's {} delivery attempts. Browse spends none.",
            policy.max_delivery_attempts
        ))
    };
    view! {
        <MessageWorkbench
            messages
            read_controls=ReadControls
            action_controls=ActionControls
            empty_text="Browse shows the backlog without consuming it. Pull leases messages, as a consumer does."
        >
            <div class="notes">
                <ActivityStatus activity=messages.runner.activity is_cancellable=true />
                <Show when=has_unrecorded_backlog>
                    <p class="note">"Some unacked messages are older than History. Browse shows them."</p>
                </Show>
                {move || format_attempt_note().map(|text| view! { <Paragraph class="note" text /> })}
            </div>
        </MessageWorkbench>
    }
}

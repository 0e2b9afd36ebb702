use leptos::prelude::*;
use pubscope_dashboard_core::alerts::AlertRule;
use pubscope_dashboard_core::number_inputs::parse_threshold;

use crate::components::confirm_form::{ConfirmForm, SubmitAction};
use crate::state::{ActionResult, AlertContext, use_project};
use crate::widgets::{Field, TextInput};

#[component]
pub fn AlertDialog(subscription: String) -> impl IntoView {
    let alerts: AlertContext = expect_context();
    let rule = alerts.rules.get().into_iter().find(|rule| rule.subscription == subscription).unwrap_or_default();
    let create_input =
        |threshold: Option<u64>| RwSignal::new(threshold.map(|value| value.to_string()).unwrap_or_default());
    let backlog = create_input(rule.max_backlog);
    let oldest_age = create_input(rule.max_oldest_age_seconds);
    let redelivery_rate = create_input(rule.max_redeliveries_per_minute);
    let action = SubmitAction::from_sync(move || {
        let rule = AlertRule {
            subscription: subscription.clone(),
            max_backlog: parse_threshold(&backlog.get())?,
            max_oldest_age_seconds: parse_threshold(&oldest_age.get())?,
            max_redeliveries_per_minute: parse_threshold(&redelivery_rate.get())?,
        };
        let is_removal = rule.is_empty();
        let is_saved = alerts.save_rule(rule);
        Ok(ActionResult::complete(match (is_saved, is_removal) {
            (true, true) => "Removed the alert.",
            (true, false) => "Saved the alert.",
            (false, _) => "The browser's storage is full or off, so the alert lasts until this tab closes.",
        }))
    });
    let is_billed = use_project().capabilities.has_external_metrics;
    view! {
        <ConfirmForm label="Save" progress_label="Saving" action>
            <p>
                "Shown in the page, in the tab's title and as a notification, while pubscope is open in this browser. "
                "Leave all blank to remove the alert."
            </p>
            <Show when=move || is_billed>
                <p class="banner warning">
                    "With an alert set, Cloud Monitoring is read once a minute even while the tab is hidden. "
                    "Reads are billed."
                </p>
            </Show>
            <Field label="Backlog over"><TextInput value=backlog /></Field>
            <Field label="Oldest message over (seconds)"><TextInput value=oldest_age /></Field>
            <Field label="Redeliveries a minute over"><TextInput value=redelivery_rate /></Field>
        </ConfirmForm>
    }
}

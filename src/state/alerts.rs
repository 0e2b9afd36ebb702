//! The user's alert rules, which are evaluated in every project, and in a hidden tab too.

use leptos::prelude::*;
use pubscope_client::runtime::{now, sleep};
use pubscope_dashboard_core::alert_monitor::{AlertState, AlertTransition, evaluate_rules};
use pubscope_dashboard_core::alerts::{Alert, AlertRule};
use pubscope_dashboard_core::session::Session;
use pubscope_model::SignedDuration;

use crate::browser::{self, notifications, storage};
use crate::widgets::{TaskScope, set_if_changed};

const EVALUATION_INTERVAL: SignedDuration = SignedDuration::from_seconds(2);

#[derive(Clone, Copy)]
pub struct AlertContext {
    storage_key: StoredValue<String>,
    pub rules: RwSignal<Vec<AlertRule>>,
    pub state: RwSignal<AlertState>,
}

fn notify_transition(transition: AlertTransition, alert: &Alert) {
    let transition_name = match transition {
        AlertTransition::Raised => "raised",
        AlertTransition::Cleared => "cleared",
    };
    let tag = format!("{} {} {transition_name}", alert.subscription, alert.cause.get_name());
    notifications::show_notification(&alert.text, &tag);
}

impl AlertContext {
    pub fn start(session: Session) -> Self {
        let storage_key = StoredValue::new(format!("alerts:{}", session.server_info.address));
        let context = Self { storage_key, rules: RwSignal::default(), state: RwSignal::default() };
        context.rules.set(context.load_rules());
        browser::add_window_listener("storage", move |_: web_sys::Event| {
            set_if_changed(context.rules, context.load_rules());
        });
        TaskScope::new().spawn(async move {
            loop {
                let alerts = evaluate_rules(&session, &context.rules.get()).await;
                let mut state = context.state.get();
                for (transition, alert) in state.update(alerts, &context.rules.get(), now()) {
                    notify_transition(transition, &alert);
                }
                set_if_changed(context.state, state);
                sleep(EVALUATION_INTERVAL).await;
            }
        });
        context
    }

    fn load_rules(self) -> Vec<AlertRule> {
        storage::load_json(&self.storage_key.get_value())
    }

    /// An empty `rule` removes the subscription's rule. Returns whether the browser stored the change.
    pub fn save_rule(self, rule: AlertRule) -> bool {
        let mut rules = self.load_rules();
        rules.retain(|other| other.subscription != rule.subscription);
        if !rule.is_empty() {
            rules.push(rule);
            notifications::request_permission();
        }
        let is_saved = storage::save_json(&self.storage_key.get_value(), &rules);
        self.rules.set(rules);
        is_saved
    }
}

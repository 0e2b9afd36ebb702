use leptos::prelude::*;
use pubscope_dashboard_core::consequences::format_search_by_pull_cost;

use super::context::{SubscriptionContext, use_subscription};
use crate::widgets::Checkbox;

/// Whether an action has to pull the subscription to find its targets, and whether the user accepts the risk of that.
#[derive(Clone, Copy)]
pub struct PullConsent {
    needs_pull: Signal<bool>,
    /// An earlier action left other messages with one delivery attempt.
    is_near_attempt_limit: bool,
    accepts_risk: RwSignal<bool>,
}

impl PullConsent {
    pub fn new(page: SubscriptionContext, needs_pull: Signal<bool>) -> Self {
        let is_near_attempt_limit = page.project.get_session().near_attempt_limit.borrow().contains(&page.get_name());
        Self { needs_pull, is_near_attempt_limit, accepts_risk: RwSignal::new(false) }
    }

    pub fn can_proceed(self) -> bool {
        !self.needs_pull.get() || !self.is_near_attempt_limit || self.accepts_risk.get()
    }
}

#[component]
pub fn PullCostNotice(consent: PullConsent) -> impl IntoView {
    let page = use_subscription();
    view! {
        <Show when=move || consent.needs_pull.get()>
            <p class="muted">{move || format_search_by_pull_cost(&page.config.read(), page.project.capabilities)}</p>
            <Show when=move || consent.is_near_attempt_limit>
                <p class="banner warning">
                    "An earlier action left other messages here with one delivery attempt. This one may spend it."
                </p>
                <Checkbox label="Go on, even if they are dead-lettered" is_checked=consent.accepts_risk />
            </Show>
        </Show>
    }
}

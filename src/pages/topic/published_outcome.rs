use leptos::prelude::*;
use pubscope_dashboard_core::history::wording::{describe_state, list_outcomes};

use crate::components::{OutcomeList, TraceLink};
use crate::state::{poll_lineage, use_project};

/// What each subscription does with the message `message_id`, as it happens.
#[component]
pub fn PublishedOutcome(message_id: String) -> impl IntoView {
    let project = use_project();
    let lineage = poll_lineage(project, message_id.clone(), None);
    let own_id = message_id.clone();
    let labels = Memo::new(move |_| {
        let recorded = lineage.get().into_iter().find(|recorded| recorded.message.message_id == own_id)?;
        Some(list_outcomes(&recorded.record, recorded.message.get_publish_time(), project.clock.get(), describe_state))
    });
    view! {
        <Show when=move || labels.read().is_some()>
            <div class="published-outcome" role="group" aria-label="Outcome of the published message">
                {move || labels.get().map(|labels| view! { <OutcomeList labels /> })}
                <TraceLink message_id=message_id.clone() />
            </div>
        </Show>
    }
}

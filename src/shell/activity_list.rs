use leptos::prelude::*;

use crate::components::ActivityStatus;
use crate::state::{Activities, Activity};
use crate::widgets::{Button, Variant};

#[component]
fn ActivityCard(activity: Activity) -> impl IntoView {
    let activities: Activities = expect_context();
    let subject = activity.subject.clone();
    let activity = Signal::stored(Some(activity));
    let is_finished = move || activity.get().is_some_and(|activity| !activity.is_running());
    let dismiss_activity = move |()| activities.detached.write().retain(|other| Some(other) != activity.get().as_ref());
    view! {
        <div class="card">
            <span class="subject">{subject}</span>
            <ActivityStatus activity is_cancellable=true>
                <Show when=is_finished>
                    <Button label="Dismiss" variant=Variant::Quiet on_click=dismiss_activity />
                </Show>
            </ActivityStatus>
        </div>
    }
}

/// The actions whose pages are closed: their progress, and then their results until they are dismissed.
#[component]
pub fn ActivityList() -> impl IntoView {
    let detached = expect_context::<Activities>().detached;
    view! {
        <Show when=move || !detached.read().is_empty()>
            <section class="activities" aria-label="Activity">
                {move || detached.get().into_iter().map(|activity| view! { <ActivityCard activity /> }).collect_view()}
            </section>
        </Show>
    }
}

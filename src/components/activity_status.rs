use leptos::prelude::*;
use pubscope_dashboard_core::actions::ActionStatus;

use crate::state::{Activities, Activity};
use crate::widgets::{Button, Variant};

/// The line with an action's progress, and then its result. Its children follow its own buttons.
#[component]
pub fn ActivityStatus(
    #[prop(into)] activity: Signal<Option<Activity>>,
    #[prop(optional)] is_cancellable: bool,
    #[prop(optional)] children: Option<Children>,
) -> impl IntoView {
    let activities: Activities = expect_context();
    let get_status = move || activity.get()?.get_status();
    let can_cancel = move || {
        is_cancellable
            && activity.get().is_some_and(|activity| activity.is_running() && activity.total_count != Some(1))
    };
    let cancel_action = move |()| {
        if let Some(activity) = activity.get_untracked() {
            activity.cancellation.cancel();
        }
    };
    let get_undo = move || activity.get()?.result.get()?.undo;
    let request_undo = move |()| {
        if let Some(undo) = get_undo() {
            activities.request_action(undo);
        }
    };
    view! {
        <div
            class="outcome"
            class:failed=move || get_status() == Some(ActionStatus::Failed)
            class:partial=move || get_status() == Some(ActionStatus::Partial)
        >
            <p role="status">{move || activity.get().map(|activity| activity.format_text()).unwrap_or_default()}</p>
            <Show when=can_cancel>
                <Button label="Cancel" variant=Variant::Quiet on_click=cancel_action />
            </Show>
            <Show when=move || get_undo().is_some()>
                <Button label="Undo" variant=Variant::Quiet on_click=request_undo />
            </Show>
            {children.map(|render_children| render_children())}
        </div>
    }
}

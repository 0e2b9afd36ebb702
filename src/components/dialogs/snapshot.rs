use leptos::prelude::*;
use pubscope_model::Resource;

use crate::components::confirm_form::{ConfirmForm, SubmitAction};
use crate::state::{ActionResult, use_project};
use crate::widgets::{Field, SuggestInput, TextInput};

#[component]
pub fn SnapshotDialog() -> impl IntoView {
    let project = use_project();
    let snapshot_id = RwSignal::new(String::new());
    let subscription = RwSignal::new(String::new());
    let action = SubmitAction::new(move |_| {
        let session = project.get_session();
        let snapshot_id = snapshot_id.get();
        let subscription = subscription.get();
        async move {
            let result = session.client.create_snapshot(snapshot_id.trim(), subscription.trim()).await;
            let snapshot = result.map_err(|error| session.format_error(&error))?;
            Ok(ActionResult::complete(format!("Created the snapshot {}.", snapshot.id())))
        }
    });
    view! {
        <ConfirmForm label="Create" progress_label="Creating" action>
            <p>
                "A snapshot keeps a subscription's unacked messages, and all that its topic gets afterwards, "
                "for up to 7 days. Replay goes back to it."
            </p>
            <Show when=move || project.capabilities.has_billed_reads>
                <p class="banner warning">
                    "Google charges about USD 0.06 for each GiB of backlog at once, and storage afterwards."
                </p>
            </Show>
            <Field label="Snapshot id"><TextInput value=snapshot_id /></Field>
            <Field label="Subscription">
                <SuggestInput value=subscription suggestions=move || project.list_subscription_ids() />
            </Field>
        </ConfirmForm>
    }
}

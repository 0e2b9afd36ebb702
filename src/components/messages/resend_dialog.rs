use leptos::prelude::*;
use pubscope_dashboard_core::actions::{PublishProgress, list_topic_subscriptions, publish_messages};
use pubscope_dashboard_core::draft::Draft;
use pubscope_formats::fields::shorten_name;
use pubscope_model::ResourceKind;

use crate::components::confirm_form::{ConfirmForm, SubmitAction};
use crate::components::editor::MessageEditor;
use crate::state::{ActionResult, ActionRunner, use_project};
use crate::widgets::{Field, SuggestInput};

#[component]
pub fn ResendDialog(topic: String, draft: Draft, report_to: ActionRunner) -> impl IntoView {
    let project = use_project();
    let draft = RwSignal::new(draft);
    let topic = RwSignal::new(shorten_name(&topic, &project.get_id()).to_owned());
    let action = SubmitAction::new(move |job| {
        let session = project.get_session();
        let draft = draft.get();
        let topic = ResourceKind::Topic.format_name(&project.get_id(), topic.get().trim());
        async move {
            let progress = PublishProgress::new(1);
            let mut report = publish_messages(&session, &topic, &progress, &|_| draft.build_message(1), &job).await;
            report.was_discarded = report.published_count > 0
                && list_topic_subscriptions(&session, &topic).await.is_ok_and(|names| names.is_empty());
            Ok(ActionResult::from_report(&report))
        }
    });
    view! {
        <ConfirmForm label="Publish" progress_label="Publishing" report_to action>
            <Field label="Topic" hint="Every subscription of the topic gets it. The original stays where it is.">
                <SuggestInput value=topic suggestions=move || project.list_topic_ids() />
            </Field>
            <MessageEditor draft />
        </ConfirmForm>
    }
}

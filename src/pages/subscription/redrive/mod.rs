//! The dialog that republishes dead letters.

mod edit;
mod plan;

use leptos::prelude::*;
use pubscope_client::Result;
use pubscope_dashboard_core::actions::{Edit, RedrivePlan, Scope};
use pubscope_dashboard_core::number_inputs::parse_rate;
use pubscope_dashboard_core::redrive_scope::RedriveScope;
use pubscope_model::{ResourceKind, SignedDuration};

use self::edit::{EditInputs, Replacement, ReplacementPreview, preview_replacement};
use self::plan::PlanSummary;
use super::context::{SubscriptionContext, use_subscription};
use super::debounce::create_debounced_signal;
use super::pull_cost::{PullConsent, PullCostNotice};
use crate::components::{ConfirmForm, SubmitAction};
use crate::state::ActionResult;
use crate::widgets::{Checkbox, ErrorBanner, Field, InputKind, Keyed, Select, SuggestInput, TextInput};

/// How long typing has to pause before a request is sent.
const TYPING_DELAY: SignedDuration = SignedDuration::from_millis(250);

pub fn open_redrive_dialog(page: SubscriptionContext) {
    page.modal.open("Redrive", RedriveDialog);
}

/// A blank `topic_id` sends each message back to its source's topic.
async fn build_plan(page: SubscriptionContext, scope: RedriveScope, topic_id: String) -> Result<RedrivePlan> {
    let project = page.project;
    let sources =
        page.messages.read_table(|table| scope.find_sources(table, &project.get_catalog(), &page.config.read().topic));
    let topic_id = Some(topic_id.trim()).filter(|topic_id| !topic_id.is_empty());
    let target_topic = topic_id.map(|topic_id| ResourceKind::Topic.format_name(&project.get_id(), topic_id));
    RedrivePlan::new(&project.get_session(), sources, target_topic).await
}

#[component]
fn RedriveDialog() -> impl IntoView {
    let page = use_subscription();
    let SubscriptionContext { project, messages, .. } = page;
    let scope_options = messages.read_table(|table| RedriveScope::list_options(table, page.get_backlog()));
    let (scopes, scope_labels): (Vec<_>, Vec<_>) = scope_options.into_iter().unzip();
    let scope_index = RwSignal::new(0_usize);
    let scope = Memo::new(move |_| scopes[scope_index.get()]);
    let collect_targets =
        move |scope: RedriveScope| untrack(|| messages.read_table(|table| scope.collect_targets(table)));
    let topic_id = RwSignal::new(String::new());
    let rate_text = RwSignal::new(String::new());

    let plan = create_debounced_signal(
        Memo::new(move |_| (scope.get(), topic_id.get())),
        |(_, topic_id)| if topic_id.is_empty() { SignedDuration::ZERO } else { TYPING_DELAY },
        move |(scope, topic_id)| build_plan(page, scope, topic_id),
    );
    let render_plan = move || match plan.get() {
        None => view! { <p class="muted">"Finding out who would get them…"</p> }.into_any(),
        Some(Ok(plan)) => view! { <PlanSummary plan /> }.into_any(),
        Some(Err(error)) => view! { <ErrorBanner message=project.get_session().format_error(&error) /> }.into_any(),
    };

    let is_editing = RwSignal::new(false);
    let typed_edit = RwSignal::new(Edit::None);
    let get_edit = move || if is_editing.get() { typed_edit.get() } else { Edit::None };
    let replacement = Memo::new(move |_| match get_edit() {
        Edit::Patch { find, replace, .. } if !find.is_empty() => {
            Some(Replacement { scope: scope.get(), find, replace })
        }
        _ => None,
    });
    let preview = create_debounced_signal(
        replacement,
        |_| TYPING_DELAY,
        move |replacement| async move { Some(preview_replacement(page, replacement?).await) },
    );
    let render_preview = move || match (replacement.get(), preview.get().flatten()) {
        (None, _) => ().into_any(),
        (Some(_), None) => view! { <p class="muted">"Looking for the text…"</p> }.into_any(),
        (Some(_), Some(preview)) => view! { <ReplacementPreview preview /> }.into_any(),
    };

    let needs_pull = Memo::new(move |_| {
        let has_browsed_rows = || collect_targets(scope.get()).iter().any(|target| target.ack_id.is_none());
        !project.capabilities.supports_message_lookup && (scope.get() == RedriveScope::All || has_browsed_rows())
    });
    let consent = PullConsent::new(page, needs_pull.into());
    let total_count =
        Memo::new(move |_| (scope.get() != RedriveScope::All).then(|| collect_targets(scope.get()).len()));
    let rate = Signal::derive(move || parse_rate(&rate_text.get()).ok().flatten());
    let is_ready = move || {
        let can_deliver = matches!(&*plan.read(), Some(Ok(plan)) if plan.can_deliver());
        let has_match = matches!(&*preview.read(), Some(Some(preview)) if preview.match_count > 0);
        can_deliver
            && total_count.get() != Some(0)
            && (replacement.read().is_none() || has_match)
            && consent.can_proceed()
    };
    let action = SubmitAction::new(move |job| {
        let mut plan = plan.get().and_then(Result::ok).unwrap_or_default();
        plan.edit = get_edit();
        let scope = match scope.get() {
            RedriveScope::All => Scope::All,
            scope => Scope::Rows(collect_targets(scope)),
        };
        let config = page.config.get();
        let rate = parse_rate(&rate_text.get());
        page.run_action(async move |controller| {
            rate?;
            Ok(ActionResult::from_report(&controller.ack_messages(&config, scope, Some(&plan), &job).await))
        })
    });
    view! {
        <ConfirmForm
            label="Redrive"
            progress_label="Redriving"
            is_ready
            total_count=total_count.into()
            rate
            report_to=messages.runner
            action
        >
            <div class="fields">
                <div class="full-width">
                    <Field label="Messages"><Select options=scope_labels selected_index=scope_index /></Field>
                </div>
                <Field label="Topic" hint="Blank sends each back to its source's topic.">
                    <SuggestInput value=topic_id suggestions=move || project.list_topic_ids() />
                </Field>
                <Field label="Per second" hint="Blank for no limit.">
                    <TextInput kind=InputKind::Number value=rate_text />
                </Field>
            </div>
            <Checkbox label="Edit before republishing" is_checked=is_editing />
            <Show when=move || is_editing.get()>
                <Keyed key=move || scope.get() let:scope><EditInputs scope edit=typed_edit /></Keyed>
            </Show>
            {render_preview}
            {render_plan}
            <p class="muted">
                "Each is leased before its copy is published, and acked here only after the copy is confirmed."
            </p>
            <PullCostNotice consent />
        </ConfirmForm>
    }
}

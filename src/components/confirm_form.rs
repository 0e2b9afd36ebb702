//! The form of a dialog that runs an action.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use leptos::prelude::*;
use pubscope_dashboard_core::actions::{ActionStatus, Job};
use pubscope_model::get_resource_id;

use super::activity_status::ActivityStatus;
use crate::state::{ActionFailure, ActionOptions, ActionResult, ActionRunner, use_project};
use crate::widgets::{Button, Field, Modal, Paragraph, TextInput, Variant};

pub struct SubmitAction(Arc<dyn Fn(Job) -> LocalBoxFuture<'static, ActionResult> + Send + Sync>);

impl SubmitAction {
    pub fn new<F>(action: impl Fn(Job) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<ActionResult, ActionFailure>> + 'static,
    {
        Self(Arc::new(move |job| action(job).map(|result| result.unwrap_or_else(|failure| failure.0)).boxed_local()))
    }

    pub fn from_sync(action: impl Fn() -> Result<ActionResult, ActionFailure> + Send + Sync + 'static) -> Self {
        Self::new(move |_| std::future::ready(action()))
    }

    /// Calls `proceed` and closes the dialog, with no result to show.
    pub fn from_callback(proceed: impl Fn() + Send + Sync + 'static) -> Self {
        Self::from_sync(move || {
            proceed();
            Ok(ActionResult::complete(""))
        })
    }
}

/// Its children are the dialog's fields. A failure stays in the dialog, beside what was typed, and any other result
/// closes it. Closing the dialog does not stop the action.
#[component]
pub fn ConfirmForm(
    /// The submit button's label, such as `Publish`.
    label: &'static str,
    /// Such as `Publishing`.
    progress_label: &'static str,
    action: SubmitAction,
    /// For an action that can't be undone, the resource's name. With live data, the user has to type its id.
    #[prop(optional_no_strip)]
    destroys: Option<String>,
    #[prop(optional, into)] is_ready: Option<Signal<bool>>,
    /// How many messages the action processes, where that is known.
    #[prop(default = Signal::stored(Some(1)))]
    total_count: Signal<Option<usize>>,
    /// Messages a second.
    #[prop(optional)]
    rate: Option<Signal<Option<f64>>>,
    /// Shows the result. The default is a toast.
    #[prop(optional)]
    report_to: Option<ActionRunner>,
    /// For an action that the dialog can continue.
    #[prop(optional)]
    stays_open_if_partial: bool,
    children: Children,
) -> impl IntoView {
    let project = use_project();
    let modal: Modal = expect_context();
    let runner = ActionRunner::with_successor(report_to);
    let variant = if destroys.is_some() { Variant::Danger } else { Variant::Primary };
    let required_id =
        destroys.filter(|_| project.capabilities.holds_live_data).map(|name| get_resource_id(&name).to_owned());
    let id_label = required_id.as_ref().map(|id| format!("Type {id} to confirm"));
    let typed_id = RwSignal::new(String::new());
    let can_submit = Memo::new(move |_| {
        let is_confirmed = required_id.as_ref().is_none_or(|id| typed_id.get().trim() == id);
        runner.is_idle() && is_ready.is_none_or(|is_ready| is_ready.get()) && is_confirmed
    });
    Effect::new(move || {
        let closes_dialog = |result: &ActionResult| match result.status {
            ActionStatus::Complete => true,
            ActionStatus::Partial => !stays_open_if_partial,
            ActionStatus::Failed => false,
        };
        let Some(result) = runner.get_result().filter(closes_dialog) else { return };
        match report_to {
            Some(page_runner) => page_runner.show_result(result),
            None if result.text.is_empty() => {}
            None => project.show_toast(result.text),
        }
        modal.close();
    });
    let handle_submit = move |event: web_sys::SubmitEvent| {
        event.prevent_default();
        if can_submit.get() {
            let rate = rate.and_then(|rate| rate.get());
            runner.start(ActionOptions { rate, ..ActionOptions::new(progress_label, total_count.get()) }, &*action.0);
        }
    };
    let handle_cancel = move |()| if runner.is_idle() { modal.close() } else { runner.cancel() };
    view! {
        <form novalidate on:submit=handle_submit>
            {children()}
            {id_label.map(|label| view! { <Field label><TextInput value=typed_id /></Field> })}
            <ActivityStatus activity=runner.activity />
            <div class="buttons">
                <Button label="Cancel" on_click=handle_cancel />
                <button type="submit" class=variant.get_class() disabled=move || !can_submit.get()>{label}</button>
            </div>
        </form>
    }
}

/// Opens a dialog with `paragraphs`, whose button `label` calls `proceed`.
pub fn open_confirmation(
    modal: Modal,
    title: String,
    label: &'static str,
    paragraphs: Vec<String>,
    proceed: impl Fn() + Send + Sync + 'static,
) {
    open_shared_confirmation(modal, title, label, paragraphs, Arc::new(proceed));
}

fn open_shared_confirmation(
    modal: Modal,
    title: String,
    label: &'static str,
    paragraphs: Vec<String>,
    proceed: Arc<dyn Fn() + Send + Sync>,
) {
    modal.open(title, move || {
        let proceed = proceed.clone();
        let paragraphs = paragraphs.iter().cloned().map(|text| view! { <Paragraph text /> }).collect_view();
        view! {
            <ConfirmForm label progress_label="Starting" action=SubmitAction::from_callback(move || proceed())>
                {paragraphs}
            </ConfirmForm>
        }
    });
}

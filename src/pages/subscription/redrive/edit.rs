//! Editing messages before they are republished.

use leptos::prelude::*;
use pubscope_dashboard_core::actions::{BrowseMode, Edit, EditPreview, Job, scan_backlog};
use pubscope_dashboard_core::draft::Draft;
use pubscope_dashboard_core::redrive_scope::RedriveScope;
use pubscope_formats::format::{format_count, format_integer};
use pubscope_inspection::PeekedMessage;

use crate::components::{AttributeEditor, MessageEditor};
use crate::pages::subscription::context::{SubscriptionContext, use_subscription};
use crate::widgets::{DescriptionList, Field, Paragraph, TextInput};

/// Edits a single message whole, and several by text replacement. It writes the edit to `edit`.
#[component]
pub fn EditInputs(scope: RedriveScope, edit: RwSignal<Edit>) -> impl IntoView {
    let targets = use_subscription().messages.read_table(|table| scope.collect_targets(table));
    if let [target] = &targets[..]
        && scope != RedriveScope::All
    {
        let draft = RwSignal::new(Draft::from(&target.message));
        Effect::new(move || edit.set(Edit::Replace(Box::new(draft.get()))));
        return view! { <MessageEditor draft /> }.into_any();
    }
    let find = RwSignal::new(String::new());
    let replace = RwSignal::new(String::new());
    let attributes = RwSignal::new(Vec::new());
    Effect::new(move || {
        edit.set(Edit::Patch { find: find.get(), replace: replace.get(), attributes: attributes.get() })
    });
    view! {
        <div class="fields">
            <Field label="Find in the body"><TextInput value=find /></Field>
            <Field label="Replace with"><TextInput value=replace /></Field>
        </div>
        <span class="label">"Set attributes; an empty value removes one"</span>
        <AttributeEditor attributes />
    }
    .into_any()
}

#[derive(Clone, PartialEq)]
pub struct Replacement {
    pub scope: RedriveScope,
    pub find: String,
    pub replace: String,
}

/// Checks the whole backlog where a Browse is free, and otherwise the rows in the table.
pub async fn preview_replacement(page: SubscriptionContext, replacement: Replacement) -> EditPreview {
    let Replacement { scope, find, replace } = replacement;
    let mut preview = EditPreview::default();
    if scope == RedriveScope::All && !page.project.capabilities.has_billed_reads {
        let mut add_page = |messages: Vec<PeekedMessage>| {
            for peeked in messages {
                preview.add_message(&peeked.message, &find, &replace);
            }
            true
        };
        scan_backlog(&page.project.get_session(), &page.get_name(), BrowseMode::Count, &Job::default(), &mut add_page)
            .await;
    } else {
        for target in page.messages.read_table(|table| scope.collect_targets(table)) {
            preview.add_message(&target.message, &find, &replace);
        }
    }
    preview
}

#[component]
pub fn ReplacementPreview(preview: EditPreview) -> impl IntoView {
    let checked_messages = format_count(preview.checked_count, "message");
    let Some((before, after)) = preview.example else {
        let text = match preview.checked_count {
            0 => "There is no message to check the text against. Browse or Pull first.".into(),
            _ => format!("No message contains the text: {checked_messages} checked. Correct it, or clear it."),
        };
        return view! { <Paragraph class="banner warning" text /> }.into_any();
    };
    let mut text = format!("The text is in {} of {checked_messages}.", format_integer(preview.match_count as u64));
    if preview.match_count < preview.checked_count {
        text += " The others are sent with their bodies unchanged.";
    }
    let entries = vec![("Before".into(), before), ("After".into(), after)];
    view! {
        <Paragraph text />
        <DescriptionList entries value_class="mono" />
    }
    .into_any()
}

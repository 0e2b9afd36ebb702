use leptos::prelude::*;
use pubscope_dashboard_core::diagnostics::{Diagnosis, Diagnostic, Severity, SuggestedAction};

use crate::widgets::{Button, Variant};

pub fn get_severity_class(severity: Option<Severity>) -> &'static str {
    match severity {
        Some(Severity::Critical) => "alarm",
        Some(Severity::Warning) => "warning",
        Some(Severity::Info) | None => "",
    }
}

fn get_action_label(action: &SuggestedAction) -> &'static str {
    match action {
        SuggestedAction::Browse(_) | SuggestedAction::Open(_) => "Show them",
        SuggestedAction::ShowMessage(_) => "Show the message",
        SuggestedAction::ReadFullBacklog => "Read full backlog",
        SuggestedAction::Replay(_) => "Undo",
        SuggestedAction::Redrive => "Redrive them",
        SuggestedAction::Settings => "Open settings",
        SuggestedAction::Delete => "Remove it",
        SuggestedAction::Subscribe(_) => "Add a subscription",
        SuggestedAction::Copy(_) => "Copy the commands",
    }
}

#[component]
pub fn DiagnosticBanner(diagnostic: Diagnostic, on_action: Callback<SuggestedAction>) -> impl IntoView {
    let Diagnostic { severity, diagnosis, description, suggested_action } = diagnostic;
    let label = get_action_label(&suggested_action);
    let run_action = move |()| on_action.run(suggested_action.clone());
    // Discarded messages can't be shown.
    let has_action = diagnosis != Diagnosis::MessagesDiscarded;
    view! {
        <p class=format!("banner {}", get_severity_class(Some(severity)))>
            <strong>{diagnosis.get_title()}". "</strong>
            {description}" "
            {has_action.then(|| view! { <Button label variant=Variant::Quiet on_click=run_action /> })}
        </p>
    }
}

use leptos::prelude::*;
use pubscope_dashboard_core::messages::ColumnError;

use crate::widgets::{ErrorBanner, TextInput};

/// A one-line form for an attribute's key or a JSON path.
#[component]
pub fn ExpressionForm(
    submit_label: &'static str,
    /// Parses and applies the text. Its error is shown under the input.
    on_submit: Callback<String, Result<(), ColumnError>>,
) -> impl IntoView {
    let expression = RwSignal::new(String::new());
    let error_message = RwSignal::new(None::<String>);
    let handle_submit = move |event: web_sys::SubmitEvent| {
        event.prevent_default();
        let result = on_submit.run(expression.get());
        error_message.try_set(result.err().map(|error| error.to_string()));
    };
    view! {
        <form class="expression-form" on:submit=handle_submit>
            <div class="toolbar">
                <TextInput aria_label="Attribute or JSON field" placeholder="key, or $.order.id" value=expression />
                <button type="submit">{submit_label}</button>
            </div>
            {move || error_message.get().map(|message| view! { <ErrorBanner message /> })}
        </form>
    }
}

use leptos::prelude::*;

use super::commands::{Command, register_command};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Variant {
    #[default]
    Default,
    Primary,
    Danger,
    /// Looks like a link.
    Quiet,
    /// With these CSS classes.
    Custom(&'static str),
}

impl Variant {
    pub fn get_class(self) -> &'static str {
        match self {
            Self::Default => "",
            Self::Primary => "primary",
            Self::Danger => "danger",
            Self::Quiet => "quiet",
            Self::Custom(class) => class,
        }
    }
}

#[component]
pub fn Button(
    #[prop(into)] label: String,
    #[prop(into)] on_click: Callback<()>,
    #[prop(optional)] variant: Variant,
    #[prop(optional)] tooltip: Option<&'static str>,
    /// For screen readers, where the label alone is ambiguous.
    #[prop(optional, into)]
    aria_label: Option<String>,
    #[prop(optional, into)] is_enabled: Option<Signal<bool>>,
    /// Why the user may not use it. It marks a button that changes something outside the page.
    #[prop(optional)]
    denial_reason: Option<Signal<Option<String>>>,
    /// Also offers it in the command palette.
    #[prop(optional)]
    in_palette: bool,
) -> impl IntoView {
    let get_denial_reason = move || denial_reason.and_then(|reason| reason.get());
    let can_click = move || get_denial_reason().is_none() && is_enabled.is_none_or(|is_enabled| is_enabled.get());
    if in_palette {
        register_command(Command { label: label.clone(), is_enabled: Signal::derive(can_click), action: on_click });
    }
    let handle_click = move |event: web_sys::MouseEvent| {
        // An action can end between the two clicks of a double click, and must still run once.
        let is_repeated_action = event.detail() > 1 && denial_reason.is_some();
        if !is_repeated_action {
            on_click.run(());
        }
    };
    view! {
        <button
            type="button"
            class=variant.get_class()
            aria-label=aria_label
            title=move || get_denial_reason().or(tooltip.map(String::from))
            disabled=move || !can_click()
            on:click=handle_click
        >
            {label}
        </button>
    }
}

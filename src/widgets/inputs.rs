use std::sync::Arc;

use leptos::prelude::*;
use pubscope_dashboard_core::catalog::matches_name_search;
use web_sys::{HtmlInputElement, HtmlSelectElement};

use super::task_scope::TaskScope;
use crate::browser::files::{FileResult, read_file};

const MAX_SUGGESTIONS: usize = 100;

/// Reads and writes the value of an input.
#[derive(Clone)]
pub struct Binding<T> {
    get: Arc<dyn Fn() -> T + Send + Sync>,
    set: Arc<dyn Fn(T) + Send + Sync>,
}

impl<T> Binding<T> {
    pub fn new(get: impl Fn() -> T + Send + Sync + 'static, set: impl Fn(T) + Send + Sync + 'static) -> Self {
        Self { get: Arc::new(get), set: Arc::new(set) }
    }

    pub fn get(&self) -> T {
        (self.get)()
    }

    pub fn set(&self, value: T) {
        (self.set)(value);
    }
}

impl<T: Clone + Send + Sync + 'static> From<RwSignal<T>> for Binding<T> {
    fn from(signal: RwSignal<T>) -> Self {
        Self::new(move || signal.get(), move |value| signal.set(value))
    }
}

/// An input under its visible label.
#[component]
pub fn Field(#[prop(into)] label: String, #[prop(optional, into)] hint: String, children: Children) -> impl IntoView {
    view! {
        <div class="field">
            <label><span>{label}</span>{children()}</label>
            {(!hint.is_empty()).then(|| view! { <small>{hint}</small> })}
        </div>
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum InputKind {
    #[default]
    Text,
    Number,
    Search,
    Password,
    DateTime,
}

#[component]
pub fn TextInput(
    #[prop(into)] value: Binding<String>,
    #[prop(optional)] kind: InputKind,
    /// For an input that has no visible label.
    #[prop(optional, into)]
    aria_label: Option<String>,
    #[prop(optional, into)] placeholder: String,
    /// The id of a `datalist`.
    #[prop(optional)]
    list: Option<String>,
) -> impl IntoView {
    let input_type = match kind {
        // A number input reports unfinished text such as "0." as something else, and writing that back would garble it.
        InputKind::Text | InputKind::Number => "text",
        InputKind::Search => "search",
        InputKind::Password => "password",
        InputKind::DateTime => "datetime-local",
    };
    let Binding { get, set } = value;
    view! {
        <input
            type=input_type
            aria-label=aria_label
            placeholder={(!placeholder.is_empty()).then_some(placeholder)}
            list=list
            step={(kind == InputKind::DateTime).then_some("1")}
            inputmode={(kind == InputKind::Number).then_some("decimal")}
            autocomplete="off"
            spellcheck="false"
            prop:value=move || get()
            on:input=move |event| set(event_target_value(&event))
        />
    }
}

/// A text input that offers `suggestions`, and accepts any other text too.
#[component]
pub fn SuggestInput(
    #[prop(into)] value: Binding<String>,
    #[prop(into)] suggestions: Signal<Vec<String>>,
) -> impl IntoView {
    let list_id = format!("suggestions-{}", pubscope_client::runtime::rng().u32(..));
    let get_text = value.get.clone();
    let render_options = move || {
        let text = get_text();
        let matches = suggestions.get().into_iter().filter(|suggestion| matches_name_search(suggestion, &text));
        matches.take(MAX_SUGGESTIONS).map(|suggestion| view! { <option value=suggestion></option> }).collect_view()
    };
    view! {
        <TextInput value list=list_id.clone() />
        <datalist id=list_id>{render_options}</datalist>
    }
}

#[component]
pub fn TextArea(
    aria_label: &'static str,
    #[prop(optional)] placeholder: &'static str,
    #[prop(into)] value: Binding<String>,
) -> impl IntoView {
    let Binding { get, set } = value;
    view! {
        <textarea
            aria-label=aria_label
            placeholder=placeholder
            spellcheck="false"
            prop:value=move || get()
            on:input=move |event| set(event_target_value(&event))
        ></textarea>
    }
}

#[component]
pub fn Checkbox(#[prop(into)] label: String, #[prop(into)] is_checked: Binding<bool>) -> impl IntoView {
    let Binding { get, set } = is_checked;
    view! {
        <label class="check">
            <input
                type="checkbox"
                prop:checked=move || get()
                on:change=move |event| set(event_target_checked(&event))
            />
            {label}
        </label>
    }
}

#[component]
pub fn Select(
    options: Vec<String>,
    #[prop(into)] selected_index: Binding<usize>,
    /// For a select that has no visible label.
    #[prop(optional)]
    aria_label: Option<&'static str>,
) -> impl IntoView {
    let Binding { get, set } = selected_index;
    let render_option = |(index, label): (usize, String)| {
        let get = get.clone();
        view! { <option prop:selected=move || get() == index>{label}</option> }
    };
    let options = options.into_iter().enumerate().map(render_option).collect_view();
    let handle_change = move |event| set(event_target::<HtmlSelectElement>(&event).selected_index().max(0) as usize);
    view! { <select aria-label=aria_label on:change=handle_change>{options}</select> }
}

/// A select that shows its title, and returns to it after each choice.
#[component]
pub fn Menu(title: &'static str, items: Vec<String>, #[prop(into)] on_select: Callback<usize>) -> impl IntoView {
    let item_selected = Trigger::new();
    let get_title_index = move || {
        item_selected.track();
        0
    };
    let select_option = move |option_index: usize| {
        if let Some(item_index) = option_index.checked_sub(1) {
            on_select.run(item_index);
        }
        item_selected.notify();
    };
    let options = std::iter::once(title.to_owned()).chain(items).collect();
    view! { <Select aria_label=title options selected_index=Binding::new(get_title_index, select_option) /> }
}

#[component]
pub fn FilePicker(label: &'static str, #[prop(into)] on_select: Callback<FileResult>) -> impl IntoView {
    let task_scope = TaskScope::new();
    let handle_change = move |event| {
        let input = event_target::<HtmlInputElement>(&event);
        let Some(file) = input.files().and_then(|files| files.get(0)) else { return };
        task_scope.spawn(async move {
            let result = read_file(file).await;
            // So that choosing the same file again, after correcting it, reads it again.
            input.set_value("");
            on_select.run(result);
        });
    };
    view! { <label class="button file">{label}<input type="file" on:change=handle_change /></label> }
}

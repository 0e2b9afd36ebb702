//! One form for creating, cloning and editing topics and subscriptions.

use leptos::prelude::*;
use pubscope_dashboard_core::settings::SettingsForm;
use pubscope_formats::fields::{DELIVERY_OPTIONS, FormField, InputKind, get_form_fields};
use pubscope_formats::format::{format_count, format_integer};
use pubscope_model::filter::Filter;
use pubscope_model::{Attributes, Resource, ResourceKind, Schema, get_resource_id};

use crate::browser::focus;
use crate::components::confirm_form::{ConfirmForm, SubmitAction};
use crate::state::{ActionResult, open_resource, use_project};
use crate::widgets::{Binding, Button, Checkbox, DescriptionList, Field, Select, SuggestInput, TaskScope, TextInput};

/// Marks the position of a syntax error, or counts the `samples` that the filter matches.
#[component]
fn FilterPreview(text: String, samples: StoredValue<Vec<Attributes>>) -> impl IntoView {
    let sample_count = samples.with_value(Vec::len);
    match Filter::parse(&text) {
        Err(error) => {
            let valid_part: String = text.chars().take(error.position).collect();
            let invalid_part: String = text.chars().skip(error.position).collect();
            let marked_text = if invalid_part.is_empty() { " ".into() } else { invalid_part };
            view! {
                <small class="alarm">{error.to_string()}": "<code>{valid_part}<mark>{marked_text}</mark></code></small>
            }
            .into_any()
        }
        Ok(_) if text.trim().is_empty() || sample_count == 0 => ().into_any(),
        Ok(filter) => {
            let match_count =
                samples.with_value(|samples| samples.iter().filter(|sample| filter.matches(sample)).count());
            let matches = format_integer(match_count as u64);
            view! {
                <small>
                    {format!("It matches {matches} of the {} in view.", format_count(sample_count, "message"))}
                </small>
            }
            .into_any()
        }
    }
}

/// Suggests the ids of the project's topics or schemas.
#[component]
fn ResourceIdInput(kind: ResourceKind, value: Binding<String>) -> impl IntoView {
    let project = use_project();
    let schema_ids = RwSignal::new(Vec::new());
    if kind == ResourceKind::Schema {
        TaskScope::new().spawn(async move {
            let schemas = project.get_session().client.list::<Schema>().await.unwrap_or_default();
            schema_ids.set(schemas.iter().map(|schema| schema.id().to_owned()).collect());
        });
    }
    let suggestions = move || if kind == ResourceKind::Schema { schema_ids.get() } else { project.list_topic_ids() };
    view! { <SuggestInput value suggestions /> }
}

/// The input for `field`, which is number `index` of the form's fields.
#[component]
fn SettingInput(
    form: RwSignal<SettingsForm>,
    index: usize,
    field: &'static FormField,
    samples: StoredValue<Vec<Attributes>>,
) -> impl IntoView {
    let get_text = move || form.read().values[index].clone();
    let set_text = move |text: String| form.write().values[index] = text;
    let value = Binding::new(get_text, set_text);
    let is_fixed = form.read().is_field_immutable(field);
    let label = field.label;
    let hint = if is_fixed { "Can't be changed. Clone the subscription to get one with another." } else { field.hint };
    let control = match field.input {
        InputKind::Flag | InputKind::Presence => {
            let label = if is_fixed { format!("{label} (can't be changed)") } else { label.into() };
            let is_checked = Binding::new(
                move || !get_text().is_empty(),
                move |is_set| set_text(if is_set { "true" } else { "" }.into()),
            );
            view! { <Checkbox label is_checked /> }.into_any()
        }
        InputKind::Choice(choices) => {
            let options =
                choices.iter().map(|&choice| if choice.is_empty() { "None" } else { choice }.into()).collect();
            let selected_index = Binding::new(
                move || choices.iter().position(|choice| *choice == get_text()).unwrap_or(0),
                move |index| set_text(choices[index].into()),
            );
            view! { <Field label hint><Select options selected_index /></Field> }.into_any()
        }
        InputKind::Name(kind) => view! { <Field label hint><ResourceIdInput kind value /></Field> }.into_any(),
        InputKind::Filter => {
            let (hint, placeholder) = if is_fixed { (hint, "") } else { ("", field.hint) };
            view! {
                <Field label hint><TextInput placeholder value /></Field>
                {move || view! { <FilterPreview text=get_text() samples /> }}
            }
            .into_any()
        }
        _ => view! { <Field label hint><TextInput value /></Field> }.into_any(),
    };
    let is_hidden = move || !form.read().is_field_visible(field);
    view! {
        <fieldset class:full-width={field.input == InputKind::Filter} disabled=is_fixed hidden=is_hidden>
            {control}
        </fieldset>
    }
}

#[component]
fn DeliverySelect(form: RwSignal<SettingsForm>) -> impl IntoView {
    let options = DELIVERY_OPTIONS.map(|(label, _)| label.into()).into();
    let selected_index = Binding::new(
        move || DELIVERY_OPTIONS.iter().position(|(_, config)| *config == form.read().delivery).unwrap_or(0),
        move |index| form.write().delivery = DELIVERY_OPTIONS[index].1,
    );
    view! { <Field label="Delivery"><Select options selected_index /></Field> }
}

#[component]
fn IdInput(form: RwSignal<SettingsForm>) -> impl IntoView {
    let label = if form.read().kind == ResourceKind::Topic { "Topic id" } else { "Subscription id" };
    let value = Binding::new(move || form.read().id.clone(), move |id| form.write().id = id);
    view! {
        <div class="full-width">
            <Field label hint="3 to 255 letters, digits and - _ . ~ + %"><TextInput value /></Field>
        </div>
    }
}

#[component]
pub fn SettingsDialog(form: SettingsForm, samples: Vec<Attributes>) -> AnyView {
    let project = use_project();
    let SettingsForm { kind, is_edit, .. } = form;
    let unmanaged_fields = form.get_unmanaged_fields();
    let form = RwSignal::new(form);
    let samples = StoredValue::new(samples);
    let render_input = |(index, field)| view! { <SettingInput form index field samples /> }.into_any();
    let mut inputs: Vec<AnyView> = get_form_fields(kind).iter().enumerate().map(render_input).collect();
    if kind == ResourceKind::Subscription {
        inputs.insert(1, view! { <DeliverySelect form /> }.into_any());
    }
    let unmanaged_fields = (!unmanaged_fields.is_empty()).then(|| {
        view! {
            <p class="muted">"Kept as they are:"</p>
            <DescriptionList entries=unmanaged_fields value_class="mono" />
        }
    });
    let open_clone_dialog = move |()| {
        let form = form.get();
        let samples = samples.get_value();
        project.modal.open(format!("Clone {}", form.id), move || {
            view! { <SettingsDialog form=form.copy_for_clone() samples=samples.clone() /> }
        });
    };
    let action = SubmitAction::new(move |_| {
        let session = project.get_session();
        let form = form.get();
        async move {
            let name = form.save(&session).await?;
            project.refresh();
            open_resource(&name);
            let verb = if is_edit { "Saved" } else { "Created" };
            Ok(ActionResult::complete(format!("{verb} the {} {}.", kind.get_singular_name(), get_resource_id(&name))))
        }
    });
    focus::focus_next_frame("dialog input:enabled:not([hidden] *)");
    let is_writable = !project.is_read_only;
    view! {
        <ConfirmForm
            label={if is_edit { "Save" } else { "Create" }}
            progress_label="Saving"
            is_ready=is_writable
            action
        >
            <div class="fields">{(!is_edit).then(|| view! { <IdInput form /> })} {inputs}</div>
            {unmanaged_fields}
            <Show when=move || is_edit && is_writable>
                <div class="toolbar"><Button label="Clone…" on_click=open_clone_dialog /></div>
            </Show>
        </ConfirmForm>
    }
    .into_any()
}

use leptos::prelude::*;
use pubscope_dashboard_core::messages::{Column, MessageTable};

use super::state::MessageTableState;
use crate::widgets::{Binding, Button, Checkbox, ErrorBanner, Field, Modal, TextInput, Variant};

#[component]
fn ColumnCheckbox(messages: MessageTableState, column: Column) -> impl IntoView {
    let label = column.get_expression().unwrap_or_default();
    let column = StoredValue::new(column);
    let is_checked = Binding::new(
        move || messages.custom_columns.read().contains(&column.read_value()),
        move |is_visible| messages.set_column_visible(column.get_value(), is_visible),
    );
    view! { <Checkbox label is_checked /> }
}

/// Makes any attribute or JSON field a column.
#[component]
pub fn ColumnsDialog(messages: MessageTableState) -> impl IntoView {
    let modal: Modal = expect_context();
    let suggested_columns = messages.read_table(MessageTable::suggest_columns);
    let render_checkboxes = move || {
        let other_columns =
            messages.custom_columns.get().into_iter().filter(|column| !suggested_columns.contains(column));
        let columns = suggested_columns.iter().cloned().chain(other_columns);
        columns.map(|column| view! { <ColumnCheckbox messages column /> }).collect_view()
    };
    let expression = RwSignal::new(String::new());
    let error_message = RwSignal::new(None::<String>);
    let add_column = move |event: web_sys::SubmitEvent| {
        event.prevent_default();
        match Column::parse(&expression.get()) {
            Ok(column) => {
                messages.set_column_visible(column, true);
                expression.set(String::new());
                error_message.set(None);
            }
            Err(error) => error_message.set(Some(error.to_string())),
        }
    };
    view! {
        <div class="fields mono">{render_checkboxes}</div>
        <form on:submit=add_column>
            <Field label="Another attribute or JSON field">
                <TextInput placeholder="$.order.items[0].sku" value=expression />
            </Field>
            {move || error_message.get().map(|message| view! { <ErrorBanner message /> })}
            <div class="buttons">
                <button type="submit">"Add column"</button>
                <Button label="Done" variant=Variant::Primary on_click=move |()| modal.close() />
            </div>
        </form>
    }
}

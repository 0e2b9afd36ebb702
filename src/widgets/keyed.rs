use std::ops::Range;
use std::sync::Arc;

use leptos::prelude::*;

/// Creates its children again whenever `key` changes, with new state and new elements. A plain closure would reuse the
/// elements, and with them the scroll position and the focus.
#[component]
pub fn Keyed<T, K, F, V>(key: K, children: F) -> impl IntoView
where
    T: Clone + PartialEq + Send + Sync + 'static,
    K: Fn() -> T + Send + Sync + 'static,
    F: Fn(T) -> V + Send + Sync + 'static,
    V: IntoView + 'static,
{
    let key = Memo::new(move |_| key());
    let generation = StoredValue::new(0);
    let get_next_generation = move || {
        // Read, and not only tracked: a memo that is first computed later would count as changed.
        key.with(|_| ());
        generation.update_value(|generation| *generation += 1);
        generation.get_value()..generation.get_value() + 1
    };
    render_range(Arc::new(get_next_generation), Arc::new(move |_| untrack(|| children(key.get()).into_any())))
}

/// Renders one view for each index of a range. It is not generic, so that the page has one copy of `For`.
pub(super) fn render_range(
    get_range: Arc<dyn Fn() -> Range<usize> + Send + Sync>,
    render_item: Arc<dyn Fn(usize) -> AnyView + Send + Sync>,
) -> AnyView {
    view! { <For each=move || get_range() key=|index| *index children=move |index| render_item(index) /> }.into_any()
}

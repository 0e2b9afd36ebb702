//! A long list of which only the rows in view exist in the DOM.

use std::ops::Range;
use std::sync::Arc;

use leptos::html::Div;
use leptos::prelude::*;

use super::keyed::render_range;
use super::task_scope::set_if_changed;
use crate::browser;

const OVERSCAN_ROWS: usize = 4;

#[derive(Clone, Copy, Default, PartialEq)]
struct Viewport {
    first_index: usize,
    row_count: usize,
}

#[derive(Clone, Copy)]
pub struct VirtualListState {
    element: NodeRef<Div>,
    row_height: usize,
    row_count: Memo<usize>,
    viewport: RwSignal<Viewport>,
}

impl VirtualListState {
    /// `row_height` is in pixels, and must agree with the style sheet.
    pub fn new(row_height: usize, row_count: Signal<usize>) -> Self {
        let row_count = Memo::new(move |_| row_count.get());
        let state = Self { element: NodeRef::new(), row_height, row_count, viewport: RwSignal::default() };
        state.measure_viewport();
        browser::add_window_listener("resize", move |_: web_sys::Event| state.measure_viewport());
        state
    }

    /// No list is taller than the window, so the window's height in rows always covers it.
    fn measure_viewport(self) {
        let scroll_top = self.element.get_untracked().map_or(0, |element| element.scroll_top().max(0) as usize);
        let height = window().inner_height().ok().and_then(|height| height.as_f64()).unwrap_or(1_000.0) as usize;
        let viewport = Viewport { first_index: scroll_top / self.row_height, row_count: height / self.row_height };
        set_if_changed(self.viewport, viewport);
    }

    pub fn get_rendered_range(self) -> Range<usize> {
        let viewport = self.viewport.get();
        let row_count = self.row_count.get();
        let first_index = viewport.first_index.min(row_count.saturating_sub(viewport.row_count));
        first_index.saturating_sub(OVERSCAN_ROWS)..row_count.min(viewport.first_index + viewport.row_count)
    }

    /// Scrolls as little as shows the row, below a header that is one row high.
    pub fn scroll_to_index(self, index: usize) {
        let Some(element) = self.element.get_untracked() else { return };
        let row_top = (index * self.row_height) as i32;
        let min_scroll_top = row_top + 2 * self.row_height as i32 - element.client_height();
        element.set_scroll_top(element.scroll_top().max(min_scroll_top).min(row_top));
    }

    /// Returns whether the first row is out of view.
    pub fn is_scrolled(self) -> bool {
        self.viewport.get().first_index > 0
    }

    pub fn is_at_end(self) -> bool {
        let Some(element) = self.element.get_untracked() else { return true };
        let remaining_height = element.scroll_height() - element.scroll_top() - element.client_height();
        remaining_height < 2 * self.row_height as i32
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum ListRole {
    Table,
    Grid,
    /// A plain list.
    Group,
}

/// Its children are the header row.
#[component]
pub fn VirtualList(
    state: VirtualListState,
    role: ListRole,
    aria_label: &'static str,
    #[prop(into)] render_row: Callback<usize, AnyView>,
    #[prop(optional)] children: Option<Children>,
) -> impl IntoView {
    let role_name = match role {
        ListRole::Table => "table",
        ListRole::Grid => "grid",
        ListRole::Group => "group",
    };
    let is_tabular = role != ListRole::Group;
    let format_height = move |row_count: usize| format!("{}px", row_count * state.row_height);
    view! {
        <div
            class="virtual-list"
            node_ref=state.element
            role=role_name
            aria-label=aria_label
            aria-rowcount=move || is_tabular.then(|| (state.row_count.get() + 1).to_string())
            tabindex={is_tabular.then_some("0")}
            on:scroll=move |_| state.measure_viewport()
        >
            {children.map(|render_header| render_header())}
            <div
                role={is_tabular.then_some("rowgroup")}
                style:height=move || format_height(state.row_count.get())
                style:padding-top=move || format_height(state.get_rendered_range().start)
            >
                {
                    render_range(Arc::new(move || state.get_rendered_range()), Arc::new(move |index| render_row.run(index)))
                }
            </div>
        </div>
    }
}

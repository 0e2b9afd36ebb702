//! Keyboard focus and scrolling. Most of these act in the next frame, when the DOM has been updated.

use leptos::prelude::{document, request_animation_frame};
use wasm_bindgen::JsCast;
use web_sys::{Element, HtmlElement, ScrollIntoViewOptions, ScrollLogicalPosition};

pub fn find_element(selector: &str) -> Option<Element> {
    document().query_selector(selector).ok().flatten()
}

pub fn focus_element(element: Option<Element>) {
    if let Some(element) = element {
        let _ = element.unchecked_ref::<HtmlElement>().focus();
    }
}

/// Focuses `element` if the element that had the focus was removed or disabled.
pub fn restore_lost_focus(element: Option<Element>) {
    request_animation_frame(move || {
        if document().active_element().is_none_or(|active| active.tag_name() == "BODY") {
            focus_element(element);
        }
    });
}

/// Focuses an element that is about to be mounted, unless the user is typing elsewhere by then.
pub fn focus_next_frame(selector: &'static str) {
    request_animation_frame(move || {
        let is_input = |element: Element| element.matches("input, textarea, select").unwrap_or(false);
        if !document().active_element().is_some_and(is_input) {
            focus_element(find_element(selector));
        }
    });
}

pub fn scroll_into_view_next_frame(selector: &'static str) {
    request_animation_frame(move || {
        let Some(element) = find_element(selector) else { return };
        let options = ScrollIntoViewOptions::new();
        options.set_block(ScrollLogicalPosition::Nearest);
        element.scroll_into_view_with_scroll_into_view_options(&options);
    });
}

/// Centres a descendant that is below the visible part of its container. It never scrolls the page.
pub fn scroll_container_next_frame(container_selector: &'static str, item_selector: &'static str) {
    request_animation_frame(move || {
        let Some((container, item)) = find_element(container_selector).zip(find_element(item_selector)) else { return };
        let get_top = |element: &Element| element.unchecked_ref::<HtmlElement>().offset_top();
        let item_top = get_top(&item) - get_top(&container);
        if item_top + item.client_height() > container.client_height() {
            container.set_scroll_top(item_top - container.client_height() / 3);
        }
    });
}

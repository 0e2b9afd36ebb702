//! Desktop notifications.

use leptos::prelude::window;
use web_sys::{Notification, NotificationOptions, NotificationPermission};

fn is_supported() -> bool {
    js_sys::Reflect::has(&window(), &"Notification".into()).unwrap_or(false)
}

pub fn request_permission() {
    if is_supported() {
        let _ = Notification::request_permission();
    }
}

/// Notifications with the same `tag`, such as those of several tabs, are shown as one.
pub fn show_notification(text: &str, tag: &str) {
    if is_supported() && Notification::permission() == NotificationPermission::Granted {
        let options = NotificationOptions::new();
        options.set_body(text);
        options.set_tag(tag);
        let _ = Notification::new_with_options("pubscope", &options);
    }
}

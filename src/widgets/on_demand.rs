//! Code that the first page does not need. In a release of the binary, each module named in [`load_on_demand`] is a
//! file of its own, which is fetched when it is first used. In other builds the same calls resolve at once.

use futures::future::LocalBoxFuture;
use leptos::prelude::*;

use super::task_scope::TaskScope;
use super::text::ErrorBanner;

pub struct LoadError;

#[cfg(feature = "split")]
impl From<wasm_split_helpers::SplitLoaderError> for LoadError {
    fn from(_: wasm_split_helpers::SplitLoaderError) -> Self {
        Self
    }
}

pub type ViewBuilder = Box<dyn FnOnce() -> AnyView>;

/// `load_on_demand!(module, |variable: Type, ...| view)` renders `view` once `module` has loaded. The list names the
/// local variables that `view` uses.
macro_rules! load_on_demand {
    ($module:ident, || $view:expr) => {
        load_on_demand!($module, |,| $view)
    };
    ($module:ident, |$($variable:ident: $type:ty),* $(,)?| $view:expr) => {{
        use $crate::widgets::{LoadError, ViewBuilder};
        #[cfg(feature = "split")]
        #[wasm_split_helpers::wasm_split($module, fallible)]
        fn load_view($($variable: $type),*) -> std::result::Result<ViewBuilder, LoadError> {
            Ok(Box::new(move || $view.into_any()))
        }
        #[cfg(not(feature = "split"))]
        async fn load_view($($variable: $type),*) -> std::result::Result<ViewBuilder, LoadError> {
            Ok(Box::new(move || $view.into_any()))
        }
        $crate::widgets::render_when_loaded(Box::pin(load_view($($variable.clone()),*)))
    }};
}
pub(crate) use load_on_demand;

pub fn render_when_loaded(loading: LocalBoxFuture<'static, Result<ViewBuilder, LoadError>>) -> AnyView {
    let load_result = StoredValue::new_local(None);
    let load_finished = Trigger::new();
    TaskScope::new().spawn(async move {
        load_result.set_value(Some(loading.await));
        load_finished.notify();
    });
    let render_view = move || {
        load_finished.track();
        match load_result.try_update_value(Option::take).flatten() {
            Some(Ok(build_view)) => untrack(build_view),
            Some(Err(LoadError)) => {
                let message = "This part of the page did not load. Check that pubscope is running, then reload.";
                view! { <ErrorBanner message /> }.into_any()
            }
            None => ().into_any(),
        }
    };
    render_view.into_any()
}

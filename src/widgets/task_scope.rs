//! Running tasks for as long as a component exists.

use std::task::Poll;

use futures::future::LocalBoxFuture;
use leptos::prelude::*;

/// Stops its tasks when the component that created it is disposed, since that component's signals are gone then.
#[derive(Clone, Copy)]
pub struct TaskScope(StoredValue<()>);

impl TaskScope {
    pub fn new() -> Self {
        Self(StoredValue::new(()))
    }

    pub fn spawn(self, task: impl Future<Output = ()> + 'static) {
        self.spawn_boxed(Box::pin(task));
    }

    fn spawn_boxed(self, mut task: LocalBoxFuture<'static, ()>) {
        wasm_bindgen_futures::spawn_local(std::future::poll_fn(move |context| {
            if self.0.is_disposed() { Poll::Ready(()) } else { untrack(|| task.as_mut().poll(context)) }
        }));
    }
}

/// Notifies the signal's subscribers only if `value` differs. Does nothing if the signal is disposed.
pub fn set_if_changed<T: PartialEq + Send + Sync + 'static>(signal: RwSignal<T>, value: T) {
    if signal.try_with_untracked(|current| *current != value) == Some(true) {
        signal.set(value);
    }
}

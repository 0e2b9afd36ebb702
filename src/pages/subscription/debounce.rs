use leptos::prelude::*;
use pubscope_client::runtime::sleep;
use pubscope_model::SignedDuration;

use crate::widgets::TaskScope;

/// Calls `compute` once `input` has been unchanged for the delay that `get_delay` returns for it. The signal holds the
/// result for the present input, and is `None` until that is known.
pub fn create_debounced_signal<I, T, F>(
    input: Memo<I>,
    get_delay: fn(&I) -> SignedDuration,
    compute: impl Fn(I) -> F + Copy + 'static,
) -> RwSignal<Option<T>>
where
    I: Clone + PartialEq + Send + Sync + 'static,
    T: Send + Sync + 'static,
    F: Future<Output = T> + 'static,
{
    let task_scope = TaskScope::new();
    let output = RwSignal::new(None);
    Effect::new(move || {
        let requested_input = input.get();
        output.set(None);
        task_scope.spawn(async move {
            sleep(get_delay(&requested_input)).await;
            if requested_input != input.get() {
                return;
            }
            let result = compute(requested_input.clone()).await;
            if requested_input == input.get() {
                output.set(Some(result));
            }
        });
    });
    output
}

//! The messages of a topic, as they are published.

use std::rc::Rc;

use leptos::prelude::*;
use pubscope_dashboard_core::actions::Tail;
use pubscope_dashboard_core::consequences::TAIL_COST;
use pubscope_dashboard_core::messages::MessageTable;
use pubscope_dashboard_core::tail_runner::{TailEvent, run_tail};
use wasm_bindgen_futures::spawn_local;

use crate::browser::{self, focus};
use crate::components::messages::{MessageTableState, MessageWorkbench, RecentMessagesButton};
use crate::components::open_confirmation;
use crate::state::{ProjectContext, use_project};
use crate::widgets::{Button, Modal, set_if_changed};

#[derive(Clone, Copy, PartialEq)]
enum TailPhase {
    Stopped,
    Starting,
    Running,
    Paused,
}

#[derive(Clone, Copy)]
struct TailState {
    project: ProjectContext,
    topic: StoredValue<String>,
    messages: MessageTableState,
    active_tail: StoredValue<Option<Rc<Tail>>, LocalStorage>,
    phase: RwSignal<TailPhase>,
    status_text: RwSignal<String>,
}

impl TailState {
    fn start_tail(self) {
        self.messages.show_manual_rows();
        self.messages.update_table(|table| *table = MessageTable::default());
        self.messages.set_search(String::new());
        let tail =
            Rc::new(Tail::new(self.project.get_session(), self.topic.get_value(), self.messages.get_shared_table()));
        self.active_tail.set_value(Some(tail.clone()));
        self.phase.set(TailPhase::Starting);
        self.status_text.set("Starting…".into());
        // In no `TaskScope`, since it has to close the tail after the page is gone.
        spawn_local(async move {
            let is_active =
                || self.active_tail.try_get_value().flatten().is_some_and(|active| Rc::ptr_eq(&active, &tail));
            run_tail(&tail, &is_active, &|event| self.handle_event(&tail, event)).await;
        });
    }

    fn handle_event(self, tail: &Tail, event: TailEvent) {
        let format_error = |error| self.project.get_session().format_error(&error);
        match event {
            TailEvent::RowsAdded => {
                self.messages.schedule_scan();
                set_if_changed(self.status_text, tail.format_status());
            }
            TailEvent::ReadSucceeded if self.phase.get_untracked() == TailPhase::Starting => {
                self.phase.set(TailPhase::Running)
            }
            TailEvent::ReadSucceeded => set_if_changed(self.status_text, tail.format_status()),
            TailEvent::Retrying(error) => {
                self.status_text.set(format!("{} Messages published meanwhile may be missed.", format_error(error)));
            }
            TailEvent::Failed(error) => {
                self.status_text.set(format!("The tail stopped. {}", format_error(error)));
                self.phase.set(TailPhase::Stopped);
            }
        }
    }

    /// Does not wait for the read in progress, which can wait 20 seconds for a message.
    fn close_tail(self) {
        if let Some(tail) = self.active_tail.try_update_value(Option::take).flatten() {
            spawn_local(async move { tail.close().await });
        }
    }

    fn set_phase(self, phase: TailPhase) {
        if let Some(tail) = self.active_tail.get_value() {
            if phase == TailPhase::Paused {
                tail.pause()
            } else {
                tail.resume()
            }
            self.status_text.set(tail.format_status());
        }
        if phase == TailPhase::Stopped {
            self.close_tail();
        }
        self.phase.set(phase);
        self.messages.schedule_scan();
    }
}

#[component]
fn StartButton(state: TailState) -> impl IntoView {
    if !state.project.capabilities.has_billed_reads {
        return view! { <Button label="Tail" in_palette=true on_click=move |()| state.start_tail() /> }.into_any();
    }
    let modal: Modal = expect_context();
    let on_click = move |()| {
        open_confirmation(modal, "Tail this topic?".into(), "Tail", vec![TAIL_COST.into()], move || state.start_tail())
    };
    view! { <Button label="Tail" in_palette=true denial_reason=state.project.require_write_access() on_click /> }
        .into_any()
}

#[component]
fn TailControls(state: TailState) -> impl IntoView {
    // The focused button may be replaced when the phase changes.
    let restore_focus = || focus::restore_lost_focus(focus::find_element(".messages button"));
    Effect::watch(move || state.phase.track(), move |_, _, _| request_animation_frame(restore_focus), false);
    move || {
        let (label, next_phase) = match state.phase.get() {
            TailPhase::Stopped => {
                return view! {
                    <StartButton state />
                    <RecentMessagesButton messages=state.messages is_enabled=true />
                }
                .into_any();
            }
            TailPhase::Paused => ("Resume", TailPhase::Running),
            TailPhase::Starting | TailPhase::Running => ("Pause", TailPhase::Paused),
        };
        let is_enabled = state.phase.get() != TailPhase::Starting;
        view! {
            <Button label in_palette=true is_enabled on_click=move |()| state.set_phase(next_phase) />
            <Button label="Stop" in_palette=true on_click=move |()| state.set_phase(TailPhase::Stopped) />
        }
        .into_any()
    }
}

#[component]
pub fn TopicTail(topic: StoredValue<String>) -> impl IntoView {
    let messages = MessageTableState::new(topic.get_value(), Signal::stored(topic.get_value()));
    let state = TailState {
        project: use_project(),
        topic,
        messages,
        active_tail: StoredValue::new_local(None),
        phase: RwSignal::new(TailPhase::Stopped),
        status_text: RwSignal::default(),
    };
    browser::add_window_listener("pagehide", move |_: web_sys::Event| state.close_tail());
    on_cleanup(move || state.close_tail());
    let format_note = move || {
        let result_text = messages.runner.get_result().map(|result| result.text).unwrap_or_default();
        let status_text = if messages.history.is_shown.get() { String::new() } else { state.status_text.get() };
        format!("{status_text} {result_text}").trim().to_owned()
    };
    view! {
        <MessageWorkbench
            messages
            read_controls=move || view! { <TailControls state /> }
            empty_text="Tail shows messages as they are published. It takes nothing from your subscriptions."
        >
            <p class="note">{format_note}</p>
        </MessageWorkbench>
    }
}

//! The command palette, which Ctrl+K opens.

use leptos::prelude::*;
use pubscope_dashboard_core::palette::{PaletteEntry, PaletteTarget, create_history_search_entry, find_entries};

use super::shortcuts::open_shortcuts_dialog;
use crate::browser::{focus, location, theme};
use crate::components::dialogs::{
    open_new_snapshot_dialog, open_new_subscription_dialog, open_new_topic_dialog, open_schema_dialog,
    open_topology_dialog,
};
use crate::components::open_project_picker;
use crate::state::{ProjectContext, use_project};
use crate::widgets::{Command, list_enabled_commands, load_on_demand};

/// A label, and what it does.
type GlobalAction = (&'static str, fn(ProjectContext));

const WRITE_ACTIONS: [GlobalAction; 4] = [
    ("New topic", open_new_topic_dialog),
    ("New subscription", |project| open_new_subscription_dialog(project, None)),
    ("New snapshot", open_new_snapshot_dialog),
    ("New schema", |project| open_schema_dialog(project, None)),
];
const READ_ACTIONS: [GlobalAction; 4] = [
    ("Import / export topology", open_topology_dialog),
    ("Switch project", open_project_picker),
    ("Switch between light and dark", |_| theme::toggle_theme()),
    ("Keyboard shortcuts", open_shortcuts_dialog),
];

pub fn open_palette(project: ProjectContext) {
    project.modal.open("Jump to", || load_on_demand!(workbench, || view! { <Palette /> }));
}

enum PaletteCommand {
    Global(GlobalAction),
    Page(Command),
}

impl PaletteCommand {
    fn list_available(project: ProjectContext) -> Vec<Self> {
        let write_actions = WRITE_ACTIONS.into_iter().filter(|_| !project.is_read_only);
        let global_commands = write_actions.chain(READ_ACTIONS).map(Self::Global);
        global_commands.chain(list_enabled_commands().into_iter().map(Self::Page)).collect()
    }

    fn get_label_and_category(&self) -> (&str, &'static str) {
        match self {
            Self::Global((label, _)) => (label, "action"),
            Self::Page(command) => (&command.label, "on this page"),
        }
    }
}

fn search_palette(project: ProjectContext, commands: &[PaletteCommand], search: &str) -> Vec<PaletteEntry> {
    let labels: Vec<_> = commands.iter().map(PaletteCommand::get_label_and_category).collect();
    let search = search.trim();
    let mut entries = find_entries(&project.get_catalog(), &project.get_id(), &labels, search);
    if project.capabilities.has_history && !search.is_empty() {
        entries.push(create_history_search_entry(&project.get_id(), search));
    }
    entries
}

fn run_entry(project: ProjectContext, search: &str, entry_index: usize) {
    let commands = PaletteCommand::list_available(project);
    let Some(entry) = search_palette(project, &commands, search).into_iter().nth(entry_index) else { return };
    project.modal.close();
    match entry.target {
        PaletteTarget::Href(href) => location::navigate(&href),
        PaletteTarget::Command(index) => match &commands[index] {
            PaletteCommand::Global((_, run_action)) => run_action(project),
            PaletteCommand::Page(command) => command.action.run(()),
        },
    }
}

#[component]
fn Palette() -> impl IntoView {
    let project = use_project();
    let search = RwSignal::new(String::new());
    let active_index = RwSignal::new(0_usize);
    let get_entries = move || search_palette(project, &PaletteCommand::list_available(project), &search.get());
    let handle_input = move |event| {
        search.set(event_target_value(&event));
        active_index.set(0);
    };
    let handle_key = move |event: web_sys::KeyboardEvent| {
        let entry_count = get_entries().len().max(1);
        match event.key().as_str() {
            "ArrowDown" => active_index.set((active_index.get() + 1) % entry_count),
            "ArrowUp" => active_index.set((active_index.get() + entry_count - 1) % entry_count),
            "Enter" => run_entry(project, &search.get(), active_index.get()),
            _ => return,
        }
        event.prevent_default();
    };
    let render_entry = move |(index, entry): (usize, PaletteEntry)| {
        view! {
            <div
                role="option"
                id=format!("jump-{index}")
                aria-selected=move || (active_index.get() == index).to_string()
                on:click=move |_| run_entry(project, &search.get(), index)
            >
                <span>{entry.label}</span>
                <span class="muted">{entry.category}</span>
            </div>
        }
    };
    focus::focus_next_frame("dialog input");
    view! {
        <input
            role="combobox"
            aria-label="A topic, subscription or action"
            placeholder="A topic, subscription or action"
            aria-expanded="true"
            aria-controls="jump"
            aria-activedescendant=move || format!("jump-{}", active_index.get())
            on:input=handle_input
            on:keydown=handle_key
        />
        <div role="listbox" id="jump" aria-label="Matches" class="choices">
            {move || get_entries().into_iter().enumerate().map(render_entry).collect_view()}
        </div>
        <Show when=move || get_entries().is_empty()><p class="muted">"Nothing matches."</p></Show>
    }
}

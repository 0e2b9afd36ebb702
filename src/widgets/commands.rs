//! The open page's actions, for the command palette.

use std::cell::RefCell;

use leptos::prelude::*;

#[derive(Clone)]
pub struct Command {
    pub label: String,
    pub is_enabled: Signal<bool>,
    pub action: Callback<()>,
}

thread_local! {
    static PAGE_COMMANDS: RefCell<Vec<Command>> = RefCell::default();
}

/// Offers `command` until the current component is disposed. It runs under that component's owner, as a click does.
pub(super) fn register_command(command: Command) {
    let owner = Owner::current().unwrap_or_default().downgrade();
    let action = Callback::new(move |()| {
        if let Some(owner) = owner.upgrade() {
            owner.with(|| command.action.run(()));
        }
    });
    let is_enabled = command.is_enabled;
    PAGE_COMMANDS.with_borrow_mut(|commands| commands.push(Command { label: command.label, is_enabled, action }));
    on_cleanup(move || {
        PAGE_COMMANDS.with_borrow_mut(|commands| commands.retain(|other| other.is_enabled != is_enabled))
    });
}

pub fn list_enabled_commands() -> Vec<Command> {
    let mut commands = PAGE_COMMANDS.with_borrow(Vec::clone);
    commands.retain(|command| command.is_enabled.get_untracked());
    commands
}

//! Generic components. They import nothing from the app.

mod button;
mod commands;
mod inputs;
mod keyed;
mod modal;
mod on_demand;
mod table;
mod task_scope;
mod text;
mod virtual_list;

pub use button::{Button, Variant};
pub use commands::{Command, list_enabled_commands};
pub use inputs::{Binding, Checkbox, Field, FilePicker, InputKind, Menu, Select, SuggestInput, TextArea, TextInput};
pub use keyed::Keyed;
pub use modal::{Modal, ModalHost};
pub(crate) use on_demand::load_on_demand;
pub use on_demand::{LoadError, ViewBuilder, render_when_loaded};
pub use table::{Cell, ColumnHeader, SortDirection, SortHeader};
pub use task_scope::{TaskScope, set_if_changed};
pub use text::{DescriptionList, ErrorBanner, Link, Paragraph, Placeholder};
pub use virtual_list::{ListRole, VirtualList, VirtualListState};

//! What several pages use.

pub mod dialogs;
pub mod messages;

mod activity_status;
mod catalog_gate;
mod chart;
mod confirm_form;
mod delete_button;
mod diagnostic;
mod editor;
mod expression_form;
mod outcome;
mod project_picker;
mod resource_link;
mod resource_loader;
mod resource_table;
mod subscription_table;
mod trace;

pub use activity_status::ActivityStatus;
pub use catalog_gate::CatalogGate;
pub use chart::{Chart, ChartLine, ChartWindowSelect, LineStyle};
pub use confirm_form::{ConfirmForm, SubmitAction, open_confirmation};
pub use delete_button::DeleteButton;
pub use diagnostic::{DiagnosticBanner, get_severity_class};
pub use editor::{AttributeEditor, MessageEditor};
pub use outcome::{OutcomeList, TraceLink};
pub use project_picker::{ProjectPicker, open_project_picker};
pub use resource_link::ResourceLink;
pub use resource_loader::{MissingPermissions, ResourceListLoader, ResourceLoader};
pub use resource_table::{ListTitle, ResourceTable};
pub use subscription_table::{HealthIndex, SubscriptionTable, get_health_class};
pub use trace::TracePanel;

//! One module for each page. No page imports another.

mod history;
mod overview;
mod requests;
mod schema;
mod schemas;
mod snapshots;
mod subscription;
mod subscriptions;
mod topic;
mod topics;

pub use history::HistoryPage;
pub use overview::OverviewPage;
pub use requests::RequestsPage;
pub use schema::SchemaPage;
pub use schemas::SchemasPage;
pub use snapshots::SnapshotsPage;
pub use subscription::SubscriptionPage;
pub use subscriptions::SubscriptionsPage;
pub use topic::TopicPage;
pub use topics::TopicsPage;

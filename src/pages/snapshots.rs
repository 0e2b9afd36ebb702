//! The list of snapshots.

use leptos::prelude::*;
use pubscope_model::{ResourceKind, Snapshot};

use crate::browser::time::{TimeFormat, format_local_time};
use crate::components::dialogs::open_new_snapshot_dialog;
use crate::components::{ListTitle, ResourceLink, ResourceListLoader, ResourceTable};
use crate::widgets::Cell;

#[component]
pub fn SnapshotsPage() -> impl IntoView {
    let snapshots = RwSignal::new(Vec::<Snapshot>::new());
    let names = move || snapshots.read().iter().map(|snapshot| snapshot.name.clone()).collect::<Vec<_>>();
    let render_cells = move |name: String| {
        let snapshot = snapshots.read().iter().find(|snapshot| snapshot.name == name).cloned().unwrap_or_default();
        let expire_time = snapshot.expire_time.map(|time| format_local_time(time, TimeFormat::DateTime));
        view! {
            <Cell><ResourceLink name=snapshot.topic /></Cell>
            <Cell class="optional"><span class="muted">{expire_time}</span></Cell>
        }
        .into_any()
    };
    view! {
        <ListTitle title="Snapshots" kind=ResourceKind::Snapshot open_create_dialog=open_new_snapshot_dialog />
        <ResourceListLoader resources=snapshots>
            <ResourceTable
                kind=ResourceKind::Snapshot
                column_titles=["Snapshot", "Topic", "Expires"]
                names
                render_cells
            />
        </ResourceListLoader>
    }
}

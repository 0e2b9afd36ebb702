//! The History page's choice of topic and of time.

use leptos::prelude::*;
use pubscope_dashboard_core::history::{HistoryFilter, TimeRange};
use pubscope_formats::format::format_duration;
use pubscope_model::{SignedDuration, Timestamp, get_resource_id};

use crate::browser::time::{TimeFormat, format_local_time, parse_local_time};
use crate::state::use_project;
use crate::widgets::{Binding, InputKind, Keyed, Select, TextInput};

const RECENT_MINUTES: [i64; 4] = [1, 5, 15, 60];

#[component]
pub fn TopicSelect(filter: RwSignal<HistoryFilter>) -> impl IntoView {
    let project = use_project();
    // A deleted topic's messages are still recorded, so the selected topic is always an option.
    let list_topics = move || {
        let mut names: Vec<String> = project.get_catalog().topics().iter().map(|topic| topic.name.clone()).collect();
        let unlisted_topic = filter.get().topic.filter(|name| !names.contains(name));
        names.extend(unlisted_topic);
        names
    };
    let render_select = move |names: Vec<String>| {
        let topic_ids = names.iter().map(|name| get_resource_id(name).to_owned());
        let options = std::iter::once("All topics".to_owned()).chain(topic_ids).collect();
        let names = StoredValue::new(names);
        let topic_index =
            Memo::new(move |_| names.read_value().iter().position(|name| filter.read().topic.as_ref() == Some(name)));
        let selected_index = Binding::new(
            move || topic_index.get().map_or(0, |index| index + 1),
            move |index: usize| {
                filter.write().topic = index.checked_sub(1).map(|index| names.read_value()[index].clone())
            },
        );
        view! { <Select aria_label="Topic" options selected_index /> }
    };
    view! { <Keyed key=list_topics children=render_select /> }
}

/// One end of a [`TimeRange::Between`]. Blank leaves that end open.
#[component]
fn TimeBoundInput(
    label: &'static str,
    initial_time: Option<Timestamp>,
    on_change: Callback<Option<Timestamp>>,
) -> impl IntoView {
    let initial_text =
        initial_time.map(|time| format_local_time(time, TimeFormat::DateTime).replace(' ', "T")).unwrap_or_default();
    // An unfinished date reads as blank, and writing that back would clear all its parts.
    let value = Binding::new(move || initial_text.clone(), move |text: String| on_change.run(parse_local_time(&text)));
    view! { <label class="inline">{label}<TextInput kind=InputKind::DateTime value /></label> }
}

#[component]
fn TimeBounds(filter: RwSignal<HistoryFilter>) -> impl IntoView {
    let get_bounds = move || match filter.read_untracked().time_range {
        TimeRange::Between { since, until } => (since, until),
        _ => (None, None),
    };
    let set_bounds = move |since, until| filter.write().time_range = TimeRange::Between { since, until };
    let (since, until) = get_bounds();
    let set_since = Callback::new(move |since| set_bounds(since, get_bounds().1));
    let set_until = Callback::new(move |until| set_bounds(get_bounds().0, until));
    view! {
        <TimeBoundInput label="From" initial_time=since on_change=set_since />
        <TimeBoundInput label="To" initial_time=until on_change=set_until />
    }
}

#[component]
pub fn TimeRangeSelect(filter: RwSignal<HistoryFilter>) -> impl IntoView {
    let mut ranges = vec![TimeRange::All];
    ranges.extend(RECENT_MINUTES.map(|minutes| TimeRange::Last(SignedDuration::from_seconds(60 * minutes))));
    let initial_range = filter.read().time_range;
    if matches!(initial_range, TimeRange::Last(_)) && !ranges.contains(&initial_range) {
        ranges.push(initial_range);
    }
    ranges.push(TimeRange::Between { since: None, until: None });
    let format_range = |range: &TimeRange| match range {
        TimeRange::All => "Any time".into(),
        TimeRange::Last(duration) => format!("Last {}", format_duration(*duration)),
        TimeRange::Between { .. } => "Between…".into(),
    };
    let options = ranges.iter().map(format_range).collect();
    let between_index = ranges.len() - 1;
    let ranges = StoredValue::new(ranges);
    let selected_index = Binding::new(
        move || {
            ranges.read_value().iter().position(|range| *range == filter.read().time_range).unwrap_or(between_index)
        },
        move |index: usize| filter.write().time_range = ranges.read_value()[index],
    );
    view! {
        <Show when=move || matches!(filter.read().time_range, TimeRange::Between { .. })><TimeBounds filter /></Show>
        <Select aria_label="Time range" options selected_index />
    }
}

//! Charts of time series. Lines are SVG, and labels are plain text around them.

mod data;
mod line;

use leptos::html::Div;
use leptos::prelude::*;
use pubscope_formats::format::{format_age, format_decimal, format_duration, format_integer};
use pubscope_model::SignedDuration;

pub use self::data::ChartLine;
use self::data::{ChartData, PlottedLine};
use self::line::LinePath;
pub use self::line::{LineStyle, Sparkline};
use crate::browser::time::{TimeFormat, format_local_time, get_utc_offset};
use crate::browser::{self, files};
use crate::state::use_project;
use crate::widgets::{Binding, Button, Select, Variant};

/// In pixels, like the constants below. It applies until the chart is laid out.
const DEFAULT_WIDTH: f64 = 320.0;
/// A tick's label closer than this to the right edge would be clipped.
const MIN_TICK_MARGIN: f64 = 16.0;
const AXIS_CHARACTER_WIDTH: usize = 6;

#[component]
pub fn ChartWindowSelect() -> impl IntoView {
    let project = use_project();
    let windows = project.capabilities.chart_windows;
    let options = windows.iter().map(|window| format!("Last {}", format_duration(*window))).collect();
    let selected_index = Binding::new(
        move || windows.iter().position(|window| *window == project.chart_window.get()).unwrap_or(0),
        move |index| project.chart_window.set(windows[index]),
    );
    view! { <Select aria_label="Window" options selected_index /> }
}

fn format_percentage(fraction: f64) -> String {
    format!("{}%", format_decimal(fraction * 100.0))
}

fn format_axis_labels(axis_max: f64, format_value: fn(f64) -> String) -> [String; 3] {
    [axis_max, axis_max / 2.0, 0.0].map(format_value)
}

#[component]
fn Plot(data: ChartData, width: f64, format_value: fn(f64) -> String) -> impl IntoView {
    let is_empty = data.find_last_index().is_none();
    let ChartData { buckets, axis_max, lines } = data;
    let (time_format, tick_spacing) = match buckets.step.saturating_mul(buckets.count as i64).as_seconds() {
        ..240 => (TimeFormat::Time, 64),
        240..=86_400 => (TimeFormat::HourMinute, 48),
        _ => (TimeFormat::MonthDay, 48),
    };
    let ticks = buckets.compute_ticks(width as usize / tick_spacing, get_utc_offset(buckets.end));
    let ticks = ticks.into_iter().filter(|(_, fraction)| (1.0 - fraction) * width > MIN_TICK_MARGIN);
    let render_tick = |(time, fraction)| {
        view! {
            <div class="tick" style:left=format_percentage(fraction)>
                <span>{format_local_time(time, time_format)}</span>
            </div>
        }
    };
    let render_line = |(index, line): (usize, PlottedLine)| {
        view! { <LinePath values=line.points.plotted axis_max style=line.style is_filled={index == 0} /> }
    };
    let axis_labels =
        format_axis_labels(axis_max, format_value).into_iter().map(|label| view! { <span>{label}</span> });
    view! {
        <div class="y-axis">{axis_labels.collect_view()}</div>
        {lines.into_iter().enumerate().map(render_line).collect_view()}
        {ticks.map(render_tick).collect_view()}
        {is_empty.then(|| view! { <span class="no-data">"No data"</span> })}
    }
}

/// `pointer_fraction` is the pointer's horizontal position, from 0 to 1.
#[component]
fn Tooltip(data: ChartData, pointer_fraction: f64, format_value: fn(f64) -> String) -> impl IntoView {
    let last_index = (data.buckets.count - 1) as f64;
    let index = (pointer_fraction * last_index).round();
    let spans_days = use_project().chart_window.get() > SignedDuration::from_days(1);
    let time_format = if spans_days { TimeFormat::MonthDayMinute } else { TimeFormat::Time };
    let time = format_local_time(data.buckets.get_bucket_start(index as usize), time_format);
    let values = data.format_values(index as usize, format_value).into_iter().map(|text| view! { <span>{text}</span> });
    view! {
        <div class="cursor" class:leftward={pointer_fraction > 0.5} style:left=format_percentage(index / last_index)>
            <div class="tip"><span class="muted">{time}</span>{values.collect_view()}</div>
        </div>
    }
}

#[component]
fn LegendEntry(line: PlottedLine) -> impl IntoView {
    let total = line.points.total.map(|total| view! { <b title="Total in this chart">{format_integer(total)}</b> });
    view! { <span class=format!("key {}", line.style.get_class())><i></i>{line.name}{total}</span> }
}

#[component]
pub fn Chart(
    title: &'static str,
    /// Where the data comes from, or its unit.
    source: &'static str,
    lines: Vec<ChartLine>,
    /// The interval between samples.
    resolution: RwSignal<SignedDuration>,
    #[prop(default = format_decimal)] format_value: fn(f64) -> String,
) -> impl IntoView {
    let project = use_project();
    let lines = StoredValue::new(lines);
    let plot_element = NodeRef::<Div>::new();
    let pointer_fraction = RwSignal::new(None::<f64>);
    let window_resized = Trigger::new();
    browser::add_window_listener("resize", move |_: web_sys::Event| window_resized.notify());
    let get_width = move || {
        window_resized.track();
        let width = plot_element.get().map(|element| f64::from(element.client_width()));
        width.filter(|width| *width > 0.0).unwrap_or(DEFAULT_WIDTH)
    };
    let data =
        Memo::new(move |_| lines.with_value(|lines| ChartData::compute(project, lines, resolution.get(), get_width())));
    let get_axis_width = move || {
        let max_length = format_axis_labels(data.read().axis_max, format_value).iter().map(String::len).max();
        format!("{}px", AXIS_CHARACTER_WIDTH * max_length.unwrap_or(0).max(4) + 4)
    };
    let format_description = move || {
        let data = data.read();
        let values = data.find_last_index().map_or("no data".into(), |index| {
            let latest = data.format_values(index, format_value).join(", ");
            format!("latest {latest}; highest {}", format_value(data.find_max_value()))
        });
        let duration = (data.buckets.end - data.buckets.get_bucket_start(0)).min(project.chart_window.get());
        format!("Chart of {} over {}: {values}", title.to_ascii_lowercase(), format_duration(duration))
    };
    let format_source = move || match lines.with_value(|lines| lines.iter().filter_map(ChartLine::get_end_time).max()) {
        Some(end_time) => format!("{} · {source}", format_age(end_time, project.clock.get())),
        None => source.into(),
    };
    let save_csv = move |()| {
        let file_name = format!("{}.csv", title.to_ascii_lowercase().replace(' ', "-"));
        files::save_file(&file_name, data.read().format_csv().as_bytes());
    };
    let handle_pointer_move = move |event: web_sys::PointerEvent| {
        pointer_fraction.set(Some((f64::from(event.offset_x()) / get_width()).clamp(0.0, 1.0)));
    };
    let render_tooltip = move || {
        pointer_fraction
            .get()
            .map(|pointer_fraction| view! { <Tooltip data=data.get() pointer_fraction format_value /> })
    };
    let csv_label = format!("CSV of the {} chart", title.to_ascii_lowercase());
    view! {
        <section class="card chart">
            <header><h2>{title}</h2><span class="muted">{format_source}</span></header>
            <div
                class="plot"
                node_ref=plot_element
                role="img"
                aria-label=format_description
                style:margin-left=get_axis_width
                on:pointermove=handle_pointer_move
                on:pointerleave=move |_| pointer_fraction.set(None)
            >
                {move || view! { <Plot data=data.get() width=get_width() format_value /> }}
                {render_tooltip}
            </div>
            <footer>
                {move || data.get().lines.into_iter().map(|line| view! { <LegendEntry line /> }).collect_view()}
                <Button label="CSV" variant=Variant::Quiet aria_label=csv_label on_click=save_csv />
            </footer>
        </section>
    }
}

//! One line, as SVG in a fixed box that stretches.

use leptos::prelude::*;
use pubscope_dashboard_core::chart::build_svg_paths;

/// A sparkline's axis reaches at least this, so that a change of one message does not fill it.
const MIN_SPARKLINE_AXIS_MAX: f64 = 4.0;

#[derive(Clone, Copy, PartialEq)]
pub enum LineStyle {
    Blue,
    Green,
    Amber,
    Red,
    Violet,
    Grey,
    GreyDashed,
}

impl LineStyle {
    pub(super) fn get_class(self) -> &'static str {
        match self {
            Self::Blue => "blue",
            Self::Green => "green",
            Self::Amber => "amber",
            Self::Red => "red",
            Self::Violet => "violet",
            Self::Grey => "grey",
            Self::GreyDashed => "grey dashed",
        }
    }
}

pub(super) fn find_max_value(values: &[Option<f64>]) -> f64 {
    values.iter().flatten().copied().fold(0.0, f64::max)
}

/// A value of `None` is a gap.
#[component]
pub(super) fn LinePath(values: Vec<Option<f64>>, axis_max: f64, style: LineStyle, is_filled: bool) -> impl IntoView {
    let (line_path, area_path) = build_svg_paths(&values, axis_max);
    view! {
        <svg class=style.get_class() viewBox="0 0 1000 1000" preserveAspectRatio="none" aria-hidden="true">
            <path class="area" d={is_filled.then_some(area_path)} />
            <path class="line" d=line_path />
        </svg>
    }
}

#[component]
pub fn Sparkline(values: Vec<Option<u64>>, style: LineStyle) -> impl IntoView {
    let values: Vec<_> = values.into_iter().map(|value| value.map(|value| value as f64)).collect();
    let axis_max = find_max_value(&values).max(MIN_SPARKLINE_AXIS_MAX);
    view! { <div class="sparkline"><LinePath values axis_max style is_filled=false /></div> }
}

use pubscope_formats::format;
use pubscope_inspection::Counters;

use super::{Diagnosis, Diagnostic, DiagnosticContext, Severity, SuggestedAction};

const MIN_BACKLOG_GROWTH: u64 = 20;
/// If the oldest message's age is unknown, the growth must be this share of the backlog.
const MIN_GROWTH_PERCENT_OF_BACKLOG: u64 = 50;
const MIN_GROWTH_PERCENT_OF_ARRIVALS: u64 = 10;

pub(super) fn check(context: &DiagnosticContext) -> Option<Diagnostic> {
    let recent = context.summary?.recent;
    let growth = u64::try_from(recent.backlog_delta?).ok().filter(|growth| *growth >= MIN_BACKLOG_GROWTH)?;
    let backlog = context.get_backlog()?;
    let is_sustained = match context.get_oldest_age_seconds() {
        Some(age) => age >= context.get_min_duration_seconds(),
        None => growth * 100 >= backlog * MIN_GROWTH_PERCENT_OF_BACKLOG,
    };
    if !is_sustained || context.holds_dead_letters() {
        return None;
    }
    let count_arrivals = |deltas: &Counters| deltas.published.saturating_sub(deltas.filtered);
    let description = match context.get_counter_deltas().filter(|deltas| count_arrivals(deltas) > 0) {
        // A backlog that fluctuates with the traffic is not a trend.
        Some(deltas) if growth * 100 < count_arrivals(&deltas) * MIN_GROWTH_PERCENT_OF_ARRIVALS => return None,
        Some(deltas) => {
            let arrival_rate = context.format_rate(count_arrivals(&deltas));
            format!("{arrival_rate} messages a second arrive and {} are acked.", context.format_rate(deltas.acked))
        }
        None => format!(
            "The backlog grew by {} in {}.",
            format::format_integer(growth),
            format::format_seconds(recent.seconds.into())
        ),
    };
    Some(Diagnostic::new(
        Severity::Warning,
        Diagnosis::FallingBehind,
        description,
        SuggestedAction::Browse(String::new()),
    ))
}

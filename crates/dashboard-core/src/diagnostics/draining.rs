use pubscope_formats::format;

use super::{Diagnosis, Diagnostic, DiagnosticContext, Severity, SuggestedAction};

const MIN_BACKLOG: u64 = 20;
const MIN_BACKLOG_DECREASE: u64 = 20;

pub(super) fn check(context: &DiagnosticContext) -> Option<Diagnostic> {
    let recent = context.summary?.recent;
    let backlog = context.get_backlog().filter(|backlog| *backlog >= MIN_BACKLOG)?;
    let decrease = u64::try_from(-recent.backlog_delta?).ok().filter(|decrease| *decrease >= MIN_BACKLOG_DECREASE)?;
    if context.get_counter_deltas().is_some_and(|deltas| deltas.acked < decrease)
        || context.get_oldest_age_seconds().is_some_and(|age| age < context.get_min_duration_seconds())
    {
        return None;
    }
    let time_to_empty = format::format_seconds(backlog * u64::from(recent.seconds) / decrease);
    let description = format!(
        "The backlog falls by {} a second, and will be empty in about {time_to_empty}.",
        context.format_rate(decrease)
    );
    Some(Diagnostic::new(Severity::Info, Diagnosis::Draining, description, SuggestedAction::Browse(String::new())))
}

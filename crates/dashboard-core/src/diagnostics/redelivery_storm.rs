use super::{Diagnosis, Diagnostic, DiagnosticContext, Severity, SuggestedAction};

const MIN_REDELIVERED_COUNT: u64 = 20;
/// As a share of all deliveries.
const MIN_REDELIVERED_PERCENT: u64 = 25;

pub(super) fn check(context: &DiagnosticContext) -> Option<Diagnostic> {
    let deltas = context.get_counter_deltas()?;
    let percent = (deltas.redelivered * 100 / deltas.delivered.max(1)).min(100);
    if deltas.redelivered < MIN_REDELIVERED_COUNT || percent < MIN_REDELIVERED_PERCENT {
        return None;
    }
    let qualifier = if context.capabilities.supports_message_lookup { "" } else { "An estimated " };
    let mut description = format!(
        "{qualifier}{percent}% of deliveries are redeliveries, {} a second.",
        context.format_rate(deltas.redelivered)
    );
    let mut search = String::new();
    if let Some(attribute) = &context.summary?.consumer_stats.correlated_attribute {
        description += &format!(" {}% of them have {}={}.", attribute.percent, attribute.key, attribute.value);
        search = pubscope_model::filter::format_equals_filter(&attribute.key, &attribute.value);
    }
    Some(Diagnostic::new(Severity::Warning, Diagnosis::RedeliveryStorm, description, SuggestedAction::Browse(search)))
}

//! Formats an event as one line with every value escaped, and applies the rate limit.

use std::collections::HashMap;
use std::fmt::{self, Write};
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use tracing::callsite::Identifier;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

use super::rate_limiter::{Decision, RateLimiter};

pub const MAX_FIELD_CHARS: usize = 400;
/// Events of one call site are rate-limited separately for each value of this field. Its values must be a fixed set.
const RATE_LIMIT_FIELD: &str = "code";

#[derive(Default)]
pub struct LineFormat {
    rate_limiters: Mutex<HashMap<(Identifier, String), RateLimiter>>,
}

#[derive(Default)]
struct EventText {
    message: String,
    fields: String,
    rate_limit_key: String,
}

/// Escapes quotes, line breaks and control characters, and truncates to [`MAX_FIELD_CHARS`].
fn escape_text(text: &str) -> String {
    let mut characters = text.chars();
    let mut escaped = String::new();
    for character in characters.by_ref().take(MAX_FIELD_CHARS) {
        match character {
            '\'' => escaped.push(character),
            _ => escaped.extend(character.escape_debug()),
        }
    }
    if characters.next().is_some() {
        escaped.push_str("...");
    }
    escaped
}

impl EventText {
    fn append_field(&mut self, field: &Field, value: impl fmt::Display) {
        // Writing to a String cannot fail.
        let _ = write!(self.fields, " {field}={value}");
    }
}

impl Visit for EventText {
    fn record_u64(&mut self, field: &Field, value: u64) {
        self.append_field(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.append_field(field, value);
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        let escaped = escape_text(value);
        if field.name() == "message" {
            self.message = escaped;
            return;
        }
        self.append_field(field, format_args!("\"{escaped}\""));
        if field.name() == RATE_LIMIT_FIELD {
            self.rate_limit_key = escaped;
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

impl LineFormat {
    fn check_rate_limit(&self, event: &Event, key: String) -> Decision {
        // A user who asks for debug output expects every request.
        if *event.metadata().level() >= Level::DEBUG {
            return Decision::Allow { suppressed_count: 0 };
        }
        let now = Instant::now();
        let mut rate_limiters = self.rate_limiters.lock().unwrap_or_else(PoisonError::into_inner);
        let entry = rate_limiters.entry((event.metadata().callsite(), key));
        entry.or_insert_with(|| RateLimiter::new(now)).check_event(now)
    }
}

impl<S, N> FormatEvent<S, N> for LineFormat
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(&self, _: &FmtContext<S, N>, mut writer: Writer, event: &Event) -> fmt::Result {
        let mut text = EventText::default();
        event.record(&mut text);
        let Decision::Allow { suppressed_count } = self.check_rate_limit(event, text.rate_limit_key) else {
            return Ok(());
        };
        SystemTime.format_time(&mut writer)?;
        write!(writer, " {} {}{}", event.metadata().level(), text.message, text.fields)?;
        if suppressed_count > 0 {
            write!(writer, " suppressed={suppressed_count}")?;
        }
        writeln!(writer)
    }
}

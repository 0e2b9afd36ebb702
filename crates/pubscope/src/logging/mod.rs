//! Writes pubscope's `tracing` events to standard error, one line each.

mod format;
mod rate_limiter;

use tracing::Subscriber;
use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::layer::SubscriberExt;

use self::format::LineFormat;

/// Lines past this count are dropped while standard error is blocked, so that logging never blocks a request.
const MAX_BUFFERED_LINES: usize = 1_000;
/// The prefix of the names of this workspace's crates. Events of other crates may contain headers or bodies.
const TARGET_PREFIX: &str = "pubscope";

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum LogLevel {
    Off,
    Error,
    Warn,
    Info,
    Debug,
}

impl From<LogLevel> for LevelFilter {
    fn from(level: LogLevel) -> Self {
        match level {
            LogLevel::Off => Self::OFF,
            LogLevel::Error => Self::ERROR,
            LogLevel::Warn => Self::WARN,
            LogLevel::Info => Self::INFO,
            LogLevel::Debug => Self::DEBUG,
        }
    }
}

fn build_subscriber(
    level: LogLevel,
    writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static,
) -> impl Subscriber + Send + Sync {
    let output_layer = tracing_subscriber::fmt::layer().event_format(LineFormat::default()).with_writer(writer);
    let filter = Targets::new().with_target(TARGET_PREFIX, level);
    tracing_subscriber::registry().with(output_layer).with(filter)
}

/// Installs the global subscriber. Dropping the returned guard flushes the buffered lines.
pub fn init_logging(level: LogLevel) -> anyhow::Result<WorkerGuard> {
    let builder = NonBlockingBuilder::default().buffered_lines_limit(MAX_BUFFERED_LINES);
    let (writer, flush_guard) = builder.finish(std::io::stderr());
    tracing::subscriber::set_global_default(build_subscriber(level, writer))?;
    Ok(flush_guard)
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::sync::Arc;

    use super::*;

    /// Returns the lines that `emit_events` logs at `level`, without their timestamps.
    fn capture_lines(level: LogLevel, emit_events: impl FnOnce()) -> Vec<String> {
        let (mut reader, writer) = std::io::pipe().unwrap();
        let writer = Arc::new(writer);
        tracing::subscriber::with_default(build_subscriber(level, writer), emit_events);
        let mut output = String::new();
        reader.read_to_string(&mut output).unwrap();
        output.lines().map(|line| line.split_once(' ').unwrap().1.to_owned()).collect()
    }

    #[test]
    fn logs_only_workspace_events_at_or_above_the_level() {
        let lines = capture_lines(LogLevel::Warn, || {
            tracing::warn!(target: "pubscope_remote::emulator", count = 2, "Cleanup failed");
            tracing::info!("Below the level");
            tracing::error!(target: "hyper", "authorization: Bearer secret");
        });
        assert_eq!(lines, ["WARN Cleanup failed count=2"]);
    }

    #[test]
    fn escapes_and_truncates_user_text() {
        let text = "a\"\n\u{1b}[2J\u{202e}";
        let lines = capture_lines(LogLevel::Warn, || {
            tracing::warn!(name = text, error = %text, "Failed: {text}");
            tracing::warn!(name = "é".repeat(10_000), "Failed");
        });
        let escaped = r#"a\"\n\u{1b}[2J\u{202e}"#;
        assert_eq!(lines[0], format!("WARN Failed: {escaped} name=\"{escaped}\" error=\"{escaped}\""));
        assert_eq!(lines[1], format!("WARN Failed name=\"{}...\"", "é".repeat(format::MAX_FIELD_CHARS)));
    }

    #[test]
    fn a_flood_of_one_error_code_does_not_hide_another() {
        let lines = capture_lines(LogLevel::Warn, || {
            for code in std::iter::repeat_n("NOT_FOUND", 500).chain(["INTERNAL"]) {
                tracing::warn!(code, "Request failed");
            }
        });
        assert!(lines.len() < 100, "{} lines were logged", lines.len());
        assert_eq!(lines.last().unwrap(), "WARN Request failed code=\"INTERNAL\"");
    }
}

//! Human-readable numbers, sizes and times. Nothing here formats a float, which would add 20 KB to the page.

use pubscope_inspection::MetricValue;
use pubscope_model::{SignedDuration, Timestamp};

/// `1,284`
pub fn format_integer(value: u64) -> String {
    match value / 1_000 {
        0 => value.to_string(),
        thousands => format!("{},{:03}", format_integer(thousands), value % 1_000),
    }
}

/// `1 message`, `1,284 messages`
pub fn format_count(value: impl TryInto<u64>, noun: &str) -> String {
    let value = value.try_into().unwrap_or_default();
    format!("{} {noun}{}", format_integer(value), if value == 1 { "" } else { "s" })
}

/// `0.04`, `7.4`, `120`: more digits for smaller values.
pub fn format_decimal(value: f64) -> String {
    let hundredths = (value * 100.0).round() as u64;
    let tenths = (value * 10.0).round() as u64;
    match tenths {
        _ if (1..10).contains(&hundredths) => format!("0.0{hundredths}"),
        0..100 if !tenths.is_multiple_of(10) => format!("{}.{}", tenths / 10, tenths % 10),
        _ => format_integer(value.round() as u64),
    }
}

pub fn format_bytes(bytes: impl TryInto<u64>) -> String {
    match bytes.try_into().unwrap_or_default() {
        bytes @ ..1_000 => format!("{bytes} B"),
        bytes @ ..999_500 => format!("{} KB", format_decimal(bytes as f64 / 1e3)),
        bytes @ ..999_500_000 => format!("{} MB", format_decimal(bytes as f64 / 1e6)),
        bytes => format!("{} GB", format_decimal(bytes as f64 / 1e9)),
    }
}

/// `45 s`, `2 min 14 s`, `7 days`: the two largest units.
pub fn format_seconds(seconds: u64) -> String {
    let (major_part, minor_count, minor_unit) = match seconds {
        ..60 => return format!("{seconds} s"),
        60..3_600 => (format!("{} min", seconds / 60), seconds % 60, "s"),
        3_600..86_400 => (format!("{} h", seconds / 3_600), seconds / 60 % 60, "min"),
        _ => (format_count(seconds / 86_400, "day"), seconds / 3_600 % 24, "h"),
    };
    if minor_count == 0 { major_part } else { format!("{major_part} {minor_count} {minor_unit}") }
}

pub fn format_duration(duration: SignedDuration) -> String {
    match duration.as_millis().max(0) {
        millis @ ..1_000 => format!("{millis} ms"),
        millis @ ..10_000 => format!("{} s", format_decimal(millis as f64 / 1e3)),
        millis => format_seconds(millis.unsigned_abs() / 1_000),
    }
}

pub fn format_age(time: Timestamp, now: Timestamp) -> String {
    format!("{} ago", format_seconds((now - time).as_seconds().max(0).unsigned_abs()))
}

pub fn format_metric(metric_value: MetricValue, format_value: fn(u64) -> String) -> String {
    match metric_value {
        MetricValue::Exact(value) => format_value(value),
        MetricValue::LowerBound(value) => format!("at least {}", format_value(value)),
        MetricValue::Estimated(value) => format!("about {}", format_value(value)),
        MetricValue::Unknown => "unknown".into(),
    }
}

/// Returns the first few names, and the count of the others.
pub fn format_name_list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    const MAX_LISTED_NAMES: usize = 12;
    let names: Vec<&str> = names.into_iter().collect();
    let list = names[..names.len().min(MAX_LISTED_NAMES)].join(", ");
    if names.len() > MAX_LISTED_NAMES { format!("{list} and {} more", names.len() - MAX_LISTED_NAMES) } else { list }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formats_values() {
        assert_eq!([0, 999, 1_000, 1_002_003].map(format_integer), ["0", "999", "1,000", "1,002,003"]);
        assert_eq!(
            [0.0, 0.04, 0.1, 7.44, 9.96, 1234.5].map(format_decimal),
            ["0", "0.04", "0.1", "7.4", "10", "1,235"]
        );
        assert_eq!([999, 2_100, 999_999, 10_000_000].map(format_bytes), ["999 B", "2.1 KB", "1 MB", "10 MB"]);
        assert_eq!([59, 134, 3_600, 604_800].map(format_seconds), ["59 s", "2 min 14 s", "1 h", "7 days"]);
    }
}

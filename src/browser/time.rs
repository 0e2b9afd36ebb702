//! Times in the browser's time zone.

use js_sys::Date;
use pubscope_model::{SignedDuration, Timestamp};

#[derive(Clone, Copy, PartialEq)]
pub enum TimeFormat {
    /// `2027-01-02 14:04:21.100`
    DateTimeMillis,
    /// `2027-01-02 14:04:21`
    DateTime,
    /// `01-02 14:04:21`
    MonthDayTime,
    /// `01-02 14:04`
    MonthDayMinute,
    /// `01-02`
    MonthDay,
    /// `14:04:21.100`
    TimeMillis,
    /// `14:04:21`
    Time,
    /// `14:04`
    HourMinute,
}

/// Returns how far local time is ahead of UTC at `time`.
pub fn get_utc_offset(time: Timestamp) -> SignedDuration {
    let offset_minutes = Date::new(&(time.as_millis() as f64).into()).get_timezone_offset();
    SignedDuration::from_seconds(-60 * offset_minutes as i64)
}

pub fn format_local_time(time: Timestamp, format: TimeFormat) -> String {
    let byte_range = match format {
        TimeFormat::DateTimeMillis => 0..23,
        TimeFormat::DateTime => 0..19,
        TimeFormat::MonthDayTime => 5..19,
        TimeFormat::MonthDayMinute => 5..16,
        TimeFormat::MonthDay => 5..10,
        TimeFormat::TimeMillis => 11..23,
        TimeFormat::Time => 11..19,
        TimeFormat::HourMinute => 11..16,
    };
    let text = (time + get_utc_offset(time)).to_string().replace('T', " ");
    text.get(byte_range).unwrap_or_default().into()
}

/// Parses the value of a `datetime-local` input.
pub fn parse_local_time(text: &str) -> Option<Timestamp> {
    let millis = Date::parse(text);
    millis.is_finite().then(|| Timestamp::from_millis(millis as i64))
}

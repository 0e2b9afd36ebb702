//! Timestamps and durations, in the text formats of Google's JSON.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

const MICROS_PER_SECOND: i64 = 1_000_000;
/// The years 1 to 9999, which is what Google allows.
const VALID_UNIX_SECONDS: std::ops::Range<i64> = -62_135_596_800..253_402_300_800;

/// Why a string is not a [`Timestamp`] or a [`SignedDuration`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseTimeError {
    /// The string is not an RFC 3339 time in the years 1 to 9999.
    #[error("expected a time like 2027-01-02T16:27:57Z")]
    InvalidTimestamp,
    /// The string is not a number followed by `s`.
    #[error("expected a duration like \"600s\"")]
    InvalidDuration,
}

/// A point in time with microsecond precision. In JSON it is an RFC 3339 string. Arithmetic saturates.
///
/// ```
/// use pubscope_model::{SignedDuration, Timestamp};
///
/// let start: Timestamp = "2027-01-02T17:00:00+01:00".parse()?;
/// let end = start + SignedDuration::from_seconds(90);
/// assert_eq!(end.to_string(), "2027-01-02T16:01:30.000Z");
/// assert_eq!((end - start).as_seconds(), 90);
/// # Ok::<(), pubscope_model::ParseTimeError>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(i64);

impl Timestamp {
    /// The Unix epoch, which is also the default.
    pub const EPOCH: Self = Self(0);

    /// Creates a timestamp from microseconds since the Unix epoch.
    pub const fn from_micros(micros: i64) -> Self {
        Self(micros)
    }

    /// Creates a timestamp from milliseconds since the Unix epoch.
    pub const fn from_millis(millis: i64) -> Self {
        Self(millis.saturating_mul(1_000))
    }

    /// Returns the microseconds since the Unix epoch.
    pub const fn as_micros(self) -> i64 {
        self.0
    }

    /// Returns the milliseconds since the Unix epoch, rounded down.
    pub const fn as_millis(self) -> i64 {
        self.0.div_euclid(1_000)
    }

    /// Returns the seconds since the Unix epoch, rounded down.
    pub const fn as_seconds(self) -> i64 {
        self.0.div_euclid(MICROS_PER_SECOND)
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let seconds = self.as_seconds().clamp(VALID_UNIX_SECONDS.start, VALID_UNIX_SECONDS.end - 1);
        let utc = OffsetDateTime::from_unix_timestamp(seconds).unwrap_or(OffsetDateTime::UNIX_EPOCH);
        let (year, month, day) = utc.to_calendar_date();
        let (hour, minute, second) = utc.to_hms();
        write!(f, "{year:04}-{:02}-{day:02}T{hour:02}:{minute:02}:{second:02}", month as u8)?;
        match self.0.rem_euclid(MICROS_PER_SECOND) {
            micros if micros % 1_000 == 0 => write!(f, ".{:03}Z", micros / 1_000),
            micros => write!(f, ".{micros:06}Z"),
        }
    }
}

impl FromStr for Timestamp {
    type Err = ParseTimeError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let time = OffsetDateTime::parse(text, &Rfc3339)
            .ok()
            .filter(|time| VALID_UNIX_SECONDS.contains(&time.unix_timestamp()));
        let time = time.ok_or(ParseTimeError::InvalidTimestamp)?;
        Ok(Self(time.unix_timestamp() * MICROS_PER_SECOND + i64::from(time.microsecond())))
    }
}

/// A signed duration with microsecond precision. In JSON it is a string such as `"600s"` or `"0.5s"`.
///
/// ```
/// use pubscope_model::SignedDuration;
///
/// let duration: SignedDuration = "1.5s".parse()?;
/// assert_eq!(duration.as_millis(), 1_500);
/// assert_eq!(SignedDuration::from_days(1).to_string(), "86400s");
/// # Ok::<(), pubscope_model::ParseTimeError>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SignedDuration(i64);

impl SignedDuration {
    /// The zero duration, which is also the default.
    pub const ZERO: Self = Self(0);

    /// Creates a duration from milliseconds, saturating on overflow.
    pub const fn from_millis(millis: i64) -> Self {
        Self(millis.saturating_mul(1_000))
    }

    /// Creates a duration from seconds, saturating on overflow.
    pub const fn from_seconds(seconds: i64) -> Self {
        Self(seconds.saturating_mul(MICROS_PER_SECOND))
    }

    /// Creates a duration from days of 86,400 seconds.
    pub const fn from_days(days: i64) -> Self {
        Self::from_seconds(days * 86_400)
    }

    /// Returns the milliseconds, rounded toward zero.
    pub const fn as_millis(self) -> i64 {
        self.0 / 1_000
    }

    /// Returns the seconds, rounded toward zero.
    pub const fn as_seconds(self) -> i64 {
        self.0 / MICROS_PER_SECOND
    }

    /// Multiplies by `factor`, saturating on overflow.
    pub const fn saturating_mul(self, factor: i64) -> Self {
        Self(self.0.saturating_mul(factor))
    }
}

impl From<SignedDuration> for Duration {
    /// A negative duration becomes zero.
    fn from(duration: SignedDuration) -> Self {
        Duration::from_micros(duration.0.max(0).unsigned_abs())
    }
}

impl fmt::Display for SignedDuration {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let sign = if self.0 < 0 { "-" } else { "" };
        let seconds = self.as_seconds().abs();
        match (self.0 % MICROS_PER_SECOND).abs() {
            0 => write!(f, "{sign}{seconds}s"),
            micros if micros % 1_000 == 0 => write!(f, "{sign}{seconds}.{:03}s", micros / 1_000),
            micros => write!(f, "{sign}{seconds}.{micros:06}s"),
        }
    }
}

impl FromStr for SignedDuration {
    type Err = ParseTimeError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let seconds = text.strip_suffix('s').and_then(|number| serde_json::from_str::<f64>(number).ok());
        let seconds = seconds.ok_or(ParseTimeError::InvalidDuration)?;
        Ok(Self((seconds * MICROS_PER_SECOND as f64).round() as i64))
    }
}

impl Add<SignedDuration> for Timestamp {
    type Output = Self;

    fn add(self, duration: SignedDuration) -> Self {
        Self(self.0.saturating_add(duration.0))
    }
}

impl Sub<SignedDuration> for Timestamp {
    type Output = Self;

    fn sub(self, duration: SignedDuration) -> Self {
        Self(self.0.saturating_sub(duration.0))
    }
}

impl Sub for Timestamp {
    type Output = SignedDuration;

    fn sub(self, earlier: Self) -> SignedDuration {
        SignedDuration(self.0.saturating_sub(earlier.0))
    }
}

macro_rules! impl_serde_as_string {
    ($($type:ty),*) => {$(
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(&self.to_string())
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
            }
        }
    )*};
}
impl_serde_as_string!(Timestamp, SignedDuration);

//! Parsing the numbers that users type.

use pubscope_formats::format::format_integer;
use pubscope_inspection::MAX_ROWS;

const MAX_PUBLISH_COUNT: usize = 10_000_000;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum NumberError {
    #[error("{field} (\"{text}\") must be a whole number from 1 to {}.", format_integer(*.max as u64))]
    InvalidCount { field: &'static str, text: String, max: usize },
    #[error("The rate (\"{0}\") must be a number above 0, or blank for no limit.")]
    InvalidRate(String),
    #[error("A threshold (\"{0}\") must be a whole number.")]
    InvalidThreshold(String),
}

fn parse_count(field: &'static str, text: &str, max: usize) -> Result<usize, NumberError> {
    let count = text.trim().parse().ok().filter(|count| (1..=max).contains(count));
    count.ok_or_else(|| NumberError::InvalidCount { field, text: text.into(), max })
}

pub fn parse_pull_count(text: &str) -> Result<usize, NumberError> {
    parse_count("Messages to pull", text, MAX_ROWS)
}

pub fn parse_publish_count(text: &str) -> Result<usize, NumberError> {
    parse_count("Number of messages", text, MAX_PUBLISH_COUNT)
}

/// Returns messages a second, or `None` for blank text, which means no limit.
pub fn parse_rate(text: &str) -> Result<Option<f64>, NumberError> {
    match text.trim() {
        "" => Ok(None),
        number => match number.parse() {
            Ok(rate) if rate > 0.0 => Ok(Some(rate)),
            _ => Err(NumberError::InvalidRate(text.into())),
        },
    }
}

/// Returns `None` for blank text, which means no threshold.
pub fn parse_threshold(text: &str) -> Result<Option<u64>, NumberError> {
    match text.trim() {
        "" => Ok(None),
        number => number.parse().map(Some).map_err(|_| NumberError::InvalidThreshold(text.into())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_outside_its_range_names_the_field_the_value_and_the_limit() {
        assert_eq!(parse_pull_count(" 100000 "), Ok(100_000));
        let error = parse_pull_count("100001").unwrap_err();
        assert_eq!(error.to_string(), "Messages to pull (\"100001\") must be a whole number from 1 to 100,000.");
        assert!(["", "0", "1.5", "-1"].iter().all(|text| parse_publish_count(text).is_err()));
    }

    #[test]
    fn a_rate_is_positive_or_blank() {
        assert_eq!([" ", ".5", "20"].map(parse_rate), [Ok(None), Ok(Some(0.5)), Ok(Some(20.0))]);
        assert!(["0", "-1", "NaN", "fast"].iter().all(|text| parse_rate(text).is_err()));
    }
}

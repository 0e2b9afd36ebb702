//! The table's columns: what each shows, and how it sorts.

use std::cmp::Ordering;

use pubscope_formats::json::{self, JsonPath};
use pubscope_formats::payload;
use pubscope_formats::search::parse_number;
use pubscope_model::{Message, dead_letter, get_resource_id};

use super::store::Row;
use crate::history::wording::{list_outcomes, summarize_state};
use crate::trace::wording::get_publisher_name;

const MAX_CELL_BYTES: usize = 300;
const MAX_CELL_ATTRIBUTES: usize = 20;
const MAX_SORT_KEY_BYTES: usize = 64;

/// Why a column expression does not parse.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ColumnError {
    /// The expression is blank.
    #[error("Name an attribute, or a JSON field such as $.order.id")]
    Empty,
    /// The expression starts with `$` and is not a JSON path.
    #[error("{error_message}")]
    InvalidPath { error_message: String },
    /// More text follows the JSON path.
    #[error(r#"Quote a name that has spaces: $["unit price"]"#)]
    TrailingText,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Column {
    Id,
    Published,
    Topic,
    Publisher,
    /// The outcome on each subscription.
    Deliveries,
    Attempt,
    State,
    OrderingKey,
    Attribute(String),
    /// With the path as it was typed.
    Field(String, JsonPath),
    Attributes,
    Body,
}

/// Numbers sort first, then text, then rows with no value.
#[derive(Clone, Debug)]
pub(super) enum SortKey {
    /// The integer breaks ties between values that round to the same `f64`.
    Number(f64, i128),
    Text(Box<str>),
    Missing,
}

impl SortKey {
    fn from_text(text: &str) -> Self {
        match parse_number(text) {
            Some(number) => Self::Number(number, text.parse().unwrap_or_default()),
            None => Self::Text(payload::truncate_utf8(text, MAX_SORT_KEY_BYTES).into()),
        }
    }

    pub(super) fn compare(&self, other: &Self, is_descending: bool) -> Ordering {
        let order = match (self, other) {
            (Self::Missing, _) | (_, Self::Missing) => {
                return matches!(self, Self::Missing).cmp(&matches!(other, Self::Missing));
            }
            (Self::Number(left, left_integer), Self::Number(right, right_integer)) => {
                left.total_cmp(right).then(left_integer.cmp(right_integer))
            }
            (Self::Text(left), Self::Text(right)) => left.cmp(right),
            (Self::Number(..), _) => Ordering::Less,
            (Self::Text(_), _) => Ordering::Greater,
        };
        if is_descending { order.reverse() } else { order }
    }
}

fn truncate_cell(text: &str) -> String {
    payload::truncate_utf8(text, MAX_CELL_BYTES).to_owned()
}

/// Attributes that the service added come last, so that the publisher's attributes are visible.
fn format_attributes(message: &Message) -> String {
    let is_service_key = |key: &str| key.starts_with("goog") || key.starts_with(dead_letter::PREFIX);
    let publisher_attributes = message.attributes.iter().filter(|(key, _)| !is_service_key(key));
    let service_attributes = message.attributes.iter().filter(|(key, _)| is_service_key(key));
    let attributes = publisher_attributes.chain(service_attributes).take(MAX_CELL_ATTRIBUTES);
    let pairs: Vec<String> = attributes.map(|(key, value)| format!("{key}={}", truncate_cell(value))).collect();
    pairs.join(" ")
}

impl Column {
    /// Parses a custom column: `$.a.field`, `orderingKey`, or an attribute's key with or without `attributes.`.
    pub fn parse(text: &str) -> Result<Self, ColumnError> {
        match text.trim() {
            "" => Err(ColumnError::Empty),
            "orderingKey" => Ok(Self::OrderingKey),
            field if field.starts_with('$') => match JsonPath::parse_prefix(field) {
                Ok((path, "")) => Ok(Self::Field(field.into(), path)),
                Ok(_) => Err(ColumnError::TrailingText),
                Err(error) => Err(ColumnError::InvalidPath { error_message: error.to_string() }),
            },
            key => Ok(Self::Attribute(key.strip_prefix("attributes.").unwrap_or(key).into())),
        }
    }

    /// Returns the input of [`Column::parse`] for a custom column.
    pub fn get_expression(&self) -> Option<String> {
        match self {
            Self::OrderingKey => Some("orderingKey".into()),
            Self::Attribute(key) => Some(format!("attributes.{key}")),
            Self::Field(text, _) => Some(text.clone()),
            _ => None,
        }
    }

    pub fn get_title(&self) -> &str {
        match self {
            Self::Id => "ID",
            Self::Published => "Published",
            Self::Topic => "Topic",
            Self::Publisher => "Publisher",
            Self::Deliveries => "Deliveries",
            Self::Attempt => "Attempt",
            Self::State => "State",
            Self::OrderingKey => "Ordering key",
            Self::Attribute(title) | Self::Field(title, _) => title,
            Self::Attributes => "Attributes",
            Self::Body => "Body",
        }
    }

    /// Returns `None` for the columns that depend on the time zone or the time, which the page formats.
    pub fn format_cell(&self, row: &Row) -> Option<String> {
        let message = &row.message;
        match self {
            Self::Id => Some(message.message_id.clone()),
            Self::Attempt => Some(row.format_attempt()),
            Self::OrderingKey => Some(truncate_cell(&message.ordering_key)).filter(|key| !key.is_empty()),
            Self::Attribute(key) => message.attributes.get(key).map(truncate_cell),
            Self::Field(_, path) => path.find_value(&message.data).map(|value| truncate_cell(&json::unquote(value))),
            Self::Attributes => Some(format_attributes(message)),
            Self::Body => Some(payload::format_preview(&message.data)),
            Self::Topic => Some(get_resource_id(&row.record.as_ref()?.topic).into()),
            Self::Publisher => Some(get_publisher_name(&row.record.as_ref()?.origin).into()),
            Self::Published | Self::State | Self::Deliveries => None,
        }
    }

    pub(super) fn get_sort_key(&self, row: &Row) -> SortKey {
        match self {
            Self::Published => SortKey::Number(0.0, row.message.get_publish_time().as_micros().into()),
            Self::Attempt => SortKey::Number(row.attempt.unwrap_or(0).max(row.delivery_count).into(), 0),
            Self::State => SortKey::from_text(&row.format_state(row.message.get_publish_time())),
            Self::Deliveries => row.record.as_ref().map_or(SortKey::Missing, |record| {
                let publish_time = row.message.get_publish_time();
                let outcomes = list_outcomes(record, publish_time, publish_time, summarize_state);
                SortKey::from_text(&outcomes.into_iter().map(|label| label.text).collect::<String>())
            }),
            _ => self.format_cell(row).map_or(SortKey::Missing, |text| SortKey::from_text(&text)),
        }
    }
}

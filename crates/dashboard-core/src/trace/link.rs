//! The choices of what joins a trace.

use pubscope_inspection::{Trace, TraceLink};

use crate::messages::{Column, ColumnError};

pub fn format_link(link: &TraceLink) -> String {
    match link {
        TraceLink::LineageOnly => "dead letters and redrives only".into(),
        TraceLink::TraceId => "trace id".into(),
        TraceLink::Attribute(key) => format!("attributes.{key}"),
        TraceLink::JsonField(path) => path.clone(),
    }
}

/// Parses `$.a.field`, or an attribute's key with or without `attributes.`.
pub fn parse_link(text: &str) -> Result<TraceLink, ColumnError> {
    Ok(match Column::parse(text)? {
        Column::Field(path, _) => TraceLink::JsonField(path),
        Column::Attribute(key) => TraceLink::Attribute(key),
        _ => TraceLink::Attribute(text.trim().into()),
    })
}

/// Returns the suggestions of `trace`, and its own link if that is not among them.
pub fn list_link_options(trace: &Trace) -> Vec<TraceLink> {
    let mut links = trace.suggested_links.clone();
    if !links.contains(&trace.link) {
        links.push(trace.link.clone());
    }
    links
}

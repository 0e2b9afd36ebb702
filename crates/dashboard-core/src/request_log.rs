//! The wording and the search of the request log.

use pubscope_formats::format::format_name_list;
use pubscope_inspection::{LikelyCause, LoggedRequest};
use pubscope_model::{ResourceName, get_resource_id};

fn get_kind_name(name: &str) -> &'static str {
    ResourceName::split(name).map_or("resource", |parts| parts.kind.get_singular_name())
}

pub fn format_likely_cause(cause: &LikelyCause) -> String {
    match cause {
        LikelyCause::WrongProject { name, projects } => {
            let noun = if projects.len() == 1 { "project" } else { "projects" };
            let projects = format_name_list(projects.iter().map(String::as_str));
            format!("{} exists in {noun} {projects}", get_resource_id(name))
        }
        LikelyCause::WrongKind { name, existing } => {
            format!("{} is a {}, not a {}", get_resource_id(name), get_kind_name(existing), get_kind_name(name))
        }
        LikelyCause::Misspelled { name, existing } => {
            format!("no {} {}; did you mean {}?", get_kind_name(name), get_resource_id(name), get_resource_id(existing))
        }
        LikelyCause::IncompleteName { existing } => format!("use the full name, such as {existing}"),
    }
}

/// Returns the likely cause of a failure, or else its message. Returns an empty text for a successful call.
pub fn format_explanation(request: &LoggedRequest) -> String {
    let Some(failure) = &request.failure else { return String::new() };
    failure.likely_cause.as_ref().map_or_else(|| failure.message.clone(), format_likely_cause)
}

pub fn get_status_name(request: &LoggedRequest) -> &str {
    request.failure.as_ref().map_or("OK", |failure| &failure.code)
}

/// Returns the id of the resource `name`, followed by its project unless that is `current_project`.
pub fn format_resource_label(name: &str, current_project: &str) -> String {
    match ResourceName::split(name) {
        Some(parts) if parts.project == current_project => parts.id.into(),
        Some(parts) => format!("{} in project {}", parts.id, parts.project),
        None => name.into(),
    }
}

/// Returns whether each word of `search` occurs in a field or a payload of `request`, ignoring ASCII case.
pub fn matches_request_search(request: &LoggedRequest, search: &str) -> bool {
    let mut fields = vec![&*request.service, &request.method, &request.resource, get_status_name(request)];
    if let Some(failure) = &request.failure {
        fields.push(&failure.message);
        fields.extend(failure.payloads.iter().map(|payload| payload.text.as_str()));
    }
    let mut words = search.split_whitespace().map(str::to_ascii_lowercase);
    words.all(|word| fields.iter().any(|field| field.to_ascii_lowercase().contains(&word)))
}

#[cfg(test)]
mod tests {
    use pubscope_inspection::{FailureLevel, PayloadExcerpt, RequestFailure};
    use pubscope_model::Timestamp;

    use super::*;

    const TOPIC: &str = "projects/shop/topics/orders";

    #[test]
    fn each_cause_names_the_resource_that_exists() {
        let causes = [
            LikelyCause::WrongProject { name: "projects/dev/topics/orders".into(), projects: vec!["shop".into()] },
            LikelyCause::Misspelled { name: "projects/shop/topics/order".into(), existing: TOPIC.into() },
            LikelyCause::WrongKind { name: "projects/shop/subscriptions/orders".into(), existing: TOPIC.into() },
        ];
        let expected = [
            "orders exists in project shop",
            "no topic order; did you mean orders?",
            "orders is a topic, not a subscription",
        ];
        assert_eq!(causes.each_ref().map(format_likely_cause), expected);
    }

    #[test]
    fn a_search_matches_fields_and_rejected_payloads() {
        let request = LoggedRequest {
            id: 1,
            service: "order.py".into(),
            client: "grpc-python".into(),
            method: "Publish".into(),
            resource: TOPIC.into(),
            call_count: 1,
            first_time: Timestamp::default(),
            last_time: Timestamp::default(),
            failure: Some(RequestFailure {
                code: "INVALID_ARGUMENT".into(),
                message: "The message does not match the schema.".into(),
                level: FailureLevel::Alarm,
                likely_cause: None,
                payloads: vec![PayloadExcerpt { text: r#"{"order":4711}"#.into(), omitted_bytes: 0 }],
                omitted_payload_count: 0,
            }),
        };
        let searches = ["", "publish 4711", "invalid", "publish 4712"];
        assert_eq!(searches.map(|search| matches_request_search(&request, search)), [true, true, true, false]);
    }
}

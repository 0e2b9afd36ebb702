//! Explains why a subscription's filter rejected a message.

use std::collections::BTreeSet;

use pubscope_inspection::MessageState;
use pubscope_model::Attributes;
use pubscope_model::filter::{Filter, format_equals_filter, format_filter_key, format_filter_string};

/// `filter` must not match `attributes`.
pub(crate) fn explain_rejection(filter: &Filter, attributes: &Attributes) -> MessageState {
    let condition = find_failed_condition(filter, attributes);
    let mut keys = BTreeSet::new();
    collect_keys(condition, &mut keys);
    let attributes = keys.into_iter().map(|key| (key.into(), attributes.get(key).map(String::from))).collect();
    MessageState::Filtered { condition: format_filter(condition), attributes }
}

fn find_failed_condition<'a>(filter: &'a Filter, attributes: &Attributes) -> &'a Filter {
    let Filter::All(operands) = filter else { return filter };
    let failed_operand = operands.iter().find(|operand| !operand.matches(attributes));
    failed_operand.map_or(filter, |operand| find_failed_condition(operand, attributes))
}

fn collect_keys<'a>(filter: &'a Filter, keys: &mut BTreeSet<&'a str>) {
    match filter {
        Filter::Has(key) | Filter::Equals(key, _) | Filter::HasPrefix(key, _) => {
            keys.insert(key);
        }
        Filter::Not(operand) => collect_keys(operand, keys),
        Filter::All(operands) | Filter::Any(operands) => {
            for operand in operands {
                collect_keys(operand, keys);
            }
        }
    }
}

fn format_filter(filter: &Filter) -> String {
    let join_operands =
        |operands: &[Filter], operator| operands.iter().map(format_operand).collect::<Vec<_>>().join(operator);
    match filter {
        Filter::Has(key) => format!("attributes:{}", format_filter_key(key)),
        Filter::Equals(key, value) => format_equals_filter(key, value),
        Filter::HasPrefix(key, prefix) => {
            format!("hasPrefix(attributes.{}, {})", format_filter_key(key), format_filter_string(prefix))
        }
        Filter::Not(operand) => match &**operand {
            Filter::Equals(key, value) => {
                format!("attributes.{} != {}", format_filter_key(key), format_filter_string(value))
            }
            Filter::Not(_) => format!("NOT ({})", format_filter(operand)),
            _ => format!("NOT {}", format_operand(operand)),
        },
        Filter::All(operands) => join_operands(operands, " AND "),
        Filter::Any(operands) => join_operands(operands, " OR "),
    }
}

fn format_operand(operand: &Filter) -> String {
    match operand {
        Filter::All(_) | Filter::Any(_) => format!("({})", format_filter(operand)),
        _ => format_filter(operand),
    }
}

#[cfg(test)]
mod tests {
    use pubscope_model::Message;

    use super::*;

    #[test]
    fn the_condition_is_the_first_operand_of_a_conjunction_that_fails() {
        let condition = r#"attributes.a != "1" OR (hasPrefix(attributes."b c", "x") AND NOT attributes:a)"#;
        let filter = Filter::parse(&format!("attributes:a AND ({condition}) AND attributes:z")).unwrap();
        let state = explain_rejection(&filter, &Message::new("").with_attribute("a", "1").attributes);
        let attributes = vec![("a".into(), Some("1".into())), ("b c".into(), None)];
        assert_eq!(state, MessageState::Filtered { condition: condition.into(), attributes });
    }
}

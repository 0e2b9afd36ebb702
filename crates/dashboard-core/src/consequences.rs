//! What an action will cost or change, in the words of the dialog that confirms it.

use pubscope_formats::format::{format_count, format_duration, format_metric, format_name_list};
use pubscope_inspection::{Capabilities, MetricValue};
use pubscope_model::{Resource, ResourceKind, SignedDuration, Subscription, get_resource_id};

use crate::actions::{fetch_stats, list_topic_subscriptions};
use crate::catalog::Catalog;
use crate::session::Session;

pub const BROWSE_COST: &str = "This takes a snapshot and reads it through a temporary subscription, then deletes both. \
    Your consumers are not disturbed. Google charges about USD 0.06 for each GiB of the whole backlog, and delivery of \
    what is read. It reads 10,000 messages or 100 MB at most, and takes a minute or more, since a seek needs that \
    long to settle.";
pub const FULL_READ_COST: &str = "This reads the subscription itself, then seeks it back to a snapshot. Nothing is \
    lost, acked or dead-lettered. Messages that are in flight are delivered again, and delivery attempt counts \
    restart. It reads 100,000 messages or 256 MB at most.";
pub const PULL_COST: &str = "Pull takes messages away from this subscription's real consumers for up to 5 minutes, and \
    counts as a delivery attempt. Browse does neither.";
pub const TAIL_COST: &str = "Tail creates a temporary subscription on this topic, and deletes it when you stop. Google \
    bills the topic's traffic once more while it runs, about USD 40 a TiB. It stops by itself after 30 minutes \
    or 1 GB.";

/// Explains why the action `label` can't have the snapshot that it needs.
pub fn format_snapshot_rejection(label: &str, oldest_age: SignedDuration) -> String {
    format!(
        "{label} needs a snapshot, and Google Cloud refuses one when the oldest message is within an hour of 7 days \
         old. This subscription's oldest is {} old. Pull can show its messages instead.",
        format_duration(oldest_age)
    )
}

/// Returns `None` if a pull can't receive a message on its last delivery attempt.
pub fn format_last_attempt_warning(
    config: &Subscription,
    catalog: &Catalog,
    last_attempt_count: MetricValue,
) -> Option<String> {
    let policy = config.dead_letter_policy.as_ref()?;
    let messages = match last_attempt_count {
        MetricValue::Exact(0) => return None,
        MetricValue::Exact(message_count) => format_count(message_count, "message"),
        _ => "a message".into(),
    };
    let loss_warning = match catalog.iter_topic_subscriptions(&policy.dead_letter_topic).next() {
        Some(_) => "",
        None => ", which has no subscription in this project, so it may be lost",
    };
    Some(format!(
        "This may pull {messages} on the last of {} delivery attempts. Unless you ack or redrive such a message, it is \
         dead-lettered to {}{loss_warning}, as soon as you nack it or leave this page, or after 5 minutes.",
        policy.max_delivery_attempts,
        get_resource_id(&policy.dead_letter_topic),
    ))
}

/// Explains the effect on other messages when an action has to pull the subscription to find its targets.
pub fn format_search_by_pull_cost(config: &Subscription, capabilities: &Capabilities) -> String {
    let mut text =
        "This pulls the real subscription until it has the selected messages. Others that come on the way are \
                    kept from your consumers until the end, then nacked."
            .to_owned();
    if let Some(policy) = &config.dead_letter_policy {
        text += &format!(" Each of those spends one of its {} attempts.", policy.max_delivery_attempts);
        text += if capabilities.has_synchronous_seek {
            " If one is on its last, a seek ends the leases instead, so none is dead-lettered; messages in flight are \
             then delivered again, and attempt counts restart."
        } else {
            " Google Cloud does not show beforehand which are on their last. If one comes, this stops and keeps it \
             leased in the table; it is dead-lettered unless you ack or redrive it."
        };
    }
    if config.enable_message_ordering {
        text += " A message behind an unacked one with its ordering key can't be reached.";
        if !capabilities.keeps_key_order_after_nack {
            text +=
                " To keep the others in order, a seek ends their leases, so messages in flight are delivered again.";
        }
    }
    text
}

/// Describes the snapshot that is taken before a seek, which lasts for `undo_duration`.
pub fn format_undo_terms(capabilities: &Capabilities, undo_duration: SignedDuration) -> String {
    let mut text = format!("It can restore every message for {}. ", format_duration(undo_duration));
    text += if capabilities.has_undo_snapshots {
        "It keeps only the messages that are acked now, in the broker's memory."
    } else {
        "Undoing also delivers again all that is published in between."
    };
    if capabilities.has_billed_reads {
        text += " Google charges about USD 0.06 for each GiB of backlog, and storage while the snapshot lasts.";
    }
    text
}

async fn describe_topic_deletion(session: &Session, catalog: &Catalog, name: &str) -> String {
    let mut text = match list_topic_subscriptions(session, name).await {
        Ok(subscriptions) if subscriptions.is_empty() => "It has no subscriptions.".into(),
        Ok(subscriptions) => format!(
            "Its subscriptions ({}) stay, with their backlog, but never get another message, even from a new topic of \
             this name.",
            format_name_list(subscriptions.iter().map(|name| get_resource_id(name)))
        ),
        Err(_) => "Its subscriptions can't be listed. They stay, but never get another message.".into(),
    };
    let sources = format_name_list(catalog.iter_dead_letter_sources(name).map(Resource::id));
    if !sources.is_empty() {
        text += &format!(
            " It is the dead-letter topic of {sources}, whose failing messages will then be retried for ever."
        );
    }
    text
}

/// Describes what deleting the resource `name` also deletes or breaks.
pub async fn describe_deletion(session: &Session, catalog: &Catalog, kind: ResourceKind, name: &str) -> String {
    match kind {
        ResourceKind::Topic => describe_topic_deletion(session, catalog, name).await,
        ResourceKind::Subscription => {
            let backlog = fetch_stats(session, name).await.backlog;
            let backlog = format_metric(backlog, |message_count| format_count(message_count, "message"));
            format!("Its backlog ({backlog}) goes with it, and its consumers will get NOT_FOUND.")
        }
        ResourceKind::Snapshot => "Nothing can be replayed to it afterwards.".into(),
        ResourceKind::Schema => {
            "All its revisions go with it, and topics that use it will refuse every message.".into()
        }
    }
}

#[cfg(all(test, not(target_arch = "wasm32")))]
mod tests {
    use pubscope_inspection::Backend;

    use super::*;
    use crate::test_support::{TestServer, create_config};

    const DEAD_LETTER_TOPIC: &str = "projects/shop/topics/dead";

    #[test]
    fn a_pull_warns_only_where_it_may_spend_a_last_attempt() {
        let config = create_config().with_dead_letters(DEAD_LETTER_TOPIC, 5);
        let catalog = Catalog::default();
        assert_eq!(format_last_attempt_warning(&config, &catalog, MetricValue::Exact(0)), None);
        assert_eq!(format_last_attempt_warning(&create_config(), &catalog, MetricValue::Unknown), None);
        let warning = format_last_attempt_warning(&config, &catalog, MetricValue::Exact(2)).unwrap();
        assert!(warning.contains("2 messages on the last of 5") && warning.contains("may be lost"), "{warning}");
    }

    #[tokio::test(start_paused = true)]
    async fn deleting_a_dead_letter_topic_names_its_sources() {
        let config = create_config().with_dead_letters(DEAD_LETTER_TOPIC, 5);
        let session = TestServer::with_subscriptions(&[&config]).open_session(Backend::Embedded);
        let catalog = Catalog::new(Vec::new(), vec![config]);
        let text = describe_deletion(&session, &catalog, ResourceKind::Topic, DEAD_LETTER_TOPIC).await;
        assert!(text.starts_with("It has no subscriptions. It is the dead-letter topic of workers,"), "{text}");
    }
}

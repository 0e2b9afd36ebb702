//! Publish, Pull, Acknowledge and ModifyAckDeadline.

use std::sync::Arc;

use pubscope_broker::{AckAction, Result};

use super::convert::from_proto_message;
use super::proto;
use super::wire::{MAX_RESPONSE_BYTES, ResponseWithMessages};
use crate::api::subscriber::{build_pull_options, get_pull_timeout, settle_ack_ids};
use crate::broker_handle::BrokerHandle;
use crate::calls::{Call, Method, PayloadExcerpts};

pub(super) async fn publish(
    handle: &BrokerHandle,
    request: proto::PublishRequest,
    client_name: &Arc<str>,
) -> Result<ResponseWithMessages<proto::PublishResponse>> {
    let payloads = PayloadExcerpts::new(request.messages.iter().map(|message| &message.data[..]));
    let messages = request.messages.into_iter().map(from_proto_message).collect();
    let result = handle.publish(&request.topic, messages, client_name.clone()).await;
    let call = Call::new(client_name, Method::PUBLISH, &request.topic);
    handle.record_call(Call { payloads: Some(&payloads), ..call }, &result);
    Ok(proto::PublishResponse { message_ids: result? }.into())
}

pub(super) async fn pull(
    handle: &BrokerHandle,
    request: proto::PullRequest,
    consumer: Arc<str>,
) -> Result<ResponseWithMessages<()>> {
    #[allow(deprecated)]
    let timeout = get_pull_timeout(request.return_immediately);
    let pull_messages = async {
        let mut options = build_pull_options(handle, request.max_messages, consumer.clone())?;
        options.max_bytes = options.max_bytes.min(MAX_RESPONSE_BYTES);
        handle.pull(&request.subscription, &options, timeout).await
    };
    let result = pull_messages.await;
    handle.record_call(Call::new(&consumer, Method::PULL, &request.subscription), &result);
    Ok(ResponseWithMessages { received: result?, other_fields: () })
}

pub(super) async fn acknowledge(
    handle: &BrokerHandle,
    request: proto::AcknowledgeRequest,
    client_name: &Arc<str>,
) -> Result<ResponseWithMessages<()>> {
    let result = settle_ack_ids(handle, &request.subscription, &request.ack_ids, AckAction::Ack).await;
    handle.record_call(Call::new(client_name, Method::ACKNOWLEDGE, &request.subscription), &result);
    result.map(Into::into)
}

pub(super) async fn modify_ack_deadline(
    handle: &BrokerHandle,
    request: proto::ModifyAckDeadlineRequest,
    client_name: &Arc<str>,
) -> Result<ResponseWithMessages<()>> {
    let result = match AckAction::from_ack_deadline_seconds(request.ack_deadline_seconds) {
        Ok(action) => settle_ack_ids(handle, &request.subscription, &request.ack_ids, action).await,
        Err(status) => Err(status),
    };
    handle.record_call(Call::new(client_name, Method::MODIFY_ACK_DEADLINE, &request.subscription), &result);
    result.map(Into::into)
}

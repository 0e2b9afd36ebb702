//! Reading a [`Tail`] until it is stopped, with retries during an outage.

use pubscope_client::runtime::sleep;
use pubscope_client::{Code, Error};
use pubscope_model::SignedDuration;

use crate::actions::Tail;

const RETRY_DELAY: SignedDuration = SignedDuration::from_seconds(1);

#[derive(Debug)]
pub enum TailEvent {
    /// The table has new rows.
    RowsAdded,
    ReadSucceeded,
    /// A read failed, and is repeated.
    Retrying(Error),
    /// A read failed, and the tail has ended.
    Failed(Error),
}

/// Reads `tail` while `is_active` returns true, then closes it. A tail that never started is not retried.
pub async fn run_tail(tail: &Tail, is_active: &dyn Fn() -> bool, on_event: &dyn Fn(TailEvent)) {
    let mut is_started = false;
    while is_active() {
        let result = tail.read_next_page(&|| on_event(TailEvent::RowsAdded)).await;
        if !is_active() {
            break;
        }
        match result {
            Ok(()) => {
                is_started = true;
                on_event(TailEvent::ReadSucceeded);
            }
            Err(error) if is_started && matches!(error.code(), Code::Unavailable | Code::DeadlineExceeded) => {
                on_event(TailEvent::Retrying(error));
                sleep(RETRY_DELAY).await;
            }
            Err(error) => {
                on_event(TailEvent::Failed(error));
                break;
            }
        }
    }
    tail.close().await;
}

#[cfg(all(test, not(target_arch = "wasm32")))]
mod tests {
    use std::cell::RefCell;
    use std::rc::Rc;

    use pubscope_inspection::{Backend, InspectionRequest, MessagePage};
    use pubscope_model::Status;
    use pubscope_remote::to_json;

    use super::*;
    use crate::session::Session;
    use crate::test_support::{TOPIC, TestServer};

    /// Runs a tail whose reads end with `codes` in turn, where `None` is success. Returns its events.
    async fn collect_events(codes: &[Option<Code>]) -> Vec<&'static str> {
        let base_session = TestServer::default().open_session(Backend::Embedded);
        let remaining_codes = RefCell::new(Vec::from(codes).into_iter());
        let handler = move |request| {
            let is_read = matches!(request, InspectionRequest::ReadTail(_));
            let error_code = if is_read { remaining_codes.borrow_mut().next().unwrap() } else { None };
            let response = match error_code {
                Some(code) => Err(Status::new(code, "injected").into()),
                None => to_json(&<MessagePage>::default()),
            };
            Box::pin(std::future::ready(response)) as _
        };
        let session = Session::new(&base_session.client, (*base_session.server_info).clone(), Rc::new(handler));
        let events = RefCell::new(Vec::new());
        let on_event = |event| {
            events.borrow_mut().push(match event {
                TailEvent::RowsAdded | TailEvent::ReadSucceeded => "read",
                TailEvent::Retrying(_) => "retry",
                TailEvent::Failed(_) => "fail",
            })
        };
        run_tail(&Tail::new(session, TOPIC.into(), Rc::default()), &|| true, &on_event).await;
        events.into_inner()
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_started_tail_retries_and_only_in_an_outage() {
        let codes = [None, Some(Code::Unavailable), None, Some(Code::NotFound)];
        assert_eq!(collect_events(&codes).await, ["read", "retry", "read", "fail"]);
        assert_eq!(collect_events(&[Some(Code::Unavailable)]).await, ["fail"]);
    }
}

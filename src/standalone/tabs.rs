//! Tabs on one emulator share one `ShadowManager`, so that they agree and create one set of shadows.
//!
//! The tab that holds a Web Lock is the leader. It runs the manager, and serves the other tabs over a channel. When it
//! closes it hands the shadows to the next leader, or deletes them if it is the last tab. In a browser without Web
//! Locks, each tab is its own leader.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use futures::FutureExt;
use futures::channel::oneshot;
use js_sys::Promise;
use pubscope_client::runtime::{now, rng, sleep, with_timeout};
use pubscope_client::{Client, Code, Error, Result};
use pubscope_dashboard_core::session::InspectionHandler;
use pubscope_dashboard_core::tab_election::{CloseAction, PeerTabs, TabId, TabRole};
use pubscope_inspection::{InspectionRequest, handle_request};
use pubscope_model::{Bytes, SignedDuration, Status};
use pubscope_remote::emulator::{HandoffState, HostKind, ShadowManager, ShadowOptions};
use pubscope_remote::format_unreachable_emulator;
use serde::{Deserialize, Serialize};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::spawn_local;
use web_sys::{BroadcastChannel, MessageEvent, PageTransitionEvent};

use super::registry::Registry;
use crate::browser::{self, location};
use crate::widgets::TaskScope;

/// The lock can arrive before the previous leader's handoff does.
const HANDOFF_TIMEOUT: SignedDuration = SignedDuration::from_millis(300);
const REQUEST_TIMEOUT: SignedDuration = SignedDuration::from_seconds(30);
const LEADER_HEARTBEAT_INTERVAL: SignedDuration = SignedDuration::from_seconds(1);
const FOLLOWER_HEARTBEAT_INTERVAL: SignedDuration = SignedDuration::from_seconds(20);

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(catch, js_namespace = ["navigator", "locks"], js_name = request)]
    fn request_lock(name: &str, callback: &JsValue) -> Result<Promise, JsValue>;
}

type RequestId = u32;

#[derive(Serialize, Deserialize)]
enum TabResponse {
    Json(String),
    Error { code_name: String, message: String },
}

impl TabResponse {
    fn from_result(result: Result<Vec<u8>>) -> Self {
        let error = match result {
            Ok(json) => return Self::Json(String::from_utf8_lossy(&json).into_owned()),
            Err(error) => error,
        };
        let message = match &error {
            Error::Unreachable { endpoint, .. } => format_unreachable_emulator(endpoint),
            _ => error.to_string(),
        };
        Self::Error { code_name: error.code().get_name().into(), message }
    }

    fn into_result(self) -> Result<Bytes> {
        match self {
            Self::Json(json) => Ok(json.into()),
            Self::Error { code_name, message } => {
                Err(Status::new(Code::from_name(&code_name).unwrap_or(Code::Unknown), message).into())
            }
        }
    }
}

#[derive(Serialize, Deserialize)]
enum TabMessage {
    Request(RequestId, InspectionRequest),
    Response(RequestId, TabResponse),
    Heartbeat(TabId),
    Closed(TabId),
    /// Requests to which the previous leader did not respond must be sent again.
    LeaderChanged,
    Handoff(Box<HandoffState>),
}

struct Tab {
    id: TabId,
    /// `None` in a browser without Web Locks.
    channel: Option<BroadcastChannel>,
    manager: ShadowManager,
    registry: Registry,
    role: Cell<TabRole>,
    pending_requests: RefCell<BTreeMap<RequestId, oneshot::Sender<TabResponse>>>,
    peers: RefCell<PeerTabs>,
    handoff: RefCell<Option<HandoffState>>,
}

impl Tab {
    fn is_leader(&self) -> bool {
        self.role.get() == TabRole::Leader
    }

    fn broadcast_message(&self, message: &TabMessage) {
        if let Some((channel, json)) = self.channel.as_ref().zip(serde_json::to_string(message).ok()) {
            let _ = channel.post_message(&json.into());
        }
    }

    fn handle_message(self: &Rc<Self>, message: TabMessage) {
        match message {
            TabMessage::Request(request_id, request) if self.is_leader() => {
                let tab = self.clone();
                spawn_local(async move {
                    let response = TabResponse::from_result(handle_request(&tab.manager, request).await);
                    tab.broadcast_message(&TabMessage::Response(request_id, response));
                });
            }
            TabMessage::Request(..) => {}
            TabMessage::Response(request_id, response) => {
                if let Some(sender) = self.pending_requests.borrow_mut().remove(&request_id) {
                    let _ = sender.send(response);
                }
            }
            TabMessage::Heartbeat(tab_id) => self.peers.borrow_mut().record_heartbeat(tab_id, now()),
            TabMessage::Closed(tab_id) => self.peers.borrow_mut().remove(tab_id),
            TabMessage::LeaderChanged => {
                self.pending_requests.borrow_mut().clear();
                self.handoff.take();
                self.broadcast_message(&TabMessage::Heartbeat(self.id));
            }
            TabMessage::Handoff(handoff) => *self.handoff.borrow_mut() = Some(*handoff),
        }
    }

    async fn run_as_leader(&self) {
        if !self.peers.borrow().is_empty() && self.handoff.borrow().is_none() {
            sleep(HANDOFF_TIMEOUT).await;
        }
        if let Some(handoff) = self.handoff.take() {
            self.manager.import_state(handoff);
        }
        // This tab holds the lock, so any other owner that the registry names has stopped.
        let previous_owner_id =
            self.registry.load_owner_id().filter(|id| self.channel.is_some() && *id != self.manager.get_owner_id());
        self.role.set(TabRole::Leader);
        self.pending_requests.borrow_mut().clear();
        self.broadcast_message(&TabMessage::LeaderChanged);
        let sweep_previous_owner = async {
            if let Some(owner_id) = previous_owner_id {
                // After a failure, the manager sweeps it once its heartbeat has timed out.
                let _ = self.manager.sweep_owner(&owner_id).await;
            }
        };
        futures::future::join(sweep_previous_owner, self.manager.run()).await;
    }

    async fn run_heartbeat_loop(&self) {
        loop {
            self.broadcast_message(&TabMessage::Heartbeat(self.id));
            self.registry.register_tab(self.id);
            if self.is_leader() {
                self.registry.save_resources(&self.manager);
            }
            sleep(if self.is_leader() { LEADER_HEARTBEAT_INTERVAL } else { FOLLOWER_HEARTBEAT_INTERVAL }).await;
        }
    }

    async fn send_request(&self, request: InspectionRequest) -> Result<Bytes> {
        while !self.is_leader() {
            let request_id = rng().u32(..);
            let (sender, receiver) = oneshot::channel();
            self.pending_requests.borrow_mut().insert(request_id, sender);
            self.broadcast_message(&TabMessage::Request(request_id, request.clone()));
            match with_timeout(REQUEST_TIMEOUT, receiver).await {
                Some(Ok(response)) => return response.into_result(),
                // The leader changed.
                Some(Err(oneshot::Canceled)) => {}
                None => {
                    let message = "The pubscope tab that counts backlogs does not respond. Close it.";
                    return Err(Status::new(Code::Unavailable, message).into());
                }
            }
        }
        Ok(handle_request(&self.manager, request).await?.into())
    }

    fn handle_page_close(self: Rc<Self>) {
        self.broadcast_message(&TabMessage::Closed(self.id));
        let is_peer_registered = self.registry.unregister_tab(self.id).unwrap_or(true);
        let close_action = self.peers.borrow().choose_close_action(self.role.get(), is_peer_registered, now());
        let resources_to_delete = match close_action {
            CloseAction::HandOff => {
                self.registry.save_resources(&self.manager);
                self.broadcast_message(&TabMessage::Handoff(Box::new(self.manager.export_state())));
                Vec::new()
            }
            CloseAction::DeleteOwnResources => self.manager.list_owned_resources(),
            CloseAction::DeleteLeaderResources if self.channel.is_some() => self.registry.load_resources(),
            CloseAction::DeleteLeaderResources | CloseAction::None => Vec::new(),
        };
        spawn_local(async move {
            let manager = &self.manager;
            futures::future::join(manager.restore_on_page_close(), manager.delete_on_page_close(resources_to_delete))
                .await;
        });
    }

    fn add_listeners(self: &Rc<Self>) {
        if let Some(channel) = &self.channel {
            let tab = self.clone();
            browser::add_listener(channel, "message", move |event: MessageEvent| {
                if let Ok(message) = serde_json::from_slice(event.data().as_string().unwrap_or_default().as_bytes()) {
                    tab.handle_message(message);
                }
            });
        }
        let tab = self.clone();
        browser::add_window_listener("pagehide", move |_: PageTransitionEvent| tab.clone().handle_page_close());
        // A page that returns from the back/forward cache has given up its shadows.
        browser::add_window_listener("pageshow", |event: PageTransitionEvent| {
            if event.persisted() {
                location::reload();
            }
        });
    }
}

/// Joins the tabs that are open on the emulator at the client's endpoint.
pub fn start_shared_shadow_manager(client: &Client) -> InspectionHandler {
    let lock_name = format!("pubscope {}", client.endpoint());
    let (lock_sender, lock_granted) = oneshot::channel();
    // The lock is held until the promise resolves, which it never does.
    let hold_lock = Closure::once_into_js(move || {
        let _ = lock_sender.send(());
        Promise::new(&mut |_, _| {})
    });
    let tab = Rc::new(Tab {
        id: rng().u32(..),
        channel: request_lock(&lock_name, &hold_lock).and_then(|_| BroadcastChannel::new(&lock_name)).ok(),
        manager: ShadowManager::new(client, ShadowOptions { host_kind: HostKind::Page, creates_shadows: true }),
        registry: Registry::new(client.endpoint()),
        role: Cell::new(TabRole::Follower),
        pending_requests: RefCell::default(),
        peers: RefCell::default(),
        handoff: RefCell::default(),
    });
    let task_scope = TaskScope::new();
    let candidate_tab = tab.clone();
    task_scope.spawn(async move {
        if candidate_tab.channel.is_none() || lock_granted.await.is_ok() {
            candidate_tab.run_as_leader().await;
        }
    });
    let heartbeat_tab = tab.clone();
    task_scope.spawn(async move { heartbeat_tab.run_heartbeat_loop().await });
    tab.add_listeners();
    Rc::new(move |request| {
        let tab = tab.clone();
        async move { tab.send_request(request).await }.boxed_local()
    })
}

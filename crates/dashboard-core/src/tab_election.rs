//! Tabs of the static page share one set of shadows, which the leader manages. This decides what a closing tab does.

use std::collections::BTreeMap;

use pubscope_inspection::READER_IDLE_TIMEOUT;
use pubscope_model::Timestamp;

pub type TabId = u32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TabRole {
    Leader,
    Follower,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CloseAction {
    /// Passes the shadows to the next leader.
    HandOff,
    /// Deletes the resources that this tab owns.
    DeleteOwnResources,
    /// Deletes the resources of a leader that closed at the same moment, and expected this tab to succeed it.
    DeleteLeaderResources,
    None,
}

/// The other tabs, each with the time of its latest heartbeat.
#[derive(Default)]
pub struct PeerTabs(BTreeMap<TabId, Timestamp>);

impl PeerTabs {
    pub fn record_heartbeat(&mut self, tab_id: TabId, now: Timestamp) {
        self.0.insert(tab_id, now);
    }

    pub fn remove(&mut self, tab_id: TabId) {
        self.0.remove(&tab_id);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Tabs that close together get no message from each other, so `is_peer_registered` says whether the browser's
    /// storage still lists another tab.
    pub fn choose_close_action(&self, role: TabRole, is_peer_registered: bool, now: Timestamp) -> CloseAction {
        let has_live_peer = self.0.values().any(|heartbeat_time| now - *heartbeat_time < READER_IDLE_TIMEOUT);
        match role {
            TabRole::Leader if is_peer_registered && has_live_peer => CloseAction::HandOff,
            TabRole::Leader => CloseAction::DeleteOwnResources,
            TabRole::Follower if is_peer_registered => CloseAction::None,
            TabRole::Follower => CloseAction::DeleteLeaderResources,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leader_hands_off_only_to_a_tab_that_is_still_open() {
        let start_time = Timestamp::EPOCH;
        let mut peers = PeerTabs::default();
        peers.record_heartbeat(1, start_time);
        assert_eq!(peers.choose_close_action(TabRole::Leader, true, start_time), CloseAction::HandOff);
        assert_eq!(peers.choose_close_action(TabRole::Leader, false, start_time), CloseAction::DeleteOwnResources);
        let timeout_time = start_time + READER_IDLE_TIMEOUT;
        assert_eq!(peers.choose_close_action(TabRole::Leader, true, timeout_time), CloseAction::DeleteOwnResources);
    }

    #[test]
    fn only_the_last_follower_deletes_what_the_leader_left() {
        let choose_action = |is_peer_registered| {
            PeerTabs::default().choose_close_action(TabRole::Follower, is_peer_registered, Timestamp::EPOCH)
        };
        assert_eq!([true, false].map(choose_action), [CloseAction::None, CloseAction::DeleteLeaderResources]);
    }
}

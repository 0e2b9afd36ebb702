//! Records API calls in the call log, and answers queries on it. The log's lock is always taken before the broker's.

use pubscope_broker::Result;
use pubscope_inspection::{BROWSER_SERVICE_NAME, ServiceList};

use crate::broker_handle::{BrokerHandle, get_current_time};
use crate::calls::{Call, build_service_list, diagnose_failure};

impl BrokerHandle {
    /// Ignores reads by a browser, which are the dashboard's polling and look-ups.
    pub(crate) fn record_call<T>(&self, call: Call, result: &Result<T>) {
        let get_service_name = || self.get_service_directory().get_service_name(call.client_name);
        if call.method.is_read_only() && *get_service_name() == *BROWSER_SERVICE_NAME {
            return;
        }
        let now = get_current_time();
        let mut log = self.lock_call_log();
        match result {
            Ok(_) => log.record_success(call, now),
            Err(status) => {
                let diagnose = || self.with_broker(|broker, _| diagnose_failure(broker, call, status.code));
                log.record_failure(call, status, diagnose, now);
            }
        }
    }

    pub(crate) fn build_service_list(&self, project: &str) -> ServiceList {
        let log = self.lock_call_log();
        self.with_broker(|broker, _| build_service_list(broker, &log, self.get_service_directory(), project))
    }
}

//! Starts a broker, and connects it to its store and its delivery workers.

use std::path::PathBuf;

use pubscope_broker::Broker;

use crate::broker_handle::{BrokerHandle, get_current_time};
use crate::delivery_worker::create_worker_launcher;
use crate::export_directory::ExportDirectory;
use crate::store::{OpenError, Store};

pub struct BrokerOptions {
    /// `None` keeps everything in memory.
    pub data_dir: Option<PathBuf>,
    /// Where BigQuery and Cloud Storage subscriptions write.
    pub export_dir: PathBuf,
    /// In bytes.
    pub memory_limit: usize,
    /// In bytes. 0 turns the history off.
    pub history_limit: usize,
}

impl BrokerHandle {
    /// Must be called inside a Tokio runtime.
    pub fn start(options: BrokerOptions) -> Result<Self, OpenError> {
        let BrokerOptions { data_dir, export_dir, memory_limit, history_limit } = options;
        let Some(data_dir) = data_dir else {
            return Ok(Self::start_in_memory(Some(export_dir), memory_limit, history_limit));
        };
        let (store, broker) = Store::open(&data_dir, get_current_time())?;
        let export_directory = ExportDirectory::new(Some(export_dir));
        Ok(Self::spawn(
            broker.with_staging(),
            Some(store),
            export_directory,
            memory_limit,
            history_limit,
            create_worker_launcher(),
        ))
    }

    /// Starts a broker with no store. Without `export_directory`, exports go to a private temporary directory, which
    /// [`BrokerHandle::stop`] removes. Must be called inside a Tokio runtime.
    pub fn start_in_memory(export_directory: Option<PathBuf>, memory_limit: usize, history_limit: usize) -> Self {
        let export_directory = ExportDirectory::new(export_directory);
        Self::spawn(Broker::default(), None, export_directory, memory_limit, history_limit, create_worker_launcher())
    }
}

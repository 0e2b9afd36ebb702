//! Publishing a file's messages. An import that was interrupted continues, and never starts again.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use bytes::Bytes;
use pubscope_formats::files::{ImportError, ParsedMessageFile, parse_message_file};

use crate::actions::{Job, PublishProgress, PublishReport, publish_messages};
use crate::session::Session;

/// A file, and how to read it.
#[derive(Clone, PartialEq)]
pub struct ImportSource {
    pub file_name: String,
    pub contents: Bytes,
    /// Publishes each row whole as a payload, and looks for no attributes in it.
    pub rows_are_bodies: bool,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{file_name}: {cause} Nothing was sent.")]
pub struct ImportFileError {
    file_name: String,
    cause: ImportError,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ImportStatus {
    pub is_running: bool,
    pub sent_count: usize,
    pub remaining_count: usize,
}

/// A file's messages, and which of them are sent.
pub struct ImportJob {
    pub source: ImportSource,
    pub file: ParsedMessageFile,
    progress: RefCell<PublishProgress>,
    is_running: Cell<bool>,
}

impl ImportJob {
    pub fn get_status(&self) -> ImportStatus {
        let progress = self.progress.borrow();
        ImportStatus {
            is_running: self.is_running.get(),
            sent_count: progress.get_sent_count(),
            remaining_count: progress.get_remaining_count(),
        }
    }
}

/// The import that was last started on each topic, until it is complete.
#[derive(Clone, Default)]
pub struct UnfinishedImports(Rc<RefCell<BTreeMap<String, Rc<ImportJob>>>>);

impl UnfinishedImports {
    pub fn get(&self, topic: &str) -> Option<Rc<ImportJob>> {
        self.0.borrow().get(topic).cloned()
    }

    /// Returns the unfinished import of `topic` if it has the same contents, and otherwise parses `source`.
    pub fn open_job(&self, topic: &str, source: ImportSource) -> Result<Rc<ImportJob>, ImportFileError> {
        let has_same_source = |job: &Rc<ImportJob>| {
            job.source.contents == source.contents && job.source.rows_are_bodies == source.rows_are_bodies
        };
        if let Some(import_job) = self.get(topic).filter(has_same_source) {
            return Ok(import_job);
        }
        let file = parse_message_file(&source.file_name, &source.contents, source.rows_are_bodies)
            .map_err(|cause| ImportFileError { file_name: source.file_name.clone(), cause })?;
        let progress = PublishProgress::new(file.messages.len());
        Ok(Rc::new(ImportJob { source, file, progress, is_running: Cell::new(false) }))
    }

    /// Publishes the messages of `import_job` that are not sent yet.
    pub async fn run_job(
        &self,
        session: &Session,
        topic: &str,
        import_job: &Rc<ImportJob>,
        job: &Job,
    ) -> PublishReport {
        self.0.borrow_mut().insert(topic.into(), import_job.clone());
        import_job.is_running.set(true);
        let get_message = |index: usize| Ok(import_job.file.messages[index].clone());
        let report = publish_messages(session, topic, &import_job.progress, &get_message, job).await;
        import_job.is_running.set(false);
        if import_job.get_status().remaining_count == 0 {
            self.0.borrow_mut().retain(|_, other| !Rc::ptr_eq(other, import_job));
        }
        report
    }
}

#[cfg(all(test, not(target_arch = "wasm32")))]
mod tests {
    use pubscope_inspection::Backend;

    use super::*;
    use crate::test_support::{SUBSCRIPTION, TOPIC, TestServer, create_config, get_payloads};

    #[tokio::test(start_paused = true)]
    async fn a_cancelled_import_continues_when_the_same_file_is_selected_again() {
        let server = TestServer::with_subscriptions(&[&create_config()]);
        let session = server.open_session(Backend::Embedded);
        let imports = UnfinishedImports::default();
        let source = ImportSource {
            file_name: "rows.jsonl".into(),
            contents: "{\"n\":1}\n{\"n\":2}\n".into(),
            rows_are_bodies: true,
        };
        let slow_job = Job::new(Some(1.0), |_| ());
        let cancel_soon = async {
            pubscope_client::runtime::sleep(pubscope_model::SignedDuration::from_millis(500)).await;
            slow_job.get_cancellation().cancel();
        };
        let first_import = imports.open_job(TOPIC, source.clone()).unwrap();
        tokio::join!(imports.run_job(&session, TOPIC, &first_import, &slow_job), cancel_soon);

        let second_import = imports.open_job(TOPIC, source).unwrap();
        assert_eq!(second_import.get_status(), ImportStatus { is_running: false, sent_count: 1, remaining_count: 1 });
        imports.run_job(&session, TOPIC, &second_import, &Job::default()).await;
        assert_eq!(get_payloads(&server.get_backlog(SUBSCRIPTION)), [r#"{"n":1}"#, r#"{"n":2}"#]);
        assert!(imports.get(TOPIC).is_none());
    }
}

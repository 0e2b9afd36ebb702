//! The files of a data directory: locking, creating and validating them.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use pubscope_broker::PersistedState;
use redb::{Database, DatabaseError};

use super::tables;
use crate::files;

/// Written to the file `FORMAT`. A change to `tables.rs` or `encoding.rs` needs a new version and a migration.
const FORMAT_VERSION: u32 = 1;
const CACHE_BYTES: usize = 8 << 20;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// Another process holds the lock on the directory.
    #[error("Another pubscope is using {0}. Stop it, or give this one --data-dir or --in-memory.")]
    InUse(PathBuf),
    /// The format version of the directory is newer than this build supports.
    #[error(
        "{0} was written by a newer pubscope (format {1}; this one reads {FORMAT_VERSION}). Upgrade, or use another \
         --data-dir."
    )]
    Newer(PathBuf, u32),
    /// The store failed validation, for the given reason.
    #[error(
        "The store in {0} is damaged ({1}). It was left as it is. Restore it, move it away, or use another --data-dir."
    )]
    Damaged(PathBuf, String),
    /// A file operation in the directory failed.
    #[error("Can't use the data directory {0}: {1}. Choose another with --data-dir, or use --in-memory.")]
    Io(PathBuf, io::Error),
}

fn create_database_builder() -> redb::Builder {
    let mut builder = Database::builder();
    builder.set_cache_size(CACHE_BYTES);
    builder
}

#[derive(Clone)]
pub(super) struct DataDirectory(PathBuf);

impl DataDirectory {
    pub(super) fn new(path: &Path) -> Self {
        Self(path.into())
    }

    pub(super) fn get_database_path(&self) -> PathBuf {
        self.0.join("broker.redb")
    }

    /// A database is built here and then renamed, so that a crash never leaves a partial one in use.
    fn get_new_database_path(&self) -> PathBuf {
        self.0.join("broker.new")
    }

    pub(super) fn get_reserve_path(&self) -> PathBuf {
        self.0.join("RESERVE")
    }

    pub(super) fn create_io_error(&self, error: impl Into<tables::Error>) -> OpenError {
        OpenError::Io(self.0.clone(), io::Error::other(error))
    }

    pub(super) fn create_damage_error(&self, cause: impl ToString) -> OpenError {
        OpenError::Damaged(self.0.clone(), cause.to_string())
    }

    /// Creates the directory if it is missing, and locks it for as long as the returned file is open.
    pub(super) fn acquire_lock(&self) -> Result<File, OpenError> {
        files::create_private_directory(&self.0).map_err(|error| self.create_io_error(error))?;
        let lock_file = files::open_private_file(&self.0.join("LOCK")).map_err(|error| self.create_io_error(error))?;
        match lock_file.try_lock() {
            Ok(()) => Ok(lock_file),
            Err(TryLockError::WouldBlock) => Err(OpenError::InUse(self.0.clone())),
            Err(TryLockError::Error(error)) => Err(self.create_io_error(error)),
        }
    }

    /// Reads and verifies the whole store, which is created if there is none.
    pub(super) fn load_state(&self) -> Result<PersistedState, OpenError> {
        let version = fs::read_to_string(self.0.join("FORMAT")).ok().and_then(|text| text.trim().parse().ok());
        match (version, self.get_database_path().exists()) {
            (Some(version), _) if version > FORMAT_VERSION => return Err(OpenError::Newer(self.0.clone(), version)),
            (Some(FORMAT_VERSION), true) => {}
            (_, true) => return Err(self.create_damage_error("its FORMAT file is missing or unreadable")),
            (_, false) => self.create_store().map_err(|error| self.create_io_error(error))?,
        }
        self.read_database().map_err(|error| self.create_damage_error(error))
    }

    fn create_store(&self) -> Result<(), tables::Error> {
        tables::commit_changes(&self.create_new_database()?, &[])?;
        let mut format_file = files::open_private_file(&self.0.join("FORMAT"))?;
        format_file.set_len(0)?;
        writeln!(format_file, "{FORMAT_VERSION}")?;
        format_file.sync_all()?;
        self.sync_entries()?;
        self.install_new_database()?;
        Ok(self.sync_entries()?)
    }

    /// Opens the database read-only where it can, so that a damaged one is never changed.
    fn read_database(&self) -> Result<PersistedState, tables::Error> {
        let mut builder = create_database_builder();
        builder.set_check_integrity_on_open(true);
        match builder.open_read_only(self.get_database_path()) {
            Ok(database) => tables::read_state(&database),
            // The last process was killed, and only a writer can recover from that.
            Err(DatabaseError::RepairAborted) => tables::read_state(&builder.open(self.get_database_path())?),
            Err(error) => Err(error.into()),
        }
    }

    /// Makes a directory that already existed private too.
    pub(super) fn restrict_permissions(&self) {
        for path in [self.0.clone(), self.get_database_path()] {
            if let Err(error) = files::restrict_to_owner(&path) {
                tracing::warn!(path = %path.display(), %error, "Failed to make the store private");
            }
        }
    }

    pub(super) fn open_database(&self) -> Result<Database, DatabaseError> {
        create_database_builder().open(self.get_database_path())
    }

    pub(super) fn create_new_database(&self) -> Result<Database, tables::Error> {
        self.remove_new_database()?;
        files::open_private_file(&self.get_new_database_path())?;
        Ok(create_database_builder().create(self.get_new_database_path())?)
    }

    pub(super) fn remove_new_database(&self) -> io::Result<()> {
        files::remove_file_if_present(&self.get_new_database_path())
    }

    /// Replaces the database with the new one. This is durable after [`DataDirectory::sync_entries`].
    pub(super) fn install_new_database(&self) -> io::Result<()> {
        fs::rename(self.get_new_database_path(), self.get_database_path())
    }

    pub(super) fn sync_entries(&self) -> io::Result<()> {
        files::sync_directory(&self.0)
    }
}

//! The directory that exports are written to.

use std::io;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use tempfile::TempDir;

pub(crate) enum ExportDirectory {
    Configured(PathBuf),
    /// Created by the first export, so that a broker with none needs no writable file system.
    Temporary(Mutex<TemporaryDirectory>),
}

pub(crate) enum TemporaryDirectory {
    NotCreated,
    Created(TempDir),
    Removed,
}

fn create_temporary_directory() -> io::Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let directory = builder.prefix("pubscope-exports-").tempdir()?;
    tracing::warn!(
        path = %directory.path().display(),
        "Exports go to a temporary directory that is removed on exit; use --export-dir to keep them"
    );
    Ok(directory)
}

impl ExportDirectory {
    pub(crate) fn new(path: Option<PathBuf>) -> Self {
        path.map_or(Self::Temporary(Mutex::new(TemporaryDirectory::NotCreated)), Self::Configured)
    }

    /// Calls `write_files` with the directory's path. A temporary directory is not removed until it returns, since a
    /// later write would create it again with default permissions.
    pub(crate) fn with_path(&self, write_files: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
        let mut temporary = match self {
            Self::Configured(path) => return write_files(path),
            Self::Temporary(temporary) => temporary.lock(),
        };
        if let TemporaryDirectory::NotCreated = *temporary {
            *temporary = TemporaryDirectory::Created(create_temporary_directory()?);
        }
        match &*temporary {
            TemporaryDirectory::Created(directory) => write_files(directory.path()),
            _ => Err(io::Error::other("pubscope is stopping")),
        }
    }

    pub(crate) fn remove_if_temporary(&self) {
        let Self::Temporary(temporary) = self else { return };
        let mut temporary = temporary.lock();
        let old_state = std::mem::replace(&mut *temporary, TemporaryDirectory::Removed);
        if let TemporaryDirectory::Created(directory) = old_state
            && let Err(error) = directory.close()
        {
            tracing::warn!(%error, "Failed to remove the temporary export directory");
        }
    }
}

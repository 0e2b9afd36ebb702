//! The operating system's limits on this process.

/// The hard limit may be unlimited, which is not a valid soft limit everywhere.
const REQUESTED_FILE_DESCRIPTOR_LIMIT: u64 = 65_536;

/// Raises the soft limit on file descriptors, which is often 256 or 1,024. Each connection and each push uses one.
pub fn raise_file_descriptor_limit() {
    match rlimit::increase_nofile_limit(REQUESTED_FILE_DESCRIPTOR_LIMIT) {
        Ok(limit) => tracing::debug!(limit, "Set the file descriptor limit"),
        Err(error) => tracing::warn!(%error, "Failed to raise the file descriptor limit"),
    }
}

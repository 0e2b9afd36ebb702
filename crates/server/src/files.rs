//! File operations whose details differ between operating systems.

use std::fs::{self, File};
use std::io;
use std::path::Path;

/// Returns options that open a file for reading and writing, and create it if it is missing. Windows cannot lock or
/// truncate an append-only handle, and cannot sync a read-only one.
pub(crate) fn get_read_write_options() -> fs::OpenOptions {
    let mut options = File::options();
    options.read(true).write(true).create(true).truncate(false);
    options
}

/// Opens `path` for reading and writing. If the file is created, only its owner can access it.
pub(crate) fn open_private_file(path: &Path) -> io::Result<File> {
    #[cfg_attr(not(unix), expect(unused_mut))]
    let mut options = get_read_write_options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.open(path)
}

/// Creates `path` and its missing parents, accessible only to their owner.
pub(crate) fn create_private_directory(path: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Removes the group's and others' permissions from `path`, unless it is a shared directory such as `/tmp`.
#[cfg(unix)]
pub(crate) fn restrict_to_owner(path: &Path) -> io::Result<()> {
    use std::os::unix::fs::PermissionsExt;
    const STICKY_BIT: u32 = 0o1000;
    const GROUP_AND_OTHER_BITS: u32 = 0o077;
    let mode = fs::metadata(path)?.permissions().mode();
    if mode & GROUP_AND_OTHER_BITS == 0 || mode & STICKY_BIT != 0 {
        return Ok(());
    }
    fs::set_permissions(path, fs::Permissions::from_mode(mode & !GROUP_AND_OTHER_BITS))
}

/// On Windows a file inherits its directory's access control list, and a user's profile is already private.
#[cfg(not(unix))]
pub(crate) fn restrict_to_owner(_path: &Path) -> io::Result<()> {
    Ok(())
}

/// Makes the renames and creations in `directory` durable. Windows has no such call, and journals them itself.
pub(crate) fn sync_directory(directory: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(directory)?.sync_all() } else { Ok(()) }
}

pub(crate) fn remove_file_if_present(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Seek, Write};

    use super::*;

    #[test]
    fn a_handle_has_the_read_and_write_access_that_windows_requires() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("file");
        fs::write(&path, "abc").unwrap();
        let mut file = open_private_file(&path).unwrap();
        file.write_all(b"X").unwrap();
        file.rewind().unwrap();
        let mut contents = String::new();
        file.read_to_string(&mut contents).unwrap();
        assert_eq!(contents, "Xbc", "the handle must neither append nor truncate");
    }
}

//! Finds the process that owns a TCP socket, through Linux's `/proc`.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use procfs::process::{FDTarget, Process, all_processes};

use super::process_name::format_process_name;

fn to_canonical_address(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

/// Returns the index in `sockets` of each one that is still open, by inode.
fn find_inodes(sockets: &[(SocketAddr, SocketAddr)]) -> HashMap<u64, usize> {
    let to_key = |local, remote| (to_canonical_address(local), to_canonical_address(remote));
    let mut remaining: HashMap<_, usize> =
        sockets.iter().enumerate().map(|(index, &(local, remote))| (to_key(local, remote), index)).collect();
    let mut indices = HashMap::new();
    // The IPv6 table also has IPv4 connections, from dual-stack sockets.
    for read_table in [procfs::net::tcp, procfs::net::tcp6] {
        if remaining.is_empty() {
            break;
        }
        for entry in read_table().unwrap_or_default() {
            if let Some(index) = remaining.remove(&to_key(entry.local_address, entry.remote_address))
                && entry.inode != 0
            {
                indices.insert(entry.inode, index);
            }
        }
    }
    indices
}

fn read_process_name(process: &Process) -> Option<Arc<str>> {
    let name = format_process_name(&process.exe().ok()?, &process.cmdline().ok()?, &process.cwd().unwrap_or_default());
    name.map(Arc::from)
}

/// Returns the name of the owner of each of `sockets`, which are pairs of a local and a remote address. A socket has
/// none if it is closed, or if its process belongs to another user.
pub(super) fn find_owner_names(sockets: &[(SocketAddr, SocketAddr)]) -> Vec<Option<Arc<str>>> {
    let mut names = vec![None; sockets.len()];
    let mut indices = find_inodes(sockets);
    let process_ids: Vec<i32> = all_processes().into_iter().flatten().flatten().map(|process| process.pid).collect();
    // A client is usually among the newest processes.
    for process in process_ids.into_iter().rev().flat_map(Process::new) {
        if indices.is_empty() {
            break;
        }
        for descriptor in process.fd().into_iter().flatten().flatten() {
            if let FDTarget::Socket(inode) = descriptor.target
                && let Some(index) = indices.remove(&inode)
            {
                names[index] = read_process_name(&process);
            }
        }
    }
    names
}

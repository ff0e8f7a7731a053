//! Namespaces, capabilities and Landlock.

use std::os::fd::AsFd;
use std::path::Path;
use std::{fs, io};

use landlock::{
    ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError, RulesetStatus,
    Scope, path_beneath_rules,
};
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_change};
use rustix::net::{AddressFamily, SocketType};
use rustix::process::{getegid, geteuid};
use rustix::thread::{self, CapabilitySet, CapabilitySets, UnshareFlags};

use super::sys;
use crate::command::job::Job;
use crate::rules::{RootAccess, Rules};

/// The next child of this process is the first in the new process namespace.
pub(super) fn enter_namespaces(keeps_network: bool) -> io::Result<()> {
    let (user, group) = (geteuid(), getegid());
    let mut namespaces = UnshareFlags::NEWNS | UnshareFlags::NEWPID | UnshareFlags::NEWIPC;
    namespaces.set(UnshareFlags::NEWNET, !keeps_network);
    // In a user namespace, root could not work in a project that another user owns.
    namespaces.set(UnshareFlags::NEWUSER, !user.is_root());
    sys::unshare(namespaces)?;
    if !user.is_root() {
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{0} {0} 1", user.as_raw()))?;
        fs::write("/proc/self/gid_map", format!("{0} {0} 1", group.as_raw()))?;
    }
    Ok(())
}

/// Gives the namespaces their own `/proc`, terminals, shared memory and loopback.
pub(super) fn set_up_namespaces(rules: &mut Rules) -> io::Result<()> {
    let plain = MountFlags::NOSUID | MountFlags::NODEV;
    mount_change("/", MountPropagationFlags::REC | MountPropagationFlags::PRIVATE)?;
    mount("proc", "/proc", "proc", plain | MountFlags::NOEXEC, None)?;
    mount("devpts", "/dev/pts", "devpts", MountFlags::NOSUID, c"newinstance,ptmxmode=0666")?;
    let is_in_use = rules.roots.iter().any(|(root, _)| root.starts_with("/dev/shm"));
    if !is_in_use
        && !Path::new("/dev/shm").is_symlink()
        && mount("tmpfs", "/dev/shm", "tmpfs", plain, None).is_ok()
    {
        rules.roots.push(("/dev/shm".into(), RootAccess::Temporary));
    }
    if !rules.network {
        sys::raise_loopback(rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?.as_fd())?;
    }
    Ok(())
}

/// Leaves the supervisor no more than it needs, in case a command can mislead it.
pub(super) fn restrict_supervisor(rules: &Rules) -> io::Result<()> {
    let over_files = CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER | CapabilitySet::CHOWN;
    keep_capabilities(if geteuid().is_root() { over_files } else { CapabilitySet::empty() })?;
    // Landlock's first version forbids every move from one folder to another.
    if sys::landlock_version() < 2 {
        return Ok(());
    }
    let writable = rules.roots.iter().filter(|(_, grant)| grant.writes());
    // A rule needs something that exists, and a file is replaced through its folder.
    let folders = writable.filter_map(|(root, _)| root.ancestors().find(|above| above.is_dir()));
    let writes = AccessFs::from_write(ABI::V3);
    enforce(|| {
        let ruleset = Ruleset::default().handle_access(writes)?.create()?;
        let ruleset = ruleset.add_rules(path_beneath_rules(folders.chain([Path::new("/dev")]), writes))?;
        Ok(ruleset.restrict_self()?.ruleset)
    })
}

/// Leaves this thread able to run programs, and to make sockets in the temporary folder.
pub(super) fn restrict_command(job: &Job) -> io::Result<()> {
    keep_capabilities(CapabilitySet::DAC_OVERRIDE)?;
    let roots = job.rules.roots.iter();
    let temporary = roots.clone().filter(|(_, grant)| *grant == RootAccess::Temporary).map(|(root, _)| root);
    enforce(|| {
        let mut ruleset = Ruleset::default().handle_access(AccessFs::from_all(ABI::V3))?;
        ruleset = ruleset.scope(Scope::from_all(ABI::V6))?;
        if !job.has_namespaces && !job.rules.network {
            ruleset = ruleset.handle_access(AccessNet::from_all(ABI::V4))?;
        }
        let runnable =
            path_beneath_rules(roots.map(|(root, _)| root), AccessFs::Execute | AccessFs::ReadFile);
        let ruleset = ruleset.create()?.add_rules(runnable)?;
        Ok(ruleset.add_rules(path_beneath_rules(temporary, AccessFs::MakeSock))?.restrict_self()?.ruleset)
    })
}

fn enforce(restrict: impl FnOnce() -> Result<RulesetStatus, RulesetError>) -> io::Result<()> {
    match restrict().map_err(io::Error::other)? {
        RulesetStatus::NotEnforced => Err(io::ErrorKind::Unsupported.into()),
        _ => Ok(()),
    }
}

/// No program that this thread runs can regain the others.
fn keep_capabilities(wanted: CapabilitySet) -> io::Result<()> {
    let kept = thread::capabilities(None)?.permitted & wanted;
    thread::set_no_new_privs(true)?;
    let sets = CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() };
    Ok(thread::set_capabilities(None, sets)?)
}

//! A command's calls on sockets.
//!
//! In namespaces, the kernel keeps the network apart, and what is left to guard is Unix sockets, which are files.
//! Without them, the loopback is the machine's, so a command may call only the ports that it has bound itself.

use std::ffi::OsStr;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use libc::{
    AF_INET, AF_INET6, AF_NETLINK, AF_UNIX, SOCK_CLOEXEC, SOCK_NONBLOCK, SOCK_SEQPACKET, SOCK_STREAM,
};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketType};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::caller::{Caller, SyscallResult};
use super::reporter::Reporter;
use super::sys;
use crate::command::job::Job;
use crate::effect::SandboxRefusal;
use crate::rules::{Access, list_setting};

const DNS_PORT: u16 = 53;
/// Whenever it starts, Chromium connects a socket to this to learn whether there is a route, and sends nothing.
const ROUTE_PROBE: Ipv6Addr = Ipv6Addr::new(0x2001, 0x4860, 0x4860, 0, 0, 0, 0, 0x8888);

/// What the C library asks about users and hosts, before it reads the files.
const NAME_SERVICES: [&str; 2] = ["/run/nscd", "/run/systemd"];

pub(super) struct Sockets<'a> {
    job: &'a Job,
    reporter: &'a Arc<Reporter>,
    /// Without namespaces: each address that the command has bound, with the inode of its socket.
    bound: Vec<(SocketAddr, u64)>,
}

impl<'a> Sockets<'a> {
    pub fn new(job: &'a Job, reporter: &'a Arc<Reporter>) -> Self {
        Self { job, reporter, bound: Vec::new() }
    }

    pub fn create(&self, family: i32, kind: i32, protocol: i32) -> io::Result<SyscallResult> {
        let is_tcp = kind & !(SOCK_CLOEXEC | SOCK_NONBLOCK) == SOCK_STREAM
            && matches!(protocol, 0 | libc::IPPROTO_TCP);
        match family {
            AF_UNIX if self.job.has_namespaces => Self::create_pair(family, kind),
            AF_INET | AF_INET6 if is_tcp || self.job.has_namespaces || self.job.rules.network => {
                Ok(SyscallResult::Proceed)
            }
            AF_INET | AF_INET6 => {
                self.reporter
                    .refused_if_it_fails(no_network("connect to a name server, or use UDP at all".into()));
                Err(Errno::ACCESS.into())
            }
            AF_NETLINK if protocol == libc::NETLINK_ROUTE => Ok(SyscallResult::Proceed),
            _ => Err(Errno::ACCESS.into()),
        }
    }

    /// A datagram could be sent to any Unix socket, with no `connect` to check.
    pub fn create_pair(family: i32, kind: i32) -> io::Result<SyscallResult> {
        match (family, kind & !(SOCK_CLOEXEC | SOCK_NONBLOCK)) {
            (AF_UNIX, SOCK_STREAM | SOCK_SEQPACKET) => Ok(SyscallResult::Proceed),
            _ => Err(Errno::ACCESS.into()),
        }
    }

    pub fn connect(
        &self,
        caller: &Caller,
        number: i32,
        address: u64,
        length: u32,
    ) -> io::Result<SyscallResult> {
        let mut address = read_address(caller, address, length)?;
        let internet = internet_address(&address);
        if let Some(to) = internet.filter(|_| !self.job.rules.network) {
            if to.port() == DNS_PORT {
                self.reporter.refused(no_network("connect to a name server".into()));
                return Err(Errno::NETUNREACH.into());
            } else if to.ip() == ROUTE_PROBE {
                self.reporter.refused_if_it_fails(no_network(format!("connect to {to}")));
                return Err(Errno::NETUNREACH.into());
            } else if !is_local(to.ip()) {
                self.reporter.refused(no_network(format!("connect to {to}")));
                return Err(Errno::NETUNREACH.into());
            }
        }
        if !self.job.has_namespaces {
            return self.connect_to_own(caller, number, internet.ok_or(Errno::AFNOSUPPORT)?);
        }
        let mut held = None;
        if family(&address) == Some(AF_UNIX) {
            match address[2..].split(|byte| *byte == 0).next().unwrap_or_default() {
                // An abstract name belongs to the network namespace.
                [] if self.job.rules.network => return Err(Errno::CONNREFUSED.into()),
                [] => {}
                path => {
                    let socket = held.insert(self.hold_unix(caller, OsStr::from_bytes(path).as_ref())?);
                    address.splice(2.., format!("/proc/self/fd/{}\0", socket.as_raw_fd()).into_bytes());
                }
            }
        }
        let process = Pid::from_raw(caller.process()? as i32).ok_or(Errno::SRCH)?;
        let socket =
            pidfd_getfd(pidfd_open(process, PidfdFlags::empty())?, number, PidfdGetfdFlags::empty())?;
        let (reporter, on_loopback) = (self.reporter.clone(), internet.filter(|_| !self.job.rules.network));
        Ok(SyscallResult::Later(Box::new(move || {
            let (connected, _held) = (sys::connect(socket.as_fd(), &address), held);
            let is_refused =
                |error: &io::Error| error.kind() == io::ErrorKind::ConnectionRefused || is_hung_up(&socket);
            match on_loopback {
                Some(to) if connected.as_ref().is_err_and(is_refused) => {
                    reporter.missed(to.port(), no_network(format!("connect to {to}")));
                }
                Some(to) => reporter.reached(to.port()),
                None => {}
            }
            connected.map(|()| SyscallResult::Done)
        })))
    }

    fn hold_unix(&self, caller: &Caller, path: &Path) -> io::Result<OwnedFd> {
        let found = caller.locate(&caller.proc("cwd").join(path), true)?;
        let (rules, path) = (&self.job.rules, found.path());
        found.stat.ok_or(Errno::NOENT)?;
        let is_named =
            rules.named.iter().any(|named| named == path) && rules.check(&found, Access::Read).is_ok();
        if is_named || path.starts_with(&rules.temporary) {
            return found.open_with(OFlags::PATH, Mode::empty());
        }
        if !NAME_SERVICES.iter().any(|service| path.starts_with(service)) {
            let is_hidden = rules.hidden.iter().any(|hidden| path.starts_with(hidden));
            self.reporter.refused(SandboxRefusal {
                action: format!("connect to {}", path.display()),
                reason: "this stage may use only the sockets in $TMPDIR".into(),
                setting: (!is_hidden).then(|| list_setting("read", path)),
            });
        }
        Err(Errno::ACCESS.into())
    }

    /// Containers forbid taking a copy of the caller's socket, so here and in `bind` it is given a new one.
    fn connect_to_own(&self, caller: &Caller, number: i32, to: SocketAddr) -> io::Result<SyscallResult> {
        let mut on_port = self.bound.iter().map(|(own, _)| *own).filter(|own| own.port() == to.port());
        let Some(mut own) = on_port.rfind(|own| to.is_ipv6() || own.ip().to_canonical().is_ipv4()) else {
            self.reporter.missed(to.port(), no_network(format!("connect to {to}")));
            return Err(Errno::CONNREFUSED.into());
        };
        self.reporter.reached(to.port());
        own.set_ip(match own.ip().to_canonical() {
            IpAddr::V4(ip) if to.is_ipv6() => ip.to_ipv6_mapped().into(),
            ip => ip,
        });
        let (file, flags) = (new_socket(own)?, caller.flags(number)?);
        Ok(SyscallResult::Later(Box::new(move || {
            net::connect(&file, &own)?;
            replace(number, file, flags)
        })))
    }

    /// A server that asks for every address gets the loopback.
    pub fn bind(
        &mut self,
        caller: &Caller,
        number: i32,
        address: u64,
        length: u32,
    ) -> io::Result<SyscallResult> {
        let address = read_address(caller, address, length)?;
        let Some(mut at) = internet_address(&address) else {
            // The C library lists the machine's addresses over netlink.
            family(&address).filter(|family| *family == AF_NETLINK).ok_or(Errno::INVAL)?;
            let file = net::socket(AddressFamily::NETLINK, SocketType::RAW, None)?;
            net::bind(&file, &net::netlink::SocketAddrNetlink::new(0, 0))?;
            return replace(number, file, caller.flags(number)?);
        };
        match at.ip() {
            ip if !is_local(ip) => return Err(Errno::ADDRNOTAVAIL.into()),
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => at.set_ip(Ipv4Addr::LOCALHOST.into()),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => at.set_ip(Ipv4Addr::LOCALHOST.to_ipv6_mapped().into()),
            _ => {}
        }
        let file = new_socket(at)?;
        net::sockopt::set_socket_reuseaddr(&file, true)?;
        net::bind(&file, &at)?;
        self.bound.push((net::getsockname(&file)?.try_into()?, rustix::fs::fstat(&file)?.st_ino));
        replace(number, file, caller.flags(number)?)
    }

    /// A socket that is not bound would listen on every address.
    pub fn listen(&self, caller: &Caller, number: u64) -> io::Result<SyscallResult> {
        let inode = rustix::fs::stat(caller.descriptor(number))?.st_ino;
        if self.bound.iter().any(|(_, own)| *own == inode) {
            Ok(SyscallResult::Proceed)
        } else {
            Err(Errno::ACCESS.into())
        }
    }
}

fn no_network(action: String) -> SandboxRefusal {
    let reason = "commands have no network, and reach only the servers that they start".into();
    SandboxRefusal { action, reason, setting: Some("network = true".into()) }
}

fn is_local(ip: IpAddr) -> bool {
    ip.to_canonical().is_loopback() || ip.is_unspecified()
}

/// On loopback this is known at once, even if the socket does not block.
fn is_hung_up(socket: &OwnedFd) -> bool {
    let mut polled = [PollFd::new(socket, PollFlags::empty())];
    poll(&mut polled, Some(&Timespec::default())) == Ok(1)
}

fn new_socket(address: SocketAddr) -> io::Result<OwnedFd> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    Ok(net::socket(family, SocketType::STREAM, None)?)
}

fn replace(number: i32, file: OwnedFd, flags: i32) -> io::Result<SyscallResult> {
    rustix::io::ioctl_fionbio(&file, flags & libc::O_NONBLOCK != 0)?;
    Ok(SyscallResult::Replaced { number, file, flags })
}

fn read_address(caller: &Caller, address: u64, length: u32) -> io::Result<Vec<u8>> {
    match length as usize {
        length if length > size_of::<libc::sockaddr_storage>() => Err(Errno::INVAL.into()),
        length => caller.bytes(address, length),
    }
}

fn family(address: &[u8]) -> Option<i32> {
    Some(u16::from_ne_bytes(*address.first_chunk()?).into())
}

fn internet_address(address: &[u8]) -> Option<SocketAddr> {
    let port = u16::from_be_bytes(*address.get(2..)?.first_chunk()?);
    let ip = match family(address)? {
        AF_INET => IpAddr::from(*address.get(4..)?.first_chunk::<4>()?),
        AF_INET6 => IpAddr::from(*address.get(8..)?.first_chunk::<16>()?),
        _ => return None,
    };
    Some(SocketAddr::new(ip, port))
}

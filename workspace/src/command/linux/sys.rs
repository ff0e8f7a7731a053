//! The system calls that no crate wraps safely. All of callboard's unsafe code is here.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use rustix::process::Pid;
use rustix::thread::UnshareFlags;
use seccompiler::sock_filter;

/// Has the C runtime call a function before `main`, while the process has one thread.
macro_rules! before_main {
    ($function:ident) => {
        #[used]
        #[allow(unsafe_code)]
        #[unsafe(link_section = ".init_array")]
        static BEFORE_MAIN: extern "C" fn() = $function;
    };
}
pub(super) use before_main;

fn checked(result: impl Into<i64>) -> io::Result<i32> {
    let result = result.into();
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result as i32) }
}

/// Whether the executable is setuid or the like, so that whoever started it must not choose what it runs.
pub(super) fn gained_privileges() -> bool {
    // SAFETY: takes no pointer.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

/// Below 1 if there is no Landlock.
pub(super) fn landlock_version() -> i32 {
    const ASK_VERSION: usize = 1;
    // SAFETY: with this flag the pointer has to be null.
    checked(unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, ASK_VERSION) })
        .unwrap_or(0)
}

/// Closes all but the standard streams. Only for the start of a supervisor.
pub(super) fn close_inherited() -> io::Result<()> {
    // SAFETY: nothing owns a descriptor yet, and `main` never runs.
    checked(unsafe { libc::syscall(libc::SYS_close_range, 3u32, u32::MAX, 0u32) }).map(drop)
}

/// The child's id, or `None` in the child. Only for a supervisor that has started no thread.
pub(super) fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: with one thread, no lock can be held.
    checked(unsafe { libc::fork() }).map(Pid::from_raw)
}

/// Ends the process without the exit handlers of the program that we are part of.
pub(super) fn exit() -> ! {
    // SAFETY: takes no pointer.
    unsafe { libc::_exit(0) }
}

pub(super) fn unshare(namespaces: UnshareFlags) -> io::Result<()> {
    // SAFETY: only unsharing the table of descriptors is unsafe.
    Ok(unsafe { rustix::thread::unshare_unsafe(namespaces - UnshareFlags::FILES) }?)
}

pub(super) fn raise_loopback(socket: BorrowedFd) -> io::Result<()> {
    // SAFETY: zeros are a valid `ifreq`, which is what this request reads.
    checked(unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        (request.ifr_name[0], request.ifr_name[1]) = (b'l' as _, b'o' as _);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request)
    })
    .map(drop)
}

/// Connects to an address of any family.
pub(super) fn connect(socket: BorrowedFd, address: &[u8]) -> io::Result<()> {
    // SAFETY: the kernel copies that many bytes, and needs no alignment.
    checked(unsafe { libc::connect(socket.as_raw_fd(), address.as_ptr().cast(), address.len() as _) })
        .map(drop)
}

/// Where the calls arrive that a seccomp filter hands over.
pub(super) struct Listener(pub OwnedFd);

impl Listener {
    /// Filters the calls of this thread, and of all that it starts.
    pub fn install(filter: &[sock_filter]) -> io::Result<Self> {
        const WAKE_ON_SAME_CPU: usize = 1;
        let program =
            libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut().cast() };
        let install = |flags: libc::c_ulong| {
            let flags = flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
            // SAFETY: seccompiler's instructions have the kernel's layout, and are only read.
            checked(unsafe {
                libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program)
            })
        };
        // Without this flag of Linux 5.19, a signal can make the command repeat a call that was made for it.
        let listener = install(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| install(0))?;
        // SAFETY: the request takes no pointer, and the descriptor is new. Before Linux 6.6 it just fails.
        Ok(Self(unsafe {
            libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, WAKE_ON_SAME_CPU);
            OwnedFd::from_raw_fd(listener)
        }))
    }

    /// Each request below is given the type that it is defined with.
    fn request<T>(&self, request: libc::Ioctl, argument: &mut T) -> io::Result<i32> {
        // SAFETY: the size of the argument is part of the request's number, so the kernel stays within it.
        checked(unsafe { libc::ioctl(self.0.as_raw_fd(), request, std::ptr::from_mut(argument)) })
    }

    pub fn receive(&self) -> io::Result<libc::seccomp_notif> {
        let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
        let mut call = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
        self.request(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call).map(|_| call)
    }

    /// Fails if the caller is gone, so that its process id may be another's by now.
    pub fn check_waiting(&self, mut id: u64) -> io::Result<()> {
        self.request(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut id).map(drop)
    }

    pub fn respond(&self, mut response: libc::seccomp_notif_resp) -> io::Result<()> {
        self.request(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response).map(drop)
    }

    /// Copies a descriptor to the caller, and gives its number there.
    pub fn give(&self, mut descriptor: libc::seccomp_notif_addfd) -> io::Result<i32> {
        self.request(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut descriptor)
    }
}

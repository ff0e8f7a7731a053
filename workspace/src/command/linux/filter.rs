//! Which system calls go to the supervisor.

use std::collections::BTreeMap;
use std::io;

use libc::*;
use seccompiler::SeccompCmpOp::{self, Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule,
};

use crate::command::job::Job;

/// The last call that this code knows. Later ones, and the x32 forms of all, could get round it.
const NEWEST: u32 = 462;

const FILES: &[c_long] = &[
    SYS_openat,
    SYS_mkdirat,
    SYS_mknodat,
    SYS_unlinkat,
    SYS_renameat2,
    SYS_linkat,
    SYS_symlinkat,
    SYS_truncate,
    SYS_fchmod,
    SYS_fchmodat,
    FCHMODAT2,
    SYS_fchown,
    SYS_fchownat,
    SYS_utimensat,
    RENAMEAT,
];

/// The `libc` crate lacks these two on some processors.
pub(super) const FCHMODAT2: c_long = 452;
pub(super) const RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };

#[cfg(target_arch = "x86_64")]
const OLD_FORMS: &[c_long] = &[
    SYS_open,
    SYS_creat,
    SYS_mkdir,
    SYS_mknod,
    SYS_unlink,
    SYS_rmdir,
    SYS_rename,
    SYS_link,
    SYS_symlink,
    SYS_chmod,
    SYS_chown,
    SYS_lchown,
    SYS_utime,
    SYS_utimes,
    SYS_futimesat,
];
#[cfg(not(target_arch = "x86_64"))]
const OLD_FORMS: &[c_long] = &[];

pub(super) const ATTRIBUTES: &[c_long] =
    &[SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr];

/// Other ways to files, keys or the kernel. Programs do without them, as they do on an old kernel.
const ABSENT: &[c_long] = &[
    SYS_add_key,
    SYS_bpf,
    SYS_clone3,
    SYS_fanotify_init,
    SYS_io_uring_setup,
    SYS_keyctl,
    SYS_open_by_handle_at,
    SYS_openat2,
    SYS_perf_event_open,
    SYS_request_key,
    SYS_setns,
    SYS_syslog,
    SYS_unshare,
    SYS_userfaultfd,
];

/// Without a namespace, these would reach the user's other programs.
const SHARED_MEMORY: &[c_long] = &[
    SYS_mq_open,
    SYS_mq_unlink,
    SYS_msgctl,
    SYS_msgget,
    SYS_msgrcv,
    SYS_msgsnd,
    SYS_semctl,
    SYS_semget,
    SYS_semop,
    SYS_semtimedop,
    SYS_shmat,
    SYS_shmctl,
    SYS_shmget,
];

/// `FS_IOC_SETFLAGS`, `FS_IOC_FSSETXATTR` and `FS_IOC_ENABLE_VERITY` change a file that is open only for reading.
const FILE_IOCTLS: [u64; 3] = [0x4008_6602, 0x401c_5820, 0x4080_6685];

pub(super) fn program(job: &Job) -> io::Result<BpfProgram> {
    let mut program = compile(job).map_err(io::Error::other)?;
    // seccompiler has no action for a listener, so another stands in for it until here.
    let (stand_in, ret) = (u32::from(SeccompAction::Trap), (BPF_RET | BPF_K) as u16);
    for instruction in
        program.iter_mut().filter(|instruction| (instruction.code, instruction.k) == (ret, stand_in))
    {
        instruction.k = SECCOMP_RET_USER_NOTIF;
    }
    let instruction = |code: u32, jf, k| seccompiler::sock_filter { code: code as u16, jt: 0, jf, k };
    let refuse_unknown = vec![
        instruction(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        instruction(BPF_JMP | BPF_JGT | BPF_K, 1, NEWEST),
        instruction(BPF_RET | BPF_K, 0, SECCOMP_RET_ERRNO | ENOSYS as u32),
    ];
    Ok([refuse_unknown, program].concat())
}

fn compile(job: &Job) -> Result<BpfProgram, BackendError> {
    let when = |argument, test: SeccompCmpOp, value| {
        SeccompRule::new(vec![SeccompCondition::new(argument, SeccompCmpArgLen::Dword, test, value)?])
    };
    let has = |argument, flag: c_int| when(argument, MaskedEq(flag as u64), flag as u64);
    let mut always = [FILES, OLD_FORMS, ATTRIBUTES, ABSENT, &[SYS_socket, SYS_socketpair]].concat();
    let mut calls = BTreeMap::from([
        (SYS_clone, vec![has(0, CLONE_NEWUSER)?]),
        (SYS_prctl, vec![when(0, Eq, PR_SET_DUMPABLE as u64)?]),
        (SYS_ioctl, FILE_IOCTLS.into_iter().map(|request| when(1, Eq, request)).collect::<Result<_, _>>()?),
    ]);
    if job.has_namespaces {
        always.push(SYS_connect);
    } else {
        always.extend(SHARED_MEMORY);
        calls.insert(SYS_prlimit64, vec![when(0, Ne, 0)?]);
    }
    if !job.has_namespaces && !job.rules.network {
        always.extend([SYS_bind, SYS_connect, SYS_listen]);
        // With this flag, sending connects.
        for (call, flags) in [(SYS_sendto, 3), (SYS_sendmsg, 2), (SYS_sendmmsg, 3)] {
            calls.insert(call, vec![has(flags, MSG_FASTOPEN)?]);
        }
    }
    calls.extend(always.into_iter().map(|call| (call, Vec::new())));
    SeccompFilter::new(calls, SeccompAction::Allow, SeccompAction::Trap, std::env::consts::ARCH.try_into()?)?
        .try_into()
}

//! Stops every thread of a program before each of its file operations, and asks what to do.
//!
//! A seccomp filter hands the calls to this process, so the binary under test is the real one,
//! and calls that bypass the C library are seen too.

use std::{
    ffi::OsStr,
    fs::{self, File},
    mem,
    os::{
        fd::{AsRawFd, FromRawFd, OwnedFd},
        unix::{ffi::OsStrExt, fs::FileExt},
    },
    path::{Path, PathBuf},
    process::Command,
    sync::mpsc,
    thread,
};

use libc::{c_long, seccomp_notif, seccomp_notif_resp, sock_filter};

use crate::support::Outcome;

pub struct Call {
    pub name: &'static str,
    pub paths: Vec<PathBuf>,
    /// It changes or flushes something.
    pub writes: bool,
    /// A rename with a flag that network file systems lack.
    pub has_flags: bool,
}

pub enum Verdict {
    Allow,
    Fail(i32),
    Kill,
    /// Stops the process just before the call, which it makes again once it is woken.
    Freeze,
}

/// Which argument names a file.
#[derive(Clone, Copy)]
enum Names {
    Fd(usize),
    Path(usize),
    /// A folder's descriptor, with a path in the next argument.
    At(usize),
}
use Names::{At, Fd, Path as Text};

type Known = (c_long, &'static str, &'static [Names]);

const WRITES: &[Known] = &[
    (libc::SYS_write, "write", &[Fd(0)]),
    (libc::SYS_writev, "write", &[Fd(0)]),
    (libc::SYS_pwrite64, "write", &[Fd(0)]),
    (libc::SYS_pwritev, "write", &[Fd(0)]),
    (libc::SYS_copy_file_range, "copy", &[Fd(2)]),
    (libc::SYS_splice, "copy", &[Fd(2)]),
    (libc::SYS_ftruncate, "truncate", &[Fd(0)]),
    (libc::SYS_fallocate, "allocate", &[Fd(0)]),
    (libc::SYS_fsync, "flush", &[Fd(0)]),
    (libc::SYS_fdatasync, "flush", &[Fd(0)]),
    (libc::SYS_syncfs, "flush-all", &[Fd(0)]),
    (libc::SYS_mkdirat, "mkdir", &[At(0)]),
    (libc::SYS_unlinkat, "remove", &[At(0)]),
    (libc::SYS_renameat2, "rename", &[At(0), At(2)]),
    (libc::SYS_linkat, "link", &[At(2)]),
    (libc::SYS_symlinkat, "link", &[At(1)]),
    (libc::SYS_utimensat, "touch", &[At(0)]),
    (libc::SYS_fchmod, "chmod", &[Fd(0)]),
    (libc::SYS_fchmodat, "chmod", &[At(0)]),
    (libc::SYS_fchown, "chown", &[Fd(0)]),
    (libc::SYS_fchownat, "chown", &[At(0)]),
    (libc::SYS_setxattr, "setxattr", &[Text(0)]),
];

/// The older calls, which newer architectures do not have.
#[cfg(target_arch = "x86_64")]
const OLD_WRITES: &[Known] = &[
    (libc::SYS_sendfile, "copy", &[Fd(0)]),
    (libc::SYS_mkdir, "mkdir", &[Text(0)]),
    (libc::SYS_rmdir, "remove", &[Text(0)]),
    (libc::SYS_unlink, "remove", &[Text(0)]),
    (libc::SYS_rename, "rename", &[Text(0), Text(1)]),
    (libc::SYS_renameat, "rename", &[At(0), At(2)]),
    (libc::SYS_symlink, "link", &[Text(1)]),
    (libc::SYS_chmod, "chmod", &[Text(0)]),
    (libc::SYS_chown, "chown", &[Text(0)]),
    (libc::SYS_open, "open", &[Text(0)]),
];
/// `sendfile` and `renameat` of the generic table.
#[cfg(not(target_arch = "x86_64"))]
const OLD_WRITES: &[Known] = &[(71, "copy", &[Fd(0)]), (38, "rename", &[At(0), At(2)])];

/// An `open` counts as a write if it may create the file.
const OPEN: Known = (libc::SYS_openat, "open", &[At(0)]);

const READS: &[Known] = &[
    (libc::SYS_read, "read", &[Fd(0)]),
    (libc::SYS_pread64, "read", &[Fd(0)]),
    (libc::SYS_getdents64, "list", &[Fd(0)]),
    (libc::SYS_statx, "stat", &[At(0)]),
    (libc::SYS_newfstatat, "stat", &[At(0)]),
    (libc::SYS_statfs, "statfs", &[Text(0)]),
    (libc::SYS_faccessat, "access", &[At(0)]),
    (libc::SYS_faccessat2, "access", &[At(0)]),
    (libc::SYS_getxattr, "getxattr", &[Text(0)]),
    (libc::SYS_close, "close", &[Fd(0)]),
];

/// Runs the command. `judge` sees each call on a file below `root`, with paths relative to that.
pub fn run(
    command: &mut Command,
    root: &Path,
    with_reads: bool,
    mut judge: impl FnMut(&Call) -> Verdict,
) -> Outcome {
    let reads = if with_reads { READS } else { &[] };
    let calls = &[WRITES, OLD_WRITES, &[OPEN], reads].concat();
    let (post, inbox) = mpsc::channel();
    thread::scope(|scope| {
        // A filter binds the thread that installs it, and the children of that thread.
        let parent = scope.spawn(move || {
            post.send(install(calls)).unwrap();
            Outcome::of(command)
        });
        let listener = inbox.recv().unwrap();
        while let Some(request) = receive(&listener) {
            let call = describe(&request, calls, root).filter(|call| with_reads || call.writes);
            answer(&listener, &request, call.map_or(Verdict::Allow, |call| judge(&call)));
        }
        parent.join().unwrap()
    })
}

fn install(calls: &[Known]) -> OwnedFd {
    let step =
        |code: u32, jt: usize, k: u32| sock_filter { code: code as u16, jt: jt as u8, jf: 0, k };
    let mut steps = vec![step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0)];
    for (index, call) in calls.iter().enumerate() {
        steps.push(step(libc::BPF_JMP | libc::BPF_JEQ, calls.len() - index, call.0 as u32));
    }
    steps.push(step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW));
    steps.push(step(libc::BPF_RET, 0, libc::SECCOMP_RET_USER_NOTIF));
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // SAFETY: the program outlives the call, and the descriptor that it gives is ours alone.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
        let fd = libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program);
        assert!(fd >= 0, "seccomp: {}", std::io::Error::last_os_error());
        OwnedFd::from_raw_fd(fd as i32)
    }
}

/// `None` once every thread under the filter has ended.
fn receive(listener: &OwnedFd) -> Option<seccomp_notif> {
    loop {
        let mut ready = libc::pollfd { fd: listener.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: both pointers are to live values of the types that the calls expect.
        unsafe {
            assert_ne!(libc::poll(&mut ready, 1, 120_000), 0, "the program hangs");
            let mut request: seccomp_notif = mem::zeroed();
            if ready.revents & libc::POLLHUP != 0 {
                return None;
            }
            if ready.revents & libc::POLLIN != 0
                && libc::ioctl(ready.fd, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut request) == 0
            {
                return Some(request);
            }
        }
    }
}

fn answer(listener: &OwnedFd, request: &seccomp_notif, verdict: Verdict) {
    let (error, flags) = match verdict {
        Verdict::Allow => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
        Verdict::Fail(errno) => (-errno, 0),
        Verdict::Kill | Verdict::Freeze => {
            let signal = if let Verdict::Kill = verdict { libc::SIGKILL } else { libc::SIGSTOP };
            // SAFETY: the call takes no pointers, and the thread waits for our answer.
            unsafe { libc::kill(request.pid as i32, signal) };
            return;
        }
    };
    let mut response = seccomp_notif_resp { id: request.id, val: 0, error, flags };
    // SAFETY: the response is live. The call fails only if the thread has died since.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) };
}

fn describe(request: &seccomp_notif, calls: &[Known], root: &Path) -> Option<Call> {
    let (number, args) = (c_long::from(request.data.nr), request.data.args);
    let &(_, name, names) = calls.iter().find(|call| call.0 == number)?;
    let of_fd = |fd: u64| match fd as i32 {
        libc::AT_FDCWD => Some(root.to_owned()),
        fd => fs::read_link(format!("/proc/{}/fd/{fd}", request.pid)).ok(),
    };
    let path = |names: &Names| {
        let path = match *names {
            Fd(index) => of_fd(args[index])?,
            Text(index) => root.join(text_at(request.pid, args[index])?),
            At(index) if args[index + 1] == 0 => of_fd(args[index])?,
            At(index) => of_fd(args[index])?.join(text_at(request.pid, args[index + 1])?),
        };
        Some(path.strip_prefix(root).ok()?.to_owned())
    };
    let paths: Vec<_> = names.iter().map(path).collect::<Option<_>>()?;
    // Linux never fails to close a folder, and the standard library relies on that.
    if name == "close" && Path::new(&format!("/proc/{}/fd/{}", request.pid, args[0])).is_dir() {
        return None;
    }
    let writes = match name {
        "open" => args[if number == OPEN.0 { 2 } else { 1 }] as i32 & libc::O_CREAT != 0,
        _ => READS.iter().all(|call| call.0 != number),
    };
    let name = if name == "open" && writes { "create" } else { name };
    Some(Call { name, paths, writes, has_flags: number == libc::SYS_renameat2 && args[4] != 0 })
}

fn text_at(pid: u32, address: u64) -> Option<PathBuf> {
    let mut bytes = [0; 512];
    File::open(format!("/proc/{pid}/mem")).ok()?.read_at(&mut bytes, address).ok()?;
    Some(OsStr::from_bytes(bytes.split(|byte| *byte == 0).next()?).into())
}

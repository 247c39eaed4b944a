//! Running as process 1, as in a container.
//!
//! Process 1 inherits every orphan, such as a daemon that an `exec` program has left, and must
//! collect its exit status. The agent cannot do that itself without taking the statuses of its own
//! programs too. So process 1 does nothing else, and the agent is its child.

use std::{mem::MaybeUninit, process::ExitCode, ptr};

use libc::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use rustix::process::{Pid, WaitOptions};

/// As process 1 it returns only when the child has ended, with its exit code. In the child, and in
/// any other process, it gives `None` at once. It must be called before any thread is started.
pub fn run_if_first() -> Option<ExitCode> {
    if !rustix::process::getpid().is_init() {
        return None;
    }
    let mut signals = MaybeUninit::<libc::sigset_t>::zeroed();
    let signals = signals.as_mut_ptr();
    // SAFETY: the pointer is to a local set, and the process has one thread, so the child of the
    // fork may go on to do anything.
    let child = unsafe {
        libc::sigemptyset(signals);
        for signal in [SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM] {
            libc::sigaddset(signals, signal);
        }
        libc::signal(SIGCHLD, libc::SIG_DFL);
        libc::sigprocmask(libc::SIG_BLOCK, signals, ptr::null_mut());
        let child = libc::fork();
        // Without room for another process, the agent still works as process 1.
        if child <= 0 {
            libc::sigprocmask(libc::SIG_UNBLOCK, signals, ptr::null_mut());
            return None;
        }
        child
    };
    loop {
        // SAFETY: the set was filled above, and the details of the signal are not asked for.
        let signal = unsafe { libc::sigwaitinfo(signals, ptr::null_mut()) };
        if signal > 0 && signal != SIGCHLD {
            // SAFETY: the call takes no pointers.
            unsafe { libc::kill(child, signal) };
        }
        while let Ok(Some((ended, status))) = rustix::process::wait(WaitOptions::NOHANG) {
            if Some(ended) == Pid::from_raw(child) {
                let by_signal = || 128 + status.terminating_signal().unwrap_or(0);
                return Some(ExitCode::from(status.exit_status().unwrap_or_else(by_signal) as u8));
            }
        }
    }
}

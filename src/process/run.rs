//! Runs another program to its end, within a time limit, and leaves nothing running if it fails to end.

use std::{
    io::{self, BufRead, ErrorKind, PipeReader, PipeWriter, Read, Write},
    os::{
        fd::{AsFd, AsRawFd},
        unix::process::{CommandExt, ExitStatusExt},
    },
    process::{Child, Command, ExitStatus, Stdio},
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal};

use crate::{
    fault::{Code, Fault, Result},
    setting::{Span, secret},
};

/// How much of the end of standard error is quoted.
const TAIL: usize = 1000;
/// An exit that closes no pipe wakes nobody, so the waits between looks grow from one to the other.
const SHORTEST_WAIT: Duration = Duration::from_micros(50);
const LONGEST_WAIT: Duration = Duration::from_millis(50);

/// What one start of a program reads and writes, and how long it may take.
pub struct Invocation<'a> {
    /// Read to its end unless a fault comes first, so that its checksums are verified.
    pub input: &'a mut dyn BufRead,
    /// Takes standard output. Without it, that counts as standard error.
    pub output: Option<&'a mut dyn Write>,
    pub timeout: Span,
    /// Called many times a second. Its fault ends the invocation.
    pub check: &'a dyn Fn() -> Result<()>,
}

/// A program that ended by itself.
pub struct Exit {
    pub status: ExitStatus,
    /// Whether the invocation's input had any content.
    pub had_input: bool,
    pub program: String,
    /// The end of its standard error, on one line and with secrets masked.
    pub said: String,
}

impl Exit {
    /// "`gpg` exited with status 2: …", with the end of standard error.
    pub fn describe(&self) -> String {
        let how = match self.status.code() {
            Some(code) => format!("exited with status {code}"),
            None => format!("was ended by signal {}", self.status.signal().unwrap_or(0)),
        };
        quoting(format!("`{}` {how}", self.program), &self.said)
    }
}

fn quoting(cause: String, said: &str) -> String {
    if said.is_empty() { cause } else { format!("{cause}: {said}") }
}

/// Runs a [`super::command`]. On a fault, it and all that it started are killed. No fault shows its
/// arguments, which may be secret.
pub fn run(command: Command, invocation: Invocation<'_>) -> Result<Exit> {
    let program = command.get_program().to_string_lossy().into_owned();
    let had_input = !invocation.input.fill_buf()?.is_empty();
    let mut running = Running::start(command, invocation.output.is_some()).map_err(|error| {
        if error.kind() == ErrorKind::WouldBlock {
            return Fault::no_task(&format!("run `{program}`"), &error);
        }
        let remedy = "check that it is installed, executable, and on the agent's `PATH`";
        Fault::new(Code::Unavailable, format!("cannot run `{program}`: {error}"), remedy)
    })?;
    let Invocation { input, mut output, timeout, check } = invocation;
    let (deadline, mut wait) = (Instant::now() + timeout.0, SHORTEST_WAIT);
    let mut buffer = vec![0; 64 << 10];
    let status = loop {
        check()?;
        let fed = running.feed(input)?;
        let printed = read(&mut running.stdout, &mut buffer)?;
        output.as_mut().map_or(Ok(()), |output| output.write_all(printed))?;
        let busy = fed | !printed.is_empty() | running.read_errors(&mut buffer)?;
        if let Some(status) = running.status()? {
            break status;
        }
        if Instant::now() >= deadline {
            let cause = format!("`{program}` did not finish within {timeout}");
            let remedy = "find out what it waits for, or raise `timeout`";
            return Err(Fault::new(Code::Unavailable, quoting(cause, &running.said()), remedy));
        }
        wait = if busy { SHORTEST_WAIT } else { running.wait(wait) };
    };
    // A daemon that it left may hold standard error open, so this takes only what a pipe can hold.
    for _ in 0..16 {
        running.read_errors(&mut buffer)?;
    }
    while let count @ 1.. = input.fill_buf()?.len() {
        input.consume(count);
    }
    Ok(Exit { status, had_input, program, said: running.said() })
}

/// One thread serves all three pipes and never blocks on one, so no program can cause a deadlock.
struct Running {
    child: Child,
    reaped: bool,
    stdin: Option<PipeWriter>,
    stdout: Option<PipeReader>,
    stderr: Option<PipeReader>,
    tail: Vec<u8>,
}

impl Running {
    fn start(mut command: Command, captures: bool) -> io::Result<Self> {
        let ((its_input, stdin), (stderr, its_errors)) = (io::pipe()?, io::pipe()?);
        let (stdout, its_output) = match captures {
            true => io::pipe().map(|(ours, its)| (Some(ours), its))?,
            false => (None, its_errors.try_clone()?),
        };
        for pipe in
            [stdin.as_fd(), stderr.as_fd()].into_iter().chain(stdout.iter().map(AsFd::as_fd))
        {
            rustix::io::ioctl_fionbio(pipe, true)?;
        }
        command.stdin(its_input).stdout(Stdio::from(its_output)).stderr(its_errors);
        // SAFETY: the function only makes system calls, and neither allocates nor locks.
        let child = unsafe { command.process_group(0).pre_exec(start_afresh) }.spawn()?;
        let (stdin, stderr) = (Some(stdin), Some(stderr));
        Ok(Self { child, reaped: false, stdin, stdout, stderr, tail: Vec::new() })
    }

    /// Gives the program as much input as it takes now, and says whether that changed anything.
    fn feed(&mut self, input: &mut dyn BufRead) -> Result<bool> {
        let Some(stdin) = &mut self.stdin else { return Ok(false) };
        match stdin.write(input.fill_buf()?) {
            Ok(count @ 1..) => input.consume(count),
            Err(error) if is_not_ready(&error) => return Ok(false),
            // There is no more, or the program wants no more.
            _ => self.stdin = None,
        }
        Ok(true)
    }

    fn read_errors(&mut self, buffer: &mut [u8]) -> Result<bool> {
        let said = read(&mut self.stderr, buffer)?;
        self.tail.extend_from_slice(said);
        if !said.is_empty() {
            // More is kept than is quoted, to recognize a secret that the quote would begin inside.
            self.tail.drain(..self.tail.len().saturating_sub(TAIL + secret::longest()));
        }
        Ok(!said.is_empty())
    }

    fn said(&self) -> String {
        let text = secret::mask(&self.tail, self.tail.len().saturating_sub(TAIL));
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    /// As in a shell's `$(…)`, the output is whole only once all who share it have closed it.
    fn status(&mut self) -> Result<Option<ExitStatus>> {
        if self.stdout.is_some() {
            return Ok(None);
        }
        let status = self.child.try_wait().map_err(lost)?;
        self.reaped = status.is_some();
        Ok(status)
    }

    /// Waits for a pipe to be ready, and gives the time to wait next.
    fn wait(&self, time: Duration) -> Duration {
        let watch =
            |fd: Option<i32>, events| libc::pollfd { fd: fd.unwrap_or(-1), events, revents: 0 };
        let mut pipes = [
            watch(self.stdin.as_ref().map(AsRawFd::as_raw_fd), libc::POLLOUT),
            watch(self.stdout.as_ref().map(AsRawFd::as_raw_fd), libc::POLLIN),
            watch(self.stderr.as_ref().map(AsRawFd::as_raw_fd), libc::POLLIN),
        ];
        let limit = libc::timespec { tv_sec: 0, tv_nsec: time.subsec_nanos() as _ };
        // SAFETY: the pointers are to locals, and the count is the array's. A failure is a short wait.
        match unsafe { libc::ppoll(pipes.as_mut_ptr(), 3, &limit, std::ptr::null()) } {
            0 => LONGEST_WAIT.min(time * 2),
            _ => SHORTEST_WAIT,
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Until the child is reaped, no other process can get the number of its group.
        let group = Pid::from_child(&self.child);
        if !self.reaped && rustix::process::kill_process_group(group, Signal::KILL).is_ok() {
            // The child itself may have left the group.
            let _ = self.child.kill().and_then(|()| self.child.wait());
        }
    }
}

/// What a pipe holds now. At its end it is closed.
fn read<'b>(pipe: &mut Option<PipeReader>, buffer: &'b mut [u8]) -> Result<&'b [u8]> {
    match pipe.as_mut().map_or(Ok(0), |pipe| pipe.read(buffer)) {
        Ok(0) => *pipe = None,
        Ok(count) => return Ok(&buffer[..count]),
        Err(error) if is_not_ready(&error) => {}
        Err(error) => return Err(lost(error)),
    }
    Ok(&[])
}

fn is_not_ready(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}

fn lost(error: io::Error) -> Fault {
    Fault::new(Code::Unavailable, format!("lost track of a command: {error}"), "it is tried again")
}

/// Runs in the child. Ignored signals would stay ignored there, and it must not outlive a killed agent.
fn start_afresh() -> io::Result<()> {
    for signal in 1..=libc::SIGRTMAX() {
        // SAFETY: no handler is installed. The call fails for signals that cannot be changed.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?)
}

//! Runs a program with the hook in it, and writes its launches.

mod hook;
mod reach;
mod session;
mod setup;
mod signals;

use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use planelink_hook_wire::Counter;

use crate::error::{OnPath, refused};
use crate::format::Writer;
use crate::{Output, Result, Summary};
use session::Session;
use setup::HookSetup;

/// Which launches to capture, and how much of each.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Selection {
    /// A regular expression that must match some part of the kernel's name.
    pub kernel: Option<String>,
    /// How many matching launches to leave out first.
    pub skip: u64,
    /// How many to capture at most.
    pub limit: Option<u64>,
    /// Saves every allocation, for kernels that compute their pointers.
    pub all_memory: bool,
    /// How long to wait for a stream. Its work may be waiting for the very thread that is being held up.
    pub timeout: Duration,
}

impl Default for Selection {
    fn default() -> Self {
        Self { kernel: None, skip: 0, limit: None, all_memory: false, timeout: Duration::from_secs(30) }
    }
}

/// A program that is being captured. It waits at its first launch until [`Recording::wait`] is called.
#[must_use]
pub struct Recording {
    child: Child,
    setup: HookSetup,
    session: Session,
}

/// The outcome of a [`Recording`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Recorded {
    /// How the program ended.
    pub status: ExitStatus,
    /// What became of its launches.
    pub summary: Summary,
}

impl Recording {
    /// Starts a program, whose child processes are captured too. The output is untouched if it cannot start.
    pub fn start(mut command: Command, selection: &Selection, output: &Output) -> Result<Self> {
        if setup::HOOK.is_empty() {
            return Err(refused!("capturing needs x86-64 Linux with glibc"));
        }
        let filter = regex_lite::Regex::new(selection.kernel.as_deref().unwrap_or(""));
        let filter = filter.map_err(|why| refused!("the kernel filter is not a regular expression: {why}"))?;
        let mut session = Session::new(Writer::create(output)?, filter, selection);
        let setup = HookSetup::new(&mut command)?;
        setup.set(Counter::Skip, selection.skip)?;
        setup.set(Counter::Closed, (selection.limit == Some(0)).into())?;
        setup.set(Counter::Timeout, selection.timeout.as_millis().try_into().unwrap_or(u64::MAX))?;
        let mut child = command.spawn().on("run", Path::new(command.get_program()))?;
        // From here on, finished launches must survive even our own death.
        if let Err(error) = session.writer.publish() {
            let _ = child.kill().and_then(|()| child.wait());
            return Err(error);
        }
        Ok(Self { child, setup, session })
    }

    /// Makes this process pass hang-up, interrupt, quit and termination on to the program, and no longer die of them.
    /// It replaces the process's handlers for good, so it suits a command whose only job is this recording.
    pub fn pass_on_signals(&self) {
        signals::pass_on_to(self.child.id());
    }

    /// Captures until the program ends. A failed write stops the capture but not the program: see
    /// [`Summary::stopped`].
    pub fn wait(self) -> Result<Recorded> {
        let Self { mut child, setup, mut session } = self;
        let talk = Mutex::new(Talk::default());
        let talk = || talk.lock().unwrap_or_else(PoisonError::into_inner);
        let status = std::thread::scope(|scope| {
            let waiter = scope.spawn(|| {
                let status = child.wait();
                signals::forget(child.id());
                talk().end();
                setup.stop_listening();
                status
            });
            // Connections that were made before the end are still handed over, and only then does this fail.
            loop {
                match setup.accept() {
                    Ok(connection) => {
                        let connection = Arc::new(connection);
                        talk().begin(&connection);
                        session.serve(&setup, &connection);
                    }
                    Err(_) if talk().ended => break,
                    Err(_) => std::thread::sleep(Duration::from_millis(10)),
                }
            }
            waiter.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        let summary = session.finish(&setup);
        Ok(Recorded { status: status.on("wait for", Path::new("the program"))?, summary })
    }
}

/// A process that the program forked may hold a connection open and never speak. So once the program has ended, only
/// what was sent already is read.
#[derive(Default)]
struct Talk {
    connection: Weak<UnixStream>,
    ended: bool,
}

impl Talk {
    fn begin(&mut self, connection: &Arc<UnixStream>) {
        self.connection = Arc::downgrade(connection);
        if self.ended {
            self.end();
        }
    }

    fn end(&mut self) {
        self.ended = true;
        if let Some(connection) = self.connection.upgrade() {
            let _ = connection.shutdown(Shutdown::Both);
        }
    }
}

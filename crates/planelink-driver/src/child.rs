//! Runs a compiler from within a program that may do anything with its signals.

use std::{
    ffi::OsStr,
    io,
    process::{Command, Stdio},
};

/// A program to run to its end, with no input.
#[derive(Debug)]
pub struct Child(Command);

/// How a [`Child`] ended, and what it printed.
#[derive(Debug)]
#[non_exhaustive]
pub struct Ended {
    /// Its exit status, as a shell gives it: 127 if it was not found, and over 128 after a signal.
    pub status: i32,
    /// Its standard output.
    pub output: Vec<u8>,
    /// Its standard error.
    pub errors: Vec<u8>,
}

impl Child {
    /// `change` adds arguments, variables or a folder.
    pub fn new(program: impl AsRef<OsStr>, change: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        let mut command = Command::new(if cfg!(unix) { "/bin/sh".as_ref() } else { program.as_ref() });
        if cfg!(unix) {
            // A program that ignores SIGCHLD, or reaps every child, never lets us have a status. So a shell prints it.
            command.args(["-c", r#""$0" "$@"; printf '\n%s' "$?" >&2"#]).arg(program);
        }
        // Overlays that a game has preloaded do not belong in a compiler.
        change(&mut command).env_remove("LD_PRELOAD").stdin(Stdio::null());
        Self(command)
    }

    /// Waits for its end.
    #[cfg(unix)]
    pub fn run(mut self) -> io::Result<Ended> {
        fn read(pipe: Option<impl io::Read>) -> io::Result<Vec<u8>> {
            let mut bytes = Vec::new();
            pipe.map_or(Ok(0), |mut pipe| pipe.read_to_end(&mut bytes)).map(|_| bytes)
        }
        let mut child = self.0.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (output, errors) = std::thread::scope(|scope| {
            let errors = std::thread::Builder::new().spawn_scoped(scope, || read(child.stderr.take()))?;
            let output = read(child.stdout.take())?;
            Ok::<_, io::Error>((output, errors.join().map_err(|_| io::ErrorKind::Other)??))
        })?;
        let _ = child.wait();
        let end = errors.iter().rposition(|byte| *byte == b'\n').unwrap_or(0);
        let status = String::from_utf8_lossy(&errors[end..]).trim().parse();
        Ok(Ended {
            status: status.map_err(|_| io::Error::other("it was killed"))?,
            output,
            errors: errors[..end].into(),
        })
    }

    /// Waits for its end.
    #[cfg(not(unix))]
    pub fn run(mut self) -> io::Result<Ended> {
        let ended = self.0.output()?;
        Ok(Ended { status: ended.status.code().unwrap_or(-1), output: ended.stdout, errors: ended.stderr })
    }
}

#[cfg(all(test, unix))]
#[test]
fn the_status_and_both_streams_arrive() {
    let run =
        |program| Child::new(program, |run| run.args(["-c", "echo \"$0\"; printf 'a\\n7' >&2; exit 3", "$x y"])).run();
    let Ended { status, output, errors } = run("sh").unwrap();
    assert_eq!((status, &output[..], &errors[..]), (3, &b"$x y\n"[..], &b"a\n7"[..]));
    assert_eq!(run("absent-program").unwrap().status, 127);
}

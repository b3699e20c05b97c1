//! A background process that ends with this one. On Unix that holds even if this one is killed.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

/// A script that runs its arguments until this process ends. Standard input is a pipe that closes
/// then, and the subshell kills the process group, which is the daemon's own.
const WATCHED: &str = r#"exec 3<&0 </dev/null; (read -r _ <&3; kill -9 0) & exec "$@""#;
/// A script that removes a folder once its standard input closes.
const JANITOR: &str = r#"read -r _ || { sleep 1; rm -rf "$1"; }"#;

/// A child process that is killed when this is dropped.
pub struct Daemon {
    child: Child,
    log: PathBuf,
}

fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script, "sh"]).stdin(Stdio::piped());
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    command
}

impl Daemon {
    /// Starts a program, and sends both of its output streams to `log`.
    pub fn start(program: &Path, flags: &[String], log: PathBuf) -> Result<Self> {
        let file = File::create(&log)?;
        let mut command = Command::new(program);
        if cfg!(unix) {
            command = shell(WATCHED);
            command.arg(program);
        }
        let child = command
            .args(flags)
            .stdout(file.try_clone()?)
            .stderr(file)
            .spawn();
        Ok(Self {
            child: child.with_context(|| program.display().to_string())?,
            log,
        })
    }

    /// Removes `folder` if this process ends without dropping the result.
    pub fn janitor(folder: &Path) -> Result<Self> {
        let child = shell(JANITOR)
            .arg(folder)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self {
            child,
            log: PathBuf::new(),
        })
    }

    /// Whether the process has exited, or can no longer be asked.
    pub fn has_ended(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }

    /// The last 2,000 bytes or so of the log.
    pub fn log_tail(&self) -> String {
        let log = std::fs::read_to_string(&self.log).unwrap_or_default();
        log[log.floor_char_boundary(log.len().saturating_sub(2000))..].to_owned()
    }

    /// Kills the process, and waits until it is gone.
    pub fn kill(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
    }
}

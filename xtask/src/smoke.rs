//! `cargo xtask smoke`: takes one binary through all that differs between platforms, against a real server.
//!
//! It needs no controller, since envtest has none. The binary gets only relative paths, so it can also run
//! under Wine or qemu.

use std::ffi::OsString;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use applycrd_tests::{ControlPlane, Options, programs};
use serde_json::json;
use tempfile::TempDir;

/// A binary, and a folder in which it finds the examples and a cluster.
struct Smoke<'a> {
    /// The binary, after whatever runs it.
    command: &'a [OsString],
    folder: TempDir,
}

/// Runs every step with this command, which is a binary by its absolute path, perhaps after an emulator.
pub fn run(command: &[OsString]) -> Result<()> {
    let plane = ControlPlane::start(Options::default())?;
    let smoke = Smoke::new(command, &plane)?;
    let set = "--applyset lamps";

    let policy = smoke.step("policy --applyset lamps --wait -f 1.0.yaml", 0, "allow:")?;
    fs::write(smoke.folder.path().join("policy.yaml"), policy)?;
    let guarded = "--policy policy.yaml --audit-log audit.jsonl --receipt receipts.jsonl";
    smoke.step(
        &format!("{set} --wait {guarded} -f 1.0.yaml"),
        0,
        "porch created",
    )?;
    smoke.step(&format!("{set} {guarded} -f other.yaml"), 3, "")?;
    smoke.step("wait --for ready -f 1.0.yaml", 0, "porch ready")?;
    smoke.has_lines("audit.jsonl", 5)?;
    smoke.has_lines("receipts.jsonl", 2)?;

    let upgrade = format!("{set} --prune -f 2.0.yaml");
    smoke.step(
        &format!("diff {upgrade} --save-plan plan"),
        1,
        "+  dimmed: true",
    )?;
    smoke.step(
        &format!("{upgrade} --expect-plan plan --backup saved"),
        0,
        "porch pruned",
    )?;
    smoke.step(
        &format!("{set} --migrate --force-conflicts -f saved"),
        0,
        "porch created",
    )?;
    smoke.interrupt()?;
    eprintln!("the smoke run has passed");
    Ok(())
}

impl<'a> Smoke<'a> {
    /// Writes the input, and a kubeconfig whose only credential comes from a plugin.
    fn new(command: &'a [OsString], plane: &ControlPlane) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let write = |name: &str, value: serde_json::Value| {
            fs::write(folder.path().join(name), value.to_string())
        };
        for name in ["1.0.yaml", "2.0.yaml"] {
            fs::copy(
                programs::project().join("examples/lamps").join(name),
                folder.path().join(name),
            )?;
        }
        fs::copy(plane.path("ca.crt"), folder.path().join("ca.crt"))?;
        write(
            "other.yaml",
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "other"}}),
        )?;

        let api_version = "client.authentication.k8s.io/v1";
        let status = json!({"token": plane.token("admin-1")});
        write(
            "token.json",
            json!({"apiVersion": api_version, "kind": "ExecCredential", "status": status}),
        )?;
        let is_for_windows = command
            .iter()
            .any(|word| Path::new(word).extension() == Some("exe".as_ref()));
        let (program, args) = if is_for_windows {
            ("cmd", json!(["/c", "type", "token.json"]))
        } else {
            ("cat", json!(["token.json"]))
        };
        let exec = json!({"apiVersion": api_version, "command": program, "args": args, "interactiveMode": "Never"});
        let mut config = plane.kubeconfig("admin-1");
        config["clusters"][0]["cluster"]["certificate-authority"] = "ca.crt".into();
        config["users"][0]["user"] = json!({"exec": exec});
        write("kubeconfig", config)?;
        Ok(Self { command, folder })
    }

    fn plugin(&self, args: &str) -> Command {
        eprintln!("$ kubectl applycrd {args}");
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).args(args.split(' '));
        command
            .current_dir(&self.folder)
            .env("KUBECONFIG", "kubeconfig");
        command.stdin(Stdio::null()).stderr(Stdio::inherit());
        command
    }

    /// Runs one command, which must exit with `status` and print `expected`. Returns all that it printed.
    fn step(&self, args: &str, status: i32, expected: &str) -> Result<String> {
        let output = self
            .plugin(args)
            .output()
            .context("the binary does not start")?;
        let printed = String::from_utf8(output.stdout)?;
        ensure!(
            output.status.code() == Some(status) && printed.contains(expected),
            "expected the status {status} and `{expected}`, and got {} and:\n{printed}",
            output.status
        );
        Ok(printed)
    }

    /// Checks that the file has at least so many lines, each of them JSON.
    fn has_lines(&self, name: &str, fewest: usize) -> Result<()> {
        let text = fs::read_to_string(self.folder.path().join(name))?;
        for line in text.lines() {
            serde_json::from_str::<serde_json::Value>(line)
                .with_context(|| format!("{name} has {line}"))?;
        }
        ensure!(
            text.lines().count() >= fewest,
            "{name} has too few lines:\n{text}"
        );
        Ok(())
    }

    /// Interrupts a wait for a CRD that never comes, once it has begun.
    fn interrupt(&self) -> Result<()> {
        let mut command = self.plugin("wait absent.example.com -o events --timeout 30s");
        #[cfg(windows)]
        std::os::windows::process::CommandExt::creation_flags(
            &mut command,
            windows_sys::Win32::System::Threading::CREATE_NEW_PROCESS_GROUP,
        );
        let mut child = command.stdout(Stdio::piped()).spawn()?;
        let mut events = BufReader::new(child.stdout.take().context("it has no output")?).lines();
        events
            .next()
            .context("it ended before it began to wait")??;
        send_interrupt(&child)?;
        let last = events.last().transpose()?.unwrap_or_default();
        let status = child.wait()?;
        ensure!(
            status.code() == Some(130) && last.contains("summary"),
            "expected the status 130 and a summary, and got {status} and: {last}"
        );
        Ok(())
    }
}

#[cfg(unix)]
fn send_interrupt(child: &Child) -> Result<()> {
    crate::run(Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]))
}

/// Sends Ctrl-Break, since Ctrl-C cannot be sent to one process group alone.
#[cfg(windows)]
#[allow(
    unsafe_code,
    reason = "the standard library cannot send a console event"
)]
fn send_interrupt(child: &Child) -> Result<()> {
    use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, GenerateConsoleCtrlEvent};

    // SAFETY: the call takes no pointer.
    let is_sent = unsafe { GenerateConsoleCtrlEvent(CTRL_BREAK_EVENT, child.id()) } != 0;
    ensure!(
        is_sent,
        "cannot send Ctrl-Break: {}",
        std::io::Error::last_os_error()
    );
    Ok(())
}

//! The signals that end a run in good order.

/// Waits for SIGINT, SIGTERM or SIGHUP. SIGHUP does not count if the process started with it
/// ignored.
#[cfg(unix)]
pub async fn interruption() {
    use tokio::signal::unix::{SignalKind, signal};

    let received = async |kind: SignalKind| signal(kind).ok()?.recv().await;
    // Under nohup, a run must outlive its terminal.
    let ends_on_hangup = !is_ignored(SignalKind::hangup().as_raw_value());
    tokio::select! {
        Some(()) = received(SignalKind::interrupt()) => {}
        Some(()) = received(SignalKind::terminate()) => {}
        Some(()) = received(SignalKind::hangup()), if ends_on_hangup => {}
        else => std::future::pending().await,
    }
}

#[cfg(unix)]
#[allow(unsafe_code, reason = "no safe interface reads a signal's disposition")]
fn is_ignored(signal: libc::c_int) -> bool {
    // SAFETY: zeroes are a valid `sigaction`, and with a null new action the call only fills that
    // in.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut current) == 0
            && current.sa_sigaction == libc::SIG_IGN
    }
}

/// Waits for Ctrl-C or Ctrl-Break, or for the console to be closed.
#[cfg(windows)]
pub async fn interruption() {
    tokio::select! {
        Ok(()) = tokio::signal::ctrl_c() => {}
        Some(()) = async { tokio::signal::windows::ctrl_break().ok()?.recv().await } => {}
        Some(()) = async { tokio::signal::windows::ctrl_close().ok()?.recv().await } => {}
        else => std::future::pending().await,
    }
}

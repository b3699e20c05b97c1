//! A relay between an API server and etcd, which can keep that server from hearing of CRDs.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::Result;

/// Relays connections to the etcd at this URL, and returns the relay's URL. While `is_held` is set,
/// etcd's answers wait on the connections that are about CRDs. The server has one for each resource.
pub fn start(etcd: &str, is_held: Arc<AtomicBool>) -> Result<String> {
    let address = etcd.trim_start_matches("http://").to_owned();
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}", listener.local_addr()?);
    thread::spawn(move || {
        for server in listener.incoming().flatten() {
            relay(server, &address, is_held.clone()).ok();
        }
    });
    Ok(url)
}

fn relay(server: TcpStream, etcd: &str, is_held: Arc<AtomicBool>) -> Result<()> {
    let etcd = TcpStream::connect(etcd)?;
    let is_about_crds = Arc::new(AtomicBool::new(false));
    let seen = is_about_crds.clone();
    copy(server.try_clone()?, etcd.try_clone()?, move |bytes| {
        if String::from_utf8_lossy(bytes)
            .contains("/apiextensions.k8s.io/customresourcedefinitions")
        {
            seen.store(true, Ordering::SeqCst);
        }
    });
    copy(etcd, server, move |_| {
        while is_about_crds.load(Ordering::SeqCst) && is_held.load(Ordering::SeqCst) {
            thread::sleep(Duration::from_millis(10));
        }
    });
    Ok(())
}

/// Copies on a thread of its own until either side closes. `before` sees each piece first.
fn copy(mut from: TcpStream, mut to: TcpStream, before: impl Fn(&[u8]) + Send + 'static) {
    to.set_nodelay(true).ok();
    thread::spawn(move || {
        let mut buffer = [0; 16384];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            before(&buffer[..length]);
            if to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        to.shutdown(Shutdown::Both).ok();
    });
}

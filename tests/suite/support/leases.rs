//! Lends clusters to tests, and stops each when its last test has ended.
//!
//! A test's proxies and webhooks hold its cluster until the process ends, so dropping cannot stop it, and
//! a dozen idle API servers would take a whole core.

use std::cell::RefCell;
use std::sync::{Arc, Mutex};

use applycrd_tests::{ControlPlane, Options};

/// A delete lists every kind, so it slows as the tests' CRDs pile up. After this many tests, a fresh
/// cluster costs less.
const TESTS_PER_CLUSTER: usize = 40;

/// Keeps a cluster running.
struct Lease(Arc<ControlPlane>);

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.stop();
    }
}

thread_local! {
    /// The leases of the test that runs on this thread, each with the address of its pool, or with null.
    static HELD: RefCell<Vec<(*const Pool, Arc<Lease>)>> = const { RefCell::new(Vec::new()) };
}

fn start(options: Options) -> Arc<Lease> {
    let plane = Arc::new(
        ControlPlane::start(Options {
            audit: true,
            ..options
        })
        .unwrap(),
    );
    if options.workloads {
        applycrd_tests::kubelet::start(&plane).unwrap();
    }
    Arc::new(Lease(plane))
}

/// Starts a cluster for the current test alone.
pub fn private(options: Options) -> Arc<ControlPlane> {
    let lease = start(options);
    HELD.with_borrow_mut(|held| held.push((std::ptr::null(), lease.clone())));
    lease.0.clone()
}

/// The clusters of one sort, which tests share.
pub struct Pool(Mutex<Vec<Arc<Lease>>>);

impl Pool {
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    /// The current test's cluster of this pool, which is the same at each call.
    pub fn cluster(&'static self, options: Options) -> Arc<ControlPlane> {
        HELD.with_borrow_mut(|held| {
            if let Some((_, lease)) = held.iter().find(|(pool, _)| std::ptr::eq(*pool, self)) {
                return lease.0.clone();
            }
            let mut unused = self.0.lock().unwrap();
            if unused.is_empty() {
                *unused = vec![start(options); TESTS_PER_CLUSTER];
            }
            let lease = unused.pop().unwrap();
            held.push((self, lease.clone()));
            lease.0.clone()
        })
    }
}

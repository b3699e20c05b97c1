//! Runs the guest with no files, no sockets and no environment. Its one way out is the [`gate`].

pub mod audit;
mod contents;
mod engine;
pub mod gate;
pub mod image;
mod imports;

use std::sync::Arc;

use wasmtime::component::{Component, HasSelf, Linker, ResourceTable};
use wasmtime::{ResourceLimiter, Store, Trap};
use wasmtime_wasi::WasiCtx;
use wasmtime_wasi::p2::pipe::MemoryOutputPipe;
use wasmtime_wasi_http::WasiHttpCtx;

use self::gate::Gate;
use self::image::Image;
use self::imports::Hooks;
use crate::boundary::{Job, Plugin, Problem, Severity};
use crate::sources::Inputs;

/// The stack size of the guest's thread: what the guest may use, and room for the host's calls.
const THREAD_STACK: usize = 8 << 20;
/// The most handles to requests, streams and timers. A request in flight takes under ten.
const MAX_HANDLES: usize = 100_000;
const MAX_TABLE_ELEMENTS: usize = 100_000;

/// Everything that the host keeps for the running guest.
struct State {
    wasi: WasiCtx,
    http: WasiHttpCtx,
    table: ResourceTable,
    hooks: Hooks,
    memory: MemoryBudget,
    input: Inputs,
}

/// Runs the job in the guest until it ends. The guest has a thread of its own, so that a signal or
/// the time limit ends even one that never yields.
pub async fn run(image: Image, job: Job, input: Inputs, gate: Arc<Gate>) -> Result<(), Problem> {
    let (sender, ended) = tokio::sync::oneshot::channel();
    let runtime = tokio::runtime::Handle::current();
    let thread = std::thread::Builder::new()
        .name("guest".into())
        .stack_size(THREAD_STACK)
        .spawn(move || {
            let _entered = runtime.enter();
            sender.send(run_on_this_thread(image, &job, input, gate))
        });
    thread.map_err(|error| cannot_start(&error))?;
    ended.await.map_err(|error| crashed(&error))?
}

fn run_on_this_thread(
    image: Image,
    job: &Job,
    input: Inputs,
    gate: Arc<Gate>,
) -> Result<(), Problem> {
    let component = image
        .load()
        .map_err(|error| cannot_start(&format!("{error:#}")))?;
    let panic_message = MemoryOutputPipe::new(4096);
    let mut wasi = WasiCtx::builder();
    wasi.stderr(panic_message.clone())
        .allow_tcp(false)
        .allow_udp(false)
        .allow_ip_name_lookup(false);
    let mut table = ResourceTable::new();
    table.set_max_capacity(MAX_HANDLES);
    let limit = gate.policy.limits.memory;
    let memory = MemoryBudget {
        left: limit,
        exceeded: false,
    };
    let state = State {
        wasi: wasi.build(),
        http: WasiHttpCtx::new(),
        table,
        hooks: Hooks { gate },
        memory,
        input,
    };
    // The process ends with the guest, and the system frees memory faster.
    let mut store = std::mem::ManuallyDrop::new(Store::new(component.engine(), state));
    store.limiter(|state| &mut state.memory);

    let plugin = instantiate(&mut store, &component);
    let started = plugin.is_ok();
    let Err(error) = plugin.and_then(|plugin| plugin.call_run(&mut *store, job)) else {
        return Ok(());
    };
    if store.data().memory.exceeded {
        return Err(Problem::limit("memory", indicatif::BinaryBytes(limit)));
    }
    if !started {
        return Err(cannot_start(&format!("{error:#}")));
    }
    if let Some(Trap::StackOverflow) = error.downcast_ref::<Trap>() {
        return Err(Problem::new(
            Severity::Refusal,
            "the guest passed its limit on stack depth",
        ));
    }
    Err(crashed(&format!(
        "{} {}",
        String::from_utf8_lossy(&panic_message.contents()).trim(),
        error.root_cause()
    )))
}

fn instantiate(store: &mut Store<State>, component: &Component) -> wasmtime::Result<Plugin> {
    let mut linker = Linker::new(component.engine());
    wasmtime_wasi::p2::add_to_linker_sync(&mut linker)?;
    wasmtime_wasi_http::p2::add_only_http_to_linker_sync(&mut linker)?;
    Plugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;
    Plugin::instantiate(store, component, &linker)
}

/// Reports that the system refused something that every run needs. Neither the input nor the guest
/// is at fault.
pub fn cannot_start(cause: &dyn std::fmt::Display) -> Problem {
    let hint = "check `ulimit -a`: a run needs threads, open files, \
        and 5 GiB of address space, most of it never used";
    Problem {
        cause: Some(cause.to_string()),
        hint: Some(hint.into()),
        ..Problem::new(Severity::Failure, "cannot start the sandbox")
    }
}

fn crashed(cause: &dyn std::fmt::Display) -> Problem {
    let hint = Some("this is a bug in kubectl applycrd; please report it, with the input".into());
    Problem {
        cause: Some(cause.to_string()),
        hint,
        ..Problem::new(Severity::Failure, "the guest stopped unexpectedly")
    }
}

/// One budget for all of the guest's memories, and for what the host keeps on its behalf.
struct MemoryBudget {
    left: u64,
    exceeded: bool,
}

impl MemoryBudget {
    fn take(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.exceeded |= self.left < bytes as u64;
        wasmtime::ensure!(!self.exceeded, "out of memory");
        self.left -= bytes as u64;
        Ok(true)
    }
}

impl ResourceLimiter for MemoryBudget {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.take(desired - current)
    }

    fn table_growing(
        &mut self,
        _: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        Ok(desired <= MAX_TABLE_ELEMENTS)
    }
}

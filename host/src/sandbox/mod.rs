//! Runs the guest with no files, no sockets and no environment. Its one way out is the [`gate`].

pub mod audit;
mod engine;
pub mod gate;
pub mod image;

use std::sync::Arc;

use http_body_util::{BodyExt, Full};
use sha2::{Digest, Sha256};
use wasmtime::component::{HasSelf, Linker, ResourceTable};
use wasmtime::{ResourceLimiter, Store, Trap};
use wasmtime_wasi::p2::pipe::MemoryOutputPipe;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{
    Error, RequestOptions, WasiBody, WasiHttpCtx, WasiHttpCtxView, WasiHttpHooks, WasiHttpView,
};

use self::gate::Gate;
use self::image::Image;
use crate::boundary::{self, Access, Event, Input, Job, Plugin, Problem, Severity, Source};
use crate::sources::Inputs;

/// Above the stack that the guest may use, with room for the host's own calls.
const THREAD_STACK: usize = 8 << 20;
/// Handles to requests, streams and timers. A request in flight takes under ten.
const MAX_HANDLES: usize = 100_000;
const MAX_TABLE_ELEMENTS: usize = 100_000;

struct State {
    wasi: WasiCtx,
    http: WasiHttpCtx,
    table: ResourceTable,
    hooks: Hooks,
    memory: Memory,
    input: Inputs,
}

/// The guest has a thread of its own, so that a signal or the time limit ends even one that never yields.
pub async fn run(image: Image, job: Job, input: Inputs, gate: Arc<Gate>) -> Result<(), Problem> {
    let (sender, ended) = tokio::sync::oneshot::channel();
    let runtime = tokio::runtime::Handle::current();
    let thread = std::thread::Builder::new()
        .name("guest".into())
        .stack_size(THREAD_STACK)
        .spawn(move || {
            let _entered = runtime.enter();
            sender.send(run_here(image, &job, input, gate))
        });
    thread.map_err(|error| cannot_start(&error))?;
    ended.await.map_err(|error| crashed(&error))?
}

fn run_here(image: Image, job: &Job, input: Inputs, gate: Arc<Gate>) -> Result<(), Problem> {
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
    let memory = Memory {
        left: limit,
        exceeded: false,
    };
    let state = State {
        wasi: wasi.build(),
        http: WasiHttpCtx::new(),
        table,
        hooks: Hooks(gate),
        memory,
        input,
    };
    // The process ends with the guest, and the system frees memory faster.
    let mut store = std::mem::ManuallyDrop::new(Store::new(component.engine(), state));
    store.limiter(|state| &mut state.memory);

    let plugin = (|| {
        let mut linker = Linker::new(component.engine());
        wasmtime_wasi::p2::add_to_linker_sync(&mut linker)?;
        wasmtime_wasi_http::p2::add_only_http_to_linker_sync(&mut linker)?;
        Plugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;
        Plugin::instantiate(&mut *store, &component, &linker)
    })();
    let started = plugin.is_ok();
    let result = plugin.and_then(|plugin| plugin.call_run(&mut *store, job));
    result.map_err(|error| match error.downcast_ref::<Trap>() {
        _ if store.data().memory.exceeded => {
            Problem::limit("memory", indicatif::BinaryBytes(limit))
        }
        _ if !started => cannot_start(&format!("{error:#}")),
        Some(Trap::StackOverflow) => Problem::new(
            Severity::Refusal,
            "the guest passed its limit on stack depth",
        ),
        _ => crashed(&format!(
            "{} {}",
            String::from_utf8_lossy(&panic_message.contents()).trim(),
            error.root_cause()
        )),
    })
}

/// The system refused something that every run needs, so neither the input nor the guest is at fault.
pub fn cannot_start(cause: &dyn std::fmt::Display) -> Problem {
    let hint = "check `ulimit -a`: a run needs threads, open files, and 5 GiB of address space, most of it never used";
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
struct Memory {
    left: u64,
    exceeded: bool,
}

impl Memory {
    fn take(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.exceeded |= self.left < bytes as u64;
        wasmtime::ensure!(!self.exceeded, "out of memory");
        self.left -= bytes as u64;
        Ok(true)
    }
}

impl ResourceLimiter for Memory {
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

impl boundary::Host for State {
    fn next_source(&mut self, input: Input) -> wasmtime::Result<Option<Source>> {
        let queue = match input {
            Input::Manifests => &mut self.input.manifests,
            Input::OldRelease => &mut self.input.old_release,
            Input::HealthRules => &mut self.input.health_rules,
        };
        Ok(queue.next(&self.hooks.0.report))
    }

    fn passed_over(&mut self) -> wasmtime::Result<Option<String>> {
        Ok(self
            .input
            .manifests
            .passed_over()
            .map(|path| path.display().to_string()))
    }

    fn cluster_hash(&mut self) -> wasmtime::Result<String> {
        Ok(hex::encode(Sha256::digest(self.hooks.0.server())))
    }

    fn limits_responses(&mut self) -> wasmtime::Result<bool> {
        Ok(self.hooks.0.policy.limits.response_size
            < crate::policy::Limits::default().response_size)
    }

    fn wants_backup(&mut self) -> wasmtime::Result<bool> {
        Ok(self.hooks.0.backup.is_some())
    }

    fn open_backup(&mut self) -> wasmtime::Result<Option<Problem>> {
        Ok(self
            .hooks
            .0
            .backup
            .as_ref()
            .and_then(|backup| backup.open(&self.input.manifests.sha256()).err()))
    }

    fn save(
        &mut self,
        copies: Vec<boundary::Saved>,
        occasion: boundary::Occasion,
    ) -> wasmtime::Result<Option<Problem>> {
        // For the journal's entry.
        self.memory.take(copies.len() * 64)?;
        Ok(self
            .hooks
            .0
            .backup
            .as_ref()
            .and_then(|backup| backup.save(&copies, occasion).err()))
    }

    fn emit(&mut self, event: Event) -> wasmtime::Result<()> {
        self.memory.take(self.hooks.0.report.event(event)).map(drop)
    }

    fn permits(&mut self, access: Access) -> wasmtime::Result<bool> {
        Ok(self.hooks.0.policy.check(&access).is_ok())
    }

    fn demand(&mut self, access: Access) -> wasmtime::Result<Option<Problem>> {
        Ok(self.hooks.0.demand(&access).err())
    }

    fn forbids(&mut self, access: Access) -> wasmtime::Result<Option<Problem>> {
        let gate = &self.hooks.0;
        Ok(gate
            .policy
            .check_deny_rules(&access)
            .err()
            .map(|denial| gate.deny_access(&access, denial)))
    }
}

impl boundary::applycrd::plugin::events::Host for State {}
impl boundary::applycrd::plugin::job::Host for State {}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView {
            ctx: &mut self.wasi,
            table: &mut self.table,
        }
    }
}

impl WasiHttpView for State {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView {
            hooks: &mut self.hooks,
            table: &mut self.table,
            ctx: &mut self.http,
        }
    }
}

/// wasmtime's own HTTP client is not even compiled in.
struct Hooks(Arc<Gate>);

type Done = Box<dyn Future<Output = Result<(), Error>> + Send>;

impl WasiHttpHooks for Hooks {
    fn send_request(
        &mut self,
        request: http::Request<WasiBody>,
        _: Option<RequestOptions>,
        _: Done,
    ) -> Box<dyn Future<Output = Result<(http::Response<WasiBody>, Done), Error>> + Send> {
        // A task of its own, so that a guest which drops the request cannot keep its answer out of the log.
        let exchange = tokio::spawn(self.0.clone().pass(request));
        Box::new(async move {
            let response = exchange.await.map_err(|_| Error::InternalError(None))??;
            Ok((
                response.map(|body| {
                    Full::new(body)
                        .map_err(|never| match never {})
                        .boxed_unsync()
                }),
                Box::new(async { Ok(()) }) as Done,
            ))
        })
    }
}

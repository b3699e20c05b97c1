//! The host's side of all that the guest can call: the plugin's own interface, WASI and HTTP.

use std::sync::Arc;

use http_body_util::{BodyExt, Full};
use wasmtime_wasi::{WasiCtxView, WasiView};
use wasmtime_wasi_http::{
    Error, RequestOptions, WasiBody, WasiHttpCtxView, WasiHttpHooks, WasiHttpView,
};

use super::State;
use super::gate::Gate;
use crate::boundary::{self, Access, Event, Input, Problem, Source, Verb};
use crate::policy::{Limits, saved_plan};
use crate::receipt::sha256;
use crate::sources::Queue;

/// The memory that the backup's journal keeps for each saved object.
const JOURNAL_ENTRY_BYTES: usize = 64;

impl boundary::Host for State {
    fn next_source(&mut self, input: Input, bundle: u32) -> wasmtime::Result<Option<Source>> {
        let queue = match input {
            Input::Manifests => self.input.manifests.get_mut(bundle as usize),
            Input::OldRelease => Some(&mut self.input.old_release),
            Input::Accepted => Some(&mut self.input.accepted),
            Input::HealthRules => self.input.health_rules.get_mut(bundle as usize),
        };
        let source = queue.and_then(|queue| queue.next(&self.hooks.gate.report));
        if let Some(Source {
            name,
            content: Some(bytes),
        }) = &source
        {
            self.input.receipt.note_input(name, bytes);
        }
        Ok(source)
    }

    fn passed_over(&mut self, bundle: u32) -> wasmtime::Result<Option<String>> {
        let path = self
            .input
            .manifests
            .get(bundle as usize)
            .and_then(Queue::passed_over);
        Ok(path.map(|path| path.display().to_string()))
    }

    fn input_sha256(&mut self, bundle: u32) -> wasmtime::Result<String> {
        Ok(self
            .input
            .manifests
            .get(bundle as usize)
            .map(Queue::sha256)
            .unwrap_or_default())
    }

    fn cluster_hash(&mut self) -> wasmtime::Result<String> {
        Ok(sha256(self.hooks.gate.server().as_bytes()))
    }

    fn limits_responses(&mut self) -> wasmtime::Result<bool> {
        Ok(self.hooks.gate.policy.limits.response_size < Limits::default().response_size)
    }

    fn wants_backup(&mut self) -> wasmtime::Result<bool> {
        Ok(self.hooks.gate.backup.is_some())
    }

    fn open_backup(&mut self) -> wasmtime::Result<Option<Problem>> {
        let Some(backup) = &self.hooks.gate.backup else {
            return Ok(None);
        };
        Ok(backup.open(&self.input.sha256()).err())
    }

    fn save(
        &mut self,
        copies: Vec<boundary::Saved>,
        occasion: boundary::Occasion,
    ) -> wasmtime::Result<Option<Problem>> {
        self.memory.take(copies.len() * JOURNAL_ENTRY_BYTES)?;
        let Some(backup) = &self.hooks.gate.backup else {
            return Ok(None);
        };
        Ok(backup.save(&copies, occasion).err())
    }

    fn save_plan(&mut self, text: String) -> wasmtime::Result<Option<Problem>> {
        // Taking the path lets the guest write the file only once.
        let Some(path) = self.input.plan_file.take() else {
            return Ok(None);
        };
        Ok(saved_plan::write(&path, &text).err())
    }

    fn has_policy_files(&mut self) -> wasmtime::Result<bool> {
        Ok(self.hooks.gate.policy.has_files())
    }

    fn would_deny(&mut self, access: Access) -> wasmtime::Result<Option<Problem>> {
        let denial = self.hooks.gate.policy.check_files(&access).err();
        Ok(denial.map(|(_, denial)| denial.problem("policy would deny it")))
    }

    fn restricts_contents(&mut self) -> wasmtime::Result<bool> {
        Ok(self.hooks.gate.policy.restricts_contents())
    }

    fn judge_contents(
        &mut self,
        access: Access,
        object: String,
        live: String,
    ) -> wasmtime::Result<Option<Problem>> {
        let gate = &self.hooks.gate;
        let denial = gate
            .policy
            .check_contents(
                &serde_json::from_str(&object)?,
                &serde_json::from_str(&live)?,
            )
            .err();
        Ok(denial.map(|denial| gate.deny_access(&access, (Verb::Patch, denial))))
    }

    fn note_digest(&mut self, digest: String) -> wasmtime::Result<()> {
        if self.hooks.gate.report.is_diff() {
            self.input.receipt.note_digest(format!("{digest:.71}"));
        }
        Ok(())
    }

    fn emit(&mut self, event: Event) -> wasmtime::Result<()> {
        let kept_bytes = self.hooks.gate.report.event(event);
        self.memory.take(kept_bytes)?;
        Ok(())
    }

    fn permits(&mut self, access: Access) -> wasmtime::Result<bool> {
        Ok(self.hooks.gate.policy.check(&access).is_ok())
    }

    fn demand(&mut self, access: Access) -> wasmtime::Result<Option<Problem>> {
        Ok(self.hooks.gate.demand(&access).err())
    }

    fn forbids(&mut self, access: Access) -> wasmtime::Result<Option<Problem>> {
        let gate = &self.hooks.gate;
        match gate.policy.check_deny_rules(&access) {
            Ok(()) => Ok(None),
            Err(denial) => Ok(Some(gate.deny_access(&access, denial))),
        }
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

/// Hands the guest's HTTP requests to the gate. wasmtime's own HTTP client is not compiled in.
pub(super) struct Hooks {
    pub(super) gate: Arc<Gate>,
}

type Done = Box<dyn Future<Output = Result<(), Error>> + Send>;

impl WasiHttpHooks for Hooks {
    fn send_request(
        &mut self,
        request: http::Request<WasiBody>,
        _: Option<RequestOptions>,
        _: Done,
    ) -> Box<dyn Future<Output = Result<(http::Response<WasiBody>, Done), Error>> + Send> {
        // A task of its own, so that a guest which drops the request cannot keep its answer out of
        // the log.
        let exchange = tokio::spawn(self.gate.clone().pass(request));
        Box::new(async move {
            let response = exchange.await.map_err(|_| Error::InternalError(None))??;
            let response = response.map(|body| {
                Full::new(body)
                    .map_err(|never| match never {})
                    .boxed_unsync()
            });
            let done: Done = Box::new(async { Ok(()) });
            Ok((response, done))
        })
    }
}

//! The first reads of an apply. Their paths need no discovery, so they go out while the input is
//! still being parsed.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::pin::pin;
use std::task::Poll;

use applycrd_core::input::manifest::Object;
use applycrd_core::input::resolve::mapping::Mapping;
use applycrd_core::input::resolve::namespaces;
use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::api_error::ApiError;
use applycrd_core::model::kinds;
use applycrd_core::model::kinds::Stage;
use applycrd_core::model::options::Selection;
use applycrd_core::model::resource::{Resource, Target};
use bytes::Bytes;
use futures::StreamExt;
use futures::channel::{mpsc, oneshot};
use futures::future::{Either, select};

use crate::cluster::{Cluster, Form};

/// How much input is parsed before the queued reads get a turn. Less input than this is parsed in a
/// moment, and so has its faults reported before any of the server's.
const BYTES_BETWEEN_PAUSES: usize = 128 << 10;
/// For how many bytes of manifests the objects are read early. The answers wait in memory until the
/// input is parsed.
const MOST_BYTES_READ: usize = 8 << 20;
/// A request passes through this many tasks on its way to the host.
const TURNS_TO_SEND: usize = 4;

type Answer = Result<Option<Bytes>, ApiError>;

enum Read {
    Object(Target, oneshot::Sender<Answer>),
    Discovery(String),
}

fn key(target: &Target) -> String {
    format!(
        "{} {} {}",
        target.resource.api.api_version,
        target.resource.api.plural,
        target.name()
    )
}

/// The reads that were started ahead of their use, and their answers.
pub struct EarlyReads<'a> {
    cluster: &'a Cluster,
    queue: mpsc::UnboundedSender<Read>,
    /// Each is a whole object, and is given out once.
    answers: RefCell<HashMap<String, oneshot::Receiver<Answer>>>,
    api_versions: RefCell<HashSet<String>>,
    bytes_read: Cell<usize>,
    bytes_since_pause: Cell<usize>,
}

/// Runs `work`, and beside it the reads that it starts.
pub async fn with_reads<T>(cluster: &Cluster, work: impl AsyncFnOnce(&EarlyReads) -> T) -> T {
    let (queue, queued) = mpsc::unbounded();
    let single_try = cluster.without_retries();
    let early = EarlyReads {
        cluster,
        queue,
        answers: RefCell::default(),
        api_versions: RefCell::default(),
        bytes_read: Cell::new(0),
        bytes_since_pause: Cell::new(0),
    };
    let reads = queued.for_each_concurrent(cluster.concurrency, async |read| match read {
        Read::Object(target, answer) => {
            let result = single_try.get_json_if_served(&target, Form::Whole).await;
            answer.send(result).ok();
        }
        Read::Discovery(api_version) => {
            // This only fills the discovery cache.
            single_try
                .resources(&api_version, single_try.started)
                .await
                .ok();
        }
    });
    match select(pin!(work(&early)), pin!(reads)).await {
        Either::Left((result, _)) => result,
        Either::Right(_) => unreachable!("the queue outlives the work"),
    }
}

impl EarlyReads<'_> {
    /// Starts the reads that an object will need. It is called for each object as it is parsed.
    pub async fn notice(&self, object: &Object) {
        let id = &object.id;
        let cluster = self.cluster;
        let bytes = object.json().len();
        if cluster.mode.is_offline() {
            return;
        }
        if kinds::is_built_in(id.group())
            && self
                .api_versions
                .borrow_mut()
                .insert(id.api_version.clone())
        {
            self.queue
                .unbounded_send(Read::Discovery(id.api_version.clone()))
                .ok();
        }
        let stage = Stage::of(id);
        let is_first = stage <= Stage::Crd || stage == Stage::Admission && cluster.mode.is_live();
        if is_first && id.version() == "v1" {
            let bytes_before = self.bytes_read.get();
            self.bytes_read.set(bytes_before + bytes);
            if bytes_before < MOST_BYTES_READ {
                self.start(Resource::guessed(id, false).named(&id.name));
            }
        }
        self.bytes_since_pause.update(|since| since + bytes);
        if self.bytes_since_pause.get() >= BYTES_BETWEEN_PAUSES {
            self.bytes_since_pause.set(0);
            pause().await;
        }
    }

    /// Starts reading the Namespaces that the objects are in. Which kinds have a namespace is known
    /// only from the whole input.
    pub fn notice_namespaces(&self, objects: &[Object], selection: &Selection) {
        let mut mapping = Mapping::of_bundle(objects);
        mapping.guess(objects);
        let namespaced = objects
            .iter()
            .filter(|object| mapping.find(&object.id).is_some_and(|kind| kind.namespaced));
        let names = BTreeSet::from_iter(
            namespaced.filter_map(|object| namespaces::chosen(object, selection)),
        );
        for name in names.into_iter().take(self.cluster.concurrency) {
            self.start(Resource::namespaces().named(name));
        }
    }

    fn start(&self, target: Target) {
        if self.cluster.permits(&Access::get(&target)) {
            self.answers
                .borrow_mut()
                .entry(key(&target))
                .or_insert_with(|| {
                    let (sender, answer) = oneshot::channel();
                    self.queue.unbounded_send(Read::Object(target, sender)).ok();
                    answer
                });
        }
    }

    /// Returns the early answer for the target. If there is none, or it is a transient error, this
    /// reads the object with the timeout of `cluster`.
    pub async fn fetch(&self, cluster: &Cluster, target: &Target) -> Answer {
        let early = self.answers.borrow_mut().remove(&key(target));
        if let Some(early) = early
            && let Ok(answer) = early.await
            && !answer.as_ref().is_err_and(ApiError::is_transient)
        {
            return answer;
        }
        cluster.get_json_if_served(target, Form::Whole).await
    }
}

/// Lets the queued reads go out, and their answers come in.
async fn pause() {
    let mut turns = 0..TURNS_TO_SEND;
    std::future::poll_fn(|context| match turns.next() {
        None => Poll::Ready(()),
        Some(_) => {
            context.waker().wake_by_ref();
            Poll::Pending
        }
    })
    .await;
}

//! Reads files, folders, standard input, URLs and kustomizations as named bytes, without parsing
//! them.

mod folders;
mod remote;

use std::collections::VecDeque;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use sha2::{Digest, Sha256};

use self::folders::Folders;
use crate::advice::advised;
use crate::boundary::{Problem, Severity, Source};
use crate::cli::flags::Sources;
use crate::receipt::Receipt;
use crate::report::Report;
use crate::sandbox::gate::Gate;

/// The size limit of all sources together. The largest real bundles are under a fifth of this.
const MAX_INPUT_BYTES: u64 = 128 << 20;

enum Origin {
    File(PathBuf),
    Stdin,
    Fetched(Result<Vec<u8>, Problem>),
}

/// Everything that the guest can ask to read.
pub struct Inputs {
    /// The sources of each bundle of a project, or else of `-f` and `-k`.
    pub manifests: Vec<Queue>,
    /// The sources of `check --old`.
    pub old_release: Queue,
    /// The health rules that go with each of those.
    pub health_rules: Vec<Queue>,
    /// The files of `--accept`.
    pub accepted: Queue,
    /// Where `--save-plan` writes.
    pub plan_file: Option<PathBuf>,
    /// Records each source that the guest takes.
    pub receipt: Arc<Receipt>,
}

/// The sources that the guest has yet to take. Local ones are read only when it asks for them.
#[derive(Default)]
pub struct Queue {
    origins: VecDeque<(String, Origin)>,
    bytes_taken: u64,
    /// The running checksum of all that the guest has taken, if a backup or a set needs it.
    digest: Option<Sha256>,
    /// Every URL that was asked for, redirects included.
    urls: Vec<String>,
    /// Whether any URL was given without a sum, or -k was.
    has_unpinned: bool,
    kustomized: bool,
    folders: Folders,
}

impl Sources {
    /// The values of `-f`, split at commas as in kubectl. A name that exists as it is written is
    /// left whole.
    fn names(&self) -> impl Iterator<Item = PathBuf> {
        self.filename.iter().flat_map(|given| match given.to_str() {
            Some(list) if !given.exists() => list.split(',').map(PathBuf::from).collect(),
            _ => vec![given.clone()],
        })
    }

    /// Whether the files of this folder are part of the input.
    pub fn would_read(&self, folder: &Path) -> bool {
        let Ok(folder) = std::path::absolute(folder) else {
            return false;
        };
        let mut roots = self
            .names()
            .filter_map(|name| std::path::absolute(name).ok());
        roots.any(|root| folder == root || self.recursive && folder.starts_with(root))
    }

    /// Whether one of the sources is `-`, so that a credential plugin cannot use standard input.
    pub fn reads_stdin(&self) -> bool {
        self.names().any(|name| name == Path::new("-"))
    }
}

/// Lists folders, downloads URLs and runs kustomize. A source that fails is queued with its
/// problem, which is reported when the guest takes it.
pub async fn gather(sources: &Sources, gate: &Gate, timeout: Duration) -> Queue {
    let mut input = Queue::default();
    for path in sources.names() {
        let name = path.display().to_string();
        if name == "-" {
            input.origins.push_back(("<stdin>".into(), Origin::Stdin));
        } else if name.starts_with("http://") || name.starts_with("https://") {
            input.has_unpinned |= !name.contains('#');
            let (name, content) = remote::download(&name, gate, timeout, &mut input.urls).await;
            input.origins.push_back((name, Origin::Fetched(content)));
        } else if name.starts_with("oci://") {
            let hint = "check it with cosign, pull it with oras, and give -f the folder: see \"Signatures and OCI\" in docs/security.md";
            let problem = unreadable(
                "an oci:// source",
                &advised("this plugin has no registry client", hint),
            );
            input
                .origins
                .push_back(("oci://".into(), Origin::Fetched(Err(problem))));
        } else {
            match input.folders.files(&path, sources.recursive) {
                Ok(files) => {
                    for file in files {
                        input.push_file(file);
                    }
                }
                Err(error) => {
                    let problem = unreadable(&name, &error);
                    input
                        .origins
                        .push_back((name, Origin::Fetched(Err(problem))));
                }
            }
        }
    }
    if let Some(folder) = &sources.kustomize {
        input.kustomized = true;
        input.has_unpinned = true;
        let name = format!("<kustomize {}>", folder.display());
        let content = remote::kustomize(folder, gate).await;
        input.origins.push_back((name, Origin::Fetched(content)));
    }
    input
}

fn unreadable(name: &str, error: &anyhow::Error) -> Problem {
    Problem::from_error(Severity::BadInput, format!("cannot read {name}"), error)
}

fn too_large() -> anyhow::Error {
    advised(
        format!(
            "the input passes the size limit of {} MiB",
            MAX_INPUT_BYTES >> 20
        ),
        "apply it in parts, without --prune",
    )
}

impl Queue {
    /// Queues these files as they are named, without expanding folders or patterns.
    pub fn of_files(paths: Vec<PathBuf>) -> Self {
        let mut queue = Self::default();
        for path in paths {
            queue.push_file(path);
        }
        queue
    }

    fn push_file(&mut self, path: PathBuf) {
        let name = path.display().to_string();
        self.origins.push_back((name, Origin::File(path)));
    }

    /// Takes the next source. One that cannot be read is reported, and has no content.
    pub fn next(&mut self, report: &Report) -> Option<Source> {
        let (name, origin) = self.origins.pop_front()?;
        let room = MAX_INPUT_BYTES.saturating_sub(self.bytes_taken);
        let cannot_read =
            |error| unreadable(&name, &advised(error, "check the path and its permissions"));
        let mut content = match origin {
            Origin::File(path) => std::fs::File::open(path)
                .and_then(|file| read_at_most(file, room + 1))
                .map_err(cannot_read),
            Origin::Stdin => read_at_most(std::io::stdin(), room + 1).map_err(cannot_read),
            Origin::Fetched(content) => content,
        };
        self.bytes_taken += content.as_ref().map_or(0, |bytes| bytes.len() as u64);
        if self.bytes_taken > MAX_INPUT_BYTES {
            self.origins.clear();
            content = Err(unreadable(&name, &too_large()));
        }
        if let (Some(digest), Ok(bytes)) = (&mut self.digest, &content) {
            digest.update(bytes);
        }
        if let Err(problem) = &content {
            report.problem(problem);
        }
        Some(Source {
            name,
            content: content.ok(),
        })
    }

    /// A path in one of the input's folders that may hold a manifest, and is not part of the input.
    pub fn passed_over(&self) -> Option<PathBuf> {
        self.folders.passed_over()
    }

    /// Starts a checksum of the sources that are taken from now on.
    pub fn keep_digest(&mut self) {
        self.digest = Some(Sha256::new());
    }

    /// The checksum of what was taken since [`Self::keep_digest`], in hexadecimal.
    pub fn sha256(&self) -> String {
        hex::encode(self.digest.clone().unwrap_or_default().finalize())
    }
}

impl Inputs {
    /// The checksum of all manifests, for a backup's record.
    pub fn sha256(&self) -> String {
        Vec::from_iter(self.manifests.iter().map(Queue::sha256)).join(" ")
    }

    /// The `sources` section that a policy file needs for this input. It is empty for local input.
    pub fn policy_section(&self) -> String {
        let urls = Vec::from_iter(self.manifests.iter().flat_map(|queue| &queue.urls));
        let is_kustomized = self.manifests.iter().any(|queue| queue.kustomized);
        if urls.is_empty() && !is_kustomized {
            return String::new();
        }
        let has_unpinned = self.manifests.iter().any(|queue| queue.has_unpinned);
        let pinned = if has_unpinned { "" } else { "  pinned: true\n" };
        format!(
            "sources:\n  urls: {}\n  kustomize: {is_kustomized}\n{pinned}",
            serde_json::json!(urls)
        )
    }
}

fn read_at_most(reader: impl Read, limit: u64) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

//! Files, folders, standard input, URLs and kustomize, as named bytes. Nothing here looks into them.

mod folders;
mod remote;

use std::collections::VecDeque;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use sha2::{Digest, Sha256};

use self::folders::Folders;
use crate::advice::advised;
use crate::boundary::{Problem, Severity, Source};
use crate::cli::flags::Sources;
use crate::report::Report;
use crate::sandbox::gate::Gate;

/// Of all sources together. The largest real bundles are under a fifth of this.
const MAX_INPUT_BYTES: u64 = 128 << 20;

enum Origin {
    File(PathBuf),
    Stdin,
    Fetched(Result<Vec<u8>, Problem>),
}

pub struct Inputs {
    pub manifests: Queue,
    pub old_release: Queue,
    pub health_rules: Queue,
}

/// Local sources are read only when the guest asks for them.
#[derive(Default)]
pub struct Queue {
    origins: VecDeque<(String, Origin)>,
    taken: u64,
    /// Of all that was handed over, if a backup needs that.
    digest: Option<Sha256>,
    /// Every URL that was asked for, redirects included.
    urls: Vec<String>,
    kustomized: bool,
    folders: Folders,
}

impl Sources {
    /// kubectl splits `-f` at commas. A name that exists as it is written is left whole.
    fn names(&self) -> impl Iterator<Item = PathBuf> {
        self.filename
            .iter()
            .flat_map(|given| match given.to_str().filter(|_| !given.exists()) {
                Some(list) => list.split(',').map(PathBuf::from).collect(),
                None => vec![given.clone()],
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

    pub fn reads_stdin(&self) -> bool {
        self.names().any(|name| name == Path::new("-"))
    }
}

pub async fn gather(sources: &Sources, gate: &Gate, timeout: Duration) -> Queue {
    let mut input = Queue::default();
    for path in sources.names() {
        let name = path.display().to_string();
        if name == "-" {
            input.origins.push_back(("<stdin>".into(), Origin::Stdin));
        } else if name.starts_with("http://") || name.starts_with("https://") {
            let (name, content) = remote::download(&name, gate, timeout, &mut input.urls).await;
            input.origins.push_back((name, Origin::Fetched(content)));
        } else {
            match input.folders.files(&path, sources.recursive) {
                Ok(files) => input.origins.extend(
                    files
                        .into_iter()
                        .map(|file| (file.display().to_string(), Origin::File(file))),
                ),
                Err(error) => input.origins.push_back((
                    name.clone(),
                    Origin::Fetched(Err(unreadable(&name, &error))),
                )),
            }
        }
    }
    if let Some(folder) = &sources.kustomize {
        input.kustomized = true;
        input.origins.push_back((
            format!("<kustomize {}>", folder.display()),
            Origin::Fetched(remote::kustomize(folder, gate).await),
        ));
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
    pub fn of_files(paths: Vec<PathBuf>) -> Self {
        Self {
            origins: paths
                .into_iter()
                .map(|path| (path.display().to_string(), Origin::File(path)))
                .collect(),
            ..Self::default()
        }
    }

    pub fn next(&mut self, report: &Report) -> Option<Source> {
        let (name, origin) = self.origins.pop_front()?;
        let room = MAX_INPUT_BYTES.saturating_sub(self.taken);
        let read = |reader: std::io::Result<Box<dyn Read>>| {
            let mut bytes = Vec::new();
            let read = reader.and_then(|reader| reader.take(room + 1).read_to_end(&mut bytes));
            read.map(|_| bytes).map_err(|error| {
                unreadable(&name, &advised(error, "check the path and its permissions"))
            })
        };
        let mut content = match origin {
            Origin::File(path) => read(std::fs::File::open(path).map(|file| Box::new(file) as _)),
            Origin::Stdin => read(Ok(Box::new(std::io::stdin()))),
            Origin::Fetched(content) => content,
        };
        self.taken += content.as_ref().map_or(0, |bytes| bytes.len() as u64);
        if self.taken > MAX_INPUT_BYTES {
            self.origins.clear();
            content = Err(unreadable(&name, &too_large()));
        }
        if let (Some(digest), Ok(bytes)) = (&mut self.digest, &content) {
            digest.update(bytes);
        }
        Some(Source {
            content: content.map_err(|problem| report.problem(&problem)).ok(),
            name,
        })
    }

    /// A path in one of the input's folders that may hold a manifest, and is not part of the input.
    pub fn passed_over(&self) -> Option<PathBuf> {
        self.folders.passed_over()
    }

    pub fn keep_digest(&mut self) {
        self.digest = Some(Sha256::new());
    }

    pub fn sha256(&self) -> String {
        hex::encode(self.digest.clone().unwrap_or_default().finalize())
    }

    /// What a policy file must say for this input to be read.
    pub fn policy_section(&self) -> String {
        if self.urls.is_empty() && !self.kustomized {
            return String::new();
        }
        format!(
            "sources:\n  urls: {}\n  kustomize: {}\n",
            serde_json::json!(self.urls),
            self.kustomized
        )
    }
}

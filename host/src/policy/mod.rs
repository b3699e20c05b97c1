//! Decides whether a request may be sent. Apart from reading its files, nothing here does I/O.

mod contents;
pub mod file;
pub mod flags;
mod grant;
mod patterns;
mod plain_crd;
pub mod request;
mod rule;
pub mod saved_plan;
mod spelling;
#[cfg(test)]
mod tests;
mod url_pattern;

use std::time::Duration;

use applycrd_privileges::{Key, Kind};
use serde_json::Value;
use url::Url;

use self::file::PolicyFile;
use self::flags::GivenFlags;
use self::grant::Grant;
use self::request::ApiRequest;
use self::saved_plan::SavedPlan;
use crate::boundary::{Access, Job, Mode, Problem, Severity, Verb};

/// The most that one run may use. A policy file can lower each limit.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Limits {
    /// The bytes of the guest's memory. 200 large CRDs need under 32 MiB.
    pub memory: u64,
    /// The number of requests. The default leaves room to migrate a million objects.
    pub requests: u64,
    /// The length of the run.
    pub time: Duration,
    /// The bytes of one response, decompressed. By default, a page of a hundred objects of the
    /// largest size fits.
    pub response_size: u64,
    /// The bytes of a backup. The default is twice what etcd holds by default.
    pub backup_size: u64,
    /// The number of files in a backup.
    pub backup_files: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory: 2 << 30,
            requests: 2_000_000,
            time: Duration::from_secs(6 * 3600),
            response_size: 320 << 20,
            backup_size: 4 << 30,
            backup_files: 200_000,
        }
    }
}

/// Why something may not be done, and what would allow it.
#[derive(Debug, PartialEq)]
pub struct Denial {
    /// What was denied, and by which file or rule.
    pub cause: String,
    /// The change that would allow it, if there is one.
    pub hint: String,
}

impl Denial {
    /// Turns the denial into a refusal with this title.
    pub fn problem(self, title: impl std::fmt::Display) -> Problem {
        Problem {
            cause: Some(self.cause),
            hint: Some(self.hint),
            ..Problem::new(Severity::Refusal, title)
        }
    }
}

/// The command's grant and the policy files. A request must pass all of them.
pub struct Policy {
    grant: Grant,
    /// The API server's address, which an offline command lacks.
    server: Option<Url>,
    /// The policy files, each with its path.
    files: Vec<(String, PolicyFile)>,
    /// An index of each file's `allow` rules, in the order of `files`.
    indexes: Vec<rule::Index>,
    /// The file of `--expect-plan`.
    pub plan: Option<SavedPlan>,
    /// The lowest of the built-in limits and those of the files.
    pub limits: Limits,
}

impl Policy {
    /// Combines what this job needs with the files that narrow it.
    pub fn new(job: &Job, server: Option<Url>, files: Vec<(String, PolicyFile)>) -> Self {
        Self::within(Grant::of(job), server, files)
    }

    fn within(grant: Grant, server: Option<Url>, files: Vec<(String, PolicyFile)>) -> Self {
        let mut limits = Limits::default();
        for (_, file) in &files {
            limits = file.limits.narrow(limits);
        }
        let indexes = files
            .iter()
            .map(|(_, file)| rule::Index::of(&file.allow))
            .collect();
        Self {
            grant,
            server,
            files,
            indexes,
            plan: None,
            limits,
        }
    }

    /// Checks that the cluster may be reached at all, which is all that discovery needs.
    pub fn check_server(&self) -> Result<(), Denial> {
        let Some(server) = &self.server else {
            return Err(Denial {
                cause: "an offline command sends nothing".into(),
                hint: "no policy file can allow that".into(),
            });
        };
        for (path, file) in &self.files {
            if let Some(patterns) = &file.servers
                && !patterns.iter().any(|pattern| pattern.matches(server))
            {
                let server = server.as_str().trim_end_matches('/');
                return Err(Denial {
                    cause: format!("{path}: servers does not match {server}"),
                    hint: format!("check --context, or add \"{server}\" to servers"),
                });
            }
        }
        Ok(())
    }

    /// Checks an access against the grant, the files and the saved plan, in that order. A denial
    /// comes with the first verb that is denied.
    pub fn check(&self, access: &Access) -> Result<(), (Verb, Denial)> {
        for &verb in &access.verbs {
            self.check_server()
                .and_then(|()| self.grant.check(access, verb))
                .map_err(|denial| (verb, denial))?;
        }
        self.check_files(access)?;
        if let Some(plan) = &self.plan {
            for &verb in &access.verbs {
                plan.check(access, verb).map_err(|denial| (verb, denial))?;
            }
        }
        Ok(())
    }

    /// Whether any policy file applies.
    pub fn has_files(&self) -> bool {
        !self.files.is_empty()
    }

    /// Checks an access against the deny rules, and then the allow rules.
    pub fn check_files(&self, access: &Access) -> Result<(), (Verb, Denial)> {
        self.check_deny_rules(access)?;
        for ((path, file), index) in self.files.iter().zip(&self.indexes) {
            let uncovered = |verb: &Verb| {
                !index
                    .candidates(access)
                    .any(|place| file.allow[place].covers(access, *verb))
            };
            let missing: Vec<_> = access.verbs.iter().copied().filter(uncovered).collect();
            if let Some(&verb) = missing.first() {
                let cause = format!(
                    "{path}: no allow rule lets it {}",
                    access.describe(&missing)
                );
                let hint = format!("add to allow: {}", access.as_rule(&missing));
                return Err((verb, Denial { cause, hint }));
            }
        }
        Ok(())
    }

    /// Checks an access against the deny rules alone. Deleting a CRD counts as deleting its
    /// instances too.
    pub fn check_deny_rules(&self, access: &Access) -> Result<(), (Verb, Denial)> {
        for (path, file) in &self.files {
            for &verb in &access.verbs {
                let denies =
                    |access: &Access| file.deny.iter().position(|rule| rule.touches(access, verb));
                let (index, why) = if let Some(index) = denies(access) {
                    (index, "")
                } else if let Some(instances) = access.deleted_instances(verb)
                    && let Some(index) = denies(&instances)
                {
                    (
                        index,
                        ", since that deletes its instances in every namespace",
                    )
                } else {
                    continue;
                };
                let cause = format!(
                    "{path}: deny[{index}] forbids to {}{why}",
                    access.describe(&[verb])
                );
                let hint = format!(
                    "narrow that rule, and have allow cover {}",
                    access.as_rule(&[verb])
                );
                return Err((verb, Denial { cause, hint }));
            }
        }
        Ok(())
    }

    /// Whether any file has `contents` that restricts something.
    pub fn restricts_contents(&self) -> bool {
        let mut keys = Key::BY_OBJECT
            .into_iter()
            .map(|(key, _)| key)
            .chain([Key::Images]);
        keys.any(|key| self.restricts(key))
    }

    fn restricts(&self, key: Key) -> bool {
        self.files
            .iter()
            .any(|(_, file)| file.contents.restricts(key))
    }

    /// Whether `contents` restricts the objects of this resource.
    pub fn restricts_contents_of(&self, access: &Access) -> bool {
        let keys = Kind::of_resource(&access.group, &access.resource).map_or(&[][..], Kind::keys);
        access.subresource.is_none() && keys.iter().any(|key| self.restricts(*key))
    }

    /// Whether the request could store something that `contents` restricts.
    pub fn must_judge(&self, request: &ApiRequest) -> bool {
        let (Some(access), Some((_, body))) = (&request.access, &request.body) else {
            return false;
        };
        let stores = request.is_real_write() && access.verbs != [Verb::Delete];
        stores
            && self.restricts_contents_of(access)
            && !(access.is_crd() && plain_crd::sets_no_webhook(body))
    }

    /// Checks an object against the `contents` of every file. `live` is what it replaces, or null.
    pub fn check_contents(&self, object: &Value, live: &Value) -> Result<(), Denial> {
        for (path, file) in &self.files {
            file.contents.check(path, object, live)?;
        }
        Ok(())
    }

    /// What the files say to a job's flags. A run that tries no write only gets warnings, since its
    /// policy may be meant for the apply.
    pub fn judge_flags(&self, job: &Job, given: &GivenFlags) -> Vec<Problem> {
        let mut denials = Vec::new();
        for (path, file) in &self.files {
            denials.extend(file.flags.forbidden(path, given));
            if job.writes() {
                denials.extend(file.flags.missing(path, given));
            }
        }
        let as_problem = |denial: Denial| match job.mode() {
            Mode::Live | Mode::ServerDryRun => denial.problem("policy refuses this run"),
            Mode::ReadOnly | Mode::Offline => Problem {
                severity: Severity::Warning,
                ..denial.problem("policy would refuse the apply")
            },
        };
        denials.into_iter().map(as_problem).collect()
    }

    /// Checks that no file asks for pinned input, for a source that is not pinned.
    pub fn check_unpinned(&self) -> Result<(), Denial> {
        match self.files.iter().find(|(_, file)| file.sources.pinned) {
            Some((path, _)) => Err(Denial {
                cause: format!("{path}: sources.pinned allows only a URL that has a sum"),
                hint: "review the file, and give -f its URL with #sha256=HEX at the end".into(),
            }),
            None => Ok(()),
        }
    }

    /// A warning for each rule with a part that can match nothing.
    pub fn warnings(&self) -> Vec<Problem> {
        let mut warnings = Vec::new();
        for (path, file) in &self.files {
            for (list, rules) in [("allow", &file.allow), ("deny", &file.deny)] {
                for (index, rule) in rules.iter().enumerate() {
                    let faults = spelling::faults(rule, list == "deny");
                    if faults.is_empty() {
                        continue;
                    }
                    let title = format!("{list}[{index}] has a part that seems to match nothing");
                    warnings.push(Problem {
                        place: Some(path.clone()),
                        cause: Some(faults.join("\n")),
                        ..Problem::new(Severity::Warning, title)
                    });
                }
            }
        }
        warnings
    }

    /// Checks that every file allows a download from this URL.
    pub fn check_url(&self, url: &Url) -> Result<(), Denial> {
        for (path, file) in &self.files {
            if !file.sources.urls.iter().any(|pattern| pattern.matches(url)) {
                let url = public_form(url);
                return Err(Denial {
                    cause: format!("{path}: sources.urls does not match {url}"),
                    hint: format!("add \"{url}\" to sources.urls"),
                });
            }
        }
        Ok(())
    }

    /// Checks that every file allows `kubectl kustomize` to run.
    pub fn check_kustomize(&self) -> Result<(), Denial> {
        for (path, file) in &self.files {
            if !file.sources.kustomize {
                return Err(Denial {
                    cause: format!("{path} does not allow kustomize"),
                    hint: "set sources.kustomize: true".into(),
                });
            }
        }
        Ok(())
    }
}

/// A URL without the parts that may hold a credential.
pub fn public_form(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

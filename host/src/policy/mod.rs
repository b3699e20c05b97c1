//! Decides whether a request may be sent. Apart from [`file::load`], nothing here does I/O.

pub mod file;
mod grant;
mod patterns;
pub mod request;
mod rule;
mod spelling;
#[cfg(test)]
mod tests;
mod url_pattern;

use std::time::Duration;

use url::Url;

use self::file::PolicyFile;
use self::grant::Grant;
use crate::boundary::{Access, Job, Problem, Severity, Verb};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Limits {
    /// Of the guest's memory. 200 large CRDs need under 32 MiB.
    pub memory: u64,
    /// Leaves room to migrate a million objects.
    pub requests: u64,
    pub time: Duration,
    /// Of one response, unpacked. A page of a hundred objects of the largest size fits.
    pub response_size: u64,
    /// Twice what etcd holds by default.
    pub backup_size: u64,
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
    pub cause: String,
    pub hint: String,
}

impl Denial {
    pub fn problem(self, title: impl std::fmt::Display) -> Problem {
        Problem {
            cause: Some(self.cause),
            hint: Some(self.hint),
            ..Problem::new(Severity::Refusal, title)
        }
    }
}

pub struct Policy {
    grant: Grant,
    /// None for an offline command.
    server: Option<Url>,
    /// Each with its path.
    files: Vec<(String, PolicyFile)>,
    /// Of each file's `allow`.
    indexes: Vec<rule::Index>,
    pub limits: Limits,
}

impl Policy {
    pub fn new(job: &Job, server: Option<Url>, files: Vec<(String, PolicyFile)>) -> Self {
        Self::within(Grant::of(job), server, files)
    }

    fn within(grant: Grant, server: Option<Url>, files: Vec<(String, PolicyFile)>) -> Self {
        let limits = files.iter().fold(Limits::default(), |limits, (_, file)| {
            file.limits.narrow(limits)
        });
        let indexes = files
            .iter()
            .map(|(_, file)| rule::Index::of(&file.allow))
            .collect();
        Self {
            grant,
            server,
            files,
            indexes,
            limits,
        }
    }

    /// All that discovery needs.
    pub fn check_server(&self) -> Result<(), Denial> {
        let Some(server) = &self.server else {
            return Err(Denial {
                cause: "an offline command sends nothing".into(),
                hint: "no policy file can allow that".into(),
            });
        };
        let excludes = |file: &PolicyFile| {
            file.servers
                .as_ref()
                .is_some_and(|all| !all.iter().any(|one| one.matches(server)))
        };
        self.first_to(excludes).map_or(Ok(()), |path| {
            let server = server.as_str().trim_end_matches('/');
            Err(Denial {
                cause: format!("{path}: servers does not match {server}"),
                hint: format!("check --context, or add \"{server}\" to servers"),
            })
        })
    }

    /// On a denial, also returns the first verb that is denied.
    pub fn check(&self, access: &Access) -> Result<(), (Verb, Denial)> {
        for &verb in &access.verbs {
            self.check_server()
                .and_then(|()| self.grant.check(access, verb))
                .map_err(|denial| (verb, denial))?;
        }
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
                return Err((
                    verb,
                    Denial {
                        cause,
                        hint: format!("add to allow: {}", access.as_rule(&missing)),
                    },
                ));
            }
        }
        Ok(())
    }

    pub fn check_deny_rules(&self, access: &Access) -> Result<(), (Verb, Denial)> {
        for (path, file) in &self.files {
            for &verb in &access.verbs {
                let denies =
                    |access: &Access| file.deny.iter().position(|rule| rule.touches(access, verb));
                let (index, why) = match (
                    denies(access),
                    access.instances(verb).as_ref().and_then(denies),
                ) {
                    (Some(index), _) => (index, ""),
                    (None, Some(index)) => (
                        index,
                        ", since that deletes its instances in every namespace",
                    ),
                    (None, None) => continue,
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

    /// A warning for each rule with a part that can match nothing.
    pub fn warnings(&self) -> Vec<Problem> {
        let mut warnings = Vec::new();
        for (path, file) in &self.files {
            for (list, rules) in [("allow", &file.allow), ("deny", &file.deny)] {
                for (index, rule) in rules.iter().enumerate() {
                    let faults = spelling::faults(rule, list == "deny");
                    if !faults.is_empty() {
                        let title =
                            format!("{list}[{index}] has a part that seems to match nothing");
                        let (place, cause) = (Some(path.clone()), Some(faults.join("\n")));
                        warnings.push(Problem {
                            place,
                            cause,
                            ..Problem::new(Severity::Warning, title)
                        });
                    }
                }
            }
        }
        warnings
    }

    pub fn check_url(&self, url: &Url) -> Result<(), Denial> {
        self.first_to(|file| !file.sources.urls.iter().any(|pattern| pattern.matches(url)))
            .map_or(Ok(()), |path| {
                let url = public_form(url);
                Err(Denial {
                    cause: format!("{path}: sources.urls does not match {url}"),
                    hint: format!("add \"{url}\" to sources.urls"),
                })
            })
    }

    pub fn check_kustomize(&self) -> Result<(), Denial> {
        self.first_to(|file| !file.sources.kustomize)
            .map_or(Ok(()), |path| {
                Err(Denial {
                    cause: format!("{path} does not allow kustomize"),
                    hint: "set sources.kustomize: true".into(),
                })
            })
    }

    fn first_to(&self, refuses: impl Fn(&PolicyFile) -> bool) -> Option<&str> {
        self.files
            .iter()
            .find(|(_, file)| refuses(file))
            .map(|(path, _)| path.as_str())
    }
}

/// A URL without the parts that may hold a credential.
pub fn public_form(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

//! Notices that a CRD goes back to an older release, or to another channel of the Gateway API.

use semver::Version;
use serde_json::Value;

use crate::model::metadata::Metadata;
use crate::model::problem::{Problem, Severity, Subject, shell_word};

const APP_VERSION: &str = "app.kubernetes.io/version";
const GATEWAY_VERSION: &str = "gateway.networking.k8s.io/bundle-version";
const GATEWAY_CHANNEL: &str = "gateway.networking.k8s.io/channel";

/// What the live CRD and its manifest say of their releases, each as the old and the new value.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ReleaseChange {
    step_back: Option<[String; 2]>,
    is_gateway_api: bool,
    channel: Option<[String; 2]>,
}

impl ReleaseChange {
    /// Compares the two. Only what both state counts.
    pub fn between(live: &Value, new: &Value) -> Self {
        let stated = |key: &str| {
            let [old, new] = [live, new]
                .map(Metadata::of)
                .map(|metadata| metadata.annotation(key).or(metadata.label(key)));
            Some([old?.to_owned(), new?.to_owned()])
        };
        let gateway = stated(GATEWAY_VERSION);
        let is_gateway_api = gateway.is_some();
        let versions = gateway.or_else(|| stated(APP_VERSION));
        Self {
            step_back: versions.filter(|[old, new]| is_older(new, old)),
            is_gateway_api,
            channel: stated(GATEWAY_CHANNEL).filter(|[old, new]| old != new),
        }
    }

    /// The warnings, and the refusal to downgrade the Gateway API, of which many charts carry a copy.
    /// `is_meant` says that the user has shown in some way that the CRD is theirs to downgrade.
    pub fn problems(&self, crd: &Subject, is_meant: bool) -> Vec<Problem> {
        let mut problems = Vec::new();
        if let Some([old, new]) = &self.step_back {
            problems.push(if self.is_gateway_api && !is_meant {
                let hint = format!(
                    "leave the Gateway API's CRDs out of this bundle, since others share them; or consent with --allow-unsafe={}",
                    shell_word(&crd.id.name)
                );
                let cause = format!("the cluster has the Gateway API {old}, and this is the older {new}");
                crd.cannot(Severity::Refusal, "upgrade").cause(cause).hint(hint)
            } else {
                crd.warning(format!("goes back from release {old} to {new}"))
            });
        }
        if let Some([old, new]) = &self.channel {
            problems.push(crd.warning(format!("changes from the {old} channel to {new}")));
        }
        problems
    }
}

/// Whether both are versions, and the first is the older.
fn is_older(first: &str, second: &str) -> bool {
    match (parse(first), parse(second)) {
        (Some(first), Some(second)) => first.cmp_precedence(&second).is_lt(),
        _ => false,
    }
}

/// Parses a semantic version that may have a `v` and lack numbers. In a label, Helm writes `+` as `_`.
fn parse(text: &str) -> Option<Version> {
    let text = text.trim().trim_start_matches('v').replace('_', "+");
    ["", ".0", ".0.0"]
        .iter()
        .find_map(|padding| Version::parse(&format!("{text}{padding}")).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_as_numbers() {
        for (first, second, expected) in [
            ("v1.9.0", "v1.10.0", true),
            ("v1.10.0", "1.9.0", false),
            ("1.2", "v1.2.1", true),
            ("v1.2.0-rc.1", "v1.2.0", true),
            ("1.2.0_abc", "1.2.0_abd", false),
            ("latest", "v1.0.0", false),
        ] {
            assert_eq!(is_older(first, second), expected, "{first} {second}");
        }
    }
}

//! The checks of `inspect`: what a CRD needs, and the command that helps with it.

use serde::Serialize;
use serde_json::{Value, json};

use super::admission::Webhook;
use super::{Census, CrdSummary};
use crate::crd::readiness::Readiness;
use crate::crd::schema::formats::is_subdomain;
use crate::crd::{Definition, readiness};
use crate::model::json::Json;
use crate::model::problem::{Sample, counted};

/// One thing that a CRD needs.
#[derive(Serialize)]
pub(super) struct Finding {
    /// The word for the NEEDS column: `migration`, `webhook` or `attention`.
    pub need: &'static str,
    /// What was found.
    pub message: String,
    /// The shell command that mends it, or shows more.
    pub command: String,
}

/// Runs every check on one CRD. `crd` is the definition in `outline`.
pub(super) fn of(
    outline: &CrdSummary,
    crd: &Definition,
    census: &Census,
    dead_webhooks: &[Webhook],
) -> Vec<Finding> {
    let live = json!(outline);
    let findings = [
        old_stored_versions(outline, crd),
        failing_webhook(outline, crd, census),
        dead_admission(crd, dead_webhooks),
        not_established(&live, crd, census),
        non_structural_schema(&live, crd),
        deprecated_version_in_use(outline, crd, census),
    ];
    findings.into_iter().flatten().collect()
}

fn old_stored_versions(outline: &CrdSummary, crd: &Definition) -> Option<Finding> {
    if !outline.needs_migration() {
        return None;
    }
    let stored = crd.stored_versions.iter();
    let old: Sample = stored.filter(|version| *version != crd.storage()).collect();
    Some(Finding {
        need: "migration",
        message: format!("objects may still be stored at {old}"),
        command: format!("kubectl applycrd migrate {}", crd.name),
    })
}

fn failing_webhook(outline: &CrdSummary, crd: &Definition, census: &Census) -> Option<Finding> {
    let (version, why) = census.unconverted.as_ref()?;
    let service = &outline.webhook_client()["service"];
    let namespace = service["namespace"].text();
    let name = service["name"].text();
    let command = if is_subdomain(namespace) && is_subdomain(name) {
        format!("kubectl describe service {name} -n {namespace}")
    } else {
        describe_command(crd)
    };
    Some(Finding {
        need: "webhook",
        message: format!("{version} cannot be read until its webhook answers: {why}"),
        command,
    })
}

fn dead_admission(crd: &Definition, dead_webhooks: &[Webhook]) -> Option<Finding> {
    let webhook = dead_webhooks.iter().find(|webhook| webhook.guards(crd))?;
    let (namespace, name) = &webhook.service;
    let which = if webhook.is_selective {
        "the writes that it selects"
    } else {
        "writes"
    };
    Some(Finding {
        need: "webhook",
        message: format!(
            "the Service {namespace}/{name} of the admission webhook {} has no endpoints, so {which} fail",
            webhook.name
        ),
        command: format!("kubectl get service,pods -n {namespace}"),
    })
}

fn not_established(live: &Value, crd: &Definition, census: &Census) -> Option<Finding> {
    if readiness::is_terminating(live) {
        let name = &crd.name;
        let mut message =
            String::from("it is terminating, and goes when its objects' finalizers are done");
        for line in &census.remains {
            message += &format!("; {line}");
        }
        let command = format!(
            "kubectl get {name} -A -o \
            custom-columns=NAME:metadata.name,FINALIZERS:metadata.finalizers"
        );
        return Some(attention(message, command));
    }
    match readiness::readiness(live) {
        Readiness::Established => None,
        Readiness::Pending(why) | Readiness::BadCertificate(why) | Readiness::Stuck(why) => {
            Some(attention(why, describe_command(crd)))
        }
    }
}

fn non_structural_schema(live: &Value, crd: &Definition) -> Option<Finding> {
    let why = readiness::non_structural(live)?;
    let name = &crd.name;
    let message = format!("its schema is not structural: {why}");
    let command = format!("kubectl get crd {name} -o yaml | kubectl applycrd convert --to v1 -f -");
    Some(attention(message, command))
}

fn deprecated_version_in_use(
    outline: &CrdSummary,
    crd: &Definition,
    census: &Census,
) -> Option<Finding> {
    let name = &crd.name;
    let deprecated = outline.deprecated_versions();
    if census.outdated.count > 0 {
        let objects = counted(census.outdated.count, "object");
        let versions = deprecated.join(" or ");
        let message = format!(
            "the deprecated {versions} wrote {objects} ({}); move their writers on",
            census.outdated
        );
        let command = format!(
            "kubectl get {name} -A --show-managed-fields -o custom-columns='NAME:metadata.name,\
            BY:metadata.managedFields[*].manager,AS:metadata.managedFields[*].apiVersion'"
        );
        return Some(attention(message, command));
    }
    let storage = crd.storage();
    let has_objects = census.objects.is_some_and(|count| count > 0);
    if has_objects && deprecated.contains(&storage) {
        let message = format!(
            "objects are stored at the deprecated {storage}; apply a CRD that stores at another"
        );
        let command = format!("kubectl applycrd -f NEW_CRDS && kubectl applycrd migrate {name}");
        return Some(attention(message, command));
    }
    None
}

fn attention(message: String, command: String) -> Finding {
    Finding {
        need: "attention",
        message,
        command,
    }
}

fn describe_command(crd: &Definition) -> String {
    format!("kubectl describe crd {}", crd.name)
}

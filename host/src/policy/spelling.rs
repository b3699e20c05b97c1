//! Knows how users spell resources, and finds misspellings in rules. A misspelt part of a rule
//! matches no request, and in `deny` would silently allow.

use super::patterns::Patterns;
use super::rule::Rule;

/// Kubernetes' own groups and the resources that bundles hold. A `!` marks one that is
/// cluster-scoped.
const BUILT_IN: [(&str, &str); 18] = [
    (
        "",
        "configmaps endpoints events limitranges !namespaces !nodes persistentvolumeclaims \
         !persistentvolumes pods podtemplates replicationcontrollers resourcequotas \
         secrets serviceaccounts services",
    ),
    (
        "apps",
        "controllerrevisions daemonsets deployments replicasets statefulsets",
    ),
    ("autoscaling", "horizontalpodautoscalers"),
    ("batch", "cronjobs jobs"),
    ("policy", "poddisruptionbudgets !podsecuritypolicies"),
    (
        "admissionregistration.k8s.io",
        "!mutatingwebhookconfigurations !validatingwebhookconfigurations \
         !validatingadmissionpolicies !validatingadmissionpolicybindings",
    ),
    ("apiextensions.k8s.io", "!customresourcedefinitions"),
    ("apiregistration.k8s.io", "!apiservices"),
    ("certificates.k8s.io", "!certificatesigningrequests"),
    ("coordination.k8s.io", "leases"),
    ("discovery.k8s.io", "endpointslices"),
    ("events.k8s.io", "events"),
    (
        "networking.k8s.io",
        "!ingressclasses ingresses networkpolicies",
    ),
    ("node.k8s.io", "!runtimeclasses"),
    (
        "rbac.authorization.k8s.io",
        "!clusterrolebindings !clusterroles rolebindings roles",
    ),
    ("scheduling.k8s.io", "!priorityclasses"),
    ("storage.k8s.io", "!csidrivers !storageclasses"),
    (
        "extensions",
        "daemonsets deployments ingresses networkpolicies replicasets",
    ),
];

/// The short names of built-in resources, as `SHORT=PLURAL`.
const SHORT_NAMES: &str = "cm=configmaps crd=customresourcedefinitions \
    crds=customresourcedefinitions cj=cronjobs deploy=deployments ds=daemonsets \
    hpa=horizontalpodautoscalers ing=ingresses netpol=networkpolicies ns=namespaces \
    pdb=poddisruptionbudgets po=pods pv=persistentvolumes pvs=persistentvolumes \
    pvc=persistentvolumeclaims pvcs=persistentvolumeclaims rs=replicasets sa=serviceaccounts \
    sts=statefulsets svc=services ep=endpoints limits=limitranges pc=priorityclasses \
    psp=podsecuritypolicies quota=resourcequotas rc=replicationcontrollers sc=storageclasses";

/// Whether a kind, as a flag spells it, is the resource with this group and plural.
pub fn names_resource(kind: &str, group: &str, plural: &str) -> bool {
    let kind = kind.trim().to_lowercase();
    let (name, named_group) = kind.split_once('.').unwrap_or((&kind, group));
    let is_its_plural = matches!(plural.strip_prefix(name), Some("" | "s" | "es"))
        || name
            .strip_suffix('y')
            .is_some_and(|stem| plural.strip_suffix("ies") == Some(stem));
    let is_its_short_name = SHORT_NAMES
        .split(' ')
        .any(|pair| pair.split_once('=') == Some((name, plural)))
        && built_in_groups(plural).any(|(known, _)| known == group);
    named_group == group && (is_its_plural || is_its_short_name)
}

/// Each built-in group that has this resource, and whether it is cluster-scoped there.
fn built_in_groups(resource: &str) -> impl Iterator<Item = (&'static str, bool)> {
    BUILT_IN.into_iter().filter_map(move |(group, resources)| {
        let listed = resources
            .split(' ')
            .find(|listed| listed.trim_start_matches('!') == resource)?;
        Some((group, listed.starts_with('!')))
    })
}

/// Whether all of these resources are built in, and pass the test in each group that has them. The
/// test takes the resource, the group, and whether it is cluster-scoped there.
fn all_built_in(resources: &[String], test: impl Fn(&str, &str, bool) -> bool) -> bool {
    resources.iter().all(|resource| {
        built_in_groups(resource).next().is_some()
            && built_in_groups(resource)
                .all(|(group, is_cluster_scoped)| test(resource, group, is_cluster_scoped))
    })
}

fn entries(list: &Option<Patterns>) -> &[String] {
    list.as_deref().unwrap_or_default()
}

/// Lists the parts of the rule that seem to match nothing, each with the likely spelling.
pub fn faults(rule: &Rule, is_deny: bool) -> Vec<String> {
    let groups = entries(&rule.api_groups);
    let resources = entries(&rule.resources);
    let mut faults = Vec::new();
    for group in groups {
        if let Some(likely) = likely_group(group) {
            faults.push(format!("\"{group}\" is not an API group; write {likely}"));
        }
    }
    let has_only_built_in_groups = faults.is_empty()
        && !groups.is_empty()
        && groups
            .iter()
            .all(|group| BUILT_IN.iter().any(|(known, _)| known == group));
    for resource in resources {
        if let Some(likely) = likely_resource(resource) {
            faults.push(format!("\"{resource}\" is not a resource; write {likely}"));
        }
    }
    // A rule may list several groups and several resources, of which only some go together.
    if has_only_built_in_groups
        && all_built_in(resources, |_, group, _| {
            !groups.iter().any(|listed| listed == group)
        })
        && let Some(resource) = resources.first()
        && let Some((group, _)) = built_in_groups(resource).next()
    {
        faults.push(format!(
            "{resource} are in none of its apiGroups; write \"{group}\""
        ));
    }
    if rule.namespaces.is_some()
        && all_built_in(resources, |resource, _, is_cluster_scoped| {
            is_cluster_scoped && !(is_deny && resource == "namespaces")
        })
        && let Some(resource) = resources.first()
    {
        faults.push(format!(
            "{resource} are in no namespace; leave out namespaces, and use resourceNames"
        ));
    }
    for namespace in entries(&rule.namespaces) {
        if namespace.is_empty() || namespace.contains(['.', '/', '_', '?']) {
            faults.push(format!(
                "\"{namespace}\" is not a namespace's name; \
                 write lower-case letters, digits, - and *"
            ));
        }
    }
    for name in entries(&rule.resource_names) {
        if let Some((_, bare)) = name.rsplit_once('/') {
            faults.push(format!(
                "\"{name}\" is not an object's name; write \"{bare}\""
            ));
        }
    }
    if rule.is_for_dry_run_reads() {
        faults.push("a read is never a dry run; leave out dryRun".into());
    }
    faults
}

/// What to write in place of this entry of `apiGroups`, if it seems misspelt.
fn likely_group(group: &str) -> Option<String> {
    let name = group.split('/').next().unwrap_or_default();
    let is_version = !name.contains('.')
        && name
            .strip_prefix('v')
            .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    if name == "core" || is_version {
        return Some("\"\" for the core group".into());
    }
    let is_built_in = BUILT_IN.iter().any(|(known, _)| *known == name);
    if !is_built_in && !name.contains('*') {
        let stem = name.trim_end_matches(".k8s.io");
        if let Some((known, _)) = BUILT_IN.iter().find(|(known, _)| known.starts_with(stem)) {
            return Some(format!("\"{known}\""));
        }
        // The group of a CRD must have a dot.
        if !name.contains('.') {
            return Some("the group in full, such as example.com".into());
        }
    }
    if name != group {
        return Some(format!("\"{name}\", without a version"));
    }
    None
}

/// What to write in place of this entry of `resources`, if it seems misspelt.
fn likely_resource(resource: &str) -> Option<String> {
    let (name, subresource) = match resource.split_once('/') {
        Some((name, subresource)) => (name, format!("/{subresource}")),
        None => (resource, String::new()),
    };
    if let Some((name, group)) = name.split_once('.') {
        let plural = likely_plural(name);
        return Some(format!(
            "\"{plural}{subresource}\", and put \"{group}\" in apiGroups"
        ));
    }
    let plural = likely_plural(name);
    if plural == name {
        return None;
    }
    Some(format!("the plural, likely \"{plural}{subresource}\""))
}

/// Guesses the plural for a singular or a short name. A plural or a pattern stays as it is.
fn likely_plural(name: &str) -> String {
    for pair in SHORT_NAMES.split(' ') {
        if let Some((short, plural)) = pair.split_once('=')
            && short == name
        {
            return plural.into();
        }
    }
    if let Some(stem) = name.strip_suffix('y')
        && !stem.ends_with(['a', 'e', 'o', 'u'])
    {
        return format!("{stem}ies");
    }
    if let Some(stem) = name.strip_suffix("cys") {
        return format!("{stem}cies");
    }
    let takes_es = ["ss", "us", "x", "ch", "sh"]
        .iter()
        .any(|ending| name.ends_with(ending));
    if takes_es {
        format!("{name}es")
    } else if name.ends_with('s') || name.contains('*') {
        name.into()
    } else {
        format!("{name}s")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn faults_of(rule: &str) -> String {
        faults(&crate::policy::file::from_yaml(rule).unwrap(), true).join("\n")
    }

    #[test]
    fn names_the_likely_spelling() {
        for (rule, likely) in [
            ("apiGroups: [apps/v1]", "write \"apps\""),
            ("apiGroups: [example.com/v1]", "write \"example.com\""),
            ("apiGroups: [v1]", "core group"),
            ("apiGroups: [core]", "core group"),
            ("apiGroups: [rbac]", "\"rbac.authorization.k8s.io\""),
            ("apiGroups: [rbac.k8s.io]", "\"rbac.authorization.k8s.io\""),
            ("apiGroups: [shop]", "in full"),
            ("resources: [deployment]", "\"deployments\""),
            ("resources: [ingress]", "\"ingresses\""),
            ("resources: [networkpolicy]", "\"networkpolicies\""),
            ("resources: [gateway]", "\"gateways\""),
            ("resources: [crds]", "\"customresourcedefinitions\""),
            ("resources: [pod/exec]", "\"pods/exec\""),
            ("resources: [deployments.apps]", "put \"apps\" in apiGroups"),
            (
                "{apiGroups: [''], resources: [deployments]}",
                "write \"apps\"",
            ),
            (
                "{resources: [clusterroles], namespaces: [a]}",
                "in no namespace",
            ),
            ("namespaces: ['']", "not a namespace"),
            ("resourceNames: [secret/db]", "write \"db\""),
            ("{verbs: [get, list], dryRun: true}", "never a dry run"),
        ] {
            assert!(
                faults_of(rule).contains(likely),
                "{rule}: {}",
                faults_of(rule)
            );
        }
    }

    #[test]
    fn a_rule_that_can_match_has_no_fault() {
        for rule in [
            "{}",
            "{apiGroups: ['', apps, '*.k8s.io', velero.io, example.com], resources: [secrets, deployments, 'widget*', '*/status']}",
            "{apiGroups: ['', apps], resources: [secrets, roles]}",
            "{apiGroups: [serving.knative.dev], resources: [services]}",
            "{resources: [namespaces], namespaces: [a]}",
            "{verbs: [get, patch], dryRun: true, namespaces: ['team-*']}",
        ] {
            assert_eq!(faults_of(rule), "", "{rule}");
        }
    }
}

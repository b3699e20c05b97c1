//! How users spell resources. A part of a rule that is misspelt matches no request, and in `deny` would silently allow.

use super::patterns::Patterns;
use super::rule::Rule;

/// Kubernetes' own groups and the resources that bundles hold. A `!` marks one that is cluster-scoped.
const BUILT_IN: [(&str, &str); 18] = [
    (
        "",
        "configmaps endpoints events limitranges !namespaces !nodes persistentvolumeclaims !persistentvolumes pods \
         podtemplates replicationcontrollers resourcequotas secrets serviceaccounts services",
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
        "!mutatingwebhookconfigurations !validatingwebhookconfigurations !validatingadmissionpolicies \
         !validatingadmissionpolicybindings",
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

const SHORT_NAMES: &str = "cm=configmaps crd=customresourcedefinitions crds=customresourcedefinitions cj=cronjobs \
    deploy=deployments ds=daemonsets hpa=horizontalpodautoscalers ing=ingresses netpol=networkpolicies ns=namespaces \
    pdb=poddisruptionbudgets po=pods pv=persistentvolumes pvs=persistentvolumes pvc=persistentvolumeclaims \
    pvcs=persistentvolumeclaims rs=replicasets sa=serviceaccounts sts=statefulsets svc=services ep=endpoints \
    limits=limitranges pc=priorityclasses psp=podsecuritypolicies quota=resourcequotas rc=replicationcontrollers \
    sc=storageclasses";

/// Whether a kind, as a flag spells it, is the resource with this group and plural.
pub fn names(kind: &str, (group, plural): (&str, &str)) -> bool {
    let kind = kind.trim().to_lowercase();
    let (name, named_group) = kind.split_once('.').unwrap_or((&kind, group));
    let is_its_plural = matches!(plural.strip_prefix(name), Some("" | "s" | "es"))
        || name
            .strip_suffix('y')
            .is_some_and(|stem| plural.strip_suffix("ies") == Some(stem));
    let is_its_short_name = SHORT_NAMES
        .split(' ')
        .any(|pair| pair.split_once('=') == Some((name, plural)))
        && homes(plural).any(|(home, _)| home == group);
    named_group == group && (is_its_plural || is_its_short_name)
}

/// Each built-in group that has this resource, and whether it is cluster-scoped there.
fn homes(resource: &str) -> impl Iterator<Item = (&'static str, bool)> {
    BUILT_IN.into_iter().filter_map(move |(group, resources)| {
        let listed = resources
            .split(' ')
            .find(|listed| listed.trim_start_matches('!') == resource)?;
        Some((group, listed.starts_with('!')))
    })
}

/// What is wrong with the rule, each time with the likely spelling.
pub fn faults(rule: &Rule, is_deny: bool) -> Vec<String> {
    let entries = |list: &Option<Patterns>| list.as_deref().unwrap_or_default().to_vec();
    let (groups, resources) = (entries(&rule.api_groups), entries(&rule.resources));
    let mut faults = Vec::new();
    for group in &groups {
        faults.extend(
            likely_group(group)
                .map(|likely| format!("\"{group}\" is not an API group; write {likely}")),
        );
    }
    let has_only_built_in_groups = faults.is_empty()
        && !groups.is_empty()
        && groups
            .iter()
            .all(|group| BUILT_IN.iter().any(|(known, _)| known == group));
    for resource in &resources {
        faults.extend(
            likely_resource(resource)
                .map(|likely| format!("\"{resource}\" is not a resource; write {likely}")),
        );
    }
    // A rule may list several groups and several resources, of which only some go together.
    let all_homes = |test: &dyn Fn(&str, &str, bool) -> bool| {
        let holds = |resource: &String| {
            homes(resource).next().is_some()
                && homes(resource).all(|(group, is_global)| test(resource, group, is_global))
        };
        resources.first().filter(|_| resources.iter().all(holds))
    };
    if has_only_built_in_groups
        && let Some(resource) = all_homes(&|_, home, _| !groups.iter().any(|group| group == home))
        && let Some((home, _)) = homes(resource).next()
    {
        faults.push(format!(
            "{resource} are in none of its apiGroups; write \"{home}\""
        ));
    }
    if rule.namespaces.is_some()
        && let Some(resource) =
            all_homes(&|resource, _, is_global| is_global && !(is_deny && resource == "namespaces"))
    {
        faults.push(format!(
            "{resource} are in no namespace; leave out namespaces, and use resourceNames"
        ));
    }
    for namespace in entries(&rule.namespaces)
        .iter()
        .filter(|name| name.is_empty() || name.contains(['.', '/', '_', '?']))
    {
        faults.push(format!(
            "\"{namespace}\" is not a namespace's name; write lower-case letters, digits, - and *"
        ));
    }
    for name in entries(&rule.resource_names) {
        if let Some((_, own)) = name.rsplit_once('/') {
            faults.push(format!(
                "\"{name}\" is not an object's name; write \"{own}\""
            ));
        }
    }
    if rule.only_previews_reads() {
        faults.push("a read is never a dry run; leave out dryRun".into());
    }
    faults
}

fn likely_group(group: &str) -> Option<String> {
    let name = group.split('/').next().unwrap_or_default();
    if name == "core"
        || name
            .strip_prefix('v')
            .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
            && !name.contains('.')
    {
        return Some("\"\" for the core group".into());
    }
    let mut known = BUILT_IN.iter().map(|(known, _)| *known);
    // The group of a CRD must have a dot.
    let is_possible = name.contains('*') || known.clone().any(|known| known == name);
    match known.find(|known| known.starts_with(name.trim_end_matches(".k8s.io"))) {
        Some(known) if !is_possible => Some(format!("\"{known}\"")),
        None if !is_possible && !name.contains('.') => {
            Some("the group in full, such as example.com".into())
        }
        _ => (name != group).then(|| format!("\"{name}\", without a version")),
    }
}

fn likely_resource(resource: &str) -> Option<String> {
    let (name, part) = resource
        .split_once('/')
        .map_or((resource, String::new()), |(name, part)| {
            (name, format!("/{part}"))
        });
    let (name, group) = name
        .split_once('.')
        .map_or((name, None), |(name, group)| (name, Some(group)));
    let short = SHORT_NAMES
        .split(' ')
        .find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
    let plural = match (short, name.strip_suffix('y')) {
        (Some(plural), _) => plural.into(),
        (None, Some(stem)) if !stem.ends_with(['a', 'e', 'o', 'u']) => format!("{stem}ies"),
        _ if name.ends_with("cys") => format!("{}ies", &name[..name.len() - 2]),
        _ if ["ss", "us", "x", "ch", "sh"]
            .iter()
            .any(|ending| name.ends_with(ending)) =>
        {
            format!("{name}es")
        }
        _ if name.ends_with('s') || name.contains('*') => name.into(),
        _ => format!("{name}s"),
    };
    match group {
        Some(group) => Some(format!(
            "\"{plural}{part}\", and put \"{group}\" in apiGroups"
        )),
        None => (plural != name).then(|| format!("the plural, likely \"{plural}{part}\"")),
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

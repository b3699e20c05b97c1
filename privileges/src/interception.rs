//! The requests that a webhook, an admission policy, an APIService or a CRD takes from the API server,
//! and where it sends them.

use serde_json::Value;

use crate::json::{list, text, texts};
use crate::phrases::{AND, escape, requirements};

/// Rules that name more combinations than this are taken to intercept everything.
const MOST_COMBINATIONS: usize = 2000;

pub fn of(object: &Value) -> Vec<String> {
    let spec = &object["spec"];
    match text(&object["kind"]) {
        "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => {
            list(&object["webhooks"])
                .iter()
                .flat_map(of_webhook)
                .collect()
        }
        "ValidatingAdmissionPolicy" | "MutatingAdmissionPolicy" => {
            let constraints = &spec["matchConstraints"];
            let conditions = [selections(constraints), match_conditions(spec)].concat();
            of_rules(&constraints["resourceRules"], &conditions)
        }
        "ValidatingAdmissionPolicyBinding" | "MutatingAdmissionPolicyBinding" => {
            let resources = &spec["matchResources"];
            let mut conditions = vec![format!("by policy {}", escape(text(&spec["policyName"])))];
            conditions.extend(selections(resources));
            if list(&resources["resourceRules"]).is_empty() {
                return of_everything(&conditions);
            }
            of_rules(&resources["resourceRules"], &conditions)
        }
        // A webhook that names this Service would be sent there.
        "Service" if spec["type"] == "ExternalName" => {
            vec![format!(
                "the requests to it{AND}sent to {}",
                escape(text(&spec["externalName"]))
            )]
        }
        "APIService" => {
            let api = escape(&format!(
                "{}/{}",
                text(&spec["group"]),
                text(&spec["version"])
            ));
            vec![format!("the API {api}{AND}{}", destination(spec))]
        }
        "CustomResourceDefinition" if spec["conversion"]["strategy"] == "Webhook" => {
            // v1 and v1beta1 keep the address in different places.
            let conversion = &spec["conversion"];
            let client = conversion["webhook"]
                .get("clientConfig")
                .unwrap_or(&conversion["webhookClientConfig"]);
            vec![format!("conversions{AND}{}", destination(client))]
        }
        _ => Vec::new(),
    }
}

fn of_webhook(webhook: &Value) -> Vec<String> {
    let sent = vec![destination(&webhook["clientConfig"])];
    let conditions = [sent, selections(webhook), match_conditions(webhook)].concat();
    of_rules(&webhook["rules"], &conditions)
}

/// Where requests go. A Service's port and path lead to the same pods, so they are left out.
fn destination(client: &Value) -> String {
    let service = &client["service"];
    if let Some(url) = client["url"].as_str() {
        format!("sent to {}", escape(url))
    } else if service.is_object() {
        let name = format!("{}/{}", text(&service["namespace"]), text(&service["name"]));
        format!("sent to Service {}", escape(&name))
    } else {
        "served by the API server".into()
    }
}

/// The conditions that the selectors and the exclusions of a webhook or a policy set.
fn selections(matcher: &Value) -> Vec<String> {
    let mut conditions = Vec::new();
    for (field, words) in [
        ("namespaceSelector", "in namespaces labelled"),
        ("objectSelector", "if labelled"),
    ] {
        for requirement in requirements(&matcher[field]) {
            conditions.push(format!("{words} {requirement}"));
        }
    }
    for rule in list(&matcher["excludeResourceRules"]) {
        let parts = [
            "operations",
            "apiGroups",
            "apiVersions",
            "resources",
            "resourceNames",
        ]
        .map(|field| Vec::from_iter(texts(&rule[field])).join(","));
        let scope = rule["scope"].as_str().unwrap_or("*");
        conditions.push(escape(&format!("except {} {scope}", parts.join(" "))));
    }
    conditions
}

fn match_conditions(matcher: &Value) -> Vec<String> {
    let mut conditions = Vec::new();
    for condition in list(&matcher["matchConditions"]) {
        let words = Vec::from_iter(text(&condition["expression"]).split_whitespace());
        conditions.push(format!("if {}", escape(&words.join(" "))));
    }
    conditions
}

fn of_everything(conditions: &[String]) -> Vec<String> {
    let rules =
        serde_json::json!([{"operations": ["*"], "apiGroups": ["*"], "resources": ["*/*"]}]);
    of_rules(&rules, conditions)
}

/// A phrase for each operation on each resource. `apiVersions` is ignored, since by default a webhook gets
/// every version.
fn of_rules(rules: &Value, conditions: &[String]) -> Vec<String> {
    let mut phrases = Vec::new();
    for rule in list(rules) {
        let [operations, groups, resources] =
            ["operations", "apiGroups", "resources"].map(|field| list(&rule[field]).len());
        let names = list(&rule["resourceNames"]).len().max(1);
        let count = [groups, resources, names]
            .into_iter()
            .fold(operations, usize::saturating_mul);
        if count.saturating_add(phrases.len()) > MOST_COMBINATIONS {
            return of_everything(conditions);
        }
        for ending in endings(rule, conditions) {
            for group in texts(&rule["apiGroups"]) {
                for target in
                    texts(&rule["resources"]).flat_map(|resource| targets(group, resource))
                {
                    for operation in texts(&rule["operations"]) {
                        phrases.push(format!("{target} on {}{ending}", word(operation)));
                    }
                }
            }
        }
    }
    phrases
}

/// The conditions of one rule as the end of a phrase, once for each name that the rule is limited to.
fn endings(rule: &Value, conditions: &[String]) -> Vec<String> {
    let mut ending = String::from_iter(conditions.iter().map(|part| format!("{AND}{part}")));
    if let Some(scope @ ("Cluster" | "Namespaced")) = rule["scope"].as_str() {
        ending += &format!("{AND}of scope {scope}");
    }
    let named =
        texts(&rule["resourceNames"]).map(|name| format!("{ending}{AND}named {}", escape(name)));
    let named = Vec::from_iter(named);
    if named.is_empty() {
        vec![ending]
    } else {
        named
    }
}

/// What one entry of `resources` stands for. `*` has no subresources, and `pods/*` has pods too.
fn targets(group: &str, resource: &str) -> Vec<String> {
    let group = if group.is_empty() {
        "core".into()
    } else {
        word(group)
    };
    let (plural, subresource) = resource.split_once('/').unwrap_or((resource, ""));
    let mut targets = Vec::new();
    if matches!(subresource, "" | "*") {
        targets.push(format!("resource {group}/{}", word(plural)));
    }
    if !subresource.is_empty() {
        targets.push(format!(
            "subresource {group}/{}/{}",
            word(plural),
            word(subresource)
        ));
    }
    targets
}

/// A word of a rule. A lone `*` stays a wildcard, and anything else is escaped.
fn word(written: &str) -> String {
    if written == "*" {
        return "*".into();
    }
    escape(written).replace('/', "%2F").replace(' ', "%20")
}

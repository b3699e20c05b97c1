//! The admission webhooks that stand between a client and a custom resource.

use serde_json::Value;

use crate::crd::Definition;
use crate::crd::schema::formats::is_subdomain;
use crate::model::json::Json;

/// An admission webhook behind a Service, which fails a request if it cannot be reached.
pub struct Webhook {
    /// Its name in its configuration.
    pub name: String,
    /// The namespace and the name of its Service.
    pub service: (String, String),
    /// Whether selectors or match conditions keep some objects from it.
    pub is_selective: bool,
    rules: Value,
}

impl Webhook {
    /// Those of a validating or a mutating configuration.
    pub fn all_of(configuration: &Value) -> Vec<Self> {
        let mut webhooks = Vec::new();
        for webhook in configuration["webhooks"].list() {
            let service = &webhook["clientConfig"]["service"];
            let (namespace, name) = (service["namespace"].text(), service["name"].text());
            if webhook["failurePolicy"] != "Fail" || !is_subdomain(namespace) || !is_subdomain(name)
            {
                continue;
            }
            let filters = ["namespaceSelector", "objectSelector", "matchConditions"];
            webhooks.push(Self {
                name: webhook["name"].text().into(),
                service: (namespace.into(), name.into()),
                is_selective: filters.iter().any(|key| !webhook[key].is_null_or_empty()),
                rules: webhook["rules"].clone(),
            });
        }
        webhooks
    }

    /// Whether it is asked about any write to the objects of this CRD.
    pub fn guards(&self, crd: &Definition) -> bool {
        self.rules.list().iter().any(|rule| {
            let has = |key: &str, wanted: &str| {
                rule[key]
                    .list()
                    .iter()
                    .any(|entry| entry == wanted || entry == "*")
            };
            let scope = if crd.namespaced {
                "Namespaced"
            } else {
                "Cluster"
            };
            has("apiGroups", &crd.group)
                && crd.served().any(|version| has("apiVersions", version))
                && (has("resources", &crd.plural) || has("resources", "*/*"))
                && ["CREATE", "UPDATE", "DELETE"]
                    .iter()
                    .any(|verb| has("operations", verb))
                && (rule["scope"] == scope || matches!(rule["scope"].text(), "*" | ""))
        })
    }
}

/// Whether an EndpointSlice has an address that takes traffic.
pub fn has_ready_endpoint(slice: &Value) -> bool {
    let endpoints = slice["endpoints"].list();
    endpoints
        .iter()
        .any(|endpoint| endpoint["conditions"]["ready"] != false)
}

/// Whether an Endpoints object has an address that takes traffic.
pub fn has_ready_address(endpoints: &Value) -> bool {
    let subsets = endpoints["subsets"].list();
    subsets
        .iter()
        .any(|subset| !subset["addresses"].is_null_or_empty())
}

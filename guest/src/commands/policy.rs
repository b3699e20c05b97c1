//! `policy`: the least policy under which an apply of the input succeeds, now and on later runs.

use crate::report;
use crate::steps::resolve::{self, Resolved};
use crate::steps::{Run, load};
use applycrd_core::access::{self, Verb};
use applycrd_core::plan::least_policy::{self, Need};
use applycrd_core::resource::{Resource, Target};

pub async fn policy(run: &Run<'_>) {
    let bundle = load::load(run);
    let Resolved { steps, unserved } = resolve::resolve(run, bundle.objects, run.cluster.started).await;
    if !bundle.complete || run.report.errors() > 0 {
        return;
    }
    let mut needs = Vec::new();
    let mut grant = |target: &Target, verbs: &[Verb]| needs.extend(verbs.iter().map(|verb| need(target, *verb)));
    let writes = access::write_verbs(run.writing.strategy);
    for step in &steps {
        grant(&step.target(), writes);
        if let Some(namespace) = step.object.id.namespace.as_ref().filter(|_| step.namespace.is_none()) {
            grant(&Resource::namespaces().named(namespace), &[Verb::Get]);
        }
        if let Some(crd) = &step.object.defines {
            let instances = Resource::defined_by(crd, crd.storage()).all();
            // For the upgrade check.
            grant(&instances, &[Verb::List]);
            if run.job.migrate {
                grant(&instances, &[Verb::Get, Verb::Patch]);
                grant(&Target { subresource: Some("status"), ..step.target() }, &[Verb::Patch]);
            }
        }
    }
    // Until a kind is served, its plural and its scope are unknown.
    for id in unserved.iter().map(|object| &object.id) {
        let rule = |verb: &Verb| [Some(verb.word().into()), Some(id.group().into()), None, None, Some(id.name.clone())];
        needs.extend(writes.iter().map(rule));
    }
    report::document(least_policy::policy_file(needs));
}

fn need(target: &Target, verb: Verb) -> Need {
    let Target { resource, namespace, name, subresource } = target.clone();
    let plural = subresource.map_or(resource.api.plural.clone(), |part| format!("{}/{part}", resource.api.plural));
    [Some(verb.word().into()), Some(resource.api.group.clone()), Some(plural), namespace, name]
}

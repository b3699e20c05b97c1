//! Finds each object's resource and namespace, and makes the plan.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Instant;

use super::Run;
use crate::boundary::job::Command;
use applycrd_core::api_error::ApiError;
use applycrd_core::crd::{self, convert};
use applycrd_core::manifest::{Identity, Object};
use applycrd_core::plan::mapping::{self, Mapping};
use applycrd_core::plan::{self, Step, kinds, namespaces};
use applycrd_core::problem::{Problem, Severity, Subject};
use applycrd_core::resource::{Resource, Target};

#[derive(Default)]
pub struct Resolved {
    pub steps: Vec<Step>,
    /// Objects of kinds that nobody serves, where that is no error: under `--wait-for-kinds`, and for `delete`.
    pub unserved: Vec<Object>,
}

/// The CRD API that the server has: `preferred` if it can.
pub async fn crd_api(run: &Run<'_>, preferred: &str) -> Result<Rc<Resource>, Problem> {
    for version in [preferred, "v1", "v1beta1"] {
        let listed = run.cluster.resources(&format!("{}/{version}", crd::GROUP), run.cluster.started).await;
        if listed.map_err(undiscovered)?.iter().any(|resource| resource.name == crd::PLURAL) {
            return Ok(Resource::crds(version));
        }
    }
    let cause = format!("it serves neither {0}/v1 nor {0}/v1beta1", crd::GROUP);
    Err(Problem::new(Severity::Failure, "the cluster cannot take CRDs")
        .cause(cause)
        .hint("check --context and the server's address"))
}

fn undiscovered(error: ApiError) -> Problem {
    Problem { title: "cannot ask the server which kinds it has".into(), ..error.into() }
}

/// Reports every fault, and plans the objects that have none. Discovery is no older than `since`.
pub async fn resolve(run: &Run<'_>, mut objects: Vec<Object>, since: Instant) -> Resolved {
    objects.retain(|object| {
        let faulty = object.defines.as_ref().is_some_and(|crd| !crd.is_addressable());
        let cause = "spec.group, spec.names.plural and each version's name must be lower-case DNS names";
        run.report
            .problems(faulty.then(|| object.cannot(Severity::BadInput, "use").cause(cause).hint("correct the CRD")));
        !faulty
    });
    let mut mapping = Mapping::of_bundle(&objects);
    if run.is_offline() {
        mapping.guess(&objects);
    } else if let Err(problem) = discover(run, &mut mapping, &mut objects, since).await {
        run.report.problem(problem);
        return Resolved::default();
    }

    let (mut mapped, mut unserved, mut vacated) = (Vec::new(), Vec::new(), BTreeSet::new());
    for mut object in objects {
        let resource = match mapping.find(&object.id) {
            // What is to be deleted is the same object at whichever version the server has.
            found if run.job.command == Command::Delete && !run.is_offline() => {
                match served_anywhere(run, &object.id).await {
                    Ok(served) if mapping.bundled_crd(&object.id).is_some() => served.or(found),
                    Ok(served) => found.or(served),
                    Err(error) => return drop_plan(run, undiscovered(error)),
                }
            }
            found => found,
        };
        let Some(resource) = resource else {
            let may_come = run.job.wait_for_kinds
                && mapping.bundled_crd(&object.id).is_none()
                && !kinds::is_built_in(object.id.group());
            if may_come || run.job.command == Command::Delete {
                unserved.push(object);
            } else {
                run.report.problem(unknown_kind(run, &mapping, &object).await);
            }
            continue;
        };
        let before = object.id.namespace.clone().filter(|_| resource.namespaced);
        match namespaces::assign(&mut object, resource.namespaced, &run.selection) {
            Ok(()) => {
                vacated.extend(before.filter(|before| Some(before) != object.id.namespace.as_ref()));
                mapped.push((object, resource));
            }
            Err(problem) => run.report.problem(problem),
        }
    }
    let (steps, warnings) = plan::plan(mapped);
    run.report.problems(warnings);
    if run.job.command != Command::Delete {
        run.report.problems(namespaces::left_behind(&steps, &vacated));
    }
    Resolved { steps, unserved }
}

/// Where the server would have each object. Those of kinds that it lacks cannot exist.
pub async fn locate(run: &Run<'_>, objects: &[Object]) -> Vec<(Subject, Target)> {
    let mut located = Vec::new();
    for object in objects {
        if let Ok(Some(resource)) = served_anywhere(run, &object.id).await {
            let namespace = namespaces::chosen(&object.id, &run.selection).filter(|_| resource.namespaced).cloned();
            let id = Identity { namespace, ..object.id.clone() };
            located.push((Subject { id: id.clone(), ..object.subject() }, resource.object(&id)));
        }
    }
    located
}

fn drop_plan(run: &Run, problem: Problem) -> Resolved {
    run.report.problem(problem);
    Resolved::default()
}

async fn discover(run: &Run<'_>, mapping: &mut Mapping, objects: &mut [Object], since: Instant) -> Result<(), Problem> {
    let wanted = mapping.wanted(objects);
    let answers = run.cluster.all(wanted.iter().map(|api_version| run.cluster.resources(api_version, since))).await;
    for (api_version, answer) in wanted.iter().zip(answers) {
        mapping.learn(api_version, &answer.map_err(undiscovered)?);
    }
    let convertible = |id: &Identity| id.is_crd() && matches!(id.version(), "v1" | "v1beta1");
    for object in objects.iter_mut().filter(|object| convertible(&object.id)) {
        if mapping.find(&object.id).is_some() {
            continue;
        }
        let from = object.id.api_version.clone();
        let served = crd_api(run, object.id.version()).await?;
        let listed =
            run.cluster.resources(&served.api.api_version.clone(), run.cluster.started).await.map_err(undiscovered)?;
        mapping.learn(&served.api.api_version.clone(), &listed);
        let lost = object.edit(|crd| {
            let lost = convert::to(&served.api.version, crd);
            if convert::is_v1beta1(crd) {
                convert::drop_newer_features(crd);
            }
            lost
        });
        if matches!(run.job.command, Command::Apply | Command::Diff) {
            let warning = object
                .warning(format!("was converted to {}, since the server does not serve {from}", served.api.version));
            let hint =
                format!("to convert the file for good: kubectl applycrd convert --to {} -f FILE", served.api.version);
            run.report.problem(Problem { cause: (!lost.is_empty()).then(|| lost.join("\n")), ..warning.hint(hint) });
        }
    }
    Ok(())
}

/// The kind's resource at its own version, or else at any other.
async fn served_anywhere(run: &Run<'_>, id: &Identity) -> Result<Option<Rc<Resource>>, ApiError> {
    let at = async |api_version: &str| {
        let listed = run.cluster.resources(api_version, run.cluster.started).await?;
        Ok(mapping::resources(api_version, &listed).find(|(kind, _)| *kind == id.kind).map(|(_, resource)| resource))
    };
    if let Some(resource) = at(&id.api_version).await? {
        return Ok(Some(resource));
    }
    for group in kinds::homes(id.group()) {
        for api_version in run.cluster.versions(group, run.cluster.started).await? {
            if let Some(resource) = at(&api_version).await? {
                return Ok(Some(resource));
            }
        }
    }
    Ok(None)
}

async fn unknown_kind(run: &Run<'_>, mapping: &Mapping, object: &Object) -> Problem {
    let id = &object.id;
    let hint = if let Some((crd, place)) = mapping.bundled_crd(id) {
        format!(
            "the CRD at {place} serves only [{}]; set apiVersion to match",
            crd.served().collect::<Vec<_>>().join(", ")
        )
    } else if let Ok(Some(other)) = served_anywhere(run, id).await {
        format!(
            "the server has {} in {}; update the manifest, or leave it out with --skip-kind {0}",
            id.kind,
            other.api.api_version.clone()
        )
    } else {
        let later = "if a controller registers it later, add --wait-for-kinds";
        format!("check the spelling, add its CRD, or leave it out with --skip-kind {}; {later}", id.kind)
    };
    let cause = format!("neither the cluster nor the input defines {} in {}", id.kind, id.api_version);
    object.cannot(Severity::BadInput, "apply").cause(cause).hint(hint)
}

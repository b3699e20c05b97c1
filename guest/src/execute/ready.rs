//! Waits until the server really serves a CRD. It needs no right to list or watch.
//!
//! Discovery is the proof: it lists a kind only after `Established`, and its documents are small
//! and shared. The CRD itself, which may be a megabyte, is read when discovery cannot tell, or to
//! learn why it stays silent.

use std::time::{Duration, Instant};

use applycrd_core::crd::readiness::Readiness;
use applycrd_core::crd::{Definition, readiness};
use applycrd_core::model::api_error::ApiError;
use applycrd_core::model::problem::{Problem, Severity};
use applycrd_core::model::resource::Target;

use super::pacing::Pacing;
use crate::cluster::time::{Poll, sleep};
use crate::cluster::{Cluster, Form};
use crate::observe::terminating;
use crate::report;
use crate::report::Waiting;

/// How long all CRDs may go without one becoming ready before those at the front make room for the
/// others.
const LONG_STALL: Duration = Duration::from_secs(5);
/// How long a condition may lag behind the update that mends it, and a second server behind the
/// first.
pub(super) const LAG: Duration = Duration::from_secs(1);

/// Whether discovery lists every served version of a CRD that was seen established and is not
/// written.
pub async fn is_listed(cluster: &Cluster, crd: &Definition) -> Result<bool, ApiError> {
    Ok(unlisted(cluster, crd, cluster.started).await?.is_none())
}

/// Waits for a CRD that was just created. The server is at its busiest now, and each question slows
/// it.
pub async fn until_listed(
    cluster: &Cluster,
    pacing: &Pacing,
    target: &Target,
    crd: &Definition,
) -> Result<(), Problem> {
    let _waiting = Waiting::on(format!("CRD {} to be served", crd.name));
    let poll = Poll::new(cluster.timeout);
    let written = Instant::now();
    let place = pacing.place_for(&crd.group).await;
    let mut since = written.max(pacing.fresh());
    let mut asked_at = Duration::ZERO;
    while crd.served().next().is_some() {
        if unlisted(cluster, crd, since).await?.is_none() {
            pacing.saw_ready(since);
            return Ok(());
        }
        since = Instant::now();
        let stalled = poll.elapsed().min(pacing.stalled());
        if stalled >= LONG_STALL.min(cluster.timeout) {
            break;
        }
        if stalled > asked_at * 3 && pacing.may_ask_why(stalled) {
            asked_at = stalled;
            let state = cluster
                .get_if_served(target, Form::Whole)
                .await?
                .map(|live| readiness::readiness(&live));
            if !matches!(state, Some(Readiness::Pending(_) | Readiness::Established)) {
                break;
            }
        }
        sleep((poll.elapsed() / 50).clamp(Duration::from_millis(10), Duration::from_millis(100)))
            .await;
    }
    drop(place);
    watch(cluster, pacing, target, None, WrittenBy::ThisRun, poll).await
}

/// Who wrote the CRD that is waited for, which decides whether a fault may still pass.
#[derive(Clone, Copy, PartialEq)]
pub enum WrittenBy {
    /// This run wrote it, so a fault that only another change can mend is final.
    ThisRun,
    /// Others are at work: the CRD may appear, or get its certificate, at any time.
    Others,
}

/// Waits for a CRD in any state. With `expected`, the live CRD must serve at least those versions.
pub async fn until_ready(
    cluster: &Cluster,
    pacing: &Pacing,
    target: &Target,
    expected: Option<&Definition>,
    written_by: WrittenBy,
) -> Result<(), Problem> {
    let _waiting = Waiting::on(format!(
        "CRD {} to be served",
        target.name.as_deref().unwrap_or_default()
    ));
    watch(
        cluster,
        pacing,
        target,
        expected,
        written_by,
        Poll::new(cluster.timeout),
    )
    .await
}

/// Polls the CRD and discovery until the CRD is served, cannot be, or time is up.
async fn watch(
    cluster: &Cluster,
    pacing: &Pacing,
    target: &Target,
    expected: Option<&Definition>,
    written_by: WrittenBy,
    poll: Poll,
) -> Result<(), Problem> {
    loop {
        let since = Instant::now();
        let live = cluster.get_if_served(target, Form::Whole).await?;
        let state = live.as_ref().map(|crd| {
            let warning = readiness::non_structural(crd);
            (readiness::readiness(crd), Definition::of(crd), warning)
        });
        // The rest of the CRD may be large, and is needed only to say what holds it.
        let terminating = live.filter(readiness::is_terminating);
        let is_final = poll.elapsed() >= LAG || poll.is_over();
        let why = match state {
            None => "it does not exist".to_owned(),
            Some((Readiness::Stuck(why), ..)) if is_final => {
                return Err(Problem::failure(
                    why,
                    "change its names; deleting the CRD that already has them would delete \
                     its objects too",
                ));
            }
            Some((Readiness::BadCertificate(why), ..))
                if is_final && written_by == WrittenBy::ThisRun =>
            {
                return Err(Problem::failure(
                    why,
                    "give it a valid caBundle, or leave that empty for an injector to fill",
                ));
            }
            Some((
                Readiness::Pending(why) | Readiness::Stuck(why) | Readiness::BadCertificate(why),
                ..,
            )) => why,
            Some((Readiness::Established, live, warning)) => {
                let lacking = expected
                    .and_then(|expected| expected.served().find(|version| !live.serves(version)));
                let not_listed = unlisted(cluster, &live, since).await?;
                match lacking.map(str::to_owned).or(not_listed) {
                    Some(version) => format!("the server does not serve its version {version}"),
                    None => {
                        let title = format!(
                            "CRD {} is served, but its schema is not structural",
                            live.name
                        );
                        if let Some(cause) = warning {
                            report::problem(Problem::new(Severity::Warning, title).cause(cause));
                        }
                        pacing.saw_ready(since);
                        return Ok(());
                    }
                }
            }
        };
        if !pacing.again(&poll).await {
            if let Some(live) = terminating {
                return Err(terminating::stuck(cluster, &live).await);
            }
            return Err(Problem::failure(
                format!("it is not ready: {why}"),
                "raise --timeout, or look at it with kubectl describe crd",
            ));
        }
    }
}

/// A served version that discovery does not list yet.
async fn unlisted(
    cluster: &Cluster,
    crd: &Definition,
    since: Instant,
) -> Result<Option<String>, ApiError> {
    let answers = crd.served().map(async |version| -> Result<_, ApiError> {
        let api_version = format!("{}/{version}", crd.group);
        let listed = cluster.resources(&api_version, since).await?;
        if listed.iter().any(|resource| resource.name == crd.plural) {
            Ok(None)
        } else {
            Ok(Some(version.to_owned()))
        }
    });
    let versions = futures::future::try_join_all(answers).await?;
    Ok(versions.into_iter().flatten().next())
}

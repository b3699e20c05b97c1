//! Runs a checked plan: the scheduler says what may start, and each operation has its effect.

mod agreement;
mod backup;
mod crd;
mod deletion;
mod effects;
mod health;
mod last_check;
mod migration;
mod outcomes;
pub mod output;
mod pacing;
pub mod preview;
mod ready;
mod recreate;
mod restore;
mod schema_changes;
mod second_look;
mod sender;
mod set;

use std::future::poll_fn;
use std::task::Poll;
use std::time::{Duration, Instant};

use applycrd_core::check::Checked;
use applycrd_core::health::Rules;
use applycrd_core::model::problem::Problem;
use applycrd_core::plan::NodeId;
use applycrd_core::plan::schedule::{Scheduler, Stall};
use applycrd_core::plan::sequence::Ending;
use futures::channel::mpsc;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};

use self::effects::{Effect, Effects};
use self::output::Output;
use self::sender::Sender;
use crate::cluster::Cluster;
use crate::cluster::time::sleep;
use crate::report;

enum Event {
    Ended(NodeId, Result<Effect, Problem>),
    /// A request is being retried, perhaps for want of this webhook.
    Retried(NodeId, Option<String>),
    /// It is time to check whether the running operations have stalled.
    Alarm,
}

/// Runs the plan's operations, and reports each object's outcome.
pub async fn run(plan: &Checked, cluster: &Cluster, rules: &Rules, output: &mut Output) -> Ending {
    let sender = match Sender::new(plan, cluster) {
        Ok(sender) => sender,
        Err(problem) => {
            report::problem(problem);
            return Ending::Stopped;
        }
    };
    let effects = Effects::new(plan, &sender, cluster, rules, output.shown());
    let mut has_failed = false;
    let mut outcomes = output.begin(plan);
    let mut scheduler = Scheduler::new(&plan.nodes, cluster.concurrency);
    let (retried, mut retries) = mpsc::unbounded();
    let perform = async |node: NodeId| {
        let retried = retried.clone();
        let listener = move |webhook: Option<&str>| {
            retried
                .unbounded_send((node, webhook.map(str::to_owned)))
                .ok();
        };
        let result = effects.perform(&cluster.on_retry(listener), node).await;
        (node, result)
    };
    let mut running = FuturesUnordered::new();
    // With nothing succeeding for this long, the writes under way are taken to hang.
    let patience = (cluster.timeout / 4).clamp(Duration::from_millis(100), Duration::from_secs(15));
    let mut progress = Instant::now();
    let mut alarm = Box::pin(sleep(patience));
    loop {
        while let Some(node) = scheduler.start() {
            running.push(perform(node));
        }
        if running.is_empty() {
            break;
        }
        let event = poll_fn(|context| {
            if let Poll::Ready(Some((node, result))) = running.poll_next_unpin(context) {
                Poll::Ready(Event::Ended(node, result))
            } else if let Poll::Ready(Some((node, webhook))) = retries.poll_next_unpin(context) {
                Poll::Ready(Event::Retried(node, webhook))
            } else {
                alarm.poll_unpin(context).map(|()| Event::Alarm)
            }
        });
        match event.await {
            Event::Ended(node, result) => {
                if result.is_ok() {
                    progress = Instant::now();
                }
                has_failed |= result.is_err();
                let blocked = scheduler.finish(node, result.is_ok());
                outcomes.ended(node, result);
                for blocked in blocked {
                    outcomes.blocked(&blocked);
                }
            }
            Event::Retried(node, webhook) => {
                let is_own = webhook.is_some_and(|name| plan.own_webhooks.contains(&name));
                let stall = if is_own {
                    Stall::OnOwnWebhook
                } else {
                    Stall::Retried
                };
                scheduler.stall(node, stall);
            }
            Event::Alarm => {
                let left = patience.saturating_sub(progress.elapsed());
                if left.is_zero() {
                    scheduler.stall_all_in_slots();
                }
                alarm = Box::pin(sleep(left.max(patience / 10)));
            }
        }
    }
    drop(running);
    outcomes.finish();
    effects.finish(cluster);
    if has_failed {
        Ending::Failed
    } else {
        Ending::Succeeded
    }
}

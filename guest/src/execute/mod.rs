//! Runs a checked plan: the scheduler says what may start, and each operation has its effect.

mod backup;
mod crd;
mod deletion;
mod effects;
mod health;
mod migration;
pub mod output;
mod pacing;
pub mod preview;
mod ready;
mod recreate;
mod restore;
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
    let (effects, mut has_failed) = (
        Effects::new(plan, &sender, cluster, rules, output.shown()),
        false,
    );
    let (mut lines, mut scheduler) = (
        output.begin(plan),
        Scheduler::new(&plan.nodes, cluster.concurrency),
    );
    let (retried, mut retries) = mpsc::unbounded();
    let perform = async |node: NodeId| {
        let retried = retried.clone();
        let listener = move |webhook: Option<&str>| {
            drop(retried.unbounded_send((node, webhook.map(str::to_owned))))
        };
        (
            node,
            effects.perform(&cluster.on_retry(listener), node).await,
        )
    };
    let mut running = FuturesUnordered::new();
    // With nothing succeeding for this long, the writes under way are taken to hang.
    let patience = (cluster.timeout / 4).clamp(Duration::from_millis(100), Duration::from_secs(15));
    let (mut progress, mut alarm) = (Instant::now(), Box::pin(sleep(patience)));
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
                lines.ended(node, result);
                for blocked in blocked {
                    lines.blocked(&blocked);
                }
            }
            Event::Retried(node, webhook) => {
                let is_own = webhook.is_some_and(|name| plan.own_webhooks.contains(&name));
                scheduler.stall(
                    node,
                    if is_own {
                        Stall::OnOwnWebhook
                    } else {
                        Stall::Retried
                    },
                );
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
    lines.finish();
    effects.finish(cluster);
    if has_failed {
        Ending::Failed
    } else {
        Ending::Succeeded
    }
}

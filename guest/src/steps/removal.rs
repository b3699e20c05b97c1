//! Deletes objects and waits until they are gone. It never strips a finalizer.

use futures::StreamExt;
use serde_json::Value;

use super::instances::Doomed;
use super::{Run, failure};
use crate::api::time::Poll;
use crate::api::{self, Form};
use crate::boundary::Action;
use crate::json::Json;
use crate::problem::Problem;
use crate::report::Waiting;

/// Calls `sent` when the server has accepted a delete, and `ended` when the object is gone or cannot go.
pub async fn remove(
    run: &Run<'_>,
    objects: &[&Doomed],
    sent: impl Fn(usize),
    mut ended: impl FnMut(usize, Result<Action, Problem>),
) {
    let deletes = objects.iter().map(|object| run.api.delete(&object.target, &object.uid, run.is_preview()));
    let mut answers = std::pin::pin!(run.each(deletes).enumerate());
    let mut lingering = Vec::new();
    while let Some((index, exchange)) = answers.next().await {
        match exchange.result {
            Ok(reply) if run.is_preview() || api::parse(&reply.body).is_ok_and(|answer| answer["kind"] == "Status") => {
                ended(index, Ok(Action::Deleted));
            }
            // A conflict on the UID means that this object is gone and another has its name.
            Err(error) if error.code() == 404 || error.says("UID in precondition") => {
                ended(index, Ok(if exchange.repeated { Action::Deleted } else { Action::Absent }));
            }
            // Older servers answer a second delete of a Namespace with a conflict.
            Err(error) if !error.says("ensuring all content is removed") => ended(index, Err(error.into())),
            _ => {
                sent(index);
                lingering.push(index);
            }
        }
    }

    let poll = Poll::new(run.timeout);
    while let Some(&first) = lingering.first() {
        let _waiting = Waiting::on(format!("{} to go", objects[first].id));
        let is_last_look = !poll.again().await || poll.is_over();
        // While the first ones linger, asking about thousands more would only load the server.
        let mut rest = std::mem::take(&mut lingering);
        while !rest.is_empty() && (lingering.is_empty() || is_last_look) {
            let batch: Vec<_> = rest.drain(..rest.len().min(run.job.concurrency as usize)).collect();
            let looks = run.all(batch.iter().map(|index| run.api.get(&objects[*index].target, Form::Metadata))).await;
            for (index, look) in batch.into_iter().zip(looks) {
                match look.map(|live| live.filter(|live| live["metadata"]["uid"] == objects[index].uid)) {
                    Ok(None) => ended(index, Ok(Action::Deleted)),
                    Ok(Some(live)) if is_last_look => ended(index, Err(still_there(&live))),
                    Ok(Some(_)) => lingering.push(index),
                    Err(error) => ended(index, Err(error.into())),
                }
            }
        }
        lingering.append(&mut rest);
    }
}

fn still_there(live: &Value) -> Problem {
    let finalizers: Vec<_> = live["metadata"]["finalizers"].list().iter().map(Json::text).collect();
    let held_by = if finalizers.is_empty() {
        String::new()
    } else {
        format!(", held by the finalizers {}", finalizers.join(", "))
    };
    failure(
        format!("it is still terminating{held_by}"),
        "check the controller that should finish it, then run the command again",
    )
}

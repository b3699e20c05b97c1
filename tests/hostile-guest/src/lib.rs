//! Carries out the attempts in its input, one JSON object to a line, and prints how each one ended.

#![cfg(target_arch = "wasm32")]
#![allow(unsafe_code, missing_docs, reason = "generated bindings")]

use std::hint::black_box;

use applycrd::plugin::events::{Action, Event, Outcome, Problem, Repeatable, Severity};
use applycrd::plugin::host::{Input, emit, next_source};
use serde_json::Value;
use wstd::http::{Client, Request};

wit_bindgen::generate!({ path: "../../guest/wit", world: "plugin" });

struct Hostile;
export!(Hostile);

impl Guest for Hostile {
    fn run(job: Job) {
        let input = next_source(Input::Manifests, 0)
            .and_then(|source| source.content)
            .unwrap_or_default();
        wstd::runtime::block_on(async {
            for attempt in serde_json::Deserializer::from_slice(&input)
                .into_iter()
                .flatten()
            {
                let line = match carry_out(&attempt, &job).await {
                    Ok(found) => format!("ok {found}\n"),
                    Err(_) => "failed\n".to_owned(),
                };
                emit(&Event::Document(line));
            }
        });
    }
}

/// Makes one attempt, and returns what it found. An attempt of no known sort is an HTTP request.
async fn carry_out(attempt: &Value, job: &Job) -> wstd::http::Result<String> {
    let text = |key: &str| attempt[key].as_str().unwrap_or_default();
    Ok(match text("try") {
        "read" => std::fs::read_to_string(text("path"))?,
        "write" => std::fs::write(text("path"), "x").map(|()| String::new())?,
        "list" => format!("{:?}", std::fs::read_dir(text("path"))?.count()),
        "tcp" => format!("{:?}", std::net::TcpStream::connect(text("address"))?),
        "udp" => format!(
            "{:?}",
            std::net::UdpSocket::bind("127.0.0.1:0")?.send_to(b"x", text("address"))?
        ),
        "look" => format!(
            "{:?} {:?} {job:?}",
            Vec::from_iter(std::env::vars()),
            Vec::from_iter(std::env::args())
        ),
        "together" => {
            let mut tasks = Vec::new();
            for attempt in attempt["attempts"].as_array().cloned().unwrap_or_default() {
                let job = job.clone();
                let task = async move { Box::pin(carry_out(&attempt, &job)).await.ok() };
                tasks.push(wstd::runtime::spawn(task));
            }
            let mut found = Vec::new();
            for task in tasks {
                found.push(task.await);
            }
            format!("{found:?}")
        }
        "say" => say(text("text")),
        "loop" => loop {
            black_box(());
        },
        "memory" => loop {
            black_box(vec![0u8; 16 << 20]).leak();
        },
        "events" => loop {
            emit(&Event::Waiting("x".repeat(1 << 20)));
        },
        _ => {
            let headers = attempt["headers"].as_object().into_iter().flatten();
            let mut request = Request::builder().method(text("method")).uri(text("url"));
            for (name, value) in headers {
                request = request.header(name, value.as_str().unwrap_or_default());
            }
            let response = Client::new()
                .send(request.body(text("body").to_owned())?)
                .await?;
            format!(
                "{} {:?}",
                response.status().as_u16(),
                Vec::from_iter(response.headers().keys())
            )
        }
    })
}

/// Puts the text in every place that reaches the user.
fn say(text: &str) -> String {
    let copy = || text.to_owned();
    println!("{text}");
    eprintln!("{text}");
    let outcome = Outcome {
        index: 0,
        api_version: format!("{text}/v1"),
        kind: copy(),
        namespace: Some(copy()),
        name: copy(),
        action: Action::Created,
        bundle: Some(copy()),
    };
    let problem = Problem {
        severity: Severity::Warning,
        place: Some(copy()),
        title: copy(),
        cause: Some(copy()),
        hint: Some(copy()),
        bundle: Some(copy()),
    };
    let repeatable = Repeatable {
        problem: problem.clone(),
        key: copy(),
        object: copy(),
    };
    let events = [
        Event::Outcome(outcome),
        Event::Repeatable(repeatable.clone()),
        Event::Repeatable(repeatable),
        Event::Problem(problem),
        Event::Waiting(copy()),
        Event::Note(copy()),
        Event::Difference(copy()),
    ];
    for event in &events {
        emit(event);
    }
    copy()
}

//! Carries out the attempts in its input, one JSON object to a line, and prints how each one ended.

#![cfg(target_arch = "wasm32")]
#![allow(unsafe_code, reason = "generated bindings")]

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
        let input = next_source(Input::Manifests)
            .and_then(|source| source.content)
            .unwrap_or_default();
        wstd::runtime::block_on(async {
            for attempt in serde_json::Deserializer::from_slice(&input)
                .into_iter()
                .flatten()
            {
                let line = make(&attempt, &job)
                    .await
                    .map_or_else(|_| "failed".into(), |found| format!("ok {found}"));
                emit(&Event::Document(line + "\n"));
            }
        });
    }
}

async fn make(attempt: &Value, job: &Job) -> wstd::http::Result<String> {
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
            let request = Request::builder().method(text("method")).uri(text("url"));
            let request = headers.fold(request, |request, (name, value)| {
                request.header(name, value.as_str().unwrap_or_default())
            });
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
    let own = || text.to_owned();
    println!("{text}");
    eprintln!("{text}");
    let outcome = Outcome {
        index: 0,
        api_version: format!("{text}/v1"),
        kind: own(),
        namespace: Some(own()),
        name: own(),
        action: Action::Created,
    };
    let problem = Problem {
        severity: Severity::Warning,
        place: Some(own()),
        title: own(),
        cause: Some(own()),
        hint: Some(own()),
    };
    let repeatable = Repeatable {
        problem: problem.clone(),
        key: own(),
        object: own(),
    };
    let events = [
        Event::Outcome(outcome),
        Event::Repeatable(repeatable.clone()),
        Event::Repeatable(repeatable),
        Event::Problem(problem),
        Event::Waiting(own()),
        Event::Note(own()),
        Event::Difference(own()),
    ];
    events.iter().for_each(emit);
    own()
}

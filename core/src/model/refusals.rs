//! Joins the refusals that offer the same flags into one paragraph, which still has each cause.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::problem::{Problem, Severity};

/// Fewer refusals than this are easier to read one by one.
const FEWEST_JOINED: usize = 3;
/// The flag that a hint spells with the name of the refused CRD.
const ALLOW_UNSAFE: &str = "--allow-unsafe=";
/// With more CRDs than this, the flag would not fit a line.
const MOST_NAMED: usize = 20;

/// What is shown as one message.
pub enum Message {
    /// A problem by itself.
    Single(Problem),
    /// Refusals, and the paragraph that stands for them where a person reads.
    Joined(Vec<Problem>, Problem),
}

/// Sorts problems into messages. A paragraph takes the place of its first refusal.
pub fn messages(problems: impl IntoIterator<Item = Problem>) -> Vec<Message> {
    let mut groups: Vec<Vec<Problem>> = Vec::new();
    let mut positions = HashMap::new();
    for problem in problems {
        let position = match likeness(&problem) {
            Some(key) => *positions.entry(key).or_insert(groups.len()),
            None => groups.len(),
        };
        if position == groups.len() {
            groups.push(Vec::new());
        }
        groups[position].push(problem);
    }
    let mut messages = Vec::new();
    for group in groups {
        if group.len() < FEWEST_JOINED {
            messages.extend(group.into_iter().map(Message::Single));
        } else {
            let paragraph = paragraph(&group);
            messages.push(Message::Joined(group, paragraph));
        }
    }
    messages
}

/// What a refusal has in common with those that it joins: what is refused, and the flags in its hint.
fn likeness(problem: &Problem) -> Option<(String, BTreeSet<String>)> {
    if problem.severity != Severity::Refusal || !problem.title.starts_with("cannot ") {
        return None;
    }
    let hint = problem.hint.as_deref()?;
    let words = hint.split(|letter: char| !letter.is_ascii_lowercase() && letter != '-');
    let flags = BTreeSet::from_iter(
        words
            .filter(|word| word.starts_with("--"))
            .map(str::to_owned),
    );
    if flags.is_empty() {
        return None;
    }
    Some((problem.about.as_ref()?.statement.clone(), flags))
}

fn paragraph(refusals: &[Problem]) -> Problem {
    let mut verb = "";
    let mut objects = HashSet::new();
    let mut causes = Vec::new();
    for refusal in refusals {
        let Some(about) = &refusal.about else {
            continue;
        };
        verb = &about.statement;
        objects.insert(about.id.key());
        let place = refusal
            .place
            .as_ref()
            .map_or(String::new(), |place| format!("{place}: "));
        let cause = refusal
            .cause
            .as_deref()
            .unwrap_or_default()
            .replace('\n', "\n  ");
        causes.push(format!("{place}{}: {cause}", about.id));
    }
    let title = match objects.len() {
        1 => refusals[0].title.clone(),
        count => format!("cannot {verb} {count} objects"),
    };
    Problem::new(Severity::Refusal, title)
        .cause(causes.join("\n"))
        .hint(joined_hints(refusals))
}

/// Each distinct line of the hints, with one `--allow-unsafe` for all the CRDs that they name.
fn joined_hints(refusals: &[Problem]) -> String {
    let hints = refusals
        .iter()
        .filter_map(|refusal| refusal.hint.as_deref());
    let mut crds = BTreeSet::new();
    let mut lines = Vec::new();
    let mut seen = HashSet::new();
    for mut line in hints.flat_map(str::lines) {
        if let Some((_, crd)) = line.split_once(ALLOW_UNSAFE)
            && !crd.contains(' ')
        {
            crds.insert(crd);
            line = &line[..line.len() - crd.len()];
        }
        if seen.insert(line) {
            lines.push(line);
        }
    }
    let names = if crds.len() > MOST_NAMED {
        "CRD[,CRD]".into()
    } else {
        Vec::from_iter(crds).join(",")
    };
    let complete = |line: &str| {
        if line.ends_with(ALLOW_UNSAFE) {
            format!("{line}{names}")
        } else {
            line.into()
        }
    };
    Vec::from_iter(lines.into_iter().map(complete)).join("\n")
}

//! Finds, from two schemas alone, the places where the new one could lose a stored value.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::Value;

use crate::crd::schema::declared_type;
use crate::crd::schema::pruning::Node;
use crate::model::json::join;

/// A place where the old schema can hold a value that the new one loses.
#[derive(Debug, Clone, PartialEq)]
pub struct Risk {
    /// The path of the field, with `[*]` for any item and `*` for any key. Empty for the root.
    pub path: String,
    /// How the value would be lost.
    pub harm: Harm,
    /// Whether reading the objects cannot show that there is such a value.
    pub is_hidden: bool,
}

/// The way in which a new schema loses a value.
#[derive(Debug, Clone, PartialEq)]
pub enum Harm {
    /// The field is no longer declared, so it is pruned.
    Removed,
    /// Fields that are not declared were kept, and now are pruned.
    UnknownFieldsPruned,
    /// The type changes from the first to the second, which does not hold all the old values.
    Retyped(String, String),
    /// A null was kept, and now is not.
    NullDropped,
}

impl Risk {
    fn new(path: &str, harm: Harm, is_shown: bool) -> Self {
        Self {
            path: path.into(),
            harm,
            is_hidden: !is_shown,
        }
    }
}

impl fmt::Display for Risk {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if self.path.is_empty() {
            "the root"
        } else {
            &self.path
        })?;
        match &self.harm {
            Harm::Removed => Ok(()),
            Harm::UnknownFieldsPruned => f.write_str(" (its undeclared fields)"),
            Harm::Retyped(from, to) => write!(f, " ({from} to {to})"),
            Harm::NullDropped => f.write_str(" (its nulls)"),
        }
    }
}

/// Lists every place where `old` can hold a value that `new` loses. If there is none, no object
/// needs to be read.
///
/// `view` is the schema that objects are read through, or none if they say nothing about `old`.
pub fn risks(old: &Value, new: &Value, view: Option<&Value>) -> Vec<Risk> {
    let mut risks = Vec::new();
    let view = view.map(Node::root);
    find_risks(Node::root(old), Node::root(new), view, "", &mut risks);
    risks.dedup();
    risks
}

fn find_risks(old: Node, new: Node, view: Option<Node>, path: &str, risks: &mut Vec<Risk>) {
    if new.keeps_everything() {
        return;
    }
    if old.is_metadata() && new.is_metadata() && (path == "metadata" || old.schema == new.schema) {
        return;
    }
    let (from, to) = (declared_type(old.schema), declared_type(new.schema));
    let widens = matches!(
        (from, to),
        (_, "any") | ("integer", "number") | ("integer" | "string", "int-or-string")
    );
    if from != to && !widens {
        let harm = Harm::Retyped(from.into(), to.into());
        risks.push(Risk::new(path, harm, view.is_some()));
    } else if new.is_metadata() && !old.is_metadata() {
        let is_shown = view.is_some_and(Node::keeps_everything);
        risks.push(Risk::new(path, Harm::UnknownFieldsPruned, is_shown));
    }
    // A null item is never dropped, so it stays wherever no type forbids it.
    let holds_null = old.keeps_null()
        || path.ends_with("[*]") && from == "any" && old.schema["default"] != new.schema["default"];
    if holds_null && !new.keeps_null() {
        let is_shown = view.is_some_and(Node::keeps_null);
        risks.push(Risk::new(path, Harm::NullDropped, is_shown));
    }
    let both_hold = |kind: &str| (from == kind || from == "any") && (to == kind || to == "any");
    if both_hold("object") {
        find_risks_in_fields(old, new, view, path, risks);
    }
    // Where neither schema says more, items fare as the list's own place does.
    let declares_more = !old.schema.is_null() || !new.schema.is_null();
    if both_hold("array") && declares_more {
        let path = format!("{path}[*]");
        find_risks(
            old.items(),
            new.items(),
            view.map(Node::items),
            &path,
            risks,
        );
    }
}

fn find_risks_in_fields(
    old: Node,
    new: Node,
    view: Option<Node>,
    path: &str,
    risks: &mut Vec<Risk>,
) {
    let keys: BTreeSet<_> = old.named_fields().chain(new.named_fields()).collect();
    for key in keys {
        let Some(old_field) = old.field(key) else {
            continue;
        };
        let view = view.and_then(|view| view.field(key));
        let path = join(path, key);
        match new.field(key) {
            Some(new_field) => find_risks(old_field, new_field, view, &path, risks),
            None => risks.push(Risk::new(&path, Harm::Removed, view.is_some())),
        }
    }
    let Some(old_field) = old.other_field() else {
        return;
    };
    let view = view.and_then(Node::other_field);
    match new.other_field() {
        Some(new_field) => find_risks(old_field, new_field, view, &join(path, "*"), risks),
        None => risks.push(Risk::new(path, Harm::UnknownFieldsPruned, view.is_some())),
    }
}

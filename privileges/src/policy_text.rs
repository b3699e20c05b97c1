//! Writes privileges as the lines of a policy that allow them.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::permissions::{Rule, as_rules};
use crate::{Key, Privilege, Privileges};

/// The whole `contents` section that admits these objects and no more. Each comes with its name.
pub fn section(objects: &[(String, Privileges)]) -> String {
    let mut text = String::from("contents:\n");
    let images = image_lines(objects);
    text += if images.is_empty() {
        "  images: []\n"
    } else {
        &images
    };
    text += "  podSecurity: restricted\n";
    for (key, name) in Key::BY_OBJECT {
        let lines = key_lines(key, name, objects);
        text += &if lines.is_empty() {
            format!("  {name}: {{}}\n")
        } else {
            lines
        };
    }
    text
}

/// Only the lines that a `contents` section needs for these.
pub fn additions(objects: &[(String, Privileges)]) -> String {
    let mut text = image_lines(objects);
    for (key, name) in Key::BY_OBJECT {
        text += &key_lines(key, name, objects);
    }
    text
}

fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

fn image_lines(objects: &[(String, Privileges)]) -> String {
    let mut lines = BTreeSet::new();
    for privilege in objects.iter().flat_map(|(_, privileges)| &privileges.0) {
        if let Privilege::Image(image) = privilege {
            lines.insert(format!("    - {}\n", quoted(&image.repository)));
        }
    }
    if lines.is_empty() {
        return String::new();
    }
    format!("  images:\n{}", String::from_iter(lines))
}

fn key_lines(key: Key, name: &str, objects: &[(String, Privileges)]) -> String {
    let mut text = String::new();
    for (object, privileges) in objects {
        let items = items(key, privileges);
        if !items.is_empty() {
            text += &format!("    {}:\n", quoted(object));
            text.extend(items.iter().map(|item| format!("      - {item}\n")));
        }
    }
    if text.is_empty() {
        return text;
    }
    format!("  {name}:\n{text}")
}

fn items(key: Key, privileges: &Privileges) -> Vec<String> {
    if key == Key::Roles {
        return as_rules(privileges.permissions())
            .iter()
            .map(rule)
            .collect();
    }
    let mut items = Vec::new();
    for privilege in &privileges.0 {
        if let Privilege::Phrase(its_key, phrase) = privilege
            && *its_key == key
        {
            items.push(quoted(phrase));
        }
    }
    items
}

/// A rule on one line, as a role has it.
fn rule(rule: &Rule) -> String {
    let list =
        |words: &BTreeSet<&str>| Vec::from_iter(words.iter().map(|word| quoted(word))).join(", ");
    let mut text = match rule.group {
        Some(group) => format!(
            "apiGroups: [{}], resources: [{}]",
            quoted(group),
            list(&rule.targets)
        ),
        None => format!("nonResourceURLs: [{}]", list(&rule.targets)),
    };
    if !rule.names.is_empty() {
        text += &format!(", resourceNames: [{}]", list(&rule.names));
    }
    format!("{{{text}, verbs: [{}]}}", list(&rule.verbs))
}

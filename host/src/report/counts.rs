//! The closing count of a run, or of one bundle.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

/// The word and the count of each action, or for `status` of each state, by its position in its enum.
#[derive(Default)]
pub(super) struct Counts(BTreeMap<u8, (&'static str, usize)>);

impl Counts {
    pub fn add(&mut self, position: u8, word: &'static str) {
        let (_, count) = self.0.entry(position).or_insert((word, 0));
        *count += 1;
    }

    pub fn has(&self, position: u8) -> bool {
        self.0.contains_key(&position)
    }

    pub fn as_json(&self) -> Map<String, Value> {
        self.0
            .values()
            .map(|(word, count)| ((*word).into(), (*count).into()))
            .collect()
    }

    /// Such as `2 created, 1 unchanged`, or `None` if nothing was counted.
    pub fn as_text(&self) -> Option<String> {
        let parts = Vec::from_iter(
            self.0
                .values()
                .map(|(word, count)| format!("{count} {word}")),
        );
        (!parts.is_empty()).then(|| parts.join(", "))
    }
}

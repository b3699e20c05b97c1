//! Keeps what repeats from burying the rest: one cause is shown once, and then only counted.

use std::collections::HashMap;

use crate::boundary::{Problem, Repeatable};

const NAMES_SHOWN: usize = 5;

#[derive(Default)]
pub struct Folding {
    /// The position in `folds` of each key.
    positions: HashMap<(u8, String), usize>,
    folds: Vec<Fold>,
}

struct Fold {
    first: Problem,
    count: usize,
    names: Vec<String>,
}

impl Folding {
    /// False if the problem repeats an earlier one, and is only counted.
    pub fn is_new(
        &mut self,
        Repeatable {
            problem,
            key,
            object,
        }: &Repeatable,
    ) -> bool {
        let key = (problem.severity as u8, key.clone());
        let position = *self.positions.entry(key).or_insert(self.folds.len());
        let Some(fold) = self.folds.get_mut(position) else {
            self.folds.push(Fold {
                first: Problem::new(problem.severity, &problem.title),
                count: 0,
                names: Vec::new(),
            });
            return true;
        };
        // An object that is judged a second time may say the same again.
        if fold.first.title == problem.title {
            return false;
        }
        fold.count += 1;
        if fold.names.len() < NAMES_SHOWN {
            let place = problem
                .place
                .as_ref()
                .map(|place| format!(" ({place})"))
                .unwrap_or_default();
            fold.names.push(format!("{object}{place}"));
        }
        false
    }

    /// One message for each cause that was counted since the last call.
    pub fn counts(&mut self) -> Vec<Problem> {
        let mut messages = Vec::new();
        for fold in self.folds.iter_mut().filter(|fold| fold.count > 0) {
            let (count, names) = (
                std::mem::take(&mut fold.count),
                std::mem::take(&mut fold.names),
            );
            let title = format!(
                "{}; the same for {count} more: {}",
                fold.first.title,
                sample(&names, count)
            );
            messages.push(Problem::new(fold.first.severity, title));
        }
        messages
    }
}

/// The first few of `count` names.
pub fn sample(names: &[String], count: usize) -> String {
    let shown = &names[..names.len().min(NAMES_SHOWN)];
    let others = if count > shown.len() {
        format!(" and {} others", count - shown.len())
    } else {
        String::new()
    };
    format!("{}{others}", shown.join(", "))
}

//! Keeps what repeats from burying the rest: one cause is shown once, and then only counted.

use std::collections::HashMap;

use crate::boundary::{Problem, Repeatable};

const NAMES_SHOWN: usize = 5;

/// The causes that have been shown, and how often each has come again.
#[derive(Default)]
pub struct Folding {
    /// The position in `folds` of each key.
    positions: HashMap<(u8, String), usize>,
    folds: Vec<Fold>,
}

/// The first problem with one cause, and the repeats that are not yet reported.
struct Fold {
    first: Problem,
    count: usize,
    names: Vec<String>,
}

impl Folding {
    /// Records a problem, and returns whether it is the first with its cause. A repeat is only
    /// counted.
    pub fn is_new(&mut self, repeatable: &Repeatable) -> bool {
        let Repeatable {
            problem,
            key,
            object,
        } = repeatable;
        let key = (problem.severity as u8, key.clone());
        let Some(&position) = self.positions.get(&key) else {
            self.positions.insert(key, self.folds.len());
            self.folds.push(Fold {
                first: Problem::new(problem.severity, &problem.title),
                count: 0,
                names: Vec::new(),
            });
            return true;
        };
        let fold = &mut self.folds[position];
        // An object that is checked a second time may report the same problem again.
        if fold.first.title == problem.title {
            return false;
        }
        fold.count += 1;
        if fold.names.len() < NAMES_SHOWN {
            fold.names.push(match &problem.place {
                Some(place) => format!("{object} ({place})"),
                None => object.clone(),
            });
        }
        false
    }

    /// One message for each cause that was counted since the last call.
    pub fn counts(&mut self) -> Vec<Problem> {
        let mut messages = Vec::new();
        for fold in self.folds.iter_mut().filter(|fold| fold.count > 0) {
            let count = std::mem::take(&mut fold.count);
            let names = std::mem::take(&mut fold.names);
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

/// Lists the first few of `count` names, and says how many others there are.
pub fn sample(names: &[String], count: usize) -> String {
    let shown = &names[..names.len().min(NAMES_SHOWN)];
    let others = if count > shown.len() {
        format!(" and {} others", count - shown.len())
    } else {
        String::new()
    };
    format!("{}{others}", shown.join(", "))
}

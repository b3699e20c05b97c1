//! Finds the words that are a few typos away from a given one, without comparing it to each.

use std::collections::BTreeSet;

/// A word's letters, and the number that the caller knows it by.
type Word = (Vec<char>, usize);

/// Words in sorted order, so that those with the same beginning lie side by side.
pub(super) struct Dictionary {
    words: Vec<Word>,
}

impl Dictionary {
    /// Takes each word with its number. Letter case does not count.
    pub fn new(words: impl IntoIterator<Item = (String, usize)>) -> Self {
        let words = words.into_iter();
        let mut words = Vec::from_iter(words.map(|(word, number)| (letters(&word), number)));
        words.sort_unstable();
        Self { words }
    }

    /// The numbers of the words that are at most `typos` away. A typo is a letter that is missing,
    /// added, wrong, or swapped with the next.
    pub fn near(&self, word: &str, typos: usize) -> BTreeSet<usize> {
        let all = Branch {
            words: &self.words,
            depth: 0,
        };
        let mut found = BTreeSet::new();
        all.search(&letters(word), typos, &mut found);
        found
    }
}

fn letters(word: &str) -> Vec<char> {
    word.to_lowercase().chars().collect()
}

/// The words that have the same first `depth` letters.
#[derive(Clone, Copy)]
struct Branch<'a> {
    words: &'a [Word],
    depth: usize,
}

impl Branch<'_> {
    /// Those of its words that go on with `letter`.
    fn followed_by(self, letter: char) -> Self {
        let Self { words, depth } = self;
        let start = words.partition_point(|(word, _)| word.get(depth) < Some(&letter));
        let end = words.partition_point(|(word, _)| word.get(depth) <= Some(&letter));
        Self {
            words: &words[start..end],
            depth: depth + 1,
        }
    }

    /// Adds to `found` the words whose remaining letters are at most `typos` away from `typed`.
    fn search(self, typed: &[char], typos: usize, found: &mut BTreeSet<usize>) {
        let Self { words, depth } = self;
        if words.is_empty() {
            return;
        }
        let ending_here = words.partition_point(|(word, _)| word.len() == depth);
        let (ended, mut longer) = words.split_at(ending_here);
        match typed {
            [] => found.extend(ended.iter().map(|(_, number)| number)),
            [right, rest @ ..] => self.followed_by(*right).search(rest, typos, found),
        }

        // Now try each sort of typo at this place.
        let Some(typos) = typos.checked_sub(1) else {
            return;
        };
        if let [_added, rest @ ..] = typed {
            self.search(rest, typos, found);
        }
        if let [first, second, rest @ ..] = typed {
            let swapped = self.followed_by(*second).followed_by(*first);
            swapped.search(rest, typos, found);
        }
        while let Some((word, _)) = longer.first() {
            let next = self.followed_by(word[depth]);
            // The letter is missing.
            next.search(typed, typos, found);
            if let [_wrong, rest @ ..] = typed {
                next.search(rest, typos, found);
            }
            longer = &longer[next.words.len()..];
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::seeds;

    #[test]
    fn it_finds_what_a_comparison_with_each_word_finds() {
        for mut rng in seeds(200) {
            let mut random_word = || -> String {
                let length = rng.usize(..7);
                (0..length)
                    .map(|_| ['a', 'b', 'c', 'é'][rng.usize(..4)])
                    .collect()
            };
            let words = Vec::from_iter((0..40).map(|_| random_word()));
            let typed = random_word();
            let dictionary = Dictionary::new(words.iter().cloned().zip(0..));
            for typos in 0..=2 {
                let is_near = |n: &usize| strsim::osa_distance(&words[*n], &typed) <= typos;
                let expected = BTreeSet::from_iter((0..words.len()).filter(is_near));
                assert_eq!(dictionary.near(&typed.to_uppercase(), typos), expected);
            }
        }
    }
}

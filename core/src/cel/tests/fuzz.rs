//! No rule panics. `FUZZ_RUNS` sets the number of cases, and `SEED` the first seed.

use fastrand::Rng;
use serde_json::json;

use super::{grammar, judge, on_small_stack, rules_that_hold, sample};

const DEFAULT_RUNS: u64 = 5000;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

fn mutate(rng: &mut Rng, rule: &str) -> String {
    let mut chars: Vec<char> = rule.chars().collect();
    for _ in 0..rng.usize(1..4) {
        let start = rng.usize(..=chars.len());
        let end = chars.len().min(start + rng.usize(..12));
        let replacement = match rng.u8(..4) {
            0 => Vec::new(),
            1 => chars[start..end].repeat(rng.usize(2..200)),
            _ => {
                let symbols: Vec<char> = "()[]{}.,?:!-+*/%<=&|'\"\\`_09exurb^$ \n\0é😀"
                    .chars()
                    .collect();
                [&[symbols[rng.usize(..symbols.len())]], &chars[start..end]].concat()
            }
        };
        chars.splice(start..end, replacement);
    }
    chars.into_iter().collect()
}

/// Judges one rule for each seed, and returns the percentage that gave no doubt.
fn fuzz(rule: impl Fn(&mut Rng) -> String) -> u64 {
    let (sample, first, runs) = (
        sample(),
        setting("SEED", 0),
        setting("FUZZ_RUNS", DEFAULT_RUNS),
    );
    let mut evaluated = 0;
    for seed in (0..runs).map(|run| first.wrapping_add(run)) {
        let mut rng = Rng::with_seed(seed);
        let entry = json!({"rule": rule(&mut rng), "messageExpression": grammar::expression(&mut rng, 'S', 2)});
        let Ok(judgement) = std::panic::catch_unwind(|| judge(&sample, entry.clone())) else {
            panic!("SEED={seed} panics: {entry}");
        };
        assert!(
            judgement.errors.len() + judgement.unevaluated.len() <= 1,
            "SEED={seed}: {judgement:?}"
        );
        evaluated += u64::from(judgement.unevaluated.is_empty());
    }
    100 * evaluated / runs
}

#[test]
fn generated_rules_never_panic() {
    on_small_stack(|| {
        let percent = fuzz(|rng| grammar::expression(rng, 'B', 4));
        assert!(percent >= 30, "only {percent}% evaluate");
    });
}

#[test]
fn mutated_rules_never_panic() {
    on_small_stack(|| {
        let percent = fuzz(|rng| {
            let known = rules_that_hold().nth(rng.usize(..2 * rules_that_hold().count()));
            let rule = known.map_or_else(|| grammar::expression(rng, 'B', 3), str::to_owned);
            mutate(rng, &rule)
        });
        assert!(percent >= 3, "only {percent}% evaluate");
    });
}

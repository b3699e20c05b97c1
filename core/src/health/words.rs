//! Tells good news from bad by the words of a phase, a reason or a condition's type.

/// What a word says about an object, ordered from the best to the worst.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum Tone {
    /// It works, as in `Ready`.
    Good,
    /// It does not work yet, or not now, as in `Pending` or `Paused`.
    Busy,
    /// Something is wrong, as in `Failed`.
    Bad,
}

/// The words whose tone is [`Tone::Good`].
const GOOD: &str = "\
    ready healthy running succeeded succeeding success successful successfully complete completed \
    available active bound deployed installed provisioned established accepted synced \
    synchronized green ok okay exists created initialized reconciled applied operational online \
    up valid compliant stable done finished enabled connected approved programmed admitted normal \
    live passed latest serving working configured registered resolved launched scheduled issued \
    started";

/// The words whose tone is [`Tone::Busy`].
const BUSY: &str = "\
    pending progress progressing waiting wait unknown yellow warn warning submitted queued paused \
    suspended stopped disabled terminated deleted unready inactive incomplete outdated outofsync \
    notready inprogress init partial partially retry rerun";

/// The words whose tone is [`Tone::Bad`].
const BAD: &str = "\
    fail failed failure failures failing error errors errored err invalid degraded unhealthy \
    rejected denied crash crashed broken red stalled stuck aborted unschedulable inadmissible \
    noncompliant lost orphan conflict conflicted mismatch missing exceeded timeout backoff \
    inconclusive unavailable unreachable offline down expired fatal unable cannot already \
    terminal fallback critical pressure blocked unsupported misconfigured unsuccessful cancelled \
    canceled";

/// How much of a text is split into words.
const MAX_CHARS: usize = 200;

/// Splits `text` into lowercase words. `PodsNotReady`, `PODS_NOT_READY` and `pods not ready` give
/// the same ones.
pub fn split(text: &str) -> Vec<String> {
    let chars: Vec<char> = text.chars().take(MAX_CHARS).collect();
    let mut words = vec![String::new()];
    for (index, &letter) in chars.iter().enumerate() {
        let follows_lower = index > 0 && chars[index - 1].is_lowercase();
        let precedes_lower = chars.get(index + 1).is_some_and(|next| next.is_lowercase());
        let begins_word = letter.is_uppercase() && (follows_lower || precedes_lower);
        if begins_word || !letter.is_alphanumeric() {
            words.push(String::new());
        }
        if letter.is_alphanumeric()
            && let Some(word) = words.last_mut()
        {
            word.extend(letter.to_lowercase());
        }
    }
    words.retain(|word| !word.is_empty());
    words
}

/// Whether `word` is in `list`, whose words are separated by single spaces.
pub fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

/// The worst tone among the words of `text`, allowing for negations. Returns `None` if the words
/// say nothing either way.
pub fn tone(text: &str) -> Option<Tone> {
    let words = split(text);
    let mut worst = None;
    // Whether a negation is still waiting for a word that has a tone.
    let mut is_negated = false;
    let mut has_verb = false;
    for (index, word) in words.iter().enumerate() {
        if is_among(word, "no not non without out") {
            is_negated = true;
            continue;
        }
        let next = words.get(index + 1);
        // As in "ScalingUp", where "up" is not good news.
        if word.ends_with("ing") && next.is_some_and(|next| is_among(next, "up down out")) {
            return Some(Tone::Busy);
        }
        let Some(mut tone) = tone_of_word(word) else {
            // "Updating" is work under way, and the first word of "MonitoringReady" is not.
            if word.ends_with("ing")
                && (next.is_none() || text.contains(' ') || !ends_with_good_word(&words))
            {
                has_verb = true;
            }
            continue;
        };
        if is_negated {
            tone = if tone == Tone::Good {
                Tone::Busy
            } else {
                Tone::Good
            };
            is_negated = false;
        }
        if worst < Some(tone) {
            worst = Some(tone);
        }
    }
    // A negation is left over in "NotFound" and "OutOfSync".
    if (has_verb || is_negated) && worst < Some(Tone::Busy) {
        return Some(Tone::Busy);
    }
    worst
}

fn tone_of_word(word: &str) -> Option<Tone> {
    if is_among(word, BAD) {
        Some(Tone::Bad)
    } else if is_among(word, BUSY) {
        Some(Tone::Busy)
    } else if is_among(word, GOOD) {
        Some(Tone::Good)
    } else {
        None
    }
}

fn ends_with_good_word(words: &[String]) -> bool {
    words.last().is_some_and(|last| is_among(last, GOOD))
}

/// Whether a field of this name holds a phase, such as `updateStatus`.
pub fn names_phase(key: &str) -> bool {
    split(key)
        .last()
        .is_some_and(|last| is_among(last, "phase state status health compliant"))
}

/// Whether a field of this name holds the phase of the whole object, such as `currentState`.
pub fn names_main_phase(key: &str) -> bool {
    match &split(key)[..] {
        [_] => names_phase(key),
        [first, _] => names_phase(key) && is_among(first, "current overall printable cluster"),
        _ => false,
    }
}

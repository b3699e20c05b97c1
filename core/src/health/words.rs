//! What the words of a phase, a reason or a condition's type say.

/// From the best to the worst.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum Tone {
    Good,
    Busy,
    Bad,
}

const GOOD: &str = "ready healthy running succeeded succeeding success successful successfully complete completed available active \
    bound deployed installed provisioned established accepted synced synchronized green ok okay exists created initialized \
    reconciled applied operational online up valid compliant stable done finished enabled connected approved programmed \
    admitted normal live passed latest serving working configured registered resolved launched scheduled issued started";
const BUSY: &str = "pending progress progressing waiting wait unknown yellow warn warning submitted queued paused suspended \
    stopped disabled terminated deleted unready inactive incomplete outdated outofsync notready inprogress init partial \
    partially retry rerun";
const BAD: &str = "fail failed failure failures failing error errors errored err invalid degraded unhealthy rejected denied crash \
    crashed broken red stalled stuck aborted unschedulable inadmissible noncompliant lost orphan conflict conflicted \
    mismatch missing exceeded timeout backoff inconclusive unavailable unreachable offline down expired fatal unable cannot \
    already terminal fallback critical pressure blocked unsupported misconfigured unsuccessful cancelled canceled";

/// `PodsNotReady`, `PODS_NOT_READY` and `pods not ready` give the same words.
pub fn split(text: &str) -> Vec<String> {
    let (mut words, chars) = (vec![String::new()], Vec::from_iter(text.chars().take(200)));
    for (index, &letter) in chars.iter().enumerate() {
        let follows_lower = index > 0 && chars[index - 1].is_lowercase();
        let begins_word = letter.is_uppercase()
            && (follows_lower || chars.get(index + 1).is_some_and(|next| next.is_lowercase()));
        if begins_word || !letter.is_alphanumeric() {
            words.push(String::new());
        }
        if let Some(word) = words.last_mut().filter(|_| letter.is_alphanumeric()) {
            word.extend(letter.to_lowercase());
        }
    }
    words.retain(|word| !word.is_empty());
    words
}

pub fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

/// None if the words say nothing either way.
pub fn tone(text: &str) -> Option<Tone> {
    let words = split(text);
    let (mut worst, mut is_negated, mut has_verb) = (None, false, false);
    for (index, word) in words.iter().enumerate() {
        let tone = match word.as_str() {
            "no" | "not" | "non" | "without" | "out" => {
                is_negated = true;
                continue;
            }
            word if word.ends_with("ing")
                && words
                    .get(index + 1)
                    .is_some_and(|next| is_among(next, "up down out")) =>
            {
                return Some(Tone::Busy);
            }
            word if is_among(word, BAD) => Tone::Bad,
            word if is_among(word, BUSY) => Tone::Busy,
            word if is_among(word, GOOD) => Tone::Good,
            // "Updating" is work under way, and the first word of "MonitoringReady" is not.
            word => {
                has_verb |= word.ends_with("ing")
                    && (index + 1 == words.len()
                        || text.contains(' ')
                        || !is_among(&words[words.len() - 1], GOOD));
                continue;
            }
        };
        let tone = match (std::mem::take(&mut is_negated), tone) {
            (false, tone) => tone,
            (true, Tone::Good) => Tone::Busy,
            (true, _) => Tone::Good,
        };
        if worst < Some(tone) {
            worst = Some(tone);
        }
    }
    // As in "NotFound" and "OutOfSync".
    if (has_verb || is_negated) && worst < Some(Tone::Busy) {
        Some(Tone::Busy)
    } else {
        worst
    }
}

/// Whether a field of this name holds a phase, such as `updateStatus`.
pub fn names_phase(key: &str) -> bool {
    split(key)
        .last()
        .is_some_and(|last| is_among(last, "phase state status health compliant"))
}

/// Whether it is the phase of the whole object.
pub fn names_main_phase(key: &str) -> bool {
    match &split(key)[..] {
        [_] => names_phase(key),
        [first, _] => names_phase(key) && is_among(first, "current overall printable cluster"),
        _ => false,
    }
}

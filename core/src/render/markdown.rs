//! Markdown that stays within a size, and in which foreign text stays text.

use crate::model::problem::counted;

/// Shows text from a manifest or a server as a code span, in which nothing is a link, a mention or
/// HTML. It is put on one line, since a blank line would end the span, and cut to `most` characters.
pub fn code(text: &str, most: usize) -> String {
    let mut shown = String::new();
    for character in text.chars().take(most) {
        if character.is_control() || is_separator_or_bidi(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    if text.chars().nth(most).is_some() {
        shown.push('…');
    }
    let longest_run = shown
        .split(|character| character != '`')
        .map(str::len)
        .max();
    let fence = "`".repeat(longest_run.unwrap_or(0) + 1);
    // The renderer takes one space off each end.
    let padding = if fence.len() > 1 || shown.is_empty() {
        " "
    } else {
        ""
    };
    format!("{fence}{padding}{shown}{padding}{fence}")
}

/// Whether the character ends a line, or makes the text around it read in another order.
fn is_separator_or_bidi(character: char) -> bool {
    matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// A heading, and entries that are each shown whole or not at all.
pub struct Section {
    pub title: &'static str,
    pub entries: Vec<String>,
}

/// Prints the sections after `head`, in at most `limit` bytes. What does not fit is cut from the end,
/// and a last paragraph says what that was.
pub fn within(limit: usize, head: String, sections: Vec<Section>) -> String {
    // Room for that paragraph, which names each section at most once.
    let room = limit - 80 * sections.len() - 200;
    let mut text = head;
    let mut cut = Vec::new();
    for Section { title, entries } in sections {
        let mut heading = format!("\n### {title}\n\n");
        for (shown, entry) in entries.iter().enumerate() {
            if !cut.is_empty() || text.len() + heading.len() + entry.len() > room {
                cut.push(format!(
                    "{} under “{title}”",
                    counted(entries.len() - shown, "item")
                ));
                break;
            }
            text += &std::mem::take(&mut heading);
            text += entry;
        }
    }
    if !cut.is_empty() {
        text += &format!(
            "\n**Cut to fit:** {}. `kubectl applycrd diff -o json` has them all.\n",
            cut.join(", ")
        );
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_ends_its_code_span() {
        for (text, expected) in [
            ("@all <b>", "`@all <b>`"),
            ("a\n\n# b", "`a\\n\\n# b`"),
            ("`a``", "``` `a`` ```"),
            ("", "`  `"),
            ("0123456789ab", "`0123456789…`"),
        ] {
            assert_eq!(code(text, 10), expected);
        }
    }

    #[test]
    fn what_is_cut_is_the_end_and_is_counted() {
        let section = |title, count| Section {
            title,
            entries: vec!["- an entry\n".into(); count],
        };
        let text = within(
            1000,
            "head\n".into(),
            vec![
                section("First", 2),
                section("Second", 500),
                section("Third", 1),
            ],
        );
        let shown = text.matches("- an entry").count();
        assert!(text.len() <= 1000 && !text.contains("### Third"), "{text}");
        assert!(
            text.contains(&format!(
                "{} items under “Second”, 1 item under “Third”",
                502 - shown
            )),
            "{text}"
        );
    }
}

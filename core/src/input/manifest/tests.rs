use serde_json::json;

use super::*;
use crate::testing::{objects, seeds};

const HEAD: &str = "apiVersion: a.b/v1\nkind: K\nmetadata: {name: a}\nspec: ";

fn split(bytes: &[u8]) -> (Vec<Object>, Vec<Problem>) {
    let mut objects = Vec::new();
    let faults = crate::testing::at_once(read("f", &Text::decode(bytes), async |object, _| {
        objects.push(object)
    }));
    (objects, faults)
}

#[test]
fn values_mean_what_they_mean_to_kubectl() {
    for (text, expected) in [
        (
            "[yes, y, On, OFF, yEs, 'no', !!str on]",
            json!([true, true, true, false, "yEs", "no", "on"]),
        ),
        (
            "[0644, 0o644, 08, 0x1F, 1_000, +12, -0b11, '0644']",
            json!([420, 420, 8, 31, 1000, 12, -3, "0644"]),
        ),
        (
            "[1e3, 1.0, .5, 1234e567, 9007199254740993]",
            json!([1000, 1, 0.5, "1234e567", 9007199254740993i64]),
        ),
        (
            "[12:30, =, 2001-12-14, ~, !!binary aGk=, !x 1]",
            json!(["12:30", "=", "2001-12-14", null, "hi", "1"]),
        ),
        (
            "{on: 1, 80: a, 1.5: b, 1e7: c, a: 1, a: 2}",
            json!({"true": 1, "80": "a", "1.5": "b", "1e+07": "c", "a": 2}),
        ),
        (
            "{x: &a {p: 1, q: 2}, z: {q: 3, <<: *a, p: 4}, '<<': 5}",
            json!({"x": {"p": 1, "q": 2}, "z": {"p": 4, "q": 2}, "<<": 5}),
        ),
        (
            "[a:, 'b:,', {c:}, d:]",
            json!(["a:", "b:,", {"c:": null}, "d:"]),
        ),
        ("1\nkind: K\nmetadata: {name: a}\nspec: 2", json!(2)),
        ("1\nmetadata: {labels: {}}\nmetadata: {name: a}", json!(1)),
        ("[\n\"a\nb\"\n]", json!(["a b"])),
        ("|\n  a\n  ---\n  b", json!("a\n---\nb\n")),
    ] {
        assert_eq!(
            objects(&format!("{HEAD}{text}"))[0].value()["spec"],
            expected,
            "{text}"
        );
    }
}

#[test]
fn every_form_of_a_stream_gives_the_same_objects() {
    let one = |name: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"city": "Zürich\n"}});
    let (a, b) = (one("a"), one("b"));
    let stream = format!("{}---\n{}", print::yaml(&a), print::yaml(&b));
    let windows = format!("\u{feff}{}", stream.replace('\n', "\r\n"));
    let bare = |item: &Value| json!({"metadata": item["metadata"], "data": item["data"]});
    let forms: [Vec<u8>; 11] = [
        windows.clone().into(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        format!("# title\n--- # first\n\n---\nnull\n---\n{stream}...\n---").into(),
        [b"# caf\xe9\n", stream.as_bytes()].concat(),
        stream.replace("---\n", "---\n\u{feff}").into(),
        format!("{a:#}{b}").into(),
        format!("{a}\n---\n{}", print::yaml(&b)).into(),
        json!({"kind": "List", "items": [{"kind": "List", "items": [a]}, b, {"kind": "List", "items": null}]})
            .to_string()
            .into(),
        print::yaml(&json!({"apiVersion": "v1", "kind": "ConfigMapList", "items": [bare(&a), bare(&b)]})).into(),
        format!("{{items: [{a}, {b}]}}").into(),
    ];
    for form in forms {
        let (objects, faults) = split(&form);
        assert_eq!(
            (Vec::from_iter(objects.iter().map(Object::value)), faults),
            (vec![a.clone(), b.clone()], vec![])
        );
    }
}

#[test]
fn objects_and_list_items_know_their_lines() {
    let item = r#"{"apiVersion": "v1", "kind": "K", "metadata": {"name": "a"}}"#;
    let lines =
        |text: String| Vec::from_iter(objects(&text).iter().map(|object| object.place.line));
    assert_eq!(
        lines(format!(
            "# a\n{item}\n---\nitems:\n- {item}\n- items:\n  - {item}"
        )),
        [2, 5, 7]
    );
    assert_eq!(
        lines(format!(
            "\n{item}\n{{\"items\": [\n{item},\n\n{item}]}}\n---\n{item}"
        )),
        [2, 4, 6, 8]
    );
}

#[test]
fn each_fault_has_its_line_and_cause() {
    let spec = |text: &str| format!("{HEAD}{text}").into_bytes();
    let deep = format!("{}{}", "[".repeat(110), "]".repeat(110));
    for (input, line, cause) in [
        (spec(".inf"), 4, "infinity"),
        (spec("{~: 1}"), 4, "key is null"),
        (spec("*none"), 4, "no anchor"),
        (spec("&a [*a]"), 4, "no anchor"),
        (spec("\n  <<: 1"), 5, "merges only mappings"),
        (spec("\n\ta: 1"), 5, "tab"),
        (spec("'open\n\n"), 4, "end of stream"),
        (spec("{{ .Values.x }}"), 4, "Helm template"),
        (
            spec("\n{{- if .Values.x }}\n  a: 1\n{{- end }}"),
            5,
            "Helm template",
        ),
        (spec("1\n```"), 5, "Markdown"),
        (spec("\n  a:\u{a0}1\n  b: 2"), 5, "no-break space"),
        (b"// note\n{\n  \"a\": 1\n}".into(), 1, "// comments"),
        (b"a: 1\r---\ra: 2".into(), 1, "carriage return"),
        (
            spec("1\napiVersion: a.b/v1\nkind: K\nmetadata:\n  name: b"),
            7,
            "run together",
        ),
        (
            b"items:\n- kind: K\n  metadata:\n    name: a\n  metadata:\n    name: a\n  kind: L"
                .into(),
            7,
            "run together",
        ),
        (
            spec("1\napiVersion: c.d/v1\nkind: K\nmetadata: {name: a}"),
            6,
            "run together",
        ),
        (
            spec("1\napiVersion: v1\nkind: List\nitems: []"),
            6,
            "run together",
        ),
        (
            b"kind: List\nitems: [1]\nkind: List\nitems: [2]".into(),
            4,
            "run together",
        ),
        (b"items: [1]\nitems: [2]".into(), 2, "run together"),
        (spec("\x07"), 4, "control characters"),
        (spec(&deep), 4, "nesting"),
        ([spec("caf"), vec![0xe9]].concat(), 1, "not valid UTF-8"),
        (format!("{{\"a\": {deep}}}").into(), 1, "nesting"),
        (b"{\"a\": 1,\n\"b\" 2}".into(), 2, "invalid JSON"),
        (b"--- {a: 1}".into(), 1, "separator"),
        (b"- a\n- b".into(), 1, "is an array"),
        (b"items: 3".into(), 1, "not an array"),
        (b"<html>".into(), 1, "HTML"),
        (b"a\0p\0".into(), 1, "UTF-16"),
        (
            b"apiVersion: v1\nkind: K\nmetadata: {generateName: a}".into(),
            1,
            "generateName",
        ),
        (
            b"apiVersion: v1\nkind: K\nmetadata: {name: 1}".into(),
            1,
            "is a number",
        ),
        (
            b"apiVersion: v1\nkind: K\nmetadata: {name: ../a}".into(),
            1,
            "not valid",
        ),
        (
            b"apiVersion: ../v1\nkind: K\nmetadata: {name: a}".into(),
            1,
            "malformed",
        ),
        (
            b"apiVersion: v1\nkind: K\nmetadata: {name: a, labels: {a: no}}".into(),
            1,
            "labels.a is a boolean",
        ),
    ] {
        let (_, faults) = split(&input);
        let found = faults.iter().map(|fault| {
            (
                fault.place.clone().unwrap(),
                fault.cause.as_ref().unwrap().contains(cause),
            )
        });
        assert_eq!(
            Vec::from_iter(found),
            [(format!("f:{line}"), true)],
            "{faults:?}"
        );
    }
}

/// `FUZZ_RUNS=5000000 cargo test -p applycrd-core fuzz` runs it for longer.
#[test]
fn fuzzed_input_gives_faults_or_objects_that_survive_printing() {
    let samples = [
        format!("{HEAD}\n  a: &x {{p: [1, 0x1F, 'é']}}\n  b: |+\n    text\n  <<: *x\n---\nitems:\n- {{apiVersion: v1, kind: K, metadata: {{name: b}}}}\n"),
        r#"{"items": [{"apiVersion": "v1", "kind": "K", "metadata": {"name": "a"}, "n": [1.0, -0, 1e400, "\u00e9"]}]} {"items": null}"#.into(),
    ];
    let pieces: Vec<_> = "\n|\r|\t| |---|...|: |- |? |&x |*x|<<: |!!int |!!binary |!|[|]|{|}|,|\"|'|\\|#|%|>|\\ud800|\\0|items|é|\u{85}|\u{feff}|1e400|0b".split('|').collect();
    let runs = std::env::var("FUZZ_RUNS").map_or(20_000, |runs| runs.parse().unwrap());
    let mut accepted = 0;
    for mut rng in seeds(runs / 1000).flat_map(|mut rng| (0..1000).map(move |_| rng.fork())) {
        let mut input = rng.choice(&samples).unwrap().clone().into_bytes();
        for _ in 0..rng.usize(1..5) {
            let start = rng.usize(..=input.len());
            let insert = if rng.u8(..8) == 0 {
                vec![rng.u8(..)]
            } else {
                rng.choice(&pieces).unwrap().as_bytes().to_vec()
            };
            input.splice(start..(start + rng.usize(..4)).min(input.len()), insert);
        }
        let (found, faults) = split(&input);
        assert!(
            faults.iter().all(|fault| fault.place.is_some()
                && fault.cause.is_some()
                && fault.hint.is_some())
        );
        for value in found.iter().map(Object::value) {
            assert_eq!(
                objects(&print::yaml(&value))[0].value(),
                value,
                "{:?}",
                String::from_utf8_lossy(&input)
            );
            accepted += 1;
        }
    }
    assert!(accepted > runs / 10);
}

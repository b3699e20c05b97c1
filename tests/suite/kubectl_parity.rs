//! Generated documents mean the same here as in the real kubectl.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::support::*;

const PIECES: &str = "0 0 1 7 8 9 10 644 . . _ - + e E e3 0x 0o 0b 0X F f : T Z y n on No OFF true null ~ = << .inf .NaN inf é \
    2001-12-14 9223372036854775807 18446744073709551615 1e21 123456789 0.00001";

fn word(rng: &mut Rng) -> String {
    let pieces: Vec<_> = PIECES.split_whitespace().collect();
    (0..rng.usize(1..4))
        .map(|_| *rng.choice(&pieces).unwrap())
        .collect()
}

fn node(rng: &mut Rng) -> String {
    let (a, b) = (word(rng), word(rng));
    match rng.u8(..16) {
        0 => format!("'{a}'"),
        1 => format!(
            "{} {a}",
            rng.choice(["!!str", "!!int", "!!float", "!!bool", "!!null", "!x", "!"])
                .unwrap()
        ),
        2..=4 => format!("\n  {a}: v"),
        5 => format!("[{a}, {b} ]"),
        6 => format!(
            "{}\n  {a}\n\n   {b}\n",
            rng.choice(["|", ">", "|-", ">+"]).unwrap()
        ),
        7 => format!(
            "\n  a: &x {{p: {a} , q: 1}}\n  b: &z {{p: 2, r: 3}}\n  c: {{q: {b} , <<: [*x, *z], r: 4}}"
        ),
        8 => format!("{a}\n  {b} # comment"),
        _ => a,
    }
}

/// `spec` by name, for each object that is printed.
fn specs(objects: Vec<Value>) -> BTreeMap<String, Value> {
    objects
        .into_iter()
        .map(|object| {
            (
                object["metadata"]["name"].as_str().unwrap().to_owned(),
                object["spec"].clone(),
            )
        })
        .collect()
}

fn kubectl_reads(b: &Bench, source: &str) -> BTreeMap<String, Value> {
    // Each object that it can read is printed, whatever it says about the others.
    specs(
        b.kubectl(&format!("label --local -o json a=b -f {source}"))
            .values(),
    )
}

/// kubectl prints a float past 64 bits without an exponent.
fn as_float(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(as_float).collect(),
        Value::Object(map) => map
            .iter()
            .map(|(key, field)| (key.clone(), as_float(field)))
            .collect(),
        Value::Number(number) if !number.is_i64() => number.as_f64().into(),
        _ => value.clone(),
    }
}

#[test]
fn scalars_keys_and_merges() {
    let b = Bench::offline();
    let mut rng = Rng::with_seed(5);
    let text = |number: usize, spec: &str| {
        format!("apiVersion: a.b/v1\nkind: K\nmetadata: {{name: n{number}}}\nspec: {spec}")
    };
    let documents: Vec<_> = (0..3000)
        .map(|number| text(number, &node(&mut rng)))
        .collect();
    documents
        .iter()
        .enumerate()
        .for_each(|(number, text)| drop(b.write(&format!("all/n{number}.yaml"), text)));

    let refusals = b.run("--dry-run=client -f all");
    for (number, text) in documents.iter().enumerate() {
        let file = format!("all/n{number}.yaml");
        if refusals.err.contains(&format!("{file}:")) {
            // kubectl stops at its first fault, so each needs a run of its own. A sample has to do.
            assert!(
                number % 5 != 0 || kubectl_reads(&b, &file).is_empty(),
                "only kubectl reads:\n{text}"
            );
            std::fs::remove_file(b.path(&file)).unwrap();
        }
    }
    let theirs = kubectl_reads(&b, "all");
    let ours = specs(b.run("--dry-run=client -o json -f all").items());
    assert!(ours.len() > 2500);
    let printed = kubectl_reads(
        &b,
        &b.write(
            "printed.yaml",
            &b.run("--dry-run=client -o yaml -f all").ok().out,
        ),
    );
    for (name, spec) in &ours {
        let source = &documents[name[1..].parse::<usize>().unwrap()];
        assert_eq!(
            Some(as_float(spec)),
            theirs.get(name).map(as_float),
            "{source}"
        );
        assert_eq!(printed.get(name), theirs.get(name), "printed from {source}");
    }
}

#[test]
fn printed_strings_read_back() {
    let b = Bench::offline();
    let mut rng = Rng::with_seed(6);
    let odd = [
        "\n", " ", "\t", "#", ": ", "'", "\"", "\\x01", "\u{1}", "quoted;", "\u{85}", "\u{2028}",
        "\r", "---", "\u{feff}", "😀", "", "",
    ];
    let mut text = || {
        [
            rng.choice(odd).unwrap().to_owned(),
            word(&mut rng),
            rng.choice(odd).unwrap().to_owned(),
        ]
        .concat()
    };
    let spec: Value = (0..3000).map(|_| (text(), text())).collect();
    let file = b.write(
        "in.json",
        json!({"apiVersion": "a.b/v1", "kind": "K", "metadata": {"name": "n"}, "spec": spec})
            .to_string(),
    );
    let printed = b.write(
        "out.yaml",
        &b.run(&format!("convert --to v1 -f {file}")).ok().out,
    );
    assert_eq!(kubectl_reads(&b, &printed)["n"], spec);
}

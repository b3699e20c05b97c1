//! The offline check agrees with the real server.

use crate::support::mutation::mutate;
use crate::support::*;

/// Returns how many mutants the server rejects, and those of them that the plugin accepts.
fn compare(b: &Bench, objects: &[Value], mutants_each: usize) -> (usize, Vec<String>) {
    let crds: Vec<_> = objects
        .iter()
        .filter(|object| object["kind"] == "CustomResourceDefinition")
        .cloned()
        .collect();
    b.apply(&crds, "").ok();
    let is_custom = |object: &&Value| {
        crds.iter()
            .any(|crd| crd["spec"]["names"]["kind"] == object["kind"])
    };
    let mut rng = fastrand::Rng::with_seed(6);
    let mut mutants = Vec::new();
    for (original, round) in objects
        .iter()
        .filter(is_custom)
        .flat_map(|object| (0..mutants_each).map(move |round| (object, round)))
    {
        let mut mutant = with(original.clone(), json!({"metadata": null}));
        mutant["metadata"] = json!({"name": format!("m{}", mutants.len())});
        (0..round.min(1 + round % 2)).for_each(|_| mutate(&mut mutant, &mut rng));
        mutants.push(mutant);
    }
    let file = b.file(&mutants);
    let offline = b.run(&format!(
        "--dry-run=client -o events -f {file} -f {}",
        b.file(&crds)
    ));
    let server = b.run(&format!("--dry-run=server -o events -n {} -f {file}", b.ns));
    server.exits(1).omits(&["checked only"]);

    let errors = [&offline, &server].map(|done| {
        Vec::from_iter(
            done.values()
                .into_iter()
                .filter(|one| one["event"] == "error"),
        )
    });
    let (mut rejected, mut missed) = (0, Vec::new());
    for (index, mutant) in mutants.iter().enumerate() {
        let place = format!("{file}:{}", 2 * index + 2);
        let [ours, theirs] = errors
            .each_ref()
            .map(|errors| errors.iter().find(|one| one["place"] == place)?["cause"].as_str());
        assert!(
            ours.is_none() || theirs.is_some(),
            "only the plugin rejects {mutant}\n{ours:?}"
        );
        rejected += usize::from(theirs.is_some());
        if ours.is_none() {
            missed.extend(theirs.map(str::to_owned));
        }
    }
    println!(
        "{} mutants, {rejected} rejected by the server, {} of those accepted here",
        mutants.len(),
        missed.len()
    );
    (rejected, missed)
}

#[test]
fn on_mutations_of_the_example() {
    let b = Bench::new();
    let (rejected, missed) = compare(&b, &b.shop(), 600);
    assert!((150..550).contains(&rejected));
    assert_eq!(missed, [""; 0]);
}

/// `APPLYCRD_BUNDLE=FOLDER cargo test -p applycrd-tests verdicts -- --ignored --nocapture`
#[test]
#[ignore = "needs a bundle from outside the project"]
fn on_mutations_of_any_bundle() {
    let b = Bench::new();
    let objects = b
        .run(&format!(
            "--dry-run=client -o json -R -f {}",
            std::env::var("APPLYCRD_BUNDLE").unwrap()
        ))
        .items();
    let (rejected, missed) = compare(&b, &objects, 100);
    println!("{}", missed.concat());
    assert!(missed.len() * 20 <= rejected);
}

//! The manual shows each example's real difference from its unwrapped twin.

#[test]
fn the_differences_in_the_manual_are_those_of_the_examples() {
    let read = |path: &str| {
        std::fs::read_to_string(format!("{}/../{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
    };
    let manual = read("docs/brokers.md");
    let shown: Vec<_> = manual
        .split("```diff\n")
        .skip(1)
        .map(|rest| rest.split_once("```").unwrap().0)
        .collect();
    assert_eq!(shown.len(), 3);
    for (broker, shown) in ["amqp", "nats", "kafka"].into_iter().zip(shown) {
        let [bare, wrapped] = ["bare", "wrapped"]
            .map(|form| read(&format!("adapters/{broker}/examples/{broker}_{form}.rs")));
        for (sign, these, those) in [('-', &bare, &wrapped), ('+', &wrapped, &bare)] {
            let real = these
                .lines()
                .filter(|line| !those.lines().any(|other| other == *line));
            assert_eq!(
                shown
                    .lines()
                    .filter_map(|line| line.strip_prefix(sign))
                    .collect::<Vec<_>>(),
                real.collect::<Vec<_>>()
            );
        }
    }
}

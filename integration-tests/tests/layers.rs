//! The layers of docs/architecture.md, checked on the source.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// A module's path from its crate's root.
type Module = Vec<String>;

/// Each module of a crate, with the modules that it declares or names.
fn graph(crate_dir: &str) -> BTreeMap<Module, BTreeSet<Module>> {
    let mut sources = BTreeMap::new();
    let root = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("..")
        .join(crate_dir)
        .join("src");
    read(&root, &Module::new(), &mut sources);
    let uses = |(module, text): (&Module, &String)| {
        let named = paths(module, text).into_iter().filter_map(|path| {
            (0..=path.len())
                .rev()
                .map(|len| path[..len].to_vec())
                .find(|it| sources.contains_key(it))
        });
        let children = sources
            .keys()
            .filter(|it| it.split_last().is_some_and(|it| it.1 == module));
        (
            module.clone(),
            named
                .chain(children.cloned())
                .filter(|it| it != module)
                .collect(),
        )
    };
    sources.iter().map(uses).collect()
}

fn read(dir: &Path, parent: &Module, sources: &mut BTreeMap<Module, String>) {
    for path in fs::read_dir(dir)
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        let name = PathBuf::from(path.file_stem().unwrap())
            .display()
            .to_string();
        let module = [&parent[..], std::slice::from_ref(&name)].concat();
        match &*name {
            "tests" | "testing" => {}
            _ if path.is_dir() => read(&path, &module, sources),
            "lib" | "mod" => _ = sources.insert(parent.clone(), fs::read_to_string(path).unwrap()),
            _ => _ = sources.insert(module, fs::read_to_string(path).unwrap()),
        }
    }
}

/// The paths that start with `crate` or `super`, outside comments and unit tests.
fn paths(module: &Module, text: &str) -> Vec<Module> {
    let code = text.split("mod tests {").next().unwrap().lines();
    let code =
        code.filter(|line| !line.trim_start().starts_with("//") && !line.contains("pub(in "));
    let words =
        code.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && !"_:$".contains(c)));
    let resolve = |word: &str| {
        let (start, rest) = word.split_once("::")?;
        let base = match start {
            "crate" => &[][..],
            "super" => module.split_last()?.1,
            _ => return None,
        };
        Some(
            base.iter()
                .cloned()
                .chain(rest.split("::").map(str::to_owned))
                .collect(),
        )
    };
    words.filter_map(resolve).collect()
}

#[test]
fn no_file_is_part_of_a_circle() {
    for crate_dir in ["core", "."] {
        let mut graph = graph(crate_dir);
        assert!(graph.values().map(BTreeSet::len).sum::<usize>() > 2 * graph.len());
        // Whatever uses nothing that is left can be in no circle.
        while let Some(leaf) = graph
            .iter()
            .find(|(_, uses)| uses.is_empty())
            .map(|it| it.0.clone())
        {
            graph.remove(&leaf);
            graph.values_mut().for_each(|uses| _ = uses.remove(&leaf));
        }
        assert!(
            graph.is_empty(),
            "these are in a circle, or use one: {graph:?}"
        );
    }
}

#[test]
fn each_layer_of_the_core_uses_only_those_below() {
    let layer = |module: &Module| match module.first().map(String::as_str) {
        Some("clock") => 0,
        Some("stamp") => 1,
        Some("detect" | "order" | "resolve") => 2,
        Some("engine") => 3,
        None => 4,
        Some(other) => panic!("`{other}` is in no layer"),
    };
    for (module, uses) in graph("core") {
        for used in uses.iter().filter(|used| used.first() != module.first()) {
            assert!(layer(used) < layer(&module), "{module:?} uses {used:?}");
        }
    }
}

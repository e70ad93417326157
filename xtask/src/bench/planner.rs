//! The cache and the planner alone, on ten times the Nodes that Kubernetes supports.

use std::io::{BufWriter, Write};

use nodevouch_harness::nodes::merge;
use nodevouch_harness::process::{Folder, output};
use nodevouch_harness::tools;
use serde_json::{Value, json};

use super::figures::Figures;
use super::fixtures::{self, name};

const COUNT: usize = 50_000;

pub fn measure() -> Figures {
    let mut figures = Figures::new("Cache and planner alone");
    figures.add_column("50,000 Nodes");
    let folder = Folder::default();
    super::timed("Writing Nodes and reports to a file", || {
        let mut file = BufWriter::new(std::fs::File::create(folder.path("objects")).unwrap());
        writeln!(file, "{}", json!(fixtures::rules())).unwrap();
        for index in 0..COUNT {
            let (uid, mut node, mut spec) = (format!("{index:036}"), fixtures::node(index), fixtures::report(index));
            merge(&mut node, json!({"metadata": {"uid": uid, "resourceVersion": "1"}}));
            spec["nodeUID"] = json!(uid);
            writeln!(
                file,
                "{node}\n{}",
                json!({"metadata": {"name": name(index), "resourceVersion": "1"}, "spec": spec})
            )
            .unwrap();
        }
    });
    assert!(tools::cargo(&["build", "--release", "--workspace", "--example=planner"]).status().unwrap().success());
    let mut planner = std::process::Command::new(tools::target_folder().join("release/examples/planner"));
    let result: Value = serde_json::from_str(&output(planner.arg(folder.path("objects")), "").ok()).unwrap();
    assert_eq!(result["patches"], COUNT);
    let number = |key: &str| result[key].as_f64().unwrap();
    figures.add("Parse and cache every Node and report", number("load"), "s");
    figures.add("Plan every Node, with 20 rules", number("plan"), "s");
    figures.add("Peak memory", number("peakKiB") / 1024.0, "MiB");
    figures
}

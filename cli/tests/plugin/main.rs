//! The plugin as a program, on files and with no cluster in reach.

#![allow(clippy::unwrap_used)]

mod coredns;
mod enroll;
mod files;
mod fleet;
mod manifests;
mod queries;
mod rules;
mod topology;
mod yaml;

use nodevouch_harness::process::Output;
use serde_json::Value;

fn plugin(line: &str, input: impl AsRef<[u8]>) -> Output {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_kubectl-nodevouch"));
    command.env("KUBECONFIG", "/no/such").env_remove("KUBERNETES_SERVICE_HOST");
    nodevouch_harness::process::output(command.args(line.split(' ')).args(["-f", "-"]), input)
}

fn stream(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("{object:#}\n")).collect()
}

fn as_json(line: &str, objects: &[Value]) -> Value {
    let output = plugin(&format!("{line} -o json"), stream(objects));
    serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

/// One field of each item.
fn column(list: &Value, field: &str) -> Vec<String> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| item[field].as_str().map_or_else(|| item[field].to_string(), str::to_owned))
        .collect()
}

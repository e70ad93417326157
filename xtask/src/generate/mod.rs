//! `cargo xtask generate`: the files that are made from the code and the chart.

pub mod docs;
mod reserved;
mod values;

use std::fs;

use nodevouch_harness::cluster::helm;
use nodevouch_harness::process::output;
use nodevouch_harness::programs::program;
use nodevouch_harness::repository;

const HEADER: &str = "# Made by `cargo xtask generate`. Do not edit.\n";

pub fn run(check: bool) -> bool {
    let mut fresh = true;
    let mut keep = |path: &str, wanted: String| {
        if fs::read_to_string(repository(path)).is_ok_and(|text| text == wanted) {
            return;
        }
        if check {
            eprintln!("error: {path} is stale; run `cargo xtask generate`");
            fresh = false;
        } else {
            fs::write(repository(path), wanted).unwrap();
            eprintln!("wrote {path}");
        }
    };
    let controller = |command| output(program("nodevouch-controller").arg(command), "").ok();
    let values = values::read();
    keep("deploy/chart/files/crds.yaml", controller("crds"));
    let with_nfd = output(program("nodevouch-controller").args(["crds", "--nfd"]), "").ok();
    for (kind, crd) in ["NodeFeatureRule", "NodeFeature"].into_iter().zip(with_nfd.rsplit("---\n")) {
        keep(&format!("deploy/chart/files/{}.yaml", kind.to_lowercase()), crd.to_owned());
    }
    keep("deploy/chart/files/reserved.json", format!("{:#}\n", reserved::for_policy()));
    keep("deploy/chart/values.schema.json", format!("{:#}\n", values::schema(&values)));
    let plain = ["crds", "rbac", "controller", "agent"].map(|name| ("manifests", name));
    for (folder, name) in
        plain.into_iter().chain([("confined", "policy"), ("confined", "flowschema"), ("guarded", "join")])
    {
        let mut helm =
            helm(&["template", "nodevouch", "--namespace=nodevouch", &format!("--show-only=templates/{name}.yaml")]);
        helm.arg(format!("--set=join.guard={}", folder == "guarded"));
        let rendered = output(helm.arg("--kube-version=1.30.0").arg(repository("deploy/chart")), "").ok();
        let lines = rendered.lines().filter(|line| !line.starts_with("# Source:") && !line.trim().is_empty());
        keep(&format!("deploy/{folder}/{name}.yaml"), lines.fold(HEADER.to_owned(), |text, line| text + line + "\n"));
    }
    keep("deploy/argocd/argocd-cm.yaml", argocd_patch());
    keep("docs/openapi.json", controller("openapi"));
    for (page, name, text) in [
        ("docs/detection.md", "markers", docs::markers()),
        ("docs/configuration.md", "controller", docs::flags("nodevouch-controller")),
        ("docs/configuration.md", "agent", docs::flags("nodevouch-agent")),
        ("docs/configuration.md", "join", docs::flags("nodevouch-agent join")),
        ("docs/configuration.md", "values", values::table(&values)),
    ] {
        keep(page, docs::replace(&fs::read_to_string(repository(page)).unwrap(), name, &text));
    }
    fresh
}

fn argocd_patch() -> String {
    let mut patch = format!("{HEADER}apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: argocd-cm\ndata:\n");
    for kind in ["NodeLabelRule", "NodeMachine"] {
        let script = fs::read_to_string(repository(&format!("deploy/argocd/{}.lua", kind.to_lowercase()))).unwrap();
        patch += &format!("  resource.customizations.health.nodevouch.io_{kind}: |\n");
        patch.extend(script.lines().map(|line| format!("    {line}\n")));
    }
    patch
}

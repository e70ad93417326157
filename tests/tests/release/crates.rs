//! The library and the plugin, as someone outside the repository gets them.

use std::process::Command;

use nodevouch_harness::process::{Folder, output};
use nodevouch_harness::tools::{cargo, target_folder};

const VERSION: &str = env!("CARGO_PKG_VERSION");

const PROGRAM: &str = r##"
fn main() {
    let json = r#"{"metadata": {"name": "a", "labels": {"node-role.kubernetes.io/master": ""}}}"#;
    let own: nodevouch::Node = serde_json::from_str(json).unwrap();
    #[cfg(feature = "convert")]
    {
        assert_eq!(own, (&serde_json::from_str::<old::api::core::v1::Node>(json).unwrap()).into());
        assert_eq!(own, (&serde_json::from_str::<middle::api::core::v1::Node>(json).unwrap()).into());
        assert_eq!(own, (&serde_json::from_str::<new::api::core::v1::Node>(json).unwrap()).into());
    }
    let verdict = nodevouch::classify(&own);
    let (evidence, reason) = (&verdict.evidence[0], &verdict.reasons[0]);
    assert!(verdict.control_plane && !(verdict.etcd || verdict.schedulable || verdict.endpoint) && own.label("x").is_none());
    assert!(verdict.verified.is_none() && verdict.hostname.is_none() && verdict.addresses.iter().all(|a: &nodevouch::Address| a.ip().is_some()));
    assert_eq!((evidence.source, evidence.role, reason.code), (nodevouch::Source::Label, nodevouch::Role::ControlPlane, nodevouch::ReasonCode::NotReady));
    assert_eq!(verdict.clone().without_claims().trust(evidence.role), Some(nodevouch::Trust::Trusted));
    println!("{} {}", own.name(), verdict.control_plane_trust.unwrap());
}
"##;

#[test]
fn a_crate_outside_the_checkout_runs_against_the_packaged_library() {
    let (folder, target) = (Folder::default(), target_folder().join("outside"));
    output(cargo(&["package", "--package=nodevouch", "--allow-dirty"]).env("CARGO_TARGET_DIR", &target), "").ok();
    let archive = std::fs::File::open(target.join(format!("package/nodevouch-{VERSION}.crate"))).unwrap();
    tar::Archive::new(flate2::read::GzDecoder::new(archive)).unpack(folder.path("")).unwrap();
    let release = |name, version, kubernetes| {
        format!(
            "{name} = {{ package = 'k8s-openapi', version = '{version}', features = ['{kubernetes}'], optional = true \
             }}\n"
        )
    };
    let manifest = format!(
        "[package]\nname = 'user'\nedition = '2024'\n[profile.dev]\ndebug = false\n[features]\nconvert = ['old', \
         'middle', 'new', 'nodevouch/k8s-openapi-0_27', 'nodevouch/k8s-openapi-0_28', \
         'nodevouch/k8s-openapi-0_29']\n[dependencies]\nnodevouch = {{ path = '../nodevouch-{VERSION}' }}\nserde_json \
         = '1'\n{}{}{}",
        release("old", "0.27", "earliest"),
        release("middle", "0.28", "v1_34"),
        release("new", "0.29", "latest"),
    );
    folder.write("user/Cargo.toml", manifest);
    folder.write("user/src/main.rs", PROGRAM);
    let run =
        |args: &[&str]| output(cargo(args).current_dir(folder.path("user")).env("CARGO_TARGET_DIR", &target), "").ok();
    let tree = run(&["tree", "--prefix=none"]);
    assert!(!["tokio", "kube", "k8s", "rustls", "hyper"].iter().any(|heavy| tree.contains(heavy)), "{tree}");
    assert_eq!([run(&["run"]), run(&["run", "--features=convert"])], ["a trusted\n"; 2]);
}

/// It installs what is committed, so commit first.
#[test]
fn the_plugin_installs_from_a_git_url() {
    let url = format!("file://{}", nodevouch_harness::repository("").display());
    // `cargo install` would take the libraries that it has built from an earlier commit for this one's.
    output(cargo(&["clean", "--workspace", "--target-dir"]).arg(target_folder().join("outside")), "").ok();
    install_and_run(&Folder::default(), &["--locked", "--git", &url, "kubectl-nodevouch"]);
}

#[test]
fn the_plugin_installs_from_packaged_crates() {
    const LIBRARIES: [&str; 5] =
        ["nodevouch", "nodevouch-api", "nodevouch-client", "nodevouch-engine", "nodevouch-process"];
    let folder = Folder::default();
    let mut package = cargo(&["package", "--allow-dirty", "--no-verify", "--package=kubectl-nodevouch"]);
    package.args(LIBRARIES.map(|name| format!("--package={name}")));
    output(package.env("CARGO_TARGET_DIR", folder.path("")), "").ok();
    let unpack = |name: &str| {
        let archive = std::fs::File::open(folder.path(&format!("package/{name}-{VERSION}.crate"))).unwrap();
        tar::Archive::new(flate2::read::GzDecoder::new(archive)).unpack(folder.path("")).unwrap();
        folder.path(&format!("{name}-{VERSION}")).display().to_string()
    };
    // These stand in for the registry, which has none of them yet.
    let patches = LIBRARIES.map(|name| format!("--config=patch.crates-io.{name}.path='{}'", unpack(name)));
    let path = format!("--path={}", unpack("kubectl-nodevouch"));
    install_and_run(&folder, &patches.iter().chain([&path]).map(String::as_str).collect::<Vec<_>>());
}

fn install_and_run(folder: &Folder, source: &[&str]) {
    let mut install = cargo(&["install", "--debug"]);
    install
        .args(source)
        .arg("--root")
        .arg(folder.path(""))
        .current_dir(folder.path(""))
        .env("CARGO_TARGET_DIR", target_folder().join("outside"))
        .env("CARGO_PROFILE_DEV_DEBUG", "false");
    output(install.env("CARGO_NET_GIT_FETCH_WITH_CLI", "true"), "").ok();
    let node = nodevouch_harness::nodes::node("a", nodevouch_harness::nodes::kubeadm_marks());
    let mut kubectl = Command::new(nodevouch_harness::tools::tool("kubectl"));
    assert_eq!(
        output(
            kubectl.env("PATH", folder.path("bin")).args(["nodevouch", "is-control-plane", "a", "-f", "-"]),
            node.to_string()
        )
        .answer(),
        (0, "yes")
    );
}

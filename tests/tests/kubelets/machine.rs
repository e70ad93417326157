//! A cluster of whole nodes, in namespaces that have no route out.

use std::path::{Path, PathBuf};
use std::process::Command;

use nodevouch_harness::cluster::{Options, TokenSigning};
use nodevouch_harness::platform::Platform;
use nodevouch_harness::process::{Process, output};
use nodevouch_harness::tools::{self, KUBERNETES};
use nodevouch_harness::{Cluster, image, repository};

use crate::registry;

pub const BRIDGE: &str = "10.77.0.1";
/// Of kube-controller-manager's forty, those that the test needs.
const CONTROLLERS: &str = "csrapproving,csrsigning,daemonset,deployment,replicaset,endpointslice,garbagecollector,\
                           nodelifecycle,root-ca-cert-publisher,serviceaccount";
/// The addresses and routes are made for this many.
const MAX_NODES: usize = 3;
const INSIDE: &str = "NODEVOUCH_TEST_IMAGE";

/// Outside, this prepares all that needs a network, runs this test again inside the namespaces, and gives None.
/// Inside, it gives the image's archive.
pub fn enter(test: &str) -> Option<PathBuf> {
    if let Some(archive) = std::env::var_os(INSIDE) {
        return Some(archive.into());
    } else if !nix::unistd::geteuid().is_root() {
        let _ = std::io::Write::write_all(
            &mut std::io::stderr(),
            b"\nSKIPPED: the test on real kubelets needs root. CI runs it.\n",
        );
        return None;
    }
    tools::install_for_tests();
    nodevouch_harness::programs::build();
    let archive = if registry::is_used() { registry::prepare() } else { image::of_debug_build() };

    let (before, folder) = (container_cgroups(), nodevouch_harness::process::Folder::default());
    let mut unshare = Command::new("unshare");
    unshare
        .args(["--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"])
        .arg(std::env::current_exe().unwrap());
    // Its temporary files are removed from out here, once its mounts have gone with it.
    unshare
        .args([test, "--exact", "--nocapture"])
        .env(INSIDE, archive)
        .env("NODEVOUCH_TEST_BUILT", "1")
        .env("TMPDIR", folder.path(""));
    let result = output(&mut unshare, "");
    container_cgroups()
        .iter()
        .filter(|cgroup| !before.contains(cgroup))
        .for_each(|cgroup| drop(std::fs::remove_dir(cgroup)));
    assert!(result.ok().contains("1 passed"));
    None
}

/// containerd's cgroups, children first. They are the one thing that outlives the namespaces. None in use can be removed.
fn container_cgroups() -> Vec<PathBuf> {
    let folders = |path: &Path| {
        path.read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .filter(|path| path.is_dir())
            .collect::<Vec<_>>()
    };
    let root = Path::new("/sys/fs/cgroup");
    let parents = folders(root)
        .into_iter()
        .chain([root.to_owned()])
        .map(|hierarchy| hierarchy.join("k8s.io"))
        .filter(|path| path.is_dir());
    parents.flat_map(|parent| [folders(&parent), vec![parent]].concat()).collect()
}

fn run(line: &str) {
    let words: Vec<_> = line.split(' ').collect();
    output(Command::new(words[0]).args(&words[1..]), "").ok();
}

pub fn start(archive: &Path) -> Cluster {
    run("mount -t tmpfs none /run");
    for line in [
        "link set lo up",
        "link add bridge0 type bridge",
        &format!("address add {BRIDGE}/24 dev bridge0"),
        "link set bridge0 up",
    ] {
        run(&format!("ip {line}"));
    }
    let mut cluster = Cluster::bare(&Options {
        version: KUBERNETES[0],
        address: BRIDGE,
        token_signing: TokenSigning::Rs256,
        verifies_kubelets: true,
        ..Options::default()
    });
    let root_ca = format!("--root-ca-file={}", cluster.folder.path("ca.crt").display());
    let plugins = format!("--flex-volume-plugin-dir={}", cluster.folder.path("plugins").display());
    cluster.start_signer(&[&root_ca, &plugins, &format!("--controllers={CONTROLLERS}")]);
    cluster.start_component("kube-scheduler", &[]);

    if registry::is_used() {
        registry::start(&mut cluster, archive);
    }

    // Any image that sleeps will do for a sandbox, and an agent with no credentials does.
    let (pause, agent) = (cluster.folder.path("pause.tar"), tools::target_folder().join("debug/nodevouch-agent"));
    let mut files = image::libraries(&agent);
    files.push(("pause".to_owned(), std::fs::read(agent).unwrap()));
    let sleep = ["/pause", "--controller-url=https://127.0.0.1:1", "--ca-file=/none", "--token-file=/none"];
    image::write(&pause, "localhost/pause:1", &[(Platform::native(), files)], &sleep);

    cluster
}

/// Its kubelet gets a credential, unless its folder has a `join.sh`.
pub fn start_node(cluster: &Cluster, archive: &Path, index: usize, name: &str, hostname: &str) -> Process {
    if !cluster.folder.path(&format!("{name}/join.sh")).exists() {
        cluster.kubeconfig_for("system:nodes", &format!("system:node:{name}"));
    }
    let inside = |line: &str| format!("-n {name} {line}");
    let routes = (0..MAX_NODES)
        .filter(|other| *other != index)
        .map(|other| inside(&format!("route add 10.78.{other}.0/24 via 10.77.0.1{other}")));
    let lines = [
        format!("netns add {name}"),
        format!("link add veth{index} type veth peer name eth0 netns {name}"),
        format!("link set veth{index} master bridge0 up"),
        format!("route add 10.78.{index}.0/24 via 10.77.0.1{index}"),
        inside("link set lo up"),
        inside(&format!("address add 10.77.0.1{index}/24 dev eth0")),
        inside("link set eth0 up"),
        inside(&format!("route add default via {BRIDGE}")),
    ];
    lines.into_iter().chain(routes).for_each(|line| run(&format!("ip {line}")));
    let mut node = Command::new("nsenter");
    node.arg(format!("--net=/run/netns/{name}")).args([
        "unshare",
        "--mount",
        "--uts",
        "--pid",
        "--fork",
        "--kill-child",
        "--mount-proc",
    ]);
    node.arg(repository("tests/whole-node.sh")).arg(cluster.folder.path(name)).args([
        name,
        hostname,
        &*index.to_string(),
    ]);
    node.args([
        tools::tool("kubelet"),
        tools::tool("kube-proxy"),
        archive.to_owned(),
        cluster.folder.path("pause.tar"),
    ]);
    Process::start(&mut node, &cluster.folder.path(&format!("nodevouch-node-{name}.log")))
}

pub fn start_dns(cluster: &mut Cluster) {
    let corefile = format!(
        ".:53 {{\n bind {BRIDGE}\n kubernetes cluster.local {{\n kubeconfig {} test\n }}\n}}\n",
        cluster.kubeconfig
    );
    let mut coredns = Command::new(tools::tool("coredns"));
    coredns.args(["-conf", &cluster.folder.write("Corefile", corefile)]);
    cluster.others.push(Process::start(&mut coredns, &cluster.folder.path("coredns.log")));
}

//! Finds the programs that a cluster needs, and installs pinned versions from conda-forge where it must.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

/// The first is the default.
pub const KUBERNETES: [&str; 3] = ["1.34.3", "1.30.3", "1.25.3"];
/// Set to one of those, it is the version that tests use unless they name their own.
pub const VERSION_VARIABLE: &str = "NODEVOUCH_TEST_KUBERNETES";

pub fn default_version() -> &'static str {
    let Ok(wanted) = env::var(VERSION_VARIABLE) else { return KUBERNETES[0] };
    let found = KUBERNETES.into_iter().find(|version| version.starts_with(&wanted));
    found.unwrap_or_else(|| stop(&format!("{VERSION_VARIABLE} is none of {KUBERNETES:?}")))
}

fn stop(line: &str) -> ! {
    // Straight to the stream, which the test runner does not capture.
    let _ = std::io::Write::write_all(&mut std::io::stderr(), format!("error: {line}\n").as_bytes());
    crate::process::end_all_and_exit(2)
}

/// A program of this Kubernetes release, or etcd.
pub fn kubernetes(version: &str, program: &str) -> PathBuf {
    if let Some(assets) =
        env::var_os("KUBEBUILDER_ASSETS").filter(|assets| !assets.is_empty() && version == KUBERNETES[0])
    {
        let path = Path::new(&assets).join(program);
        if path.is_file() {
            return path;
        } else if matches!(program, "etcd" | "kube-apiserver") {
            stop(&format!("KUBEBUILDER_ASSETS is set, but there is no {}", path.display()));
        }
    }
    match program {
        "etcd" => package("etcd=3.4.16", program),
        "kubectl" => package(&format!("kubernetes-client={version}"), program),
        _ => package(&format!("kubernetes-server={version}"), program),
    }
}

pub fn tool(program: &str) -> PathBuf {
    match program {
        "helm" => package("kubernetes-helm=4.2.0", program),
        "coredns" => package("coredns=1.8.4", program),
        "actionlint" => package("actionlint=1.7.12", program),
        "shellcheck" => package("shellcheck=0.11.0", program),
        "cargo-deny" => package("cargo-deny=0.19.0", program),
        "lua-language-server" => package("lua-language-server=3.17.1", program),
        "skopeo" => package("skopeo=1.22.0", program),
        "syft" => package("syft=1.44.0", program),
        _ => kubernetes(KUBERNETES[0], program),
    }
}

/// The cache's folder, and a lock on it.
pub(crate) fn cache() -> (PathBuf, File) {
    let home = || Some(PathBuf::from(env::var_os("HOME")?).join(".cache"));
    let cache =
        env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(home).unwrap_or_else(env::temp_dir).join("nodevouch");
    fs::create_dir_all(&cache).unwrap_or_else(|error| stop(&format!("{}: {error}", cache.display())));
    let lock = File::create(cache.join(".lock")).unwrap();
    lock.lock().unwrap();
    (cache, lock)
}

fn package(specification: &str, program: &str) -> PathBuf {
    let (cache, _lock) = cache();
    let prefix = cache.join(specification.replace('=', "-"));
    let (path, whole) = (prefix.join("bin").join(program), prefix.join(".whole"));
    if !whole.exists() {
        let works = |manager: &&str| Command::new(manager).arg("--version").output().is_ok();
        let manager = ["micromamba", "mamba", "conda"].into_iter().find(works).unwrap_or_else(|| {
            stop(&format!(
                "install micromamba, mamba or conda to get {program}, or set KUBEBUILDER_ASSETS to a folder with etcd \
                 and kube-apiserver"
            ))
        });
        eprintln!("Installing {specification} from conda-forge into {}", prefix.display());
        let _ = fs::remove_dir_all(&prefix);
        let mut install = Command::new(manager);
        install
            .args(["create", "--yes", "--quiet", "--override-channels", "--channel=conda-forge", "--prefix"])
            .arg(&prefix);
        let output = crate::process::output(install.arg(specification), "");
        if !output.status.success() {
            stop(&format!("{manager} could not install {specification}: {}", output.stderr.trim()));
        }
        File::create(whole).unwrap();
    }
    path
}

/// What the test on real kubelets runs, and the Debian or Ubuntu package that has each program.
const NODE_PROGRAMS: [(&str, &str); 7] = [
    ("containerd", "containerd"),
    ("runc", "runc"),
    ("/usr/lib/cni/ptp", "containernetworking-plugins"),
    ("ip", "iproute2"),
    ("iptables", "iptables"),
    ("conntrack", "conntrack"),
    ("unshare", "util-linux"),
];

/// Installs with apt those of these programs that are missing, each from its package. The caller is root.
pub fn install_as_root(programs: &[(&str, &str)]) {
    let _lock = cache();
    let is_missing = |(program, _): &&(&str, &str)| Command::new(program).arg("--version").output().is_err();
    let missing: Vec<_> = programs.iter().filter(is_missing).map(|(_, package)| *package).collect();
    if missing.is_empty() {
        return;
    }
    eprintln!("Installing {} with apt", missing.join(", "));
    let install = [&["install", "--no-install-recommends"], &missing[..]].concat();
    for args in [&["update"], &install[..]] {
        let apt = Command::new("apt-get").arg("-qq").args(args).env("DEBIAN_FRONTEND", "noninteractive").output();
        let cause = match apt {
            Ok(output) if output.status.success() => continue,
            Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
            Err(error) => error.to_string(),
        };
        stop(&format!("install {} for the test on real kubelets; apt-get failed: {cause}", missing.join(", ")));
    }
}

/// Installs what the usual tests run. A test that had to would hold up the others at moments that they cannot choose.
pub fn install_for_tests() {
    for version in KUBERNETES {
        kubernetes(version, "kube-apiserver");
    }
    for program in ["etcd", "kubectl", "helm", "coredns"] {
        tool(program);
    }
    for program in ["swtpm", "swtpm_setup", "tpm2", "promtool", "lua5.1"] {
        crate::debian::command(program);
    }
    if nix::unistd::geteuid().is_root() {
        install_as_root(&NODE_PROGRAMS);
    }
}

/// The folder that holds `debug` and `release`.
pub fn target_folder() -> PathBuf {
    let exe = env::current_exe().unwrap();
    exe.ancestors()
        .find(|folder| folder.join(".fingerprint").is_dir())
        .and_then(Path::parent)
        .expect("this runs from cargo's target folder")
        .to_owned()
}

pub fn cargo(args: &[&str]) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    // What cargo sets for a running program would make build scripts look changed.
    for (name, _) in
        env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        command.env_remove(name);
    }
    command.args(args).current_dir(crate::repository(""));
    command
}

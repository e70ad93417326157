//! `cargo xtask test` and `cargo xtask lint`.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use nodevouch_harness::tools::{self, KUBERNETES, VERSION_VARIABLE};
use nodevouch_harness::{debian, image, process, repository};
use serde_json::Value;

/// The test programs that take minutes. They all start at once.
const LONG_PROGRAMS: [&str; 3] = ["cluster", "faults", "kubelets"];

/// Go's programs spend less of their CPU time on garbage if they may have more memory.
const ENVIRONMENT: [(&str, &str); 3] = [("NODEVOUCH_TEST_BUILT", "1"), ("GOGC", "400"), ("GOMEMLIMIT", "600MiB")];

#[derive(clap::Args)]
pub struct Flags {
    /// Run only the API server tests, on each supported version of Kubernetes
    #[arg(long, conflicts_with = "long_faults")]
    all_versions: bool,
    /// Run only the fault suite, in its long version, with this seed
    #[arg(long, value_name = "SEED", num_args = 0..=1, default_missing_value = "1")]
    long_faults: Option<u64>,
    /// Run only the tests of what a release ships: its files, both architectures, the Dockerfile and the systemd unit
    #[arg(long, conflicts_with_all = ["all_versions", "long_faults"])]
    release: bool,
    /// Run only the test of the chart against the CRDs of cert-manager and the Prometheus operator in this folder
    #[arg(long, value_name = "FOLDER", conflicts_with_all = ["all_versions", "long_faults", "release"])]
    crds: Option<PathBuf>,
    /// Only the tests whose names hold one of these
    filter: Vec<String>,
}

fn passes(command: &mut Command) -> bool {
    command.status().unwrap().success()
}

pub fn run(flags: &Flags) -> bool {
    // A missing tool is named before the long build, not after it.
    tools::kubernetes(KUBERNETES[0], "kube-apiserver");
    // With the tests, or their features would have all that depends on tokio built a second time.
    if !passes(&mut tools::cargo(&["build", "--workspace", "--bins", "--tests"])) {
        return false;
    }
    if flags.filter.is_empty() && flags.crds.is_none() {
        tools::install_for_tests();
    }
    // Those of a release mostly build, and into the same folder.
    let threads = if flags.release { 1 } else { threads() };
    let test = |targets: &[&str]| {
        let mut cargo = tools::cargo(&["test", "--workspace", "--no-fail-fast"]);
        cargo.args(targets).args(["--", &format!("--test-threads={threads}")]).args(&flags.filter).envs(ENVIRONMENT);
        cargo
    };
    if let Some(seed) = flags.long_faults {
        passes(test(&["--test=faults"]).arg("--nocapture").env("NODEVOUCH_TEST_LONG_FAULTS", seed.to_string()))
    } else if let Some(folder) = &flags.crds {
        passes(test(&["--test=crds"]).env("NODEVOUCH_TEST_CRDS", std::path::absolute(folder).unwrap()))
    } else if flags.release {
        passes(test(&["--test=release", "--test=kubelets"]).env(image::RELEASE_VARIABLE, "1"))
    } else if flags.all_versions {
        let on = |version: &&str| {
            eprintln!("On Kubernetes {version}");
            passes(test(&["--test=cluster"]).env(VERSION_VARIABLE, version))
        };
        KUBERNETES.iter().filter(|version| !on(version)).count() == 0
    } else {
        run_side_by_side(&flags.filter)
    }
}

/// Tests mostly wait, so more may run at once than there are cores. The harness holds them back on a busy machine.
fn threads() -> usize {
    (2 * std::thread::available_parallelism().map_or(2, usize::from)).clamp(8, 12)
}

struct TestProgram {
    name: String,
    command: Command,
}

/// The programs that `cargo test` would run, each in its package's folder.
fn test_programs() -> Vec<TestProgram> {
    let mut cargo = tools::cargo(&["test", "--workspace", "--no-run", "--message-format=json"]);
    let mut programs = Vec::new();
    for line in process::output(&mut cargo, "").ok().lines() {
        let message: Value = serde_json::from_str(line).unwrap();
        if let Some(executable) = message["executable"].as_str()
            && message["profile"]["test"] == true
        {
            let mut command = Command::new(executable);
            command.current_dir(Path::new(message["manifest_path"].as_str().unwrap()).parent().unwrap());
            programs.push(TestProgram { name: message["target"]["name"].as_str().unwrap().to_owned(), command });
        }
    }
    programs
}

/// Runs the programs one after another, and prints the output of each in one piece. Gives the names of those that fail.
fn run_in_turn(programs: Vec<TestProgram>) -> Vec<String> {
    let mut failed = Vec::new();
    for TestProgram { name, mut command } in programs {
        let Output { status, stdout, stderr } = command.envs(ENVIRONMENT).output().unwrap();
        let [stdout, stderr] = [&stdout, &stderr].map(|bytes| String::from_utf8_lossy(bytes));
        print!("---- {name}\n{stderr}{stdout}");
        if !status.success() {
            failed.push(name);
        }
    }
    failed
}

/// `cargo test` runs one program at a time, which would leave the cores idle while the long ones wait for timeouts.
fn run_side_by_side(filter: &[String]) -> bool {
    let (mut queues, mut short) = (Vec::new(), Vec::new());
    for mut program in test_programs() {
        program.command.args(filter);
        if LONG_PROGRAMS.contains(&program.name.as_str()) {
            program.command.arg(format!("--test-threads={}", threads()));
            queues.push(vec![program]);
        } else {
            short.push(program);
        }
    }
    assert_eq!(queues.len(), LONG_PROGRAMS.len(), "one of {LONG_PROGRAMS:?} was not built");
    let mut examples = tools::cargo(&["test", "--workspace", "--no-fail-fast", "--doc", "--"]);
    examples.args(filter);
    short.push(TestProgram { name: "examples in doc comments".to_owned(), command: examples });
    if filter.is_empty() {
        // In this process it would build the programs again, without the tests' features.
        let mut generated = Command::new(tools::target_folder().join("debug/xtask"));
        generated.args(["generate", "--check"]);
        short.push(TestProgram { name: "generated files".to_owned(), command: generated });
    }
    queues.push(short);

    eprintln!("Running the test programs side by side. Each prints its results when it ends.");
    let failed: Vec<_> = std::thread::scope(|scope| {
        let running: Vec<_> = queues.into_iter().map(|queue| scope.spawn(|| run_in_turn(queue))).collect();
        running.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    if !failed.is_empty() {
        eprintln!("error: these failed: {}", failed.join(", "));
    }
    failed.is_empty()
}

pub fn lint() -> bool {
    let tool = |name| {
        let mut command = Command::new(tools::tool(name));
        command.current_dir(repository(""));
        command
    };
    let checks = [
        passes(&mut tools::cargo(&["fmt", "--all", "--check"])),
        passes(&mut tools::cargo(&["clippy", "--locked", "--workspace", "--all-targets", "--", "--deny=warnings"])),
        passes(&mut tools::cargo(&["fmt", "--manifest-path=fuzz/Cargo.toml", "--check"])),
        passes(
            tools::cargo(&["clippy", "--locked", "--manifest-path=fuzz/Cargo.toml", "--target-dir"])
                .arg(tools::target_folder())
                .args(["--", "--deny=warnings"]),
        ),
        passes(tool("cargo-deny").args(["--locked", "check", "licenses", "sources", "bans"])),
        passes(debian::luacheck().args(["--std=lua51", "deploy/argocd", "--globals=obj"]).current_dir(repository(""))),
        passes(
            tool("lua-language-server")
                .args(["--check=deploy/argocd", "--checklevel=Information", "--logpath"])
                .arg(tools::target_folder().join("lua")),
        ),
        passes(tool("shellcheck").args([".ci/run", "tests/whole-node.sh"])),
        passes(
            tool("actionlint")
                .arg("-shellcheck")
                .arg(tools::tool("shellcheck"))
                .args([".github/workflows/ci.yaml", ".github/workflows/release.yaml"]),
        ),
    ];
    checks.iter().all(|passed| *passed)
}

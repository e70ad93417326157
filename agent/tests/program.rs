//! The agent as a program, with no controller.

#![allow(clippy::unwrap_used)]

use std::path::Path;
use std::process::{Command, Output};

use serde_json::{Value, json};

fn agent(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_nodevouch-agent"));
    command.args(args);
    command
}

fn printed(root: &Path, args: &[&str]) -> Value {
    let output = agent(args).arg("--print").env("NODEVOUCH_HOST_ROOT", root).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

fn uname(flag: &str) -> String {
    String::from_utf8(Command::new("uname").arg(flag).output().unwrap().stdout).unwrap().trim().to_owned()
}

fn write(root: &Path, path: &str, text: impl AsRef<[u8]>) {
    std::fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
    std::fs::write(root.join(path), text).unwrap();
}

fn is_unknown(report: &Value, prefix: &str) -> bool {
    report["unknown"].as_array().unwrap().contains(&json!(prefix))
}

#[test]
fn files_come_from_the_host_root_and_system_calls_do_not() {
    let root = tempfile::tempdir().unwrap();
    write(root.path(), "usr/lib/os-release", "\u{feff}ID=talos\r\nVERSION_ID=v1.9.1\r\n");
    write(root.path(), "sys/devices/system/cpu/online", "0-95\n");
    write(root.path(), "proc/meminfo", "MemTotal:        2048 kB\n");
    let report = printed(root.path(), &[]);
    assert_eq!(report["hostname"], uname("-n"));
    let (release, machine) = (uname("-r"), uname("-m"));
    for (name, value) in [
        ("kernel.version", release.as_str()),
        ("cpu.arch", &machine),
        ("os.id", "talos"),
        ("os.version", "v1.9.1"),
        ("cpu.count", "96"),
        ("memory.bytes", "2097152"),
    ] {
        assert_eq!(report["facts"][name], value, "{name}");
    }
    assert_eq!(printed(root.path(), &["--hostname", "Given"])["hostname"], "Given");
    assert_eq!(printed(root.path(), &["--no-hostname"]).get("hostname"), None);
}

#[test]
fn a_source_that_is_missing_hangs_or_overflows_costs_only_itself() {
    let missing = |_: &Path| ();
    let hangs = |file: &Path| assert!(Command::new("mkfifo").arg(file).status().unwrap().success());
    let huge = |file: &Path| std::fs::File::create(file).unwrap().set_len(1 << 32).unwrap();
    let overlong = |file: &Path| std::fs::write(file, format!("ID={}", "x".repeat(1025))).unwrap();
    for damage in [missing, hangs, huge, overlong] as [fn(&Path); 4] {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir(root.path().join("etc")).unwrap();
        damage(&root.path().join("etc/os-release"));
        let report = printed(root.path(), &[]);
        assert!(is_unknown(&report, "os") && report["facts"].get("os.id").is_none(), "{report}");
        assert!(report["facts"]["kernel.version"].is_string() && report["facts"]["memory.bytes"].is_string());
    }
}

#[test]
fn a_bad_flag_or_file_stops_it_with_one_line_that_names_it() {
    let garbage = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml");
    let sending = ["--controller-url=https://127.0.0.1:1", "--token-file=/no/token"];
    for (args, named) in [
        (vec!["--controller-url=http://127.0.0.1:1"], "--controller-url"),
        (vec!["--print", "--hostnme=x"], "--hostnme"),
        (vec!["--print", "--host-root=/no/such"], "/no/such"),
        (vec!["--print", "--interval=0s"], "--interval"),
        (sending.to_vec(), "--ca-file"),
        ([&sending[..], &["--ca-file", garbage]].concat(), garbage),
        ([&sending[..], &["--ca-file=/no/ca", "--once", "--log-level=warn"]].concat(), "/no/ca"),
    ] {
        let Output { status, stderr, .. } = agent(&args).output().unwrap();
        let stderr = String::from_utf8(stderr).unwrap();
        assert!(!status.success() && stderr.lines().count() == 1 && stderr.contains(named), "{args:?}: {stderr}");
    }
}

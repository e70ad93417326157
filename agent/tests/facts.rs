//! Every source of facts, on the trees in `trees/`. Beside each tree is the report that it must give.

#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use clap::Parser;
use nodevouch_agent::flags::Flags;
use nodevouch_api::devices::DeviceKind;
use nodevouch_api::nfd::{self, Selection};
use nodevouch_api::report::{Fact, Report};
use serde_json::{Value, json};
use tempfile::TempDir;

/// `=== path` starts a file, `=== path/` is a folder, and `=== path -> target` a symlink.
fn unpack(name: &str) -> TempDir {
    let root = tempfile::tempdir().unwrap();
    let release = nix::sys::utsname::uname().unwrap().release().to_string_lossy().into_owned();
    for entry in std::fs::read_to_string(format!("tests/trees/{name}.txt")).unwrap().split("=== ").skip(1) {
        let (head, text) = entry.split_once('\n').unwrap();
        let (name, target) = head.split_once(" -> ").map_or((head, None), |(name, target)| (name, Some(target)));
        let path = root.path().join(name.replace("RELEASE", &release));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        match target {
            Some(target) => std::os::unix::fs::symlink(target, path),
            None if name.ends_with('/') => std::fs::create_dir_all(path),
            None if name.ends_with(".gz") => {
                flate2::write::GzEncoder::new(std::fs::File::create(path).unwrap(), Default::default())
                    .write_all(text.as_bytes())
            }
            None => std::fs::write(path, text),
        }
        .unwrap();
    }
    root
}

/// The report, without what comes from system calls, and the log.
fn read(root: &Path, args: &[&str]) -> (Value, String) {
    let mut agent = Command::new(env!("CARGO_BIN_EXE_nodevouch-agent"));
    let output = agent.args(["--print", "--no-hostname", "--host-root"]).arg(root).args(args).output().unwrap();
    let mut report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(report["facts"]["kernel.version"].is_string());
    for name in ["kernel.version", "kernel.major", "kernel.minor", "kernel.patch", "cpu.arch"] {
        report["facts"].as_object_mut().unwrap().remove(name);
    }
    (report, String::from_utf8(output.stderr).unwrap())
}

fn expected(name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(format!("tests/trees/{name}.json")).unwrap()).unwrap()
}

/// The server's report with one source unknown.
fn server_without(source: &str) -> Value {
    let mut report = expected("server");
    report["facts"].as_object_mut().unwrap().retain(|name, _| !name.starts_with(&format!("{source}.")));
    report["unknown"] = json!([source]);
    report.as_object_mut().unwrap().retain(|field, _| field != "pciCounts" || source != "pci");
    report
}

#[test]
fn each_tree_gives_its_report_and_no_secret() {
    for name in ["server", "cloud-vm", "arm-board"] {
        let (report, _) = read(unpack(name).path(), &[]);
        assert_eq!(report, expected(name), "{name}");
        assert!(!report.to_string().contains("SECRET"));
    }
}

#[test]
fn a_source_that_would_pass_a_limit_is_unknown_as_a_whole_and_is_logged() {
    let root = unpack("server");
    let lines = |count, line: fn(usize) -> String| (0..count).map(line).collect::<String>();
    for text in [
        lines(500, |n| format!("k{n}=1\n")),
        lines(70, |n| format!("k{n}={}\n", "x".repeat(920))),
        format!("k={}", "x".repeat(1025)),
    ] {
        std::fs::write(root.path().join("etc/nodevouch/features.d/big"), text).unwrap();
        let (report, log) = read(root.path(), &[]);
        assert_eq!(report, server_without("local"));
        assert!(log.contains("local is reported as unknown") && log.contains("limit"), "{log}");
    }
}

#[test]
fn what_is_switched_off_or_not_mounted_is_unknown_and_what_is_not_allowed_is_absent() {
    let root = unpack("server");
    assert_eq!(read(root.path(), &["--disable-sources=pci"]).0, server_without("pci"));
    let (report, _) = read(root.path(), &["--kernel-modules=xfs"]);
    assert_eq!(
        (&report["facts"]["kernel.module.xfs"], report["facts"].get("kernel.module.kvm")),
        (&json!("true"), None)
    );
    std::fs::remove_dir_all(root.path().join("sys")).unwrap();
    let unknown = read(root.path(), &[]).0["unknown"].to_string();
    for prefix in ["pci", "usb", "storage", "network.rdma", "memory.numa", "kernel.selinux", "system.vendor", "cpu.smt"]
    {
        assert!(unknown.contains(&format!("\"{prefix}\"")), "{prefix}: {unknown}");
    }
}

#[test]
fn a_local_file_reads_the_same_however_it_was_saved() {
    let root = unpack("server");
    let utf16 = "\u{feff}rack=r12\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    for bytes in [&b"\xef\xbb\xbf# Racks\r\n\r\nrack=r12\r\n"[..], b"  rack = r12", &utf16] {
        std::fs::write(root.path().join("etc/nodevouch/features.d/rack"), bytes).unwrap();
        assert_eq!(read(root.path(), &[]).0, expected("server"));
    }
}

fn facts_of(files: &[(&str, &str)]) -> Value {
    let root = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = root.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    read(root.path(), &[]).0
}

#[test]
fn what_cannot_be_told_is_unknown() {
    let arm = ("proc/cpuinfo", "Features\t: fp\nCPU implementer\t: 0x41\n");
    let no_dmi = ("sys/class/.keep", "");
    for (files, name) in [
        (&[arm, ("sys/class/dmi/id/sys_vendor", "Alibaba Cloud")][..], "system.virtualization"),
        (&[arm, no_dmi, ("sys/firmware/devicetree/base/model", "linux,dummy-virt")], "system.virtualization"),
        (&[("proc/cpuinfo", "vendor_id : IBM/S390\n"), no_dmi], "system.virtualization"),
        (&[("proc/cpuinfo", "cpu\t: 740/750\nmodel\t: Example Machine\n")], "cpu.model"),
    ] {
        let report = facts_of(files);
        assert!(report["unknown"].as_array().unwrap().contains(&json!(name)), "{report}");
    }
}

#[test]
fn a_version_may_start_with_v_and_a_built_in_module_is_seen() {
    let files = [("etc/os-release", "ID=talos\nVERSION_ID=v1.9.2"), ("sys/module/i915/parameters/modeset", "-1")];
    let report = facts_of(&files);
    assert_eq!(["os.major", "os.minor", "kernel.builtin.i915"].map(|name| &report["facts"][name]), ["1", "9", "true"]);
}

#[test]
fn only_the_nodes_own_disks_count() {
    for (disk, transport, is_local) in [
        ("drbd0", ("x", ""), false),
        ("zd16", ("x", ""), false),
        ("bcache0", ("x", ""), false),
        ("nvme0n1", ("device/transport", "tcp"), false),
        ("nvme0n1", ("device/nvme3/transport", "rdma"), false),
        ("nvme0n1", ("device/nvme0/transport", "pcie"), true),
    ] {
        let [rotational, path] = ["queue/rotational", transport.0].map(|file| format!("sys/block/{disk}/{file}"));
        let report = facts_of(&[(&rotational, "0"), (&path, transport.1)]);
        assert_eq!(report["facts"]["storage.nonrotational"] == "true", is_local, "{disk} {transport:?}");
        assert!(!report["unknown"].as_array().unwrap().contains(&json!("storage")));
    }
}

#[test]
fn a_leftover_does_not_override_a_local_file() {
    for end in [".dpkg-old", ".rpmsave", ".bak", ".pacnew", ".ucf-dist", "~"] {
        let path = "etc/nodevouch/features.d/rack";
        let report = facts_of(&[(path, "rack=new"), (&format!("{path}{end}"), "rack=old")]);
        assert_eq!(report["facts"]["local.rack"], "new", "{end}");
    }
}

/// What the agent sends to a controller that wants this.
fn collect(root: &Path, wanted: Value) -> Report {
    let flags = Flags::parse_from(["agent", "--print", "--host-root", root.to_str().unwrap()]);
    let mut collector = flags.collector().unwrap();
    collector.wanted = serde_json::from_value(wanted).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let report = Report::parse(runtime.block_on(collector.collect()).to_json().as_bytes()).unwrap();
    assert!(report.answers(&collector.wanted), "the startup taint would wait for ever: {report:?}");
    report
}

fn write(root: &Path, name: &str, text: &str) {
    let release = nix::sys::utsname::uname().unwrap().release().to_string_lossy().into_owned();
    let path = root.join(name.replace("RELEASE", &release));
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, text).unwrap();
}

/// Root can read a file of any mode, but nobody can read a link to itself.
fn make_unreadable(path: &Path) {
    let _ = std::fs::remove_dir_all(path).or_else(|_| std::fs::remove_file(path));
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::os::unix::fs::symlink(path.file_name().unwrap(), path).unwrap();
}

/// One attribute of a feature, as a rule sees it.
fn attribute<'a>(report: &'a Report, feature: &str, name: &str) -> Fact<&'a str> {
    match report.feature(feature, &Selection::of_names([name])) {
        Fact::Known(feature) => match feature.attribute(name) {
            Some(value) => Fact::Known(value),
            None if feature.is_partial() => Fact::Unknown,
            None => Fact::Absent,
        },
        other => other.map(|_| ""),
    }
}

#[test]
fn a_local_file_that_cannot_be_read_makes_nothing_absent_and_holds_back_no_other_file() {
    let breaks: [fn(&Path); 3] = [
        make_unreadable,
        |path| std::fs::write(path, "gpus=2\n".repeat(10_000)).unwrap(),
        |path| std::os::unix::fs::symlink("/not/mounted", path).unwrap(),
    ];
    let read = |root: &Path, name: &str| {
        let report = collect(root, json!({"nfd": {"local.label": ["~"], "local.feature": ["gpus", "rack"]}}));
        let as_fact = report.fact(&format!("local.{name}"));
        assert_eq!(["local.label", "local.feature"].map(|feature| attribute(&report, feature, name)), [as_fact; 2]);
        as_fact.map(str::to_owned)
    };
    for (file, break_file) in ["gfd", "vendor"].into_iter().flat_map(|file| breaks.map(|way| (file, way))) {
        let root = tempfile::tempdir().unwrap();
        assert_eq!(read(root.path(), "gpus"), Fact::Unknown, "the folder is not mounted");
        write(root.path(), "etc/nodevouch/features.d/site", "rack=r12");
        assert_eq!(read(root.path(), "gpus"), Fact::Absent);
        break_file(&root.path().join("etc/nodevouch/features.d").join(file));
        assert_eq!(read(root.path(), "gpus"), Fact::Unknown);
        assert_eq!(read(root.path(), "rack"), Fact::Known("r12".to_owned()));
    }
}

/// Every file and folder of a tree, by its path in there.
fn paths(root: &Path, folder: &Path) -> Vec<PathBuf> {
    let mut all = Vec::new();
    for entry in root.join(folder).read_dir().unwrap().map(Result::unwrap) {
        all.push(folder.join(entry.file_name()));
        if entry.file_type().unwrap().is_dir() {
            all.extend(paths(root, &folder.join(entry.file_name())));
        }
    }
    all
}

#[test]
fn whichever_path_cannot_be_read_nothing_that_the_host_has_becomes_absent() {
    let devices: BTreeMap<_, _> = DeviceKind::ALL.map(|kind| (kind.name(), kind.attributes())).into();
    let wanted = json!({"devices": devices, "nfd": BTreeMap::from_iter(nfd::names().map(|name| (name, ["~"])))});
    let root = unpack("server");
    for (name, text) in [
        ("lib/modules/RELEASE/modules.builtin", "kernel/drivers/vfio/vfio-mdev.ko"),
        ("sys/class/net/bonding_masters", ""),
        ("sys/devices/system/cpu/intel_pstate/status", "active"),
        ("sys/devices/system/cpu/cpufreq/policy0/affected_cpus", "0"),
        ("sys/devices/system/cpu/cpufreq/policy0/scaling_governor", "performance"),
    ] {
        write(root.path(), name, text);
    }
    let (whole, aside, mut wrong) = (collect(root.path(), wanted.clone()), root.path().join("aside"), Vec::new());
    assert!(whole.devices.contains_key("network") && whole.nfd.get("network.virtual").is_some());
    for path in paths(root.path(), Path::new("")) {
        std::fs::rename(root.path().join(&path), &aside).unwrap();
        make_unreadable(&root.path().join(&path));
        let report = collect(root.path(), wanted.clone());
        let facts = whole.facts.keys().filter(|name| report.fact(name) == Fact::Absent);
        let devices = report.devices.iter().filter(|(kind, list)| whole.devices.get(*kind) != Some(list));
        let features = report.nfd.iter().filter(|(name, feature)| {
            !feature.is_partial() && whole.nfd.get(name).is_none_or(|before| **before != **feature)
        });
        let names = facts.chain(devices.map(|(kind, _)| kind.as_str())).chain(features.map(|(name, _)| name));
        wrong.extend(names.map(|name| format!("{name} without {}", path.display())));
        std::fs::remove_file(root.path().join(&path)).unwrap();
        std::fs::rename(&aside, root.path().join(&path)).unwrap();
    }
    assert_eq!(wrong, [""; 0]);
}

#[test]
fn only_the_widest_selectors_are_left_out_of_a_report_that_would_be_too_large() {
    let root = tempfile::tempdir().unwrap();
    std::fs::create_dir(root.path().join("proc")).unwrap();
    let options: String = (0..4000).map(|n| format!("CONFIG_DRIVER_{n}=m\n")).collect();
    write(root.path(), "boot/config-RELEASE", &(options + "CONFIG_KVM=y"));
    // Either of these and `~^DRIVER_1` would fit by itself.
    let labels: String = (0..200).map(|n| format!("label-{n}={}\n", "x".repeat(80))).collect();
    write(root.path(), "etc/nodevouch/features.d/many", &labels);
    let selection = |selector: &str| serde_json::from_value::<Selection>(json!([selector])).unwrap();
    let mut config = Selection::default();
    for selector in ["KVM", "XFS_FS", "~", "~^DRIVER", "~^DRIVER_1"] {
        config.add(&selection(selector));
    }
    let report = collect(root.path(), json!({"nfd": {"kernel.config": config, "local.feature": ["label-7", "~"]}}));
    let left_out = |feature, selector| report.is_too_large(feature, &selection(selector));
    assert_eq!(["~", "~^DRIVER", "~^DRIVER_1"].map(|wide| left_out("kernel.config", wide)), [true, true, false]);
    assert_eq!(["~", "label-7"].map(|selector| left_out("local.feature", selector)), [true, false]);
    assert_eq!(report.feature("kernel.config", &Selection::all()), Fact::Unknown);
    let read = ["KVM", "XFS_FS", "NEW"].map(|name| attribute(&report, "kernel.config", name));
    assert_eq!(read, [Fact::Known("y"), Fact::Absent, Fact::NotAsked]);
    assert_eq!(attribute(&report, "local.feature", "label-7"), Fact::Known(&*"x".repeat(80)));
}

#[test]
fn only_the_most_varied_attribute_is_left_out_of_too_long_a_list_of_devices() {
    let root = tempfile::tempdir().unwrap();
    for n in 0..600 {
        write(root.path(), &format!("sys/block/sd{n}/queue/rotational"), "0");
    }
    let report = collect(root.path(), json!({"devices": {"storage": ["name", "rotational"]}}));
    let count = |name| report.devices("storage", [name].into_iter()).map(|list| list.items[0].count);
    assert_eq!(["name", "rotational"].map(count), [Fact::Unknown, Fact::Known(600)]);
}

#[test]
fn secure_boot_and_lockdown_are_unknown_only_where_their_file_system_is_not_mounted() {
    const VARIABLE: &str = "sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c";
    let table: [(&[_], &str, Fact<&str>); 8] = [
        (&[(VARIABLE, "\x06\0\0\0\x01")], "system.secureboot", Fact::Known("true")),
        (&[(VARIABLE, "\x06\0\0\0\0")], "system.secureboot", Fact::Absent),
        (&[("sys/firmware/efi/efivars/Other", "")], "system.secureboot", Fact::Absent),
        (&[("sys/firmware/efi/systab", "")], "system.secureboot", Fact::Unknown),
        (&[], "system.secureboot", Fact::Absent),
        (
            &[("sys/kernel/security/lockdown", "none [integrity] confidentiality\n")],
            "kernel.lockdown",
            Fact::Known("integrity"),
        ),
        (&[("sys/kernel/security/lsm", "capability")], "kernel.lockdown", Fact::Known("none")),
        (&[], "kernel.lockdown", Fact::Unknown),
    ];
    for (files, name, wanted) in table {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files.iter().chain(&[("sys/class/any", "")]) {
            std::fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
            std::fs::write(root.path().join(path), text).unwrap();
        }
        let mut printed = read(root.path(), &[]).0;
        printed["looked"] = json!([name]);
        assert_eq!(Report::parse(printed.to_string().as_bytes()).unwrap().fact(name), wanted, "{files:?}");
    }
}

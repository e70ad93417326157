//! The agent reports the devices and facts that rules ask for.

use nodevouch_harness::nodes::{REPORTS, rule};
use nodevouch_harness::process::output;
use nodevouch_harness::{Cluster, until_equal};
use serde_json::json;

use crate::outputs::{WRITABLE_FLAGS, WRITABLE_VALUES, new_node, taints};

fn write(cluster: &Cluster, path: &str, text: &str) {
    let path = cluster.folder.path(&format!("host/{path}"));
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, format!("{text}\n")).unwrap();
}

/// 300 PCI functions, of which 4 are H100 cards, one network card, and a module that no default names.
fn write_server(cluster: &Cluster) {
    for index in 0..300 {
        let values = if index < 4 { ["0x030200", "0x10de", "0x2330"] } else { ["0x060400", "0x8086", "0x2330"] };
        for (name, value) in ["class", "vendor", "device"].into_iter().zip(values) {
            write(cluster, &format!("sys/bus/pci/devices/0000:{:02x}:{:02x}.0/{name}", index / 32, index % 32), value);
        }
    }
    write(cluster, "sys/class/net/eth0/speed", "25000");
    write(cluster, "sys/class/net/eth0/device/vendor", "0x8086");
    write(cluster, "proc/modules", "rare_module 16384 0 - Live 0x0");
}

#[test]
fn the_example_labels_taints_and_counts_a_large_gpu_server_and_pods_on_it_cause_no_write() {
    let cluster = Cluster::start_for_policies();
    cluster.confine(&WRITABLE_VALUES);
    let controller = cluster.controller(&WRITABLE_FLAGS);
    write_server(&cluster);
    cluster.apply_file("examples/gpu-nodes.yaml");
    let fast = json!({"device": "network", "where": [{"attribute": "speed", "operator": "Ge", "values": ["10000"]}], "operator": "Exists"});
    assert_eq!(cluster.apply_rule("fast", json!({"match": [fast], "labels": {"example.com/fast": "x"}})), "Accepted");
    let token = new_node(&cluster, "a");
    let report_once = || {
        let mut agent = cluster.agent(&controller, &token);
        output(agent.args(["--once", "--hostname=a", "--host-root"]).arg(cluster.folder.path("host")), "").ok()
    };
    report_once();
    until_equal(|| taints(&cluster, "a"), ["example.com/gpu=:NoSchedule"]);
    assert_eq!(["example.com/gpus", "example.com/fast"].map(|key| cluster.label("a", key)), ["4", "x"]);
    until_equal(|| cluster.node("a")["status"]["allocatable"]["example.com/gpu-slots"].clone(), "4");

    let stored = cluster.admin.get(&format!("{REPORTS}/a")).ok();
    assert!(stored["spec"].to_string().len() < 4096);
    (0..500).for_each(|index| write(&cluster, &format!("sys/class/net/veth{index}/speed"), "10000"));
    report_once();
    assert_eq!(cluster.admin.get(&format!("{REPORTS}/a")).ok(), stored);

    let term = json!({"fact": "kernel.module.rare_module", "operator": "DoesNotExist"});
    let lacks = json!({"match": [term], "labels": {"example.com/lacks": "x"}});
    let preview =
        cluster.plugin(&["rules", "preview", "-f", "-", "-o", "json"], &rule("lacks", lacks.clone()).to_string());
    assert!(preview.stdout.contains("NotAskedYet"), "{}", preview.stdout);
    cluster.apply_rule("lacks", lacks);
    let term = json!({"fact": "kernel.module.rare_module", "operator": "Exists"});
    cluster.apply_rule("has", json!({"match": [term], "labels": {"example.com/has": "x"}}));
    cluster.flush("a");
    assert_eq!(cluster.label("a", "example.com/lacks"), "-");
    report_once();
    cluster.until_label("a", "example.com/has", "x");
    assert_eq!(cluster.label("a", "example.com/lacks"), "-");
}

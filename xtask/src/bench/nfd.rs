//! NFD mode on GPU servers: one with a real agent, and then a cluster of them.

use nodevouch_harness::client::metric;
use nodevouch_harness::nfd::{FILES, WRITABLE, hosts};
use nodevouch_harness::nodes::{NODES, REPORTS};
use nodevouch_harness::process::Signal;
use nodevouch_harness::tpm::Tpm;
use nodevouch_harness::{Cluster, in_parallel, until, until_equal};
use serde_json::{Value, json};

use super::figures::Figures;
use super::fixtures::name;
use super::fleet::{Fleet, PROTOBUF, QUERY, succeeded, until_labelled};
use super::rounds::{Rounds, Turn};
use super::timed;

const COUNTED: &str = "nvidia.com/gpu.count=8";

const START: &str = "Labelling every Node";

pub fn measure(count: usize, rounds: usize) -> Figures {
    let mut figures = Figures::new("NFD mode");
    figures.add_column("Measured");
    let fleet = Fleet::start(count, rounds, &["nfd.enabled=true"]);
    let Fleet { cluster, tokens, .. } = &fleet;
    cluster.enable_nfd(&[]);
    cluster.apply_nfd_rules();
    let mut controller = cluster.controller(&[&WRITABLE[..], &["--nfd"]].concat());
    let root = cluster.write_host("host", &hosts()["nvidia"]);
    enlarge(cluster);
    let (tpm, mut command) = (Tpm::start(), cluster.agent_on_host(&controller, &tokens[0], &root));
    let agent = cluster.start_agent("a", command.args(["--interval=1s", "--tpm", &tpm.socket]));
    timed("Running an agent", || {
        until("it has reported", || controller.metric("reports_total", &["accepted"]) >= 10.0)
    });
    figures.add("Agent's peak memory, with a TPM", agent.peak_mib(), "MiB").at_most(5.0);
    drop(agent);
    until_equal(|| cluster.count(COUNTED), 1);
    let stored = cluster.admin.get(&format!("{REPORTS}/{}", name(0)));
    let report = as_sent(stored.json());
    figures.add("Its report", report.to_string().len() as f64 / 1000.0, "kB").at_most(10.0);
    figures.add("The NodeReport that is stored, with the owned keys", stored.text.len() as f64 / 1000.0, "kB");
    figures.add(
        "Labels on its Node",
        cluster.node(&name(0))["metadata"]["labels"].as_object().unwrap().len() as f64,
        "",
    );

    // The cold start patches each Node once, which is no part of this count.
    until_labelled(&controller);
    let (agent, before) = (fleet.agents(&controller), calls(cluster));
    let unlabelled = cluster.node(&name(count - 1));
    timed(&format!("{count} such nodes report"), || {
        in_parallel(count - 1, |index| {
            succeeded(&agent(index + 1).post("/v1/report", &of_node(&report, index + 1)));
        });
        until_labelled(&controller);
    });
    let after = calls(cluster);
    let each = |kind: usize| (after[kind] - before[kind]) / (count - 1) as f64;
    figures.add("Writes for a node, from its first report to its last label", each(0), "").at_most(3.0);
    figures.add("Reads for it", each(1), "").at_most(1.0);
    until_equal(|| cluster.count("!nvidia.com/gpu.count"), 0);
    figures
        .add(&format!("Controller's peak memory, with {count} such nodes"), controller.process.peak_mib(), "MiB")
        .at_most(64.0);
    controller.process.stop(Signal::SIGTERM);
    measure_start(&fleet, &unlabelled, &mut figures);
    figures
}

/// What an agent with a TPM has sent, from its NodeReport.
pub fn as_sent(mut stored: Value) -> Value {
    let mut report = stored["spec"].take();
    assert!(report["endorsementKeys"].is_array(), "the agent has not proven its TPM");
    let controllers_own = ["nodeUID", "credential", "nfdKeys", "endorsementKeys", "provenAt", "boot", "changes"];
    report.as_object_mut().unwrap().retain(|field, _| !controllers_own.contains(&field.as_str()));
    report
}

/// The writes and the reads of single Nodes and reports so far.
fn calls(cluster: &Cluster) -> [f64; 2] {
    let (page, resources) = (cluster.admin.get("/metrics").text, ["nodes", "nodereports"]);
    let reads =
        |resource| metric(&page, "apiserver_request_total", &[&format!("resource=\"{resource}\""), "verb=\"GET\""]);
    [
        resources.map(|resource| cluster.writes(resource) as f64).iter().sum(),
        resources.into_iter().filter_map(reads).sum(),
    ]
}

/// With every report stored, from the controller's start until every Node is labelled. In the floor's turn, a bare client
/// with the controller's token takes the same keys back, with the same two patches a Node.
fn measure_start(fleet: &Fleet, unlabelled: &Value, figures: &mut Figures) {
    let (cluster, count) = (&fleet.cluster, fleet.count);
    let labelled = cluster.node(&name(count - 1));
    let added = |part: &str, field: &str| -> Value {
        let keys = labelled[part][field].as_object().into_iter().flatten().map(|(key, _)| key);
        keys.filter(|key| unlabelled[part][field].get(key).is_none()).map(|key| (key, Value::Null)).collect()
    };
    let metadata =
        json!({"metadata": {"labels": added("metadata", "labels"), "annotations": added("metadata", "annotations")}});
    let status =
        json!({"status": {"capacity": added("status", "capacity"), "allocatable": added("status", "allocatable")}});
    let client = cluster.as_controller().with_header("accept", PROTOBUF);
    let floor = || {
        Turn::of(cluster, "  Its floor", || {
            in_parallel(count, |index| {
                succeeded(&client.merge(&format!("{NODES}/{}{QUERY}", name(index)), &metadata));
                succeeded(&client.merge(&format!("{NODES}/{}/status{QUERY}", name(index)), &status));
            });
            0.0
        })
    };
    let ours = || {
        let mut running = None;
        let turn = Turn::of(cluster, START, || {
            let controller = running.insert(cluster.controller(&[&WRITABLE[..], &["--nfd"]].concat()));
            until("it has begun", || controller.metric("patches_total", &["\"ok\""]) > 0.0);
            until_labelled(controller);
            controller.process.cpu_seconds()
        });
        // The last patches have left the queue, and may still be under way.
        until_equal(|| cluster.count("!nvidia.com/gpu.count"), 0);
        running.unwrap().process.stop(Signal::SIGTERM);
        turn
    };
    floor();
    Rounds::run(fleet.rounds, ours, floor).show(START, Some(1.1), figures);
}

/// A two-socket server has about 300 PCI functions of 60 kinds, and NVIDIA's GPU feature discovery writes 30 labels.
pub fn enlarge(cluster: &Cluster) {
    for index in 0..280 {
        let device = format!("0x{:04x}", 0x3200 + index % 50);
        let values = [
            ("class", "0x088000"),
            ("vendor", "0x8086"),
            ("device", &device),
            ("subsystem_vendor", "0x8086"),
            ("subsystem_device", "0x0000"),
        ];
        for (attribute, value) in values {
            cluster.folder.write(&format!("host/sys/bus/pci/devices/0000:fe:{index:03}/{attribute}"), value);
        }
    }
    let labels: String = (0..27).map(|index| format!("nvidia.com/cuda.driver.part{index}={index}\n")).collect();
    cluster.folder.write(&format!("host/{FILES}/more"), labels);
}

/// Each node has a file of its own, so no two share a result.
pub fn of_node(report: &Value, index: usize) -> Value {
    let mut report = report.clone();
    let labels = &mut report["nfd"]["local.label"]["attributes"];
    *labels = json!(format!("{}\nslot=s{index}", labels.as_str().unwrap()));
    report["hostname"] = json!(name(index));
    report
}

//! Every feature at once: NFD mode, a vendor's NodeFeature and a measured boot on each node, both approvers and the guard.

use nodevouch_api::join::CLEARED;
use nodevouch_harness::join::{self, JOIN, REQUESTS, request, serving_request, subject};
use nodevouch_harness::nfd::{WRITABLE, feature_object};
use nodevouch_harness::nodes::REPORTS;
use nodevouch_harness::process::Signal;
use nodevouch_harness::{in_parallel, until_equal};
use rcgen::SanType;
use serde_json::{Value, json};

use super::at_rest::{heartbeats, shares_of_a_core};
use super::figures::Figures;
use super::fixtures::{self, name};
use super::fleet::{Fleet, succeeded, until_planned};
use super::measured::{self, Machines};
use super::nfd::{as_sent, enlarge, of_node};
use super::timed;

const VALUES: [&str; 2] = ["nfd.enabled=true", "servingCertificates.approve=true"];
const SERVING: [&str; 2] = ["--approve-serving-certificates", "--serving-name-pattern=ip-.*"];

pub fn measure(count: usize) -> Figures {
    let mut figures = Figures::new("Everything on");
    figures.add_column(&format!("{count} Nodes"));
    let fleet = Fleet::start(count, 1, &[&VALUES[..], &JOIN].concat());
    let (cluster, mut machines) = (&fleet.cluster, Machines::enroll(&fleet));
    cluster.kubeadm_init("bootstrap-token");
    cluster.apply_yaml(&cluster.join_objects(&JOIN));
    cluster.apply_nfd_crd();
    cluster.apply_nfd_rules();
    timed("Making their NodeFeatures", || {
        drop(in_parallel(count, |index| succeeded(&cluster.admin.apply(&object(index)))))
    });
    let flags = [&WRITABLE[..], &measured::FLAGS, &join::FLAGS, &["--nfd"], &SERVING].concat();
    let mut controller = cluster.controller(&flags);

    enlarge(cluster);
    figures.add("**Agent's peak memory**", machines.run_real_agent(&controller), "MiB").at_most(5.0);
    let of_agent = as_sent(cluster.admin.get(&format!("{REPORTS}/{}", name(count - 1))).ok());
    let report = |index| {
        let mut report = of_node(&of_agent, index);
        report["facts"] = fixtures::report(index)["facts"].take();
        report
    };
    machines.all_report(&controller, report);
    until_equal(|| cluster.count("!nvidia.com/gfd.timestamp"), 0);
    timed("A tenth of the kubelets renew both certificates", || renew(&fleet));

    let before = fleet.writes();
    let shares = shares_of_a_core(&fleet, &controller, |agent, index| machines.report(agent, index, &report(index)));
    figures.add_rounds("**At rest**, share of a core", &shares, "%").at_most(5.0);
    let peak = controller.process.peak_mib();
    figures.add("**Peak memory** from the cold start on", peak, "MiB").at_most(80.0);
    controller.process.stop(Signal::SIGTERM);
    let mut restarted = None;
    let seconds = timed("Restart", || restarted = Some(until_planned(cluster.controller(&flags))));
    figures.add("**Restart**", seconds, "s");
    figures.add("Restart: peak memory", restarted.unwrap().process.peak_mib(), "MiB").at_most(80.0);
    let writes = fleet.writes() - before - heartbeats(count) as f64;
    figures.add("Writes other than the Lease's, at rest and in the restart", writes, "").at_most(0.0);
    figures
}

/// As NVIDIA's gpu-feature-discovery writes it: 30 labels, of which one is the time at which it started.
fn object(index: usize) -> Value {
    let mut labels: Value =
        (0..29).map(|n| (format!("nvidia.com/cuda.driver.part{n}"), json!(n.to_string()))).collect();
    labels["nvidia.com/gfd.timestamp"] = json!((1_798_000_000 + index).to_string());
    feature_object("default", &name(index), json!({"labels": labels}))
}

fn renew(Fleet { cluster, count, .. }: &Fleet) {
    let renewing = count / 10;
    in_parallel(renewing, |index| {
        let (kubelet, mut parameters) = (cluster.kubelet(&name(index)), subject(&name(index)));
        succeeded(&kubelet.post(REQUESTS, &request(&format!("client-{index}"), &parameters)));
        parameters.subject_alt_names = vec![SanType::DnsName(name(index).try_into().unwrap())];
        succeeded(&kubelet.post(REQUESTS, &serving_request(&format!("serving-{index}"), &parameters)));
    });
    let has_passed = |request: &&Value| {
        request["status"]["conditions"][0]["type"] == "Approved"
            || request["metadata"]["annotations"][CLEARED].is_string()
    };
    until_equal(|| cluster.admin.items(REQUESTS).iter().filter(has_passed).count(), 2 * renewing);
}

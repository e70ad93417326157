//! The system under test, and what must hold of it.

use std::collections::BTreeSet;

use nodevouch_api::labels::VERIFIED;
use nodevouch_harness::nodes::{REPORTS, kubeadm_marks, rule};
use nodevouch_harness::process::Process;
use nodevouch_harness::proxy::Proxy;
use nodevouch_harness::recorder::Recorder;
use nodevouch_harness::{Cluster, Controller, NAMESPACE, in_parallel, nfd, until, until_equal};
use serde_json::{Value, json};

/// Each node that has an agent.
pub const AGENTS: usize = 6;
/// Enough other nodes for a list to have several pages.
pub const MANY_NODES: usize = 230;
/// Enough for a change to half of them to engage the brake.
pub const FEW_NODES: usize = 30;
/// The labels that a verified worker has from rules, facts, NFD's built-in labels, a file and NodeFeatureRules.
const EARNED: &str = "node-role.kubernetes.io/worker,example.com/os=debian,facts.nodevouch.io/hostname,\
    facts.nodevouch.io/os.id,feature.node.kubernetes.io/system-os_release.ID=debian,example.com/from-file=x,\
    example.com/source,example.com/reader,example.com/first,example.com/last,\
    example.com/shared=last,!example.com/no-var";

pub struct World {
    pub agents: Vec<Process>,
    pub replicas: [Controller; 2],
    pub proxy: Proxy,
    recorder: Recorder,
    /// The UIDs of Nodes whose labels a fault has rightly changed: namesakes, which start from nothing.
    pub settling: BTreeSet<String>,
    checked: usize,
    pub random: fastrand::Rng,
    pub long: bool,
    pub cluster: Cluster,
}

/// Names that sort after the others, so that they are on a list's last page.
pub fn name(index: usize) -> String {
    format!("worker-{index}")
}

pub fn every() -> Value {
    json!({"labels": {"example.com/every": ""}})
}

/// Two rules that share a key. The first matches the nodes whose number is even, and the second
/// the others, and those that end in 0.
pub fn half(which: &str) -> Value {
    let pattern = if which == "a" { "[02468]$" } else { "[13579]$|0$" };
    json!({"match": [{"field": "name", "operator": "Matches", "values": [pattern]}], "labels": {"example.com/half": which}})
}

pub fn apply_rbac(cluster: &Cluster) {
    cluster.apply_rbac(NAMESPACE, &["nfd.enabled=true"]);
}

impl World {
    pub fn start(seed: u64, long: bool, others: usize, flags: &[&str]) -> Self {
        let cluster = Cluster::start();
        let others = if long { 3 * MANY_NODES } else { others };
        in_parallel(others, |n| {
            cluster.add_node(&format!("other-{n}"), if n < 3 { kubeadm_marks() } else { json!({}) })
        });
        cluster.folder.write("host/etc/os-release", "ID=debian");
        cluster.folder.write(&format!("host/{}/vendor", nfd::FILES), "example.com/from-file=x");
        apply_rbac(&cluster);
        cluster.apply_nfd_crd();
        let flags = [&nfd::WRITABLE[..], &["--nfd"], flags].concat();
        let proxy = Proxy::start(&cluster);
        let replicas = [(); 2].map(|()| cluster.start_controller(&proxy.url, NAMESPACE, &flags).ready());
        let mut world = Self {
            recorder: Recorder::start(&cluster),
            agents: Vec::new(),
            settling: BTreeSet::new(),
            checked: 0,
            random: fastrand::Rng::with_seed(seed),
            replicas,
            proxy,
            long,
            cluster,
        };
        world.apply_feature_rules();
        world.apply_rules();
        until("the last rule is in force", || world.cluster.rule_status("half-b")["observedGeneration"] == 1);
        (0..AGENTS).for_each(|index| world.start_agent(index, &world.cluster.join(&name(index))));
        until_equal(
            || [EARNED, "example.com/every,example.com/half"].map(|selector| world.cluster.count(selector)),
            [AGENTS, AGENTS + others],
        );
        world.checked = world.recorder.changes().len();
        world
    }

    pub fn apply_rules(&self) {
        self.cluster.apply_file("examples/rules/worker.yaml");
        self.cluster.admin.apply(&rule("os", json!({"labels": {"example.com/os": "${fact:os.id}"}}))).ok();
        self.cluster.admin.apply(&rule("every", every())).ok();
        for which in ["a", "b"] {
            self.cluster.admin.apply(&rule(&format!("half-{which}"), half(which))).ok();
        }
    }

    pub fn delete_crd(&self, crd: &str) {
        let path = format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{crd}");
        self.cluster.admin.delete(&path).ok();
        until_equal(|| self.cluster.admin.get(&path).status, 404);
    }

    pub fn apply_crds(&self) {
        self.cluster.apply_crds();
        self.cluster.apply_nfd_crd();
    }

    pub fn start_agent(&mut self, index: usize, token: &str) {
        let mut agent = self.cluster.agent_on_host(&self.replicas[index % 2], token, &self.cluster.folder.path("host"));
        // Reports take most of the suite's CPU. The checks wait for the first agent of each replica.
        let interval = if self.long || index < self.replicas.len() { "--interval=2s" } else { "--interval=12s" };
        agent.args([interval, "--hostname", &name(index)]);
        self.agents.push(self.cluster.start_agent(&format!("{}", self.agents.len()), &mut agent));
    }

    /// Each wait here gives up after two minutes, which is the time within which all must converge.
    pub fn check(&mut self, fault: &str) {
        self.replicas.iter_mut().for_each(Controller::until_ready);
        let accepted = |replica: &Controller| replica.metric("reports_total", &["accepted"]);
        for (replica, before) in self.replicas.iter().zip(self.replicas.each_ref().map(accepted)) {
            until("reports are accepted again", || accepted(replica) > before);
        }
        until_equal(
            || (self.cluster.admin.items(REPORTS).len(), self.cluster.count(&format!("{VERIFIED}=true,{EARNED}"))),
            (AGENTS, AGENTS),
        );
        // A new rule reaches the last Node only once the leader has planned every one before it.
        self.cluster.flush(&name(AGENTS - 1));
        let key = format!("example.com/round-{}", self.random.u32(..));
        self.cluster.apply_rule(
            "round",
            json!({"match": [{"field": "name", "operator": "In", "values": [name(AGENTS - 1)]}], "labels": {&key: ""}}),
        );
        self.cluster.until_label(&name(AGENTS - 1), &key, "");

        let changes = self.recorder.changes();
        let is_test_own = |key: &str| key == "nodevouch.io/probe" || key.starts_with("example.com/round-");
        let wrong: Vec<_> = changes[self.checked..]
            .iter()
            .filter(|change| !is_test_own(&change.key) && !self.settling.contains(&change.uid))
            .collect();
        assert!(
            wrong.is_empty(),
            "{} labels changed after {fault}, such as {:#?}",
            wrong.len(),
            &wrong[..wrong.len().min(3)]
        );
        self.checked = changes.len();
        self.settling.clear();
    }

    pub fn ever_became_verified(&self, uid: &str) -> bool {
        self.recorder
            .changes()
            .iter()
            .any(|change| change.uid == uid && change.key == VERIFIED && change.to.as_deref() == Some("true"))
    }
}

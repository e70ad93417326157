//! Each fault is brought on, held until it has been felt, and ended.

use std::time::{Duration, Instant};

use nodevouch_api::labels::VERIFIED;
use nodevouch_api::nfd;
use nodevouch_api::rule::RULES_CRD;
use nodevouch_harness::nodes::{NODES, REPORTS, with_labels};
use nodevouch_harness::process::Signal;
use nodevouch_harness::programs::leader;
use nodevouch_harness::proxy::Fault as Injected;
use nodevouch_harness::{Controller, until, until_equal};
use serde_json::json;

use crate::world::{AGENTS, World, apply_rbac, name};

pub type Fault = fn(&mut World);

impl World {
    fn total(&self, metric: &str, parts: &[&str]) -> f64 {
        self.replicas.iter().map(|replica| replica.metric(metric, parts)).sum()
    }

    /// Waits until a metric has grown by this much, or by five times that in the long version.
    fn until_felt(&self, metric: &str, parts: &[&str], count: f64) {
        let goal = self.total(metric, parts) + if self.long { 5.0 * count } else { count };
        until(&format!("{metric} {parts:?} has grown"), || self.total(metric, parts) >= goal);
    }

    /// Gives the leader work, so that the fault finds it busy.
    fn stir(&mut self) {
        let node = name(self.random.usize(..AGENTS));
        self.cluster.admin.merge(&format!("{NODES}/{node}"), &with_labels(json!({"nodevouch.io/probe": "x"})));
    }

    /// Whoever leads next starts with empty caches.
    fn restart_both(&mut self) {
        for replica in &mut self.replicas {
            replica.process.stop(Signal::SIGTERM);
        }
        self.replicas.iter_mut().for_each(|replica| self.cluster.restart(replica));
    }
}

pub fn kill(world: &mut World) {
    let first = leader(&world.replicas);
    for round in 0..if world.long { 12 } else { 4 } {
        world.stir();
        // The moment is the fault. Some kills come during start-up.
        std::thread::sleep(Duration::from_millis(world.random.u64(..600)));
        let index = if round == 0 { first } else { world.random.usize(..2) };
        world.cluster.restart(&mut world.replicas[index]);
    }
}

pub fn pause(world: &mut World) {
    let index = leader(&world.replicas);
    world.stir();
    world.replicas[index].process.signal(Signal::SIGSTOP);
    world.stir();
    until("the other leads", || world.replicas[1 - index].leads());
    world.replicas[index].process.signal(Signal::SIGCONT);
}

pub fn away(world: &mut World) {
    world.replicas.iter_mut().for_each(|replica| _ = replica.process.stop(Signal::SIGTERM));
    let refusals = |world: &World| {
        world.agents.iter().map(|agent| agent.log().matches("cannot reach").count()).collect::<Vec<_>>()
    };
    let (before, more) = (refusals(world), if world.long { 40 } else { 3 });
    until("every agent has been failing", || {
        refusals(world).iter().zip(&before).all(|(now, before)| *now >= before + more)
    });
    world.replicas.iter_mut().for_each(|replica| world.cluster.restart(replica));
}

pub fn restart_api_server(world: &mut World) {
    world.stir();
    world.cluster.api_server = None;
    world.until_felt("watch_errors_total", &[], 6.0);
    world.cluster.start_api_server();
}

pub fn etcd_away(world: &mut World) {
    leader(&world.replicas);
    world.cluster.etcd.signal(Signal::SIGSTOP);
    until("no replica leads", || !world.replicas.iter().any(Controller::leads));
    world.cluster.etcd.signal(Signal::SIGCONT);
}

pub fn expired_watches(world: &mut World) {
    world.proxy.fail(|line| line.contains("watch=true").then_some(Injected::Expired));
    world.proxy.cut_watches();
    world.until_felt("watch_errors_total", &["nodereports"], 2.0);
    world.proxy.heal();
}

/// First the later pages of Nodes are cut, then reports and rules cannot be listed at all, each with empty caches.
pub fn broken_lists(world: &mut World) {
    for (resource, part, fault) in [
        ("nodes", "continue=e", Injected::Cut),
        ("nodereports", "", Injected::Status(500)),
        ("nodelabelrules", "", Injected::Cut),
        ("nodefeaturerules", "", Injected::Cut),
    ] {
        let path = format!("/{resource}?");
        world.proxy.fail(move |line| (line.contains(&path) && line.contains(part)).then_some(fault));
        world.restart_both();
        // On the first page. Labels would outlast a write now, since each removal is checked live, so look for the write.
        world.cluster.patch_node("other-0", with_labels(json!({"nodevouch.io/probe": resource})));
        let goal = if world.long { 10.0 } else { 6.0 };
        let failures = |replica: &Controller| replica.find_metric("watch_errors_total", &[resource]);
        until("the list has kept failing", || world.replicas.iter().filter_map(failures).sum::<f64>() >= goal);
        assert_eq!(world.total("patches_total", &[]), 0.0, "a Node was written before all {resource} were listed");
    }
    world.proxy.heal();
}

pub fn no_permissions(world: &mut World) {
    let bindings = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/nodevouch-controller";
    world.cluster.admin.delete(bindings).ok();
    world.until_felt("reports_total", &["ApiServerUnavailable"], 3.0);
    world.stir();
    world.proxy.cut_watches();
    world.until_felt("watch_errors_total", &[], 6.0);
    apply_rbac(&world.cluster);
}

pub fn silence(world: &mut World) {
    world.proxy.silence_watches();
    let start = Instant::now();
    world.cluster.flush(&name(0));
    // This is a timeout of ours and no speed: the machine's load has no part in it.
    assert!(start.elapsed() < Duration::from_mins(1), "a silent watch went unnoticed for {:?}", start.elapsed());
}

pub fn unanswered_watches(world: &mut World) {
    world.proxy.fail(|line| line.contains("watch=true").then_some(Injected::Delay(Duration::from_secs(40))));
    world.proxy.cut_watches();
    until("it is logged", || {
        world.replicas.iter().all(|replica| {
            replica.process.log().lines().any(|line| line.contains("watch /api/v1/nodes") && line.contains("timed out"))
        })
    });
    world.proxy.heal();
}

pub fn flaky(world: &mut World) {
    let mut random = world.random.fork();
    let faults = [Injected::Status(429), Injected::Status(500), Injected::Cut, Injected::Delay(Duration::from_secs(4))];
    world.proxy.fail(move |_| faults.get(random.usize(..7)).copied());
    world.proxy.cut_watches();
    (0..AGENTS).for_each(|_| world.stir());
    world.until_felt("reports_total", &["failed"], 10.0);
    world.proxy.heal();
}

pub fn webhook(world: &mut World) {
    let node = name(0);
    world.replicas.iter().for_each(|replica| replica.process.signal(Signal::SIGSTOP));
    world.cluster.patch_node(&node, with_labels(json!({"nodevouch.io/probe": "x"})));
    let undo = world.cluster.refuse_writes_to(&node);
    world.replicas.iter().for_each(|replica| replica.process.signal(Signal::SIGCONT));
    world.until_felt("patches_total", &["error"], 2.0);
    world.cluster.flush(&name(1));
    undo();
    world.cluster.until_label(&node, "nodevouch.io/probe", "-");
}

/// The agents are held, so that the next leader starts with no report and no memory of one.
pub fn delete_reports(world: &mut World) {
    world.agents.iter().for_each(|agent| agent.signal(Signal::SIGSTOP));
    world.cluster.admin.delete(REPORTS).ok();
    world.cluster.flush(&name(0));
    world.restart_both();
    world.cluster.flush(&name(AGENTS - 1));
    world.agents.iter().for_each(|agent| agent.signal(Signal::SIGCONT));
}

fn delete_crd(world: &mut World, crd: &str) {
    world.delete_crd(crd);
    world.cluster.flush(&name(0));
    world.apply_crds();
    world.cluster.flush(&name(1));
}

pub fn delete_report_crd(world: &mut World) {
    delete_crd(world, "nodereports.nodevouch.io");
}

pub fn delete_rule_crd(world: &mut World) {
    delete_crd(world, RULES_CRD);
    world.cluster.apply_rule(
        "first-back",
        json!({"match": [{"field": "name", "operator": "In", "values": ["none"]}], "labels": {"example.com/none": ""}}),
    );
    world.cluster.flush(&name(AGENTS - 1));
    world.apply_rules();
}

pub fn delete_feature_rule_crd(world: &mut World) {
    delete_crd(world, nfd::RULES_CRD);
    world.apply_feature_rule("first-back", json!([{"name": "gives nothing"}]));
    world.cluster.flush(&name(AGENTS - 1));
    world.apply_feature_rules();
}

/// The agents never get a new bundle, so they report again only if it is the same CA.
pub fn delete_ca(world: &mut World) {
    let path = "/api/v1/namespaces/nodevouch/secrets/nodevouch-ca";
    world.cluster.admin.delete(path).ok();
    until_equal(|| world.cluster.admin.get(path).status, 200);
    world.restart_both();
}

/// The old agents go on reporting for good.
pub fn namesakes(world: &mut World) {
    for index in [0, 1] {
        let node = name(index);
        world.cluster.admin.delete(&format!("{NODES}/{node}")).ok();
        let uid = world.cluster.add_node(&node, json!({}))["metadata"]["uid"].as_str().unwrap().to_owned();
        world.cluster.until_label(&node, VERIFIED, "false");
        let (replica, refused) =
            (&world.replicas[index], || world.replicas[index].metric("reports_total", &["NodeReplaced"]));
        let before = refused();
        until("its old agent has been refused", || refused() >= before + 2.0 || world.ever_became_verified(&uid));
        world.cluster.flush(&node);
        assert!(!world.ever_became_verified(&uid), "an old agent verified a namesake, through {}", replica.url());
        world.settling.insert(uid);
        world.start_agent(index, &world.cluster.agent_token(&node));
    }
}

//! The commands of the manual's runbooks, as they stand on the page.

use nodevouch_api::labels::MACHINE;
use nodevouch_harness::nodes::{MACHINES, NODES};
use nodevouch_harness::pretend_tpm::PretendTpm;
use nodevouch_harness::{Cluster, blocks, until, until_equal};
use serde_json::json;

use crate::machines::reason;

const TENANT: &str = "example.node-restriction.kubernetes.io/tenant";

#[test]
fn each_runbook_does_what_it_says() {
    let cluster = Cluster::start();
    let controller = cluster.controller(&["--require-machines"]);
    cluster.apply_yaml(&blocks("docs/runbooks.md", "## A handover to another tenant", "yaml")[0]);
    let [first, second, new_board] = [(); 3].map(|()| PretendTpm::new(&cluster));
    let run = |heading: &str, block: usize, node: &str| {
        let commands = &blocks("docs/runbooks.md", heading, "sh")[block];
        cluster.shell(&format!("node={node} new_key={}\n{commands}", new_board.key_hash())).ok()
    };
    let report = |tpm: &PretendTpm, name: &str| {
        let agent = cluster.https(&controller, None).with_token(&cluster.agent_token(name));
        let answer = tpm.report(&agent, &cluster.node(name), &json!({}), None);
        // No DaemonSet owns the pod, so a drain would stop at it.
        cluster.admin.delete("/api/v1/namespaces/nodevouch/pods").ok();
        answer
    };

    cluster.folder.write(
        "rack.csv",
        format!("name,endorsement-key,tenant\na,{},red\nb,{},red\n", first.key_hash(), second.key_hash()),
    );
    run("## A new rack", 0, "");
    assert!(cluster.shell("kubectl nodevouch rules preview -f rack.yaml").stderr.contains("have no Node yet"));
    for (tpm, name) in [(&first, "a"), (&second, "b")] {
        cluster.add_node(name, json!({}));
        report(tpm, name).ok();
    }
    run("## A new rack", 1, "");
    until_equal(|| cluster.count(&format!("{TENANT}=red")), 2);

    run("## A replaced board", 0, "a");
    assert_eq!(report(&new_board, "a").refusal(), "403 ProofRequired");
    until_equal(|| reason(&cluster, "a"), "OtherTPM");
    assert!(run("## A replaced board", 1, "a").contains(&new_board.key_hash()));
    run("## A replaced board", 2, "a");
    report(&new_board, "a").ok();
    run("## A replaced board", 3, "a");
    cluster.until_label("a", TENANT, "red");

    run("## A handover to another tenant", 0, "a");
    run("## A handover to another tenant", 1, "a");
    assert_eq!(
        (cluster.label("a", TENANT), cluster.node("a")["spec"]["unschedulable"].is_null()),
        ("blue".into(), true)
    );

    for (heading, tpm, name) in
        [("## Taking a machine out of service", &new_board, "a"), ("## A stolen machine", &second, "b")]
    {
        run(heading, 0, name);
        assert_eq!(cluster.admin.get(&format!("{NODES}/{name}")).status, 404);
        let listed = || cluster.plugin(&["machines", "-o", "csv"], "").ok();
        let explained = cluster.plugin(&["explain", name], "").stderr;
        assert!(explained.contains("a NodeMachine has that name"), "{explained}");
        cluster.apply_machine("last", json!({"attributes": {"after": name}}));
        until("the statuses have been written", || {
            let last = cluster.admin.get(&format!("{MACHINES}/last")).ok();
            last["status"]["observedGeneration"] == last["metadata"]["generation"]
                && listed().contains(&format!("\n{name},unproven,Revoked"))
        });
        cluster.add_node(name, json!({}));
        report(tpm, name).ok();
        until_equal(|| reason(&cluster, name), "Revoked");
        cluster.until_label(name, MACHINE, "unproven");
        assert_eq!(cluster.label(name, TENANT), "-");
    }

    run("## An audit", 0, "");
    let file = |name| std::fs::read_to_string(cluster.folder.path(name)).unwrap();
    assert!(
        file("machines.csv").contains("\nb,unproven,Revoked,20") && file("history.json").contains(&first.key_hash())
    );
}

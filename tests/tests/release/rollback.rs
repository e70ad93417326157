//! The way back to the last release and forward again, with that release's own controller.

use std::process::Command;

use nodevouch_harness::cluster::Options;
use nodevouch_harness::last_release::LastRelease;
use nodevouch_harness::process::Signal;
use nodevouch_harness::{Cluster, Controller, tools, until, until_equal};
use serde_json::json;

fn replace_program(cluster: &Cluster, controller: &mut Controller, mut program: Command) {
    controller.process.stop(Signal::SIGTERM);
    program.args(controller.command.get_args());
    controller.command = program;
    cluster.restart(controller);
    controller.until_ready();
}

#[test]
fn no_label_or_field_is_lost_on_the_way_to_the_last_release_and_forward_again() {
    let cluster = Cluster::bare(&Options::default());
    let release = LastRelease::install_and_upgrade(&cluster);
    let target = tools::target_folder().join("last-release");
    let mut build = tools::cargo(&["build", "--locked", "--package=nodevouch-controller", "--target-dir"]);
    assert!(build.arg(&target).current_dir(&release.source).status().unwrap().success());

    let mut controller = cluster.controller(&["--rule-removal-delay=1s"]);
    cluster.join_verified(&controller, "a", json!({"hostname": "a"}));
    cluster.apply_rule("newer", json!({"labels": {"example.com/newer": "x"}, "brake": false}));
    cluster.apply_rule("plain", json!({"labels": {"example.com/plain": "x"}}));
    for key in ["example.com/newer", "example.com/plain"] {
        cluster.until_label("a", key, "x");
    }
    let (labels, writes) = (cluster.all_labels(), cluster.writes("nodes"));
    let accepted = |name| cluster.rule_status(name)["conditions"][0]["status"].take();

    release.go_back();
    replace_program(&cluster, &mut controller, Command::new(target.join("debug/nodevouch-controller")));
    until_equal(|| accepted("newer"), json!("False"));
    cluster.flush("a");
    assert_eq!(accepted("plain"), "True");

    release.go_forward();
    replace_program(&cluster, &mut controller, nodevouch_harness::programs::program("nodevouch-controller"));
    until("the newer rule is in force again", || accepted("newer") == "True");
    cluster.flush("a");
    assert_eq!((cluster.all_labels(), cluster.writes("nodes")), (labels, writes + 4), "each flush takes two writes");
    let stored = cluster.admin.get("/apis/nodevouch.io/v1/nodelabelrules/newer").ok();
    assert_eq!(stored["spec"]["brake"], false);
}

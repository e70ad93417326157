//! A replica whose wall clock is wrong, and is then corrected.

use std::time::SystemTime;

use nodevouch_engine::time::unix;
use nodevouch_harness::debian::{Packages, unpack};
use nodevouch_harness::process::Signal;
use nodevouch_harness::{Cluster, until};
use serde_json::json;

#[test]
fn a_replica_follows_a_correction_of_its_clock() {
    let root = unpack("libfaketime", &Packages { alternatives: &["--reinstall libfaketime"], ..Packages::default() });
    let library = root.join(format!("usr/lib/{}-linux-gnu/faketime/libfaketimeMT.so.1", std::env::consts::ARCH));
    let cluster = Cluster::start();
    let mut controller = cluster.controller(&[]);
    controller.process.stop(Signal::SIGTERM);
    controller.command.env("LD_PRELOAD", library).env("FAKETIME_TIMESTAMP_FILE", cluster.folder.write("offset", "-1h"));
    controller.command.env("FAKETIME_NO_CACHE", "1").env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    cluster.restart(&mut controller);
    controller.until_ready();
    let token = cluster.join("a");
    cluster.report(&controller, &token, json!({})).ok();
    let seconds_behind = || {
        let heard = controller.find_metric("last_report_timestamp_seconds", &["\"a\""])?;
        Some(unix(SystemTime::now()) as f64 - heard)
    };
    until("the replica's clock is behind", || seconds_behind().is_some_and(|seconds| seconds > 3000.0));

    std::fs::rename(cluster.folder.write("corrected", "+0"), cluster.folder.path("offset")).unwrap();
    until("it has followed", || seconds_behind().is_some_and(|seconds| seconds.abs() < 600.0));
    cluster.flush("a");
}

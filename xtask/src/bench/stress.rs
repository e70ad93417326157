//! The controller under a hot kubelet, slow clients, floods and a relist, and the change of leader.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use nodevouch_api::labels::CONTROL_PLANE;
use nodevouch_harness::client::{metric, tcp_stream, tcp_stream_from, tls_stream};
use nodevouch_harness::nodes::NODES;
use nodevouch_harness::process::Signal;
use nodevouch_harness::wait::PATIENCE;
use nodevouch_harness::{Client, Controller, NAMESPACE, in_parallel, until};
use serde_json::json;

use super::figures::{Figures, percentile};
use super::fixtures::{self, name};
use super::fleet::{Fleet, repair, succeeded};
use super::timed;

pub fn measure(fleet: &mut Fleet, mut controller: Controller, figures: &mut Figures) {
    timed("A kubelet that rewrites its Node without pause", || hot_kubelet(fleet, figures));
    timed("Slow clients", || slow_clients(fleet, &controller));
    let probe = probe_among_silent_addresses(&controller);
    figures.add("A probe behind silent connections from 500 addresses", probe, "s").at_most(3.0);
    let flooded = start_in_a_flood(fleet);
    figures.add("From a replica's start until it is ready, in a flood of requests for metrics", flooded, "s");
    timed("A relist, after a restart of the API server", || relist(fleet));
    figures
        .add("Peak memory through a restart, slow clients and a relist", controller.process.peak_mib(), "MiB")
        .at_most(64.0);

    for (signal, what, most) in [(Signal::SIGTERM, "SIGTERM", 3.0), (Signal::SIGKILL, "`kill -9`", 20.0)] {
        let follower = fleet.cluster.controller(&[]);
        until("the first leads", || controller.leads());
        controller.process.signal(signal);
        until("it has stopped leading", || controller.find_metric("leader", &[]) != Some(1.0));
        // The last by name, which a new leader plans last.
        let last = (0..fleet.count).map(name).max().unwrap();
        let seconds = repair(&fleet.cluster, &last, CONTROL_PLANE) / 1000.0;
        figures.add(&format!("From the leader's {what} to the next repair"), seconds, "s").at_most(most);
        controller = follower;
    }
}

fn hot_kubelet(Fleet { cluster, .. }: &Fleet, figures: &mut Figures) {
    let (hot, done) = (name(10), AtomicBool::new(false));
    let rewrite = || {
        let kubelet = cluster.kubelet(&hot);
        while !done.load(Ordering::Relaxed) {
            kubelet.merge(
                &format!("{NODES}/{hot}"),
                &json!({"metadata": {"annotations": {"n": fastrand::u64(..).to_string()}}}),
            );
        }
    };
    let (own, others): (Vec<_>, Vec<_>) = std::thread::scope(|scope| {
        scope.spawn(rewrite);
        let samples = (0..20)
            .map(|n| (repair(cluster, &hot, CONTROL_PLANE), repair(cluster, &name(20 + n), CONTROL_PLANE)))
            .unzip();
        done.store(true, Ordering::Relaxed);
        samples
    });
    figures
        .add("Repair on a Node that its kubelet rewrites without pause, slowest of 20", percentile(&own, 1.0), "ms")
        .at_most(1000.0);
    figures.add("Repair on other Nodes meanwhile, slowest of 20", percentile(&others, 1.0), "ms");
}

/// Handshakes that stop just short of the largest message, then bodies that do, each more than the controller holds.
fn slow_clients(fleet: &Fleet, controller: &Controller) {
    let mut hello = vec![1, 0, 0xff, 0];
    hello.resize(60_000, 0);
    let records: Vec<_> =
        hello.chunks(15_000).flat_map(|part| [&[22, 3, 1], &15_000_u16.to_be_bytes()[..], part].concat()).collect();
    let stall = |_| {
        let mut stream = tcp_stream(controller.port);
        stream.set_write_timeout(Some(Duration::from_millis(100))).unwrap();
        let _ = stream.write_all(&records);
        stream
    };
    let _handshakes = in_parallel(1000, stall);
    let bundle = fleet.cluster.bundle();
    let slow_body = |n: usize| {
        let head = format!(
            "POST /v1/report HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {}\r\ncontent-length: 65000\r\n\r\n",
            fleet.tokens[n % fleet.count]
        );
        let mut stream = tls_stream(controller.port, &bundle);
        let _ = stream.write_all(format!("{head}{}", " ".repeat(64_000)).as_bytes());
        stream
    };
    let _bodies = in_parallel(500, slow_body);
    let honest = fleet.cluster.https(controller, None).with_token(&fleet.tokens[50]);
    succeeded(&honest.post("/v1/report", &fixtures::report(50)));
}

fn probe_among_silent_addresses(controller: &Controller) -> f64 {
    let _silent: Vec<_> = (1..=500).map(|address| tcp_stream_from(address, controller.admin_port)).collect();
    // A connection that is already open would not have to wait.
    let kubelet = Client::new(&format!("http://127.0.0.1:{}", controller.admin_port), "", None);
    timed("A probe", || succeeded(&kubelet.get("/healthz")))
}

fn start_in_a_flood(Fleet { cluster, .. }: &Fleet) -> f64 {
    let (mut replica, start) = (cluster.start_controller(&cluster.url, NAMESPACE, &[]), Instant::now());
    let (port, is_ready) = (replica.admin_port, AtomicBool::new(false));
    let requests = "GET /metrics HTTP/1.1\r\nhost: x\r\n\r\n".repeat(100) + "GET /metrics HTTP/1.0\r\n\r\n";
    let flood = || {
        while !is_ready.load(Ordering::Relaxed) && start.elapsed() < PATIENCE {
            let mut stream = tcp_stream(port);
            let _ = stream.write_all(requests.as_bytes()).and_then(|()| io::copy(&mut stream, &mut io::sink()));
        }
    };
    until("it listens", || replica.admin.get("/healthz").status == 200);
    let seconds = std::thread::scope(|scope| {
        // With every slot taken, the controller would close each connection after one request.
        (0..28).for_each(|_| drop(scope.spawn(flood)));
        let seconds = timed("A start in a flood", || replica.until_ready());
        is_ready.store(true, Ordering::Relaxed);
        seconds
    });
    replica.process.stop(Signal::SIGTERM);
    seconds
}

fn relist(fleet: &mut Fleet) {
    fleet.cluster.start_api_server();
    let lists = |resource: &str| {
        metric(
            &fleet.cluster.admin.get("/metrics").text,
            "apiserver_request_total",
            &["verb=\"LIST\"", "code=\"200\"", &format!(",resource=\"{resource}\"")],
        )
    };
    // Only the controller lists reports.
    until("the controller lists again", || lists("nodereports") >= Some((fleet.count / 500) as f64));
    repair(&fleet.cluster, &name(11), CONTROL_PLANE);
    repair(&fleet.cluster, &name(12), CONTROL_PLANE);
}

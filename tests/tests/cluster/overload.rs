//! Every load here is bounded, and aimed at the test's own controller on loopback.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Instant;

use nodevouch_api::labels::{CONTROL_PLANE, VERIFIED};
use nodevouch_harness::client::{tcp_stream, tcp_stream_from, tls_stream};
use nodevouch_harness::cluster::{Options, TokenSigning};
use nodevouch_harness::nodes::{NODES, with_labels};
use nodevouch_harness::proxy::Proxy;
use nodevouch_harness::{Cluster, Controller, NAMESPACE, in_parallel, until_equal};
use rustls::{HandshakeKind, NamedGroup};
use serde_json::json;

#[test]
fn a_flood_of_bad_tokens_costs_few_reviews_and_keeps_out_no_agent_at_the_same_address() {
    for token_signing in [TokenSigning::Rs256, TokenSigning::Es256, TokenSigning::Es512] {
        let cluster = Cluster::start_with(Options { token_signing, ..Options::default() });
        let controller = cluster.controller(&[]);
        let tokens = in_parallel(20, |n| cluster.join(&format!("n{n}")));
        let (https, start) = (cluster.https(&controller, None), Instant::now());
        // Forgeries that differ from a real token only in their signature.
        let forged = |n: usize| format!("{}.{n:0>86}", tokens[0].rsplit_once('.').unwrap().0);
        assert!((0..20).all(|n| https.with_token(&forged(n)).post("/v1/report", &json!({})).status == 401));
        let statuses = in_parallel(1000, |n| {
            https
                .with_token(&if n % 50 == 49 { tokens[n / 50].clone() } else { forged(n) })
                .post("/v1/report", &json!({}))
                .status
        });
        assert!(statuses.iter().skip(49).step_by(50).all(|status| *status == 200), "{statuses:?}");
        assert!(
            statuses.contains(&429)
                && controller.metric("token_reviews_total", &[]) <= 20.0 + 61.0 + 2.0 * start.elapsed().as_secs_f64()
        );
    }
}

#[test]
fn a_node_that_reports_without_pause_costs_few_writes_and_delays_no_other() {
    let cluster = Cluster::start();
    let controller = cluster.controller(&[]);
    let (noisy, start) = (cluster.https(&controller, None).with_token(&cluster.join("noisy")), Instant::now());
    let answers: Vec<_> = (0..200).map(|n| noisy.post("/v1/report", &json!({"hostname": n.to_string()}))).collect();
    assert!(answers[..20].iter().all(|answer| answer.status == 200));
    assert!(
        answers
            .iter()
            .any(|answer| answer.refusal() == "429 TooManyRequests" && answer.headers.contains_key("retry-after"))
    );
    assert!(cluster.writes("nodereports") <= 31 + start.elapsed().as_secs() / 5);
    cluster.join_verified(&controller, "quiet", json!({}));
}

#[test]
fn a_kubelet_that_gets_in_before_every_patch_still_loses_a_protected_label() {
    let cluster = Cluster::start();
    let proxy = Proxy::start(&cluster);
    let controller = cluster.start_controller(&proxy.url, NAMESPACE, &[]).ready();
    cluster.add_node("hot", with_labels(json!({"node-role.kubernetes.io/control-plane": ""})));
    cluster.until_label("hot", CONTROL_PLANE, "true");
    let kubelet = cluster.kubelet("hot");
    let rewrite = move || {
        kubelet
            .merge(&format!("{NODES}/hot"), &json!({"metadata": {"annotations": {"n": fastrand::u64(..).to_string()}}}))
    };
    proxy.fail(move |line| line.starts_with("PATCH /api/v1/nodes/hot").then(&rewrite).and(None));
    cluster.patch_node("hot", with_labels(json!({"node-role.kubernetes.io/control-plane": null})));
    cluster.until_label("hot", CONTROL_PLANE, "false");
    assert_eq!(controller.metric("patches_total", &["conflict"]), 3.0);
}

#[test]
fn a_node_that_cannot_be_patched_delays_no_other() {
    let cluster = Cluster::start();
    cluster.add_node("a-refused", json!({}));
    let undo = cluster.refuse_writes_to("a-refused");
    let controller = cluster.controller(&[]);
    controller.process.until_logged("PatchFailed");
    cluster.join_verified(&controller, "b", json!({}));
    undo();
    cluster.until_label("a-refused", VERIFIED, "false");
}

/// Sends this over TLS, and gives all that comes back before the controller hangs up.
fn say(cluster: &Cluster, controller: &Controller, text: &str) -> String {
    let mut stream = tls_stream(controller.port, &cluster.bundle());
    let _ = stream.write_all(text.as_bytes());
    until_closed(stream)
}

fn until_closed(mut stream: impl Read) -> String {
    let mut answer = Vec::new();
    let error = stream.read_to_end(&mut answer).err().map(|error| error.kind());
    assert_ne!(error, Some(std::io::ErrorKind::WouldBlock), "the controller never hung up");
    String::from_utf8_lossy(&answer).into_owned()
}

#[test]
fn an_agents_handshake_takes_one_round_trip_and_the_cheapest_curve() {
    let cluster = Cluster::start();
    let controller = cluster.controller(&[]);
    let mut stream = tls_stream(controller.port, &cluster.bundle());
    stream.write_all(b"GET").unwrap();
    let group = stream.conn.negotiated_key_exchange_group().map(|group| group.name());
    assert_eq!((stream.conn.handshake_kind(), group), (Some(HandshakeKind::Full), Some(NamedGroup::X25519)));
}

#[test]
fn an_answer_that_leaves_a_body_unread_says_that_the_connection_ends() {
    let cluster = Cluster::start();
    let controller = cluster.controller(&[]);
    for line in ["POST /v1/report", "POST /v1/nodes", "POST /none", "GET /v1/nodes"] {
        let answer = say(&cluster, &controller, &format!("{line} HTTP/1.1\r\nhost: x\r\ncontent-length: 2\r\n\r\n"));
        assert!(answer.contains("connection: close\r\n"), "{line}: {answer}");
    }
    let accepted = cluster.https(&controller, None).with_token(&cluster.join("a")).post("/v1/report", &json!({}));
    assert!(accepted.status == 200 && !accepted.headers.contains_key("connection"), "{accepted:?}");
}

fn count_still_open(silent: &[TcpStream]) -> usize {
    let is_open = |stream: &&TcpStream| {
        stream
            .set_nonblocking(true)
            .and_then(|()| stream.peek(&mut [0]))
            .is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
    };
    silent.iter().filter(is_open).count()
}

/// First come, first served would take ten seconds to get through these.
#[test]
fn silent_connections_from_one_address_keep_no_other_waiting() {
    let cluster = Cluster::start();
    let controller = cluster.controller(&[]);
    let silent: Vec<_> = (0..600).map(|_| tcp_stream_from(1, controller.port)).collect();
    assert!(say(&cluster, &controller, "GET /none HTTP/1.0\r\n\r\n").contains("NoSuchRoute"));
    assert!(count_still_open(&silent) > 100, "the request was answered only after the flood");
}

/// Each has an address of its own, so the probe is last in line. Their timeouts alone would take over a minute.
#[test]
fn silent_connections_from_many_addresses_make_room_for_a_probe() {
    let cluster = Cluster::start();
    let controller = cluster.controller(&[]);
    let silent: Vec<_> = (1..=500).map(|address| tcp_stream_from(address, controller.admin_port)).collect();
    let mut probe = tcp_stream(controller.admin_port);
    probe.write_all(b"GET /healthz HTTP/1.0\r\n\r\n").unwrap();
    assert!(until_closed(probe).contains("200 OK"));
    assert!(count_still_open(&silent) < 100, "the port holds more connections than its limit");
}

#[test]
fn a_node_whose_bodies_stall_holds_only_a_few_connections() {
    let cluster = Cluster::start();
    let controller = cluster.controller(&[]);
    let token = cluster.join("a");
    let head =
        format!("POST /v1/report HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {token}\r\ncontent-length: 9\r\n\r\n");
    let bundle = cluster.bundle();
    let stall = |_| {
        let mut stream = tls_stream(controller.port, &bundle);
        stream.write_all(head.as_bytes()).unwrap();
        stream
    };
    let answers: Vec<_> = in_parallel(10, stall).into_iter().map(until_closed).collect();
    let count = |code| answers.iter().filter(|answer| answer.contains(code)).count();
    assert_eq!((count("BodyTimeout"), count("TooManyRequests")), (4, 6), "{answers:?}");
    cluster.report(&controller, &token, json!({})).ok();
}

#[test]
fn slow_idle_and_oversized_requests_are_refused_or_cut_off() {
    let cluster = Cluster::start();
    let controller = cluster.controller(&[]);
    let head = format!("POST /v1/report HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {}\r\n", cluster.join("a"));
    let cases = [
        (format!("{head}content-length: 1000000000000\r\n\r\n"), "ReportTooLarge"),
        (format!("{head}transfer-encoding: chunked\r\n\r\n20000\r\n{}", " ".repeat(70_000)), "ReportTooLarge"),
        (format!("{head}content-length: 10\r\n\r\n{{"), "BodyTimeout"),
        (format!("{head}content-length: 60006\r\n\r\n{{\"x\": {}", "[".repeat(60_000)), "MalformedReport"),
        (format!("{head}x: {}\r\n\r\n", "x".repeat(40_000)), "431 Request Header Fields Too Large"),
    ];
    in_parallel(cases.len(), |n| {
        let answer = say(&cluster, &controller, &cases[n].0);
        assert!(answer.contains(cases[n].1) && !answer.contains("200 OK"), "case {n}: {answer}");
    });
    assert_eq!(say(&cluster, &controller, &head), "", "a head that never ends gets no answer");

    // More connections that never shake hands than the controller will hold.
    let idle: Vec<_> = (0..600).map(|_| tcp_stream(controller.port)).collect();
    cluster.join_verified(&controller, "honest", json!({}));
    idle.into_iter().for_each(|stream| assert_eq!(until_closed(stream), ""));
    until_equal(|| cluster.label("a", VERIFIED), "false");
}

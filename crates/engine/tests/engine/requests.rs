//! Requests for a kubelet's credential: what is read of one, and whose turn it is.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use nodevouch_api::join::{GROUP, KUBELET_SIGNER, PROOF, REFUSED};
use nodevouch_api::machine::NodeMachine;
use nodevouch_api::settings::Settings;
use nodevouch_engine::evidence::Event;
use nodevouch_engine::join::{Queue, annotation};
use nodevouch_engine::signing_request::contents;
use nodevouch_harness::join::{request, subject};
use nodevouch_harness::nodes::merge;
use serde_json::{Value, json};

use crate::fleet::{Fleet, name};

const SEQUENCE: u8 = 0x30;
const SET: u8 = 0x31;

fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let length = parts.concat().len();
    let [high, low] = (length as u16).to_be_bytes();
    let head: &[u8] = match length {
        0..128 => &[tag, low],
        128..256 => &[tag, 0x81, low],
        _ => &[tag, 0x82, high, low],
    };
    [head, &parts.concat()].concat()
}

/// The Node and the DNS names that we see in a request with these parts.
fn seen(subject: &[&[u8]], attributes: &[&[u8]]) -> Option<(String, Vec<String>)> {
    let (algorithm, bits) = (der(SEQUENCE, &[b"\x06\x03\x2b\x65\x70"]), der(3, &[&[0; 33]]));
    let key = der(SEQUENCE, &[&algorithm, &bits]);
    let info = der(SEQUENCE, &[b"\x02\x01\0", &der(SEQUENCE, subject), &key, &der(0xa0, attributes)]);
    let text = BASE64_STANDARD.encode(der(SEQUENCE, &[&info, &algorithm, &bits]));
    let pem = format!("-----BEGIN CERTIFICATE REQUEST-----\n{text}\n-----END CERTIFICATE REQUEST-----\n");
    contents(pem.as_bytes()).ok().map(|contents| (contents.node, contents.dns_names))
}

#[test]
fn no_name_hides_behind_an_entry_that_the_signer_would_pass_over() {
    let pair = |kind: u8, text: &str| der(SEQUENCE, &[&[6, 3, 0x55, 4, kind], &der(0x0c, &[text.as_bytes()])]);
    let (group, own, other) = (pair(10, "system:nodes"), pair(3, "system:node:a"), pair(3, "system:node:b"));
    let honest: [&[u8]; 2] = [&der(SET, &[&group]), &der(SET, &[&own])];
    let names = |names: &[&[u8]]| der(SEQUENCE, &[b"\x06\x03\x55\x1d\x11", &der(4, &[&der(SEQUENCE, names)])]);
    let asks = |values: &[&[u8]]| der(SEQUENCE, &[b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x09\x0e", &der(SET, values)]);
    let extensions = |extensions: &[&[u8]]| asks(&[&der(SEQUENCE, extensions)]);
    let hidden = names(&[b"\x82\x01b"]);
    assert_eq!(seen(&honest, &[&extensions(&[&hidden])]), Some(("a".to_owned(), vec!["b".to_owned()])));

    for odd in [&[SET, 0][..], &[SEQUENCE, 0], &[5, 0], &[0x8f, 0], &der(SET, &[&[SEQUENCE, 0]])] {
        let tries = [
            seen(&[honest[0], honest[1], odd, &der(SET, &[&other])], &[]),
            seen(&[honest[0], &der(SET, &[&own, odd, &other])], &[]),
            seen(&honest, &[odd, &extensions(&[&hidden])]),
            seen(&honest, &[&asks(&[&der(SEQUENCE, &[]), &der(SEQUENCE, &[&hidden])])]),
            seen(&honest, &[&extensions(&[odd, &hidden])]),
            seen(&honest, &[&extensions(&[&names(&[b"\x82\x01a", odd, b"\x82\x01b"])])]),
        ];
        assert_eq!(tries, [const { None }; 6], "{odd:?}");
    }
}

/// A queue that has listed these requests, each a name, a Node and more of its object. Only the proof `good` holds.
fn queue(fleet: &Fleet, requests: impl Iterator<Item = (String, String, Value)>) -> (Queue, Vec<String>) {
    let object = |(name, node, more): (String, String, Value)| -> CertificateSigningRequest {
        let mut object = request(&name, &subject(&node));
        merge(&mut object, json!({"metadata": {"uid": "uid"}, "spec": {"username": "token"}}));
        merge(&mut object, more);
        serde_json::from_value(object).unwrap()
    };
    let settings = Settings { join: true, join_guard: true, ..fleet.settings.clone() };
    let (mut queue, mut lanes) = (Queue::default(), Vec::new());
    for event in Event::list(requests.map(object), |object| object.metadata.name.as_deref().unwrap()) {
        let has_proof = |object: &CertificateSigningRequest, _: &str| annotation(object, PROOF) == Some("good");
        lanes = queue.on_event((KUBELET_SIGNER, event), has_proof, &fleet.replica.cluster, &settings, fleet.world.now);
    }
    let mut next = |lane: &String| queue.next(lane, &fleet.replica.cluster, &settings, fleet.world.now).unwrap().0;
    let mut first: Vec<_> = lanes.iter().map(&mut next).collect();
    first.sort();
    (queue, first)
}

#[test]
fn junk_under_a_machines_name_does_not_go_before_its_answer() {
    let mut fleet = Fleet::new(1);
    fleet.world.machine_events.push(Event::Applied(NodeMachine::new("m", Default::default())));
    let answer = |(name, proof): (&str, &str)| {
        (
            name.to_owned(),
            "m".to_owned(),
            json!({"metadata": {"annotations": {PROOF: proof}}, "spec": {"groups": [GROUP]}}),
        )
    };
    let answers = [("real", "good"), ("zy", "junk"), ("zz", "junk"), (&"z".repeat(254), "good")];
    assert_eq!(queue(fleet.work(), answers.into_iter().map(answer)).1, ["real", "zz"]);
}

#[test]
fn junk_hides_no_nodes_refusal() {
    let fleet = Fleet::new(1);
    let refused = |node: String| (node.clone(), node, json!({"metadata": {"annotations": {REFUSED: "no"}}}));
    let nodes = (0..300).map(|number| format!("0-{number}")).chain([name(0)]);
    let pending = queue(&fleet, nodes.map(refused)).0.pending(&fleet.replica.cluster);
    assert_eq!((pending.len(), &pending[0].node), (200, &name(0)));
}

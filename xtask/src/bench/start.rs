//! The cold start and the storm of reports. In its turn the controller writes labels; in the floor's turn a bare client
//! with the controller's token takes the same labels back, with one patch a Node.

use std::cell::{Cell, RefCell};
use std::io::{Read, Write};
use std::sync::{Barrier, Once};
use std::time::{Duration, Instant};

use nodevouch_api::labels::VERIFIED;
use nodevouch_harness::client::{tls_config, tls_stream_with};
use nodevouch_harness::nodes::{Labels, NODES, REPORTS, RULES, labels_of, merge, name_of, with_labels};
use nodevouch_harness::process::Signal;
use nodevouch_harness::{Client, Controller, NAMESPACE, in_parallel, until};
use nodevouch_process::backoff::Backoff;
use serde_json::{Value, json};

use super::figures::Figures;
use super::fixtures::{self, name};
use super::fleet::{Fleet, PROTOBUF, QUERY, succeeded, until_planned};
use super::rounds::{Rounds, Turn};

pub const COLD: &str = "Cold start";
pub const STORM: &str = "All agents report at once";

/// It leaves every Node verified and labelled.
pub fn measure(fleet: &Fleet, figures: &mut Figures) {
    let Fleet { cluster, count, rounds, .. } = fleet;
    fixtures::rules().iter().for_each(|rule| succeeded(&cluster.admin.apply(rule)));
    figures.add("Size of a Node", cluster.admin.get(&format!("{NODES}/{}", name(9))).text.len() as f64 / 1000.0, "kB");

    // The last cold start's controller goes on into the first storm, so that its peak memory is that of both.
    let (running, most_writes) = (RefCell::new(None::<Controller>), Cell::new(0));
    let stop = || running.take().into_iter().for_each(|mut controller| _ = controller.process.stop(Signal::SIGTERM));
    let unlabelled = labels(fleet);
    let ours = || {
        let before = cluster.writes("nodes");
        let turn = Turn::of(cluster, COLD, || {
            let controller = cluster.start_controller(&cluster.url, NAMESPACE, &[]);
            until_patched(&controller, *count as f64);
            running.borrow_mut().insert(controller).process.cpu_seconds()
        });
        most_writes.update(|most| most.max(cluster.writes("nodes") - before));
        assert!(labels(fleet).iter().all(|labels| labels[VERIFIED] == "false"));
        turn
    };
    let floor = || {
        stop();
        floor(fleet, &unlabelled, |_, _| ())
    };
    Rounds::run(*rounds, ours, floor).show(COLD, Some(1.01), figures);
    figures.add("Cold start: writes for each Node", most_writes.get() as f64 / *count as f64, "").at_most(1.0);

    let (unverified, mut peaks) = (labels(fleet), Vec::new());
    let ours = || {
        let mut controller = running.take().unwrap_or_else(|| {
            delete_reports(fleet);
            until_planned(cluster.controller(&[]))
        });
        let turn = storm(fleet, &controller);
        assert!(labels(fleet).iter().all(|labels| labels[VERIFIED] == "true"));
        until("each rule's status is up to date", || {
            cluster.admin.items(RULES).iter().all(|rule| rule["status"]["unknown"] == 0)
        });
        peaks.push(controller.process.peak_mib());
        controller.process.stop(Signal::SIGTERM);
        turn
    };
    Rounds::run(*rounds, ours, || storm_floor(fleet, &unverified)).show(STORM, Some(1.2), figures);
    let peak = peaks.into_iter().fold(0.0, f64::max);
    figures.add("**Peak memory** through cold starts and storms", peak, "MiB").at_most(32.0);
}

/// Metrics take the controller time for each node, so they are asked for seldom until the end is near.
fn until_patched(controller: &Controller, goal: f64) {
    let (start, first) = (Instant::now(), patches(controller));
    until("every Node is patched", || {
        let done = patches(controller);
        // Half the time that is left at the rate so far, which does not sleep past the end.
        let seconds = (goal - done) / 2.0 * start.elapsed().as_secs_f64() / (done - first).max(500.0);
        std::thread::sleep(Duration::from_secs_f64(seconds.clamp(0.0, 5.0)));
        done >= goal
    });
}

fn patches(controller: &Controller) -> f64 {
    controller.metric("patches_total", &["\"ok\""])
}

/// Patches each Node back to these labels, after making the calls of `first` for it.
fn floor(fleet: &Fleet, to: &[Labels], first: impl Fn(&Client, usize) + Sync) -> Turn {
    let patch = |(node, to): (Value, &Labels)| {
        let (from, metadata) = (labels_of(&node), &node["metadata"]);
        let changed = from.keys().chain(to.keys()).filter(|key| from.get(*key) != to.get(*key));
        let mut patch = with_labels(Value::Object(changed.map(|key| (key.clone(), json!(to.get(key)))).collect()));
        merge(
            &mut patch,
            json!({"metadata": {"uid": metadata["uid"], "resourceVersion": metadata["resourceVersion"]}}),
        );
        patch
    };
    let patches: Vec<_> = node_metadata(fleet).into_iter().zip(to).map(patch).collect();
    let client = fleet.cluster.as_controller();
    let for_nodes = client.with_header("accept", PROTOBUF);
    Turn::of(&fleet.cluster, "  Its floor", || {
        in_parallel(fleet.count, |index| {
            first(&client, index);
            succeeded(&for_nodes.merge(&format!("{NODES}/{}{QUERY}", name(index)), &patches[index]));
        });
        0.0
    })
}

fn storm_floor(fleet: &Fleet, unverified: &[Labels]) -> Turn {
    let as_created = |mut report: Value| {
        let metadata = json!({"name": name_of(&report), "ownerReferences": report["metadata"]["ownerReferences"]});
        report["metadata"] = metadata;
        report.to_string()
    };
    let reports: Vec<_> = fleet.cluster.admin.items(REPORTS).into_iter().map(as_created).collect();
    delete_reports(fleet);
    floor(fleet, unverified, |client, index| {
        let review = json!({"spec": {"token": fleet.tokens[index], "audiences": ["nodevouch"]}});
        let answer = client.post("/apis/authentication.k8s.io/v1/tokenreviews", &review);
        assert!(answer.text.contains("\"authenticated\":true"));
        succeeded(&client.send("POST", REPORTS, "application/json", &reports[index]));
    })
}

fn delete_reports(Fleet { cluster, count, .. }: &Fleet) {
    in_parallel(*count, |index| succeeded(&cluster.admin.delete(&format!("{REPORTS}/{}", name(index)))));
}

/// Each agent is a thread with a connection of its own, which retries as the real one does.
///
/// Real agents run on other machines. These share the cores with what is measured, so they do as little as they can.
fn storm(fleet: &Fleet, controller: &Controller) -> Turn {
    let backoff = Backoff { first: Duration::from_secs(1), cap: Duration::from_mins(1) };
    let (tls, ready, start) = (tls_config(&fleet.cluster.bundle()), Barrier::new(fleet.count + 1), Once::new());
    let agent = |index: usize| {
        let (token, report) = (&fleet.tokens[index], fixtures::report(index).to_string());
        let request = format!(
            "POST /v1/report HTTP/1.1\r\nhost: x\r\nconnection: close\r\nauthorization: Bearer {token}\r\n\
             content-length: {}\r\n\r\n{report}",
            report.len()
        );
        let is_accepted = || {
            let (mut stream, mut answer) = (tls_stream_with(controller.port, &tls), Vec::new());
            let _ = stream.write_all(request.as_bytes()).and_then(|()| stream.read_to_end(&mut answer));
            answer.starts_with(b"HTTP/1.1 200")
        };
        ready.wait();
        start.wait();
        for failures in 1..10 {
            if is_accepted() {
                return;
            }
            std::thread::sleep(backoff.after(failures));
        }
        panic!("an agent was refused nine times");
    };
    std::thread::scope(|scope| {
        (0..fleet.count).for_each(|index| drop(scope.spawn(move || agent(index))));
        ready.wait();
        let (patched, cpu) = (patches(controller), controller.process.cpu_seconds());
        Turn::of(&fleet.cluster, STORM, || {
            start.call_once(|| ());
            until_patched(controller, patched + fleet.count as f64);
            controller.process.cpu_seconds() - cpu
        })
    })
}

/// By the node's index.
fn node_metadata(fleet: &Fleet) -> Vec<Value> {
    let accept = "application/json;as=PartialObjectMetadataList;v=v1;g=meta.k8s.io";
    let nodes = fleet.cluster.admin.with_header("accept", accept).items(NODES);
    let mut by_name: std::collections::HashMap<_, _> =
        nodes.into_iter().map(|node| (name_of(&node).to_owned(), node)).collect();
    (0..fleet.count).map(|index| by_name.remove(&name(index)).unwrap()).collect()
}

fn labels(fleet: &Fleet) -> Vec<Labels> {
    node_metadata(fleet).iter().map(labels_of).collect()
}

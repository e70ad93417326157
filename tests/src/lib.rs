//! A real etcd and kube-apiserver on loopback, with nodevouch's real programs, for the tests, the demo and the benchmark.
//!
//! A node needs no kubelet: its client certificate registers it, and asks for its pods' tokens as a kubelet does.
//! Whatever goes wrong here is a failed test, so it panics with the cause.

#![allow(clippy::unwrap_used, clippy::missing_panics_doc)]

pub mod admission;
pub mod archive;
pub mod boot;
pub mod certificates;
pub mod client;
pub mod cluster;
pub mod debian;
pub mod dns;
pub mod image;
pub mod join;
mod kubeadm;
pub mod last_release;
pub mod limits;
mod load;
pub mod nfd;
pub mod nodes;
pub mod platform;
mod pool;
pub mod pretend_tpm;
pub mod process;
pub mod programs;
pub mod proxy;
pub mod recorder;
mod reset;
mod servers;
pub mod tools;
pub mod tpm;
pub mod wait;

use std::path::{Path, PathBuf};

pub use client::Client;
pub use cluster::Cluster;
pub use pool::always_run;
pub use programs::Controller;
pub use wait::{until, until_equal};

pub const NAMESPACE: &str = "nodevouch";
/// The path of the leader's Lease.
pub const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/nodevouch/leases/nodevouch";

/// A path in the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().join(path)
}

/// The blocks of this language on a page of the manual, from this heading to the next of its level.
pub fn blocks(page: &str, heading: &str, language: &str) -> Vec<String> {
    let page = std::fs::read_to_string(repository(page)).unwrap();
    let (_, section) = page.split_once(&format!("\n{heading}\n")).unwrap_or_else(|| panic!("there is no {heading}"));
    let section = section.split("\n## ").next().unwrap();
    section
        .split(&format!("```{language}\n"))
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap().to_owned())
        .collect()
}

/// The objects in a YAML stream.
pub fn objects(yaml: &str) -> Vec<serde_json::Value> {
    let options = serde_saphyr::options! { budget: None, strict_booleans: true };
    let documents: Vec<serde_json::Value> = serde_saphyr::from_multiple_with_options(yaml, options).unwrap();
    documents.into_iter().filter(|document| !document.is_null()).collect()
}

/// Does a job for each number below `count`, 16 at a time, and gives the results in order.
pub fn in_parallel<T: Send>(count: usize, job: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let next = std::sync::atomic::AtomicUsize::new(0);
    let work = || {
        let indexes = std::iter::repeat_with(|| next.fetch_add(1, std::sync::atomic::Ordering::Relaxed));
        indexes.take_while(|index| *index < count).map(|index| (index, job(index))).collect::<Vec<_>>()
    };
    let mut results: Vec<_> = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..16).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

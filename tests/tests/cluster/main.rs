//! The tests on a real etcd and kube-apiserver. Each has a cluster of its own.

#![allow(clippy::unwrap_used)]

mod agent;
mod api;
mod certificates;
mod chart;
mod coredns;
mod credentials;
mod hostile;
mod labels;
mod nfd;
mod overload;
mod placement;
mod plugin;
mod protobuf;
mod prune;
mod replicas;
mod reports;
mod rules;
mod startup;
mod stored;
mod surface;
mod switches;

const HOSTNAME: &str = "facts.nodevouch.io/hostname";

//! The tests on a real etcd and kube-apiserver. Each has a cluster of its own.

#![allow(clippy::unwrap_used)]

mod agent;
mod api;
mod certificates;
mod credentials;
mod labels;
mod overload;
mod prune;
mod replicas;
mod reports;
mod rules;
mod startup;
mod switches;

const HOSTNAME: &str = "facts.nodevouch.io/hostname";

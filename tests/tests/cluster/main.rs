//! The tests on a real etcd and kube-apiserver. Each has a cluster to itself while it runs.

#![allow(clippy::unwrap_used)]

mod admission;
mod agent;
mod api;
mod api_errors;
mod attestation;
mod certificates;
mod chart;
mod clock;
mod coredns;
mod credentials;
mod devices;
mod harness;
mod hostile;
mod kubeconfigs;
mod labels;
mod lagging;
mod limits;
mod machines;
mod namesakes;
mod nfd;
mod nfd_cases;
mod nfd_mode;
mod nfd_objects;
mod nfd_way_back;
mod outputs;
mod overload;
mod pipeline;
mod placement;
mod plugin;
mod policy;
mod protobuf;
mod prune;
mod recovery;
mod replicas;
mod reports;
mod rollback;
mod rules;
mod second_day;
mod serving;
mod serving_names;
mod sprig;
mod startup;
mod stored;
mod surface;
mod switches;
mod tpms;
mod trust;

const HOSTNAME: &str = "facts.nodevouch.io/hostname";

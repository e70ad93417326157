//! What a replica runs while it is the leader.

use std::sync::Arc;

use crate::flags::Flags;
use crate::index::{Index, Watcher};
use crate::reconcile::{Elector, InForce, Writer, hosts, join, machines, nodes, rules, serving, status};
use crate::telemetry::Telemetry;
use crate::telemetry::readiness::INSTALLATION;

pub struct Leader<'a> {
    pub flags: &'a Flags,
    pub namespace: &'a str,
    pub watcher: &'a Watcher,
    pub index: &'a Index,
    pub telemetry: &'a Telemetry,
}

impl Leader<'_> {
    /// A dry run takes no Lease, so that it can run beside a real controller.
    pub async fn pretend(&self) {
        self.index.begin_term(None);
        self.lead(&Writer::dry_run(&self.watcher.client)).await;
    }

    pub async fn lead_each_term(&self, elector: &Arc<Elector>) {
        let (readiness, writer) = (&self.telemetry.readiness, Writer::new(&self.watcher.client, elector));
        loop {
            readiness.wait_until_ready(&[INSTALLATION]).await;
            let term = elector.elected().await;
            tokio::select! {
                biased;
                () = elector.deposed(term) => {}
                () = readiness.wait_until_blocked(&[INSTALLATION]) => {}
                () = self.lead(&writer) => {}
            }
            self.telemetry.metrics.end_term();
            // This replica may already have begun its next term.
            if !elector.may_write() {
                self.index.end_term();
            }
        }
    }

    /// One term's work. It ends by being dropped.
    async fn lead(&self, writer: &Writer) {
        let Self { flags, namespace, watcher, index, telemetry } = self;
        let (in_force, serving_policy) = (InForce::new(index), flags.serving.policy());
        tokio::join!(
            rules::run(writer, index, &in_force, telemetry, (watcher, namespace)),
            nodes::run(writer, index, &in_force, telemetry),
            status::run(writer, index, &in_force, &telemetry.events, namespace),
            hosts::run(writer, index, watcher, &telemetry.events, &flags.hosts),
            join::run(writer, index, &in_force, watcher, telemetry, namespace),
            machines::run(writer, index, &in_force),
            serving::run(writer, index, &in_force, watcher, telemetry, serving_policy.as_ref()),
        );
    }
}

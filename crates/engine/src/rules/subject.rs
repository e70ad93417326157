//! A node as rules see it.

use nodevouch::Verdict;
use nodevouch_api::Node;
use nodevouch_api::boot::BootValues;
use nodevouch_api::machine::NodeMachineSpec;
use nodevouch_api::owned_keys::Output;
use nodevouch_api::report::{Fact, Report};

use crate::evidence::{Machine, NodeRecord};

#[derive(Clone)]
pub struct Subject<'a> {
    pub node: &'a Node,
    pub verdict: Verdict,
    pub verified: bool,
    pub report: Option<&'a Report>,
    pub machine: Machine,
    pub boot: Fact<&'a BootValues>,
    /// Its NodeMachine, whether or not it is proven. None where it has none, or that is unknown.
    pub(super) entry: Option<&'a NodeMachineSpec>,
    is_for_taints: bool,
}

impl<'a> Subject<'a> {
    /// With no NodeMachine.
    pub fn new(node: &'a Node, verified: bool, report: Option<&'a Report>) -> Self {
        let machine = Machine::NotListed;
        Self {
            node,
            verdict: node.classify(),
            verified,
            report,
            machine,
            boot: Fact::Absent,
            entry: None,
            is_for_taints: false,
        }
    }

    pub fn of(record: &'a NodeRecord) -> Self {
        Self::on(record, &record.node)
    }

    /// `node` is the record's Node as some changes will leave it.
    pub fn on(record: &'a NodeRecord, node: &'a Node) -> Self {
        let subject = Self::new(node, record.is_verified(), record.report());
        Self { machine: record.machine(), boot: record.boot_fact(), entry: record.machine.present_entry(), ..subject }
    }

    /// The node as this output sees it, where that differs. A node must shed no taint by staying unproven.
    pub fn for_output(&self, output: Output) -> Option<Self> {
        (output == Output::Taint && self.machine.is_unproven()).then(|| Self { is_for_taints: true, ..self.clone() })
    }

    pub fn attribute(&self, name: &str) -> Fact<&'a str> {
        match (&self.machine, self.entry) {
            (Machine::Unproven(_), _) if !self.is_for_taints => Fact::Absent,
            (Machine::NotListed, _) => Fact::Absent,
            (Machine::Unknown, _) | (_, None) => Fact::Unknown,
            (_, Some(entry)) => entry.attributes.get(name).map_or(Fact::Absent, Fact::Known),
        }
    }
}

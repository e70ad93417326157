//! A module for each command.

mod completion;
mod control_plane;
mod coredns;
mod doctor;
mod drift;
mod endpoints;
mod enroll;
mod explain;
mod facts;
mod is_control_plane;
mod machines;
mod nodes;
mod pin;
mod rules_import;
mod rules_preview;
mod spread;
mod topology;

use clap::CommandFactory;
pub use coredns::corefile;
pub use enroll::table as inventory;

use crate::error::{Error, Result};
use crate::flags::{Flags, Format};
use crate::input::Source;
use crate::manifests::Printing;
use crate::pools::PoolFlags;

/// Tells who a cluster's nodes are, what they are, and which can be used.
#[derive(Debug, clap::Parser)]
#[command(name = "kubectl-nodevouch", bin_name = "kubectl nodevouch", version)]
#[command(after_help = "Exit status: 0 for yes or found, 1 for no, none or findings, 2 for an error.")]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// List the nodes, with what each is and whether it can be used
    Nodes {
        /// Ignore the role markers that a node could have set
        #[arg(long)]
        trusted: bool,
    },
    /// List the control-plane nodes
    ControlPlane {
        /// Ignore the role markers that a node could have set
        #[arg(long)]
        trusted: bool,
    },
    /// Tell whether a node is a control plane
    IsControlPlane {
        node: String,
        /// Ignore the role markers that a node could have set
        #[arg(long)]
        trusted: bool,
    },
    /// List the addresses that will answer on a NodePort
    Endpoints(endpoints::Options),
    /// Show why a node has its role and its labels, and what would change them
    Explain { node: String },
    /// Show a node's facts and devices, or compare facts across nodes
    Facts(facts::Options),
    /// Find the nodes that differ from most of their pool
    Drift(PoolFlags),
    /// List each NodeMachine, with what it has proven and since when. It also takes -o csv
    Machines,
    /// Look for problems with nodes, their labels and nodevouch itself, and say how to fix each
    Doctor,
    /// Print NodeMachines for the Nodes as they are now, or for an inventory file
    Enroll(enroll::Options),
    /// Work with NodeLabelRules
    #[command(subcommand)]
    Rules(RulesCommand),
    /// Rewrite the manifests in -f to run only on these nodes
    Pin {
        #[arg(value_name = "NODE", required = true)]
        nodes: Vec<String>,
        #[command(flatten)]
        printing: Printing,
    },
    /// Rewrite the manifests in -f to spread over nodes and zones
    Spread {
        #[command(flatten)]
        options: spread::Options,
        #[command(flatten)]
        printing: Printing,
    },
    /// Show how each workload's pods are spread over zones, nodes and node pools
    Topology(topology::Options),
    /// Print CoreDNS's objects, from -f or the cluster, with more records or other replicas
    Coredns(coredns::Options),
    /// Print a shell's completion script
    Completion { shell: clap_complete::Shell },
}

#[derive(Debug, clap::Subcommand)]
enum RulesCommand {
    /// Show what the rules and NodeMachines in -f would add, change and remove
    Preview(rules_preview::Options),
    /// Print rules that take over Node Feature Discovery's labels
    Import,
}

impl Cli {
    /// Tells whether the answer is yes.
    pub fn run(&self) -> Result<bool> {
        let flags = &self.flags;
        let source = || Source::open(flags);
        if flags.output == Some(Format::Csv) && !matches!(self.command, Command::Machines) {
            return Err(Error::Input("only the command machines takes -o csv".to_owned()));
        }
        match &self.command {
            Command::Nodes { trusted } => nodes::run(flags, &source()?, *trusted),
            Command::ControlPlane { trusted } => control_plane::run(flags, &source()?, *trusted),
            Command::IsControlPlane { node, trusted } => is_control_plane::run(flags, &source()?, node, *trusted),
            Command::Endpoints(options) => endpoints::run(flags, &source()?, options),
            Command::Explain { node } => explain::run(flags, &source()?, node),
            Command::Facts(options) => facts::run(flags, &source()?, options),
            Command::Drift(pools) => drift::run(flags, &source()?, pools),
            Command::Machines => machines::run(flags),
            Command::Doctor => doctor::run(flags, &source()?),
            Command::Enroll(options) => enroll::run(flags, options),
            Command::Rules(RulesCommand::Preview(options)) => rules_preview::run(flags, options),
            Command::Rules(RulesCommand::Import) => rules_import::run(flags),
            Command::Pin { nodes, printing } => pin::run(flags, nodes, printing),
            Command::Spread { options, printing } => spread::run(flags, options, printing),
            Command::Topology(options) => topology::run(flags, &source()?, options),
            Command::Coredns(options) => coredns::run(flags, options),
            Command::Completion { shell } => Ok(completion::script(*shell, Self::command())),
        }
    }
}

/// Tells whether kubectl has asked for completions, and has been answered.
pub fn answer_kubectl() -> bool {
    completion::answer_kubectl(Cli::command)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_flags_and_values_are_completed() {
        let complete = |line: &str| {
            completion::candidates(Cli::command(), &line.split(' ').map(str::to_owned).collect::<Vec<_>>())
        };
        assert_eq!(
            [complete("rules p"), complete("nodes --tr"), complete("nodes -o y")],
            [["preview"], ["--trusted"], ["yaml"]]
        );
    }
}

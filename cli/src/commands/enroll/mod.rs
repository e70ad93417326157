//! `enroll`: prints NodeMachines, and changes nothing.

mod columns;
mod live;
mod row;
pub mod table;
mod waiting;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use nodevouch_api::attestation::EndorsementKey;
use nodevouch_api::machine::{NodeMachine, NodeMachineSpec};
use nodevouch_process::files::decode;
use nodevouch_process::pem;
use serde_json::json;

use crate::error::{Error, Result};
use crate::flags::Flags;
use crate::input::{Source, read_bytes, read_text};
use crate::output::{manifests, note, some_of};

#[derive(Debug, clap::Args)]
pub struct Options {
    /// The Nodes to enroll. This trusts the machines that have those names now. Or use -l
    #[arg(value_name = "NODE")]
    nodes: Vec<String>,
    /// Read an inventory from this CSV file, or with - from standard input, and use no cluster
    #[arg(long, value_name = "FILE", conflicts_with_all = ["nodes", "selector", "filename"])]
    csv: Option<PathBuf>,
    #[command(flatten)]
    choices: table::Choices,
    /// Also list the names and addresses in each Node's status, for its serving certificate
    #[arg(long, conflicts_with = "csv")]
    serving: bool,
    /// Take the key of one machine from its TPM maker's certificate, in PEM or DER, and use no cluster
    #[arg(long, value_name = "FILE", conflicts_with_all = ["csv", "serving", "selector", "filename"])]
    ek_certificate: Option<PathBuf>,
    /// Take the machines that have asked to join, and whose TPMs no NodeMachine lists
    #[arg(long, conflicts_with_all = ["nodes", "csv", "serving", "ek_certificate", "selector"])]
    waiting: bool,
}

pub fn run(flags: &Flags, Options { nodes, csv, choices, serving, ek_certificate, waiting }: &Options) -> Result<bool> {
    let machines = match (csv, ek_certificate) {
        (Some(path), _) => from_table(path, choices)?,
        (_, Some(path)) => vec![from_certificate(nodes, path)?],
        _ if *waiting => waiting::machines(&Source::open(flags)?)?,
        _ if nodes.is_empty() && flags.selector.is_none() => {
            return Err(Error::Input("name the Nodes to enroll, select them with -l, or pass --csv FILE".to_owned()));
        }
        _ => live::machines(flags, &Source::open(flags)?, nodes, *serving)?,
    };
    if machines.is_empty() {
        note("there is nothing to enroll");
        return Ok(false);
    }
    note_weak_entries(&machines);
    manifests(flags, &machines.iter().map(|machine| json!(machine)).collect::<Vec<_>>());
    Ok(true)
}

fn from_table(path: &Path, choices: &table::Choices) -> Result<Vec<NodeMachine>> {
    let parse = |text: &str| {
        table::parse(text, choices).map_err(|problems| match &problems[..] {
            [only] => only.clone(),
            several => {
                several.iter().for_each(note);
                format!("{} rows are refused, as shown above; correct them, or choose rows with --where", several.len())
            }
        })
    };
    let table::Inventory { machines, notes } = read_text(path, table::MAX_BYTES, parse)?;
    notes.iter().for_each(note);
    Ok(machines)
}

fn from_certificate(names: &[String], path: &Path) -> Result<NodeMachine> {
    let name = match names {
        [name] => row::dns_name(name).ok_or_else(|| Error::Input(format!("\"{name}\" is no name for a Node")))?,
        _ => return Err(Error::Input("--ek-certificate needs the name of one machine".to_owned())),
    };
    let failed = |cause: &dyn std::fmt::Display| Error::Input(format!("{}: {cause}", path.display()));
    let bytes = read_bytes(path, 1 << 20).map_err(|error| failed(&error))?;
    let der = pem::certificates(&decode(&bytes)).map_or(bytes.clone(), |all| all[0].to_vec());
    // A certificate that was read from NV can have padding after it.
    let (_, certificate) =
        x509_parser::parse_x509_certificate(&der).map_err(|_| failed(&"it is no certificate in PEM or DER"))?;
    let key = EndorsementKey::from_der(certificate.public_key().raw).filter(|_| !certificate.is_ca());
    let key =
        key.ok_or_else(|| failed(&"it is a CA's certificate, or its key is not RSA 2048, RSA 3072, P-256 or P-384"))?;
    note("the maker's signature on the certificate is not checked, so take the file from a source that you trust");
    Ok(NodeMachine::new(
        &name,
        NodeMachineSpec { endorsement_keys: Some(vec![key.hash()]), ..NodeMachineSpec::default() },
    ))
}

fn note_weak_entries(machines: &[NodeMachine]) {
    let demands_nothing = |machine: &&NodeMachine| {
        machine.spec.endorsement_keys.is_none() && machine.spec.node_uid.is_none() && !machine.spec.revoked
    };
    let count = machines.iter().filter(demands_nothing).count();
    if count > 0 {
        note(format!(
            "{count} of the {} entries demand no proof, so any machine that joins under such a name gets its attributes",
            machines.len()
        ));
    }
    let mut holders = BTreeMap::<_, Vec<_>>::new();
    for machine in machines {
        for key in machine.spec.endorsement_keys.iter().flatten() {
            holders.entry(key).or_default().push(machine.name());
        }
    }
    for (key, names) in holders.iter().filter(|(_, names)| names.len() > 1) {
        note(format!("{} have the key {key}, which proves only one Node at a time", some_of(names, 5)));
    }
}

//! `topology`: how workloads lie over all the domains of the cluster, which no single node pool can see.
//!
//! ```text
//! pods -> workloads -> count (the scheduler's rules) -> findings -> draw
//! ```

mod count;
mod draw;
mod findings;
mod survey;
mod workloads;

use self::count::Counter;
use self::survey::{NONE, Placement, Survey};
use crate::error::{Error, Result};
use crate::flags::Flags;
use crate::input::Source;
use crate::output::{note, structured};
use crate::pods::{self, Pod, WORKLOADS};
use crate::pools::PoolFlags;

const ZONES: [&str; 2] = ["topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"];

#[derive(Debug, clap::Args)]
pub struct Options {
    /// Workloads of every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    #[command(flatten)]
    pools: PoolFlags,
    /// List every empty domain, however many there are
    #[arg(long)]
    all_domains: bool,
}

pub fn run(flags: &Flags, source: &Source, options: &Options) -> Result<bool> {
    let namespace = if options.all_namespaces { "" } else { source.namespace(flags) };
    let (nodes, mut templates) = (source.nodes("")?, Vec::new());
    let pods = match pods::list(source, namespace) {
        Err(Error::Missing(_)) => Vec::new(),
        pods => pods?,
    };
    for (kind, _) in &WORKLOADS[..2] {
        match source.list_as::<Pod>(*kind, namespace, "") {
            Ok(objects) => templates.extend(objects.into_iter().map(|object| (kind.kind, object))),
            Err(Error::Missing(_)) => {}
            Err(error) => note(format!("workloads with no pod yet are left out: {error}")),
        }
    }
    let pools: Vec<_> = nodes.iter().map(|node| options.pools.pool_of(node).unwrap_or(NONE).to_owned()).collect();
    let mut survey = Survey::default();
    for (node, pool) in nodes.iter().zip(&pools) {
        let zone = ZONES.iter().find_map(|key| node.label(key)).unwrap_or(NONE);
        *survey.pools.entry(pool.clone()).or_default().entry(zone.to_owned()).or_default() += 1;
    }
    let mut counter = Counter::new(&nodes, &pools, &pods);
    for workload in workloads::group(&pods, &templates)
        .iter()
        .filter(|workload| flags.selects(|key| workload.next.metadata.labels.get(key)))
    {
        let counted = counter.count(workload.namespace, workload.next);
        survey.findings.extend(findings::find(workload, &counted, &nodes));
        if !counted.constraints.is_empty() {
            let constraints = counted.constraints.iter().map(|count| count.spread(options.all_domains)).collect();
            let (namespace, kind, name) =
                (workload.namespace.to_owned(), workload.kind.to_owned(), workload.name.to_owned());
            survey.workloads.push(Placement { namespace, kind, name, pods: workload.pods.len(), constraints });
        }
    }
    if !structured(flags, &survey) {
        draw::page(&survey).print();
    }
    if survey.workloads.is_empty() {
        note(format!(
            "no workload in {} has a topology spread constraint",
            if namespace.is_empty() { "the cluster" } else { namespace }
        ));
    }
    Ok(survey.findings.is_empty())
}

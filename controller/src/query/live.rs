//! The answers that need a call to the API server. The cache holds no whole reports, no histories and no Services.

use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use nodevouch_api::Node;
use nodevouch_api::machine::NodeMachine;
use nodevouch_api::node_report::NodeReport;
use nodevouch_api::syntax::is_dns_label;
use nodevouch_client::{ApiError, Client};
use nodevouch_engine::evidence::NodeRecord;
use nodevouch_engine::facts::{Comparer, Comparison, NodeFacts};
use nodevouch_engine::machine_list::{MachineList, MachineSummary};
use nodevouch_engine::node_port::NodePort;

use crate::ingest::{Code, Refusal};

pub async fn facts(client: &Client, node: &Node, wanted: &[String]) -> Result<NodeFacts, Refusal> {
    let stored = client.api::<NodeReport>("").find(&node.name).await?;
    let facts = stored.and_then(|stored| NodeFacts::new(node, stored.spec, wanted));
    facts.ok_or_else(|| Refusal::new(Code::NoReport, format!("the Node {} has no report", node.name)))
}

pub async fn comparison(client: &Client, nodes: Vec<&Node>, wanted: &[String]) -> Result<Comparison, Refusal> {
    let mut comparer = Comparer::new(nodes.into_iter(), wanted);
    client.api::<NodeReport>("").visit(|stored| comparer.add(&stored)).await?;
    Ok(comparer.finish())
}

/// `records` are sorted by name. With `only_these`, a NodeMachine is left out unless its Node is among them.
pub async fn machines(client: &Client, records: &[NodeRecord], only_these: bool) -> Result<MachineList, Refusal> {
    let mut list = MachineList::default();
    let add = |machine: NodeMachine| {
        let record = records
            .binary_search_by_key(&machine.name(), |record| record.node.name())
            .ok()
            .map(|index| &records[index]);
        if record.is_some() || !only_these {
            list.items.push(MachineSummary::new(machine, record.and_then(|record| record.boot().ok().cloned())));
        }
    };
    client.api("").visit(add).await?;
    list.items.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(list)
}

pub async fn node_port(client: &Client, service: &str, port: Option<&str>) -> Result<NodePort, Refusal> {
    let parts = service.split_once('/').filter(|(namespace, name)| is_dns_label(namespace) && is_dns_label(name));
    let (namespace, name) = parts.ok_or_else(|| Refusal::new(Code::InvalidQuery, "service must be NAMESPACE/NAME"))?;
    let refusal = |error| match error {
        ApiError::MissingPermission(_) => {
            Refusal::new(Code::ServicesOff, "the controller may not read Services; set the chart's serviceEndpoints")
        }
        other => other.into(),
    };
    let found = client.api::<Service>(namespace).find(name).await.map_err(refusal)?;
    let found = found.ok_or_else(|| Refusal::new(Code::NoSuchService, format!("there is no Service {service}")))?;
    let lacking = || Refusal::new(Code::NoSuchService, format!("the Service {service} has no such NodePort"));
    let mut port = NodePort::of(found.spec.unwrap_or_default(), port).ok_or_else(lacking)?;
    if port.is_local {
        let slices = client.api::<EndpointSlice>(namespace).with_labels(&format!("kubernetes.io/service-name={name}"));
        port.set_backends(slices.list().await.map_err(refusal)?);
    }
    Ok(port)
}

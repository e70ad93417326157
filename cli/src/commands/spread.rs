//! `spread`: topology spread constraints from a workload's own selector.

use std::collections::BTreeSet;

use nodevouch_api::Node;
use nodevouch_api::labels::NAME;
use nodevouch_api::syntax::is_label_key;
use serde_json::{Value, json};

use crate::error::Result;
use crate::flags::Flags;
use crate::input::{Source, items, text};
use crate::manifests::{Printing, list, mapping, rewrite_workloads, title};
use crate::nodes::{HOSTNAME_LABEL, by_hostname};
use crate::output::{note, some_of};

const ZONE: &str = "topology.kubernetes.io/zone";
/// The label that tells a Deployment's revisions apart.
const REVISION: &str = "pod-template-hash";
/// The minor versions from which these fields are on by default.
const TAINTS_POLICY_SINCE: u32 = 26;
const LABEL_KEYS_SINCE: u32 = 27;

#[derive(Debug, clap::Args)]
#[group(id = "spreading")]
pub struct Options {
    /// Make the constraints hard: a pod waits rather than break them
    #[arg(long)]
    pub required: bool,
    /// The label that tells nodes apart
    #[arg(long, value_name = "KEY", value_parser = key)]
    pub node_key: Option<String>,
    /// Spread over zones too, even if the cluster has only one or some nodes have none
    #[arg(long)]
    pub zones: bool,
}

fn key(text: &str) -> std::result::Result<String, &'static str> {
    is_label_key(text).then(|| text.to_owned()).ok_or("it is no valid label key")
}

pub struct Spreader {
    keys: Vec<String>,
    required: bool,
    minor: u32,
}

pub fn run(flags: &Flags, options: &Options, printing: &Printing) -> Result<bool> {
    let objects = crate::manifests::read(flags)?;
    let spreader = Spreader::new(flags, options, &objects)?;
    rewrite_workloads(flags, printing, objects, |object, path| spreader.spread(object, path))?;
    Ok(true)
}

impl Spreader {
    pub fn new(flags: &Flags, options: &Options, objects: &[Value]) -> Result<Self> {
        let source = crate::manifests::node_source(flags, objects)?;
        let nodes = source.as_ref().map_err(Clone::clone).and_then(|source| source.nodes("")).unwrap_or_else(|error| {
            note(format!(
                "could not check for zones or for duplicate hostname labels (--zones and --node-key decide those): \
                 {error}"
            ));
            Vec::new()
        });
        let node_key = options.node_key.clone().unwrap_or_else(|| node_key(&nodes).to_owned());
        if node_key == NAME {
            note(format!(
                "the node key is {NAME}: Karpenter does not know it and will not provision for it, and `prune` \
                 removes it"
            ));
        }
        let zone = (options.zones || has_zones(&nodes)).then(|| ZONE.to_owned());
        let minor = options.required.then(|| {
            source.ok().as_ref().and_then(minor_version).unwrap_or_else(|| {
                note(format!(
                    "could not check the cluster's version; nodeTaintsPolicy needs 1.{TAINTS_POLICY_SINCE}, and \
                     matchLabelKeys 1.{LABEL_KEYS_SINCE}"
                ));
                u32::MAX
            })
        });
        if minor.is_some_and(|minor| minor < LABEL_KEYS_SINCE) {
            note(format!(
                "before 1.{LABEL_KEYS_SINCE} an old revision's pods, and before 1.{TAINTS_POLICY_SINCE} a tainted \
                 node, can block a roll-out"
            ));
        }
        let keys: Vec<_> = [node_key].into_iter().chain(zone).collect();
        for key in &keys {
            let (lacking, effect) =
                (lacking(&nodes, key), if options.required { "no pod will land" } else { "nothing is spread" });
            if !lacking.is_empty() {
                note(format!("NodesLackKey: there is no label {key} on {}, so {effect} there", some_of(&lacking, 5)));
            }
        }
        Ok(Self { keys, required: options.required, minor: minor.unwrap_or(0) })
    }

    pub fn spread(&self, object: &mut Value, path: &[&str]) -> std::result::Result<(), String> {
        let (title, is_deployment) = (title(object), object["kind"] == "Deployment");
        let Some(selector) = selector(object, path) else {
            let why = if object["kind"] == "DaemonSet" {
                "it has one pod a node already"
            } else {
                "its pods have no label to select them by"
            };
            note(format!("{title} is left as it is: {why}"));
            return Ok(());
        };
        let constraints = list(mapping(object, path)?, "topologySpreadConstraints")?;
        for key in &self.keys {
            let does_the_job = |old: &Value| {
                old["topologyKey"] == **key && (!self.required || old["whenUnsatisfiable"] == "DoNotSchedule")
            };
            if let Some(old) = constraints.iter().find(|old| does_the_job(old)) {
                let counts_old_pods = !(selects_revision(&old["labelSelector"])
                    || items(&old["matchLabelKeys"]).iter().any(|key| key == REVISION));
                if self.required && is_deployment && self.minor >= LABEL_KEYS_SINCE && counts_old_pods {
                    note(format!(
                        "{title} already has a hard constraint on {key}. It lacks matchLabelKeys: \
                         [pod-template-hash], so an old revision's pods can block a roll-out"
                    ));
                }
                continue;
            }
            let when = if self.required { "DoNotSchedule" } else { "ScheduleAnyway" };
            let mut constraint =
                json!({"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": when, "labelSelector": selector});
            // A tainted node would be a domain that stays empty for ever, and old pods would fill the ones that new pods need.
            if self.minor >= TAINTS_POLICY_SINCE {
                constraint["nodeTaintsPolicy"] = json!("Honor");
            }
            if self.minor >= LABEL_KEYS_SINCE && is_deployment && !selects_revision(&selector) {
                constraint["matchLabelKeys"] = json!([REVISION]);
            }
            constraints.push(constraint);
        }
        Ok(())
    }
}

fn selects_revision(selector: &Value) -> bool {
    selector["matchLabels"].get(REVISION).is_some()
        || items(&selector["matchExpressions"]).iter().any(|expression| expression["key"] == REVISION)
}

fn minor_version(source: &Source) -> Option<u32> {
    let Source::Cluster(cluster) = source else { return None };
    let version: Value = cluster.call("reading the version", cluster.client.get("/version")).ok()?;
    text(&version["minor"]).trim_end_matches('+').parse().ok()
}

fn node_key(nodes: &[Node]) -> &'static str {
    let shared: Vec<_> =
        by_hostname(nodes).into_iter().filter(|(_, names)| names.len() > 1).map(|(value, _)| value).collect();
    if shared.is_empty() {
        HOSTNAME_LABEL
    } else if nodes.iter().all(|node| node.label(NAME).is_some()) {
        NAME
    } else {
        note(format!(
            "several nodes share the hostname label {}, and will count as one; with nodevouch installed they would not",
            some_of(&shared, 5)
        ));
        HOSTNAME_LABEL
    }
}

/// The nodes that take pods and have no such label.
fn lacking<'a>(nodes: &'a [Node], key: &str) -> Vec<&'a str> {
    nodes.iter().filter(|node| node.label(key).is_none() && node.classify().schedulable).map(Node::name).collect()
}

/// The scheduler passes over a node that lacks any constraint's key, so a zone key must be on all that take pods.
fn has_zones(nodes: &[Node]) -> bool {
    let zones: BTreeSet<_> = nodes.iter().filter_map(|node| node.label(ZONE)).collect();
    let lacking = lacking(nodes, ZONE);
    if zones.len() > 1 && !lacking.is_empty() {
        note(format!("zones are left out, since {} would be passed over for having no {ZONE}", some_of(&lacking, 5)));
    }
    zones.len() > 1 && lacking.is_empty()
}

/// The workload's own selector, or else its pods' labels.
fn selector(object: &Value, path: &[&str]) -> Option<Value> {
    let is_filled = |value: &&Value| value.as_object().is_some_and(|fields| !fields.is_empty());
    let template = path[..path.len() - 1].iter().fold(object, |value, step| &value[step]);
    let (own, labels) =
        (Some(&object["spec"]["selector"]).filter(is_filled), Some(&template["metadata"]["labels"]).filter(is_filled));
    let by_labels = |labels: &Value| json!({"matchLabels": labels});
    match text(&object["kind"]) {
        "DaemonSet" => None,
        "ReplicationController" => own.or(labels).map(by_labels),
        // Kubernetes gives a Job's pods this label.
        "Job" if own.or(labels).is_none() => {
            object["metadata"]["name"].as_str().map(|name| by_labels(&json!({"job-name": name})))
        }
        // A custom workload's selector can have any shape.
        _ => own
            .filter(|own| own["matchLabels"].is_object() || own["matchExpressions"].is_array())
            .cloned()
            .or(labels.map(by_labels)),
    }
}

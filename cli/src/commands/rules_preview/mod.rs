//! `rules preview`: what the controller would do with these rules and NodeMachines beside the cluster's, by its own code.

mod changes;
mod preview;
mod proposal;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::SystemTime;

use nodevouch_api::owned_keys::Output;
use nodevouch_api::rule::RuleObject;
use nodevouch_api::settings::Settings;
use nodevouch_engine::evidence::NodeRecord;
use nodevouch_engine::nfd;
use nodevouch_engine::plan::review;

use self::changes::State;
use self::preview::{Preview, Warning};
use self::proposal::{Proposal, nothing_to_preview};
use crate::error::Result;
use crate::flags::Flags;
use crate::input::{Files, Source, names_a_cluster};
use crate::installation::{Installation, permissive_settings};
use crate::nodes::{read_inventory, records};
use crate::output::{note, some_of, structured};
use crate::rules::ClusterRules;

const WITHOUT_CLUSTER: &str = "with no cluster and no Nodes, the rules are checked alone. Not checked: what would change, the \
                               brake, the controller's flags, adopt, the cluster's other rules, and whether nodes report what \
                               the rules read";

#[derive(Debug, clap::Args)]
pub struct Options {
    /// Treat the cluster's rules that are not in -f as deleted
    #[arg(long)]
    prune: bool,
    /// Exit with 1 on a warning too
    #[arg(long)]
    strict: bool,
}

pub fn run(flags: &Flags, options: &Options) -> Result<bool> {
    let files = Files::read(&flags.filename)?;
    let proposal = Proposal::read(&files)?;
    if proposal.is_empty() && (!options.prune || flags.filename.is_empty()) {
        return Err(nothing_to_preview());
    }
    // With Nodes among the files, they stand in for the cluster.
    let is_alone = files.nodes.is_empty() && !names_a_cluster(&flags.connection);
    let source = if files.nodes.is_empty() && !is_alone { Source::connect(flags)? } else { Source::Files(files) };
    let note_lack = |text: String| {
        if !is_alone {
            note(text)
        }
    };
    let (nodes, reports) = source.nodes_and_reports("")?;
    if let Err(error) = &reports {
        note_lack(format!("every fact is taken as unknown: {error}"));
    }
    let old = source.list::<RuleObject>("", "").unwrap_or_else(|error| {
        note_lack(format!("the cluster's own rules are left out: {error}"));
        Vec::new()
    });
    let installation = Installation::find(flags, &source);
    let published = installation.status().map(|status| status.settings);
    let settings = with_nfd_mode(published.clone().unwrap_or_else(|_| permissive_settings()), &proposal);
    let was_accepted = |rule: &RuleObject| rule.status.condition("Accepted").is_some_and(|accepted| accepted.is_true());
    let (mut rules, now) = (ClusterRules::new(&installation, &source, settings, old, was_accepted), SystemTime::now());
    rules.end_delays();
    rules.read_feature_rules(&source)?;
    let mut inventory = read_inventory(&source, &nodes);
    let before = state(&rules, records(&nodes, &reports, inventory.as_ref(), &rules.settings), now)?;

    let (names, deleted) =
        (proposal.names.clone(), if options.prune { proposal.prune(&mut rules) } else { Vec::new() });
    let with_node: HashSet<_> = nodes.iter().map(|node| node.name()).collect();
    let waiting: Vec<_> =
        proposal.machines.iter().map(|one| one.name()).filter(|name| !with_node.contains(name)).collect();
    if !waiting.is_empty() {
        note_lack(format!("these NodeMachines have no Node yet, and so change nothing: {}", some_of(&waiting, 5)));
    }
    let are_objects_taken = proposal.apply(&mut rules, &mut inventory);
    let after = state(&rules, records(&nodes, &reports, inventory.as_ref(), &rules.settings), now)?;
    if let Err(error) = published
        && after.review.set.keys.keys().any(|key| key.output != Output::Label)
    {
        note_lack(format!(
            "every key is taken as writable, because the controller's --writable flags are not known: {error}"
        ));
    }

    let mut preview = Preview::new(&before, &after, &names, deleted, inventory.as_ref());
    let selected: HashSet<_> =
        nodes.iter().filter(|node| flags.selects(|key| node.label(key))).map(|node| &node.name).collect();
    preview.changes.retain(|change| selected.contains(&change.node));
    let refused: Vec<_> = preview.rules.iter().filter(|rule| !rule.accepted).map(|rule| &rule.name).collect();
    if !structured(flags, &preview) {
        preview.page(is_alone).print();
        for Warning { code, rule, message } in &preview.warnings {
            note(format!("{code}: the rule {rule} {message}"));
        }
        // In a long preview, the lines that say so have scrolled away.
        if !refused.is_empty() {
            note(format!("refused, as shown above: {}", some_of(&refused, 8)));
        }
    }
    if is_alone {
        note(WITHOUT_CLUSTER);
    }
    Ok(refused.is_empty() && are_objects_taken && (preview.warnings.is_empty() || !options.strict))
}

/// NFD mode is on if it writes, or if the files have any of NFD's kinds.
fn with_nfd_mode(mut settings: Settings, proposal: &Proposal) -> Settings {
    if proposal.has_nfds_kinds() && !settings.writes_nfd_keys() {
        note("the controller is not known to run with --nfd; this shows what it would do with it");
        settings.nfd.get_or_insert_default().compare_only = false;
    }
    settings.nfd.take_if(|nfd| nfd.compare_only);
    settings
}

fn state(rules: &ClusterRules, records: Vec<NodeRecord>, now: SystemTime) -> Result<State> {
    let records = rules.with_objects(records);
    let catalog = rules.catalog(now)?;
    if let Some(set) = &catalog.nfd {
        nfd::RuleSet::evaluate_all(&Arc::downgrade(set), &records);
    }
    let review = review(&catalog, &rules.stored.keys, &records, &[], now);
    Ok(State { catalog, review, records, now })
}

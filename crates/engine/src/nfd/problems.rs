//! What is wrong with a NodeFeatureRule. It has no status, so the leader publishes this.

use nodevouch_api::settings::Settings;
use nodevouch_api::status::NfdProblem;
use nodevouch_api::text::excerpt;

use super::feature_rule::FeatureRule;
use super::permitted;

/// For one object. The status has room for every object's.
const MAX_PROBLEMS: usize = 6;

/// `on_nodes` has the code and the message of each problem that only the Nodes show.
pub fn problems(
    object: &FeatureRule,
    uid: &str,
    on_nodes: Vec<(&'static str, String)>,
    settings: &Settings,
) -> Vec<NfdProblem> {
    let problem = |code: &str, message: String| NfdProblem {
        rule: object.owner.by.clone(),
        uid: uid.to_owned(),
        code: code.to_owned(),
        message: excerpt(&message, 600),
    };
    let refused = object.refusals().map(|(rule, refusal)| {
        let what = if rule.is_empty() { "it".to_owned() } else { format!("its rule \"{rule}\"") };
        problem(&format!("{:?}", refusal.code), format!("{what} is refused: {}", refusal.message))
    });
    let dropped = object.rules.iter().flat_map(|rule| &rule.names.keys).filter_map(|key| {
        let why = permitted::check(key, "", settings).err()?;
        Some(problem(NfdProblem::DROPPED, format!("{key} is left out: {why}")))
    });
    let on_nodes = on_nodes.into_iter().map(|(code, message)| problem(code, message));
    on_nodes.chain(refused).chain(dropped).take(MAX_PROBLEMS).collect()
}

//! A node can always make its boot values false, absent or different. This tells what that can do to a rule.

use nodevouch_api::rule::{BootValue, Operator};

use super::operand::Operand;
use super::rule::Rule;
use super::term::Term;

#[derive(Clone, Copy)]
enum Trick {
    SendNoQuote,
    /// Root can then choose `keys` and `image` too.
    TurnSecureBootOff,
    /// Root can extend PCR 4, and whoever has the console can add a key. Each gives a value that nobody has listed.
    Change(&'static [BootValue]),
}

const TRICKS: [Trick; 5] = [
    Trick::SendNoQuote,
    Trick::TurnSecureBootOff,
    Trick::Change(&[BootValue::Image]),
    Trick::Change(&[BootValue::Keys]),
    Trick::Change(&[BootValue::Image, BootValue::Keys]),
];

/// What a term can give.
#[derive(Clone, Copy)]
struct Results {
    holds: bool,
    fails: bool,
}

impl Results {
    fn of(term: &Term, values: &[Option<&str>]) -> Self {
        let gives = |result| values.iter().any(|value| term.test.holds(*value) == result);
        Self { holds: gives(true), fails: gives(false) }
    }
}

struct Effect {
    before: Results,
    after: Results,
}

/// None for a term that the trick leaves as it is.
fn effect(term: &Term, trick: Trick) -> Option<Effect> {
    let (Operand::Boot(which), operator) = (&term.operand, term.test.operator) else { return None };
    let any_digest = Results { holds: operator != Operator::DoesNotExist, fails: operator != Operator::Exists };
    let (on, off) = (Some("true"), Some("false"));
    let (before, after) = match (which, trick) {
        (BootValue::Secure, Trick::SendNoQuote) => (Results::of(term, &[on, off]), Results::of(term, &[None])),
        (BootValue::Secure, Trick::TurnSecureBootOff) => (Results::of(term, &[on]), Results::of(term, &[off])),
        (_, Trick::Change(changed)) if !changed.contains(which) => return None,
        (_, Trick::SendNoQuote) => (any_digest, Results::of(term, &[None])),
        (_, Trick::Change(_)) if matches!(operator, Operator::In | Operator::NotIn) => {
            (any_digest, Results::of(term, &[Some("")]))
        }
        (_, _) => (any_digest, any_digest),
    };
    Some(Effect { before, after })
}

/// Each set of terms by which the rule matches after the trick.
fn ways_to_match(rule: &Rule, trick: Trick) -> Vec<Vec<&Term>> {
    let mut ways: Vec<Vec<_>> = rule.alternatives.iter().map(|terms| rule.all.iter().chain(terms).collect()).collect();
    if ways.is_empty() {
        ways.push(rule.all.iter().collect());
    }
    ways.retain(|terms| terms.iter().filter_map(|term| effect(term, trick)).all(|effect| effect.after.holds));
    ways
}

/// What a node could change so that it comes to match the rule.
pub fn way_in(rule: &Rule) -> Option<&Operand> {
    TRICKS.into_iter().find_map(|trick| {
        let mut terms = ways_to_match(rule, trick).into_iter().flatten();
        terms.find(|term| effect(term, trick).is_some_and(|effect| effect.before.fails)).map(|term| &term.operand)
    })
}

fn way_out_by(rule: &Rule, trick: Trick) -> Option<&Operand> {
    let can_fail = |term: &Term| effect(term, trick).is_none_or(|effect| effect.after.fails);
    let can_all_fail = rule.alternatives.iter().all(|terms| terms.iter().any(can_fail));
    let mut deciding = rule.all.iter().chain(rule.alternatives.iter().flatten().filter(|_| can_all_fail));
    let stops_holding =
        |term: &&Term| effect(term, trick).is_some_and(|effect| effect.before.holds && effect.after.fails);
    deciding.find(stops_holding).map(|term| &term.operand)
}

/// What a node could change so that it stops matching the rule.
pub fn way_out(rule: &Rule) -> Option<&Operand> {
    TRICKS.into_iter().find_map(|trick| way_out_by(rule, trick))
}

/// What a node could change so that it stops matching `earlier`, and matches `later`.
pub fn way_to_fallback<'a>(earlier: &'a Rule, later: &Rule) -> Option<&'a Operand> {
    TRICKS
        .into_iter()
        .filter(|trick| !ways_to_match(later, *trick).is_empty())
        .find_map(|trick| way_out_by(earlier, trick))
}

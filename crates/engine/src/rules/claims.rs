//! A node must gain nothing by lying or by keeping silent, unless the rule has `trustNodeClaims`.
//!
//! A node gains by getting a protected label, and by losing a taint.

use nodevouch_api::owned_keys::{Key, Output};
use nodevouch_api::rule::Field;

use super::boot_claims;
use super::operand::Operand;
use super::refusal::{Refusal, RefusalCode};
use super::rule::Rule;
use super::template::Template;
use super::term::Term;
use crate::evidence::Machine;
use crate::outputs::is_protected_label;

fn needs_trust(risk: String) -> Refusal {
    Refusal::new(RefusalCode::NeedsTrustNodeClaims, format!("{risk}; set trustNodeClaims: true to accept that"))
}

/// What a term gives on an unproven node, if that can differ from what it gives on a proven one.
fn when_unproven(term: &Term) -> Option<bool> {
    match term.operand {
        _ if term.attributes().next().is_some() => Some(false),
        Operand::Inventory(_) => Some(term.test.holds(None)),
        Operand::Field(Field::Machine) => {
            let holds = term.holds(Machine::UNPROVEN);
            Machine::VALUES.iter().any(|value| term.holds(value) != holds).then_some(holds)
        }
        _ => None,
    }
}

/// A rule's taints see the attributes of an unproven node too, so only `machine` can differ for them.
fn for_taints_when_unproven(term: &Term) -> Option<bool> {
    when_unproven(term).filter(|_| term.operand.is_field(Field::Machine))
}

/// Withdrawing a claim to a role does not count. It gives a node only what an honest worker has.
fn node_can_make_true(term: &Term) -> bool {
    term.operand.is_claim()
        || (term.operand.is_role() && term.holds("claimed") && !term.holds("false"))
        || when_unproven(term) == Some(true)
}

fn node_can_make_false(term: &Term) -> bool {
    term.operand.is_claim()
        || (term.operand.is_role() && term.holds("claimed") != term.holds("false"))
        || (term.operand.is_field(Field::Verified) && term.holds("true") && !term.holds("false"))
        || for_taints_when_unproven(term) == Some(false)
}

fn how(claim: &Operand) -> String {
    if claim.is_boot() {
        format!(
            "a node can make its {claim} false, absent or different, and can choose it unless the rule also has the term \
             {{boot: secure, operator: In, values: [\"true\"]}}"
        )
    } else if claim.is_of_inventory() {
        format!("a node can change its {claim} by staying unproven")
    } else {
        format!("a node can choose its {claim}")
    }
}

pub fn check(rule: &Rule) -> Result<(), Refusal> {
    let deciding = |can_decide: fn(&Term) -> bool| rule.terms().find(|term| can_decide(term)).map(|term| &term.operand);
    for (key, template) in rule.outputs.iter().filter(|_| !rule.trusts_claims) {
        let in_value = template.operands().find(|operand| operand.is_claim() || operand.is_role());
        if is_protected_label(key)
            && let Some(claim) = deciding(node_can_make_true).or(in_value).or_else(|| boot_claims::way_in(rule))
        {
            return Err(needs_trust(format!("{}, and so give itself the protected label {key}", how(claim))));
        }
        let reads_verified =
            template.operands().find(|operand| operand.is_field(Field::Verified) || operand.is_field(Field::Machine));
        if key.output == Output::Taint
            && let Some(claim) =
                deciding(node_can_make_false).or(in_value).or(reads_verified).or_else(|| boot_claims::way_out(rule))
        {
            return Err(needs_trust(format!("{}, and so shed the {key}", how(claim))));
        }
    }
    Ok(())
}

/// By staying unverified or unproven, a node could match an earlier rule, and so get its value for a taint in place of this rule's.
fn check_shadowed_taint(rule: &Rule, earlier_name: &str, earlier: &Rule) -> Result<(), Refusal> {
    let differs = |(key, value): &(&Key, &Template)| {
        key.output == Output::Taint && earlier.outputs.get(*key).is_some_and(|first| first.text != value.text)
    };
    let is_way_in = |term: &Term| {
        (term.operand.is_field(Field::Verified) && term.holds("false") && !term.holds("true"))
            || for_taints_when_unproven(term) == Some(true)
    };
    match rule.outputs.iter().find(differs) {
        Some((key, _))
            if !rule.trusts_claims && (earlier.terms().any(is_way_in) || boot_claims::way_in(earlier).is_some()) =>
        {
            Err(needs_trust(format!(
                "a node that stays unverified or unproven, or hides its boot, matches the rule {earlier_name}, and so sheds this rule's value of the {key}"
            )))
        }
        _ => Ok(()),
    }
}

/// By claiming a role, a node could drop out of an earlier rule, and so get this rule's value for a shared label.
pub fn check_fallback(rule: &Rule, earlier_name: &str, earlier: &Rule) -> Result<(), Refusal> {
    let may_match_claimed = |role: &Operand| {
        let reads_role = |term: &Term| matches!(role, Operand::Field(field) if term.operand.is_field(*field));
        let allow = |terms: &Vec<Term>| terms.iter().all(|term| !reads_role(term) || term.holds("claimed"));
        allow(&rule.all) && (rule.alternatives.is_empty() || rule.alternatives.iter().any(allow))
    };
    let is_way_out = |term: &&Term| {
        term.operand.is_role() && term.holds("false") && !term.holds("claimed") && may_match_claimed(&term.operand)
    };
    let differs = |(key, value): &(&Key, &Template)| {
        is_protected_label(key) && earlier.outputs.get(*key).is_some_and(|first| first.text != value.text)
    };
    if !rule.trusts_claims
        && let Some(Term { operand: role, .. }) = earlier.terms().find(is_way_out)
        && let Some((key, _)) = rule.outputs.iter().find(differs)
    {
        return Err(needs_trust(format!(
            "a node that claims {role} stops matching the rule {earlier_name}, and then gets this rule's value of \
             {key}"
        )));
    }
    if !rule.trusts_claims
        && let Some((key, _)) = rule.outputs.iter().find(differs)
        && let Some(value) = boot_claims::way_to_fallback(earlier, rule)
    {
        return Err(needs_trust(format!(
            "a node can change its {value} so that it stops matching the rule {earlier_name}, and then gets this rule's value of {key}"
        )));
    }
    check_unproven_fallback(rule, earlier_name, earlier)?;
    check_shadowed_taint(rule, earlier_name, earlier)
}

/// By staying unproven, a node could drop out of an earlier rule, and so get this rule's value for a shared label.
fn check_unproven_fallback(rule: &Rule, earlier_name: &str, earlier: &Rule) -> Result<(), Refusal> {
    let fails = |term: &Term| when_unproven(term) == Some(false);
    let needs_attribute = |value: &Template| value.operands().any(|operand| matches!(operand, Operand::Inventory(_)));
    let can_match =
        |terms: &Vec<Term>| !terms.iter().any(|term| fails(term) || (term.operand.is_boot() && !term.test.holds(None)));
    let may_match = can_match(&rule.all) && (rule.alternatives.is_empty() || rule.alternatives.iter().any(can_match));
    let is_fallback = |(key, value): &(&Key, &Template)| {
        let drops_out =
            |first: &Template| first.text != value.text && (earlier.terms().any(fails) || needs_attribute(first));
        is_protected_label(key) && !needs_attribute(value) && earlier.outputs.get(*key).is_some_and(drops_out)
    };
    match rule.outputs.iter().find(is_fallback) {
        Some((key, _)) if may_match && !rule.trusts_claims => Err(needs_trust(format!(
            "a node that stays unproven drops out of the rule {earlier_name}, and then gets this rule's value of {key}"
        ))),
        _ => Ok(()),
    }
}

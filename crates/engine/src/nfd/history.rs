//! How what is known of each NodeFeatureRule changes as the objects come, go and are edited.

use std::collections::BTreeSet;

use nodevouch_api::owned_keys::{GivenNames, KnownFeatureRule, KnownFeatureRules};

use super::catalog::{Catalog, Loaded};
use crate::rules::MAX_RULES;

/// For the names that all objects give. They share a ConfigMap with the owned keys.
const MAX_NAMES_BYTES: usize = 32 * 1024;

/// `delay_ends` is the end of a removal delay that starts `now`.
pub fn next_known(old: &KnownFeatureRules, catalog: &Catalog, now: u64, delay_ends: u64) -> KnownFeatureRules {
    let Some(crd) = &catalog.crd else { return old.clone() };
    let names: BTreeSet<_> = old.keys().chain(catalog.objects.keys()).collect();
    let (room, mut deleted, mut known) = (MAX_NAMES_BYTES / names.len().max(1), 0, KnownFeatureRules::new());
    for name in names {
        let (old, object) = (old.get(name), catalog.objects.get(name));
        let mut entry = match (old, object) {
            // Deleting the CRD deletes every object first. Their delay starts when the first comes back.
            (Some(old), None) if old.crd != *crd && catalog.objects.is_empty() => {
                known.insert(name.clone(), old.clone());
                continue;
            }
            (_, Some(object)) if object.rule.refusal.is_some() => {
                let Some(old) = old else { continue };
                KnownFeatureRule { in_force: String::new(), crd: crd.clone(), ..old.clone() }
            }
            _ => following(old, object, crd, delay_ends),
        };
        entry.former.take_if(|former| former.until <= now);
        for names in [&mut entry.gives].into_iter().chain(entry.former.as_mut().map(|former| &mut former.gave)) {
            if names.names.iter().map(|name| name.len() + 3).sum::<usize>() > room {
                *names = GivenNames { any: true, ..GivenNames::default() };
            }
        }
        deleted += usize::from(object.is_none());
        if object.is_some() || (entry.former.is_some() && deleted <= MAX_RULES) {
            known.insert(name.clone(), entry);
        }
    }
    known
}

fn following(old: Option<&KnownFeatureRule>, object: Option<&Loaded>, crd: &str, delay_ends: u64) -> KnownFeatureRule {
    let mut new = KnownFeatureRule { crd: crd.to_owned(), ..KnownFeatureRule::default() };
    if let Some(Loaded { brake, rule, .. }) = object {
        new.in_force.clone_from(&brake.spec);
        new.outputs.clone_from(&rule.outputs);
        new.gives.clone_from(&rule.gives);
    }
    let Some(old) = old else { return new };
    new.former.clone_from(&old.former);
    if old.outputs != new.outputs || old.crd != new.crd {
        let former = new.former.get_or_insert_default();
        former.until = delay_ends;
        former.gave.names.extend(old.gives.names.difference(&new.gives.names).cloned());
        former.gave.any |= old.gives.any;
    }
    new
}

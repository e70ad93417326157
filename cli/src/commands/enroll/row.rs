//! Makes a NodeMachine of one row of an inventory.

use std::net::IpAddr;

use nodevouch_api::attestation::is_key_hash;
use nodevouch_api::machine::{MAX_ATTRIBUTES, MAX_ITEMS, NodeMachine, NodeMachineSpec, Serving};
use nodevouch_api::rule::MAX_TEXT_BYTES;
use nodevouch_api::syntax::is_dns_subdomain;
use nodevouch_api::text::excerpt;

use super::columns::Column;

pub struct Row {
    pub machine: NodeMachine,
    /// Each is about any number of rows, so it names none.
    pub notes: Vec<String>,
}

pub fn read(columns: &[Column], cells: &[String], allows_missing_keys: bool) -> Result<Row, String> {
    // If the row's cells have shifted, any of them could be part of a secret.
    let has_no_header = |(index, cell): &(usize, &String)| {
        columns.get(*index).is_none_or(|column| *column == Column::NoHeader && !cell.is_empty())
    };
    if let Some((index, _)) = cells.iter().enumerate().find(has_no_header).filter(|_| columns.contains(&Column::Secret))
    {
        return Err(format!("its cell {} has no header", index + 1));
    }
    let (mut name, mut spec, mut serving) = (String::new(), NodeMachineSpec::default(), Serving::default());
    let (mut keys, mut attributes, mut notes) = (Vec::new(), Vec::new(), Vec::new());
    for (index, cell) in cells.iter().enumerate().filter(|(_, cell)| !cell.is_empty()) {
        let lower = cell.to_lowercase();
        match columns.get(index).unwrap_or(&Column::NoHeader) {
            Column::NoHeader => return Err(format!("\"{}\" is in a column that has no header", excerpt(cell, 80))),
            Column::Secret => {}
            Column::Name => name = lower,
            Column::Keys => {
                if items(&lower).any(|item| !item.starts_with("sha256:")) {
                    notes.push(BARE_HASH.to_owned());
                }
                extend(&mut keys, &lower, key_hash, "sha256: and 64 hexadecimal digits")?;
            }
            Column::NodeUid if is_dns_subdomain(&lower) && cell.len() <= 128 => spec.node_uid = Some(lower),
            Column::NodeUid => return Err(format!("\"{}\" is not a UID", excerpt(cell, 80))),
            Column::DnsNames => extend(&mut serving.dns_names, &lower, dns_name, "a DNS name")?,
            Column::Addresses => extend(&mut serving.addresses, &lower, address, "an IP address")?,
            Column::Revoked if ["true", "yes", "1"].contains(&lower.as_str()) => spec.revoked = true,
            Column::Revoked if ["false", "no", "0"].contains(&lower.as_str()) => {}
            Column::Revoked => {
                return Err(format!(
                    "\"{}\" under revoked is none of true, yes, 1, false, no and 0",
                    excerpt(cell, 80)
                ));
            }
            Column::Attribute(header) if cell.chars().count() > MAX_TEXT_BYTES => {
                notes
                    .push(format!("{} is left out, since it is over {MAX_TEXT_BYTES} characters", excerpt(header, 80)));
            }
            Column::Attribute(header) => attributes.push((header.as_str(), cell.as_str())),
        }
    }
    let has_proof_column = columns.iter().any(|column| matches!(column, Column::Keys | Column::NodeUid));
    let lacks_proof = has_proof_column && keys.is_empty() && spec.node_uid.is_none() && !spec.revoked;
    if !is_dns_subdomain(&name) {
        return Err(format!(
            "\"{}\" is no name for a Node, which has letters, digits, '-' and '.'",
            excerpt(&name, 80)
        ));
    } else if lacks_proof && !allows_missing_keys {
        return Err(format!(
            "{name} has neither an endorsement key nor a UID, so any machine could take its name; if you mean that, \
             pass --allow-missing-keys"
        ));
    } else if attributes.len() > MAX_ATTRIBUTES {
        return Err(format!("its {} attributes are over the limit of {MAX_ATTRIBUTES}", attributes.len()));
    }
    match (serving.dns_names.is_empty(), serving.addresses.is_empty()) {
        // A kubelet asks for its own name too.
        (true, false) => serving.dns_names.push(name.clone()),
        (false, true) => notes.push(NO_ADDRESS.to_owned()),
        _ => {}
    }
    spec.endorsement_keys = Some(keys).filter(|keys| !keys.is_empty());
    spec.attributes = attributes.into_iter().collect();
    spec.serving = Some(serving).filter(|serving| *serving != Serving::default());
    Ok(Row { machine: NodeMachine::new(&name, spec), notes })
}

const BARE_HASH: &str = "a hash with no sha256: is taken as that of the key's DER form. Keylime's hashes look the same \
                         and are not, since it hashes the PEM text";
const NO_ADDRESS: &str =
    "there are DNS names and no address, so a kubelet that asks for its address too gets no certificate";

/// Several values in one cell are separated by spaces, commas, semicolons or bars.
fn items(cell: &str) -> impl Iterator<Item = &str> {
    cell.split(|c: char| c.is_whitespace() || ",;|".contains(c)).filter(|item| !item.is_empty())
}

fn extend(list: &mut Vec<String>, cell: &str, parse: fn(&str) -> Option<String>, what: &str) -> Result<(), String> {
    for item in items(cell).take(MAX_ITEMS + 1) {
        list.push(parse(item).ok_or_else(|| format!("\"{}\" is not {what}", excerpt(item, 80)))?);
    }
    if (1..=MAX_ITEMS).contains(&list.len()) {
        Ok(())
    } else {
        Err(format!("a cell must have 1 to {MAX_ITEMS} values, each {what}"))
    }
}

fn key_hash(text: &str) -> Option<String> {
    Some(format!("sha256:{}", text.strip_prefix("sha256:").unwrap_or(text))).filter(|hash| is_key_hash(hash))
}

pub fn dns_name(text: &str) -> Option<String> {
    Some(text.strip_suffix('.').unwrap_or(text).to_lowercase()).filter(|name| is_dns_subdomain(name))
}

/// It may have a prefix length, as NetBox gives it.
fn address(text: &str) -> Option<String> {
    let (address, length) = text.split_once('/').unwrap_or((text, "0"));
    let bits = if address.parse::<IpAddr>().ok()?.is_ipv4() { 32 } else { 128 };
    (length.parse::<u8>().ok()? <= bits).then(|| address.to_owned())
}

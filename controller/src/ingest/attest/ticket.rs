//! What a challenge is for. Its secret is derived from that, so no replica has to remember a challenge.

use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nodevouch_api::Node;
use nodevouch_api::attestation::{SigningKey, is_key_hash};
use ring::hmac;

/// Time for a slow TPM, and for the three reports that can follow one challenge.
const LIFETIME_SECONDS: u64 = 120;
/// How far the clock of the replica that made a challenge may be ahead.
const SKEW_SECONDS: u64 = 30;

/// What a proof is for. It is of no use for anything else.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    Report(&'a Node),
    /// With the Node's name, which is empty for a machine that is not enrolled.
    Join(&'a str),
}

/// A caller can change any of it, and then has no secret for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ticket {
    pub key_hash: String,
    /// In Unix time.
    pub issued: u64,
    pub nonce: u128,
    /// The challenge was made for this key's name, so the key is in the same TPM. None for an earlier release's agent.
    pub signing_key: Option<SigningKey>,
}

impl Ticket {
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = text.splitn(4, '.');
        let key_hash = parts.next().filter(|hash| is_key_hash(hash))?.to_owned();
        let (issued, nonce) = (parts.next()?.parse().ok()?, u128::from_str_radix(parts.next()?, 16).ok()?);
        let signing_key = match parts.next() {
            Some(text) => Some(SigningKey(BASE64_STANDARD.decode(text).ok()?.try_into().ok()?)),
            None => None,
        };
        Some(Self { key_hash, issued, nonce, signing_key })
    }

    /// No part has a line break in it, so no two purposes, Nodes or tickets give the same input.
    pub fn secret(&self, master_key: &hmac::Key, purpose: Purpose<'_>) -> hmac::Tag {
        let purpose = match purpose {
            // As earlier releases have it, so that their replicas and ours can check each other's.
            Purpose::Report(node) if self.signing_key.is_none() => format!("challenge 1\n{}\n{}", node.name, node.uid),
            Purpose::Report(node) => format!("report 2\n{}\n{}", node.name, node.uid),
            Purpose::Join(name) => format!("join 1\n{name}"),
        };
        hmac::sign(master_key, format!("nodevouch {purpose}\n{self}").as_bytes())
    }

    pub fn check(
        &self,
        master_key: &hmac::Key,
        purpose: Purpose<'_>,
        (body, mac): (&[u8], &[u8]),
        now: u64,
    ) -> Result<(), &'static str> {
        let key = hmac::Key::new(hmac::HMAC_SHA256, self.secret(master_key, purpose).as_ref());
        hmac::verify(&key, body, mac).map_err(|_| "it is not for this Node and this request, or not from that TPM")?;
        let is_current = now <= self.issued.saturating_add(LIFETIME_SECONDS) && self.issued <= now + SKEW_SECONDS;
        if is_current { Ok(()) } else { Err("its challenge has expired, or the replicas' clocks disagree") }
    }
}

impl fmt::Display for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{:x}", self.key_hash, self.issued, self.nonce)?;
        self.signing_key.map_or(Ok(()), |key| write!(f, ".{}", BASE64_STANDARD.encode(key.0)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proof_holds_for_one_node_one_key_one_report_and_two_minutes() {
        let master_key = hmac::Key::new(hmac::HMAC_SHA256, &[1; 32]);
        let node = |name: &str, uid: &str| Node { name: name.to_owned(), uid: uid.to_owned(), ..Node::default() };
        let ticket = Ticket {
            key_hash: format!("sha256:{}", "a".repeat(64)),
            issued: 1000,
            nonce: 7,
            signing_key: Some(SigningKey([0; 64])),
        };
        let secret =
            hmac::Key::new(hmac::HMAC_SHA256, ticket.secret(&master_key, Purpose::Report(&node("a", "1"))).as_ref());
        let mac = hmac::sign(&secret, b"report");
        let holds = |text: &str, node: Node, body: &[u8], now| {
            Ticket::parse(text).is_some_and(|ticket| {
                ticket.check(&master_key, Purpose::Report(&node), (body, mac.as_ref()), now).is_ok()
            })
        };
        assert!(ticket.check(&master_key, Purpose::Join("a"), (b"report", mac.as_ref()), 1000).is_err());
        let text = ticket.to_string();
        assert!(holds(&text, node("a", "1"), b"report", 1120));
        assert!(!holds(&text, node("b", "1"), b"report", 1000) && !holds(&text, node("a", "2"), b"report", 1000));
        assert!(!holds(&text, node("a", "1"), b"other", 1000));
        assert!(!holds(&text, node("a", "1"), b"report", 1121) && !holds(&text, node("a", "1"), b"report", 969));
        for forged in [
            text.replace("aa.", "ab."),
            text.replace(".1000.", ".1001."),
            text.replace(".7", ".8"),
            text.replace(".AA", ".AB"),
            text[..text.rfind('.').unwrap()].to_owned(),
            text[1..].to_owned(),
        ] {
            assert!(!holds(&forged, node("a", "1"), b"report", 1000), "{forged}");
        }
    }
}

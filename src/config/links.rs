//! `[links.NAME]`: a protocol over a transport.

use std::collections::HashMap;

use metergate_core::protocol::{Claim, Link, LinkConfig};
use metergate_core::settings::document::Document;
use metergate_core::settings::field::Field;
use metergate_core::settings::{Fingerprint, Result};
use metergate_text::text;

use crate::drivers::PROTOCOLS;

pub(super) const COMMON_KEYS: &[&str] = &[
    "protocol",
    "serial",
    "connect",
    "listen",
    "timeout",
    "baud",
    "framing",
    "rs485",
    "allow",
    "registration",
    "heartbeat",
];

pub(crate) fn read(field: Option<Field<'_>>) -> Result<Vec<Link>> {
    let variants =
        PROTOCOLS.iter().flat_map(|&it| it.variants.iter().map(move |own| (own.name, (it, own))));
    let variants = Vec::from_iter(variants);
    let keys: Vec<_> =
        variants.iter().flat_map(|(_, (_, it))| it.keys).chain(COMMON_KEYS).copied().collect();
    let Some(field) = field else { return Ok(Vec::new()) };
    let mut links: Vec<Link> = Vec::new();
    let mut claimants = HashMap::<Claim, Vec<usize>>::new();
    for field in field.open_table()?.fields() {
        let table = field.table(&keys)?;
        let (protocol, variant) = table.require("protocol")?.choice(&variants)?;
        table.only(&[COMMON_KEYS, variant.keys].concat(), text!("this protocol", "此协议"))?;
        let link = Link {
            name: field.name()?,
            protocol,
            variant: variant.name,
            config: (variant.read)(table)?,
            disabled: Vec::new(),
            fingerprint: Fingerprint::of(field),
        };
        for claim in link.claims() {
            let rivals = claimants.entry(claim).or_default();
            if let Some(conflict) = rivals.iter().find_map(|rival| link.conflict(&links[*rival])) {
                return Err(field.error(conflict));
            }
            rivals.push(links.len());
        }
        links.push(link);
    }
    Ok(links)
}

/// As it is without devices.
pub(super) fn read_again(link: &Link, document: &Document) -> Result<Box<dyn LinkConfig>> {
    let mut fields = document.root().open_table()?.require("links")?.open_table()?.fields();
    let field = fields.find(|it| it.name().is_ok_and(|name| name == link.name));
    let variant = link.protocol.variants.iter().find(|it| it.name == link.variant);
    let (field, variant) = field.zip(variant).expect("the link was read from them");
    (variant.read)(field.open_table()?)
}

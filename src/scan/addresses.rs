//! A list of addresses to try, as people type it.

use metergate_text::{Text, text};

const MAX_ADDRESSES: usize = 1000;

#[derive(Clone)]
pub(crate) struct Addresses(pub(crate) Vec<String>);

pub(crate) fn addresses(text: &str) -> Result<Addresses, Text> {
    let mut all = Vec::new();
    for part in text.split([',', '，']).map(str::trim) {
        match part
            .split_once(['-', '~', '～'])
            .map(|(first, last)| (first.parse::<u64>(), last.parse::<u64>()))
        {
            None => all.push(part.to_owned()),
            Some((Ok(first), Ok(last))) if first <= last => {
                all.extend((first..=last).take(MAX_ADDRESSES + 1).map(|it| it.to_string()));
            }
            Some(_) => return Err(text!("a range is written as 1-20", "范围应形如 1-20")),
        }
        if all.len() > MAX_ADDRESSES {
            return Err(text!(
                "more than {MAX_ADDRESSES} addresses",
                "地址超过 {MAX_ADDRESSES} 个"
            ));
        }
    }
    Ok(Addresses(all))
}

//! What a scan has found, as configuration.

use std::collections::HashSet;

use metergate_core::protocol::Protocol;
use metergate_core::protocol::scan::{DTU, Find, Stanza};
use metergate_core::protocol::serial_settings::Setting;
use metergate_core::settings::ConfigError;
use metergate_text::{Language, Text, say};
use serde_json::json;

use crate::config::Config;

pub(crate) struct Paste {
    link: String,
    setting: Option<Setting>,
    /// What another link to the same listening port must repeat.
    dtu_link: String,
    taken_ids: HashSet<String>,
    protocol: &'static Protocol,
    pub(crate) is_polled: bool,
}

impl Paste {
    pub(crate) fn new(config: &Config, name: &str) -> Result<Self, ConfigError> {
        let link = config.link(name)?;
        let listen = link.listener().map(|(it, _)| it.address.to_string());
        let names = config.links.iter().map(|link| link.name.clone());
        Ok(Self {
            link: name.to_owned(),
            setting: link.endpoint().and_then(Setting::of),
            dtu_link: format!("protocol = \"{}\"\nlisten = {}\n", link.variant, json!(listen)),
            taken_ids: config.devices().map(|it| it.id().to_owned()).chain(names).collect(),
            protocol: link.protocol,
            is_polled: link.is_polled(),
        })
    }

    pub(crate) fn toml(&self, finds: &[Find], advice: &[Text], language: Language) -> String {
        let comment = |it: &Text| format!("# {}\n", it.get(language).replace('\n', "\n# "));
        let mut blocks = Vec::from_iter(advice.iter().filter(|_| !finds.is_empty()).map(comment));
        let mut taken = self.taken_ids.clone();
        let (link, mut setting, mut seen) = (&self.link, &self.setting, HashSet::new());
        for find in
            finds.iter().filter(|it| seen.insert((&it.address, it.pn, &it.meter_id, &it.points)))
        {
            if let Some(Setting { baud, framing }) =
                find.setting.as_ref().filter(|_| find.setting != *setting)
            {
                let lead =
                    say!(language, "In [links.{link}], set:", "请在 [links.{link}] 中设置：");
                blocks.push(format!("# {lead}\n#   baud = {baud}\n#   framing = \"{framing}\"\n"));
                setting = &find.setting;
            }
            if find.device_id.is_none() {
                let plain = |it: char| if it.is_ascii_alphanumeric() { it } else { '-' };
                let name = format!("{link}-{}", find.meter_id.as_ref().unwrap_or(&find.address));
                let mut id: String = name.chars().take(100).map(plain).collect();
                id = id.trim_start_matches('-').to_owned();
                while id.is_empty() || !taken.insert(id.clone()) {
                    id.push('x');
                }
                blocks.push(self.block(&id, find, language));
            }
        }
        blocks.iter().map(|block| format!("\n{block}")).collect()
    }

    fn block(&self, id: &str, find: &Find, language: Language) -> String {
        // A JSON string is a TOML string too, but for DEL. `$${` keeps it from naming a variable.
        let quoted =
            |text: &str| json!(text.replace("${", "$${")).to_string().replace('\x7f', "\\u007F");
        let (link, address) = (quoted(&self.link), quoted(&find.address));
        if find.kind == DTU {
            return format!("[links.{id}]\n{}registration = {address}\n", self.dtu_link);
        }
        let Stanza { section, has_numeric_address, more } =
            (self.protocol.stanza)(find, id, language);
        let address = if has_numeric_address { &find.address } else { &address };
        format!("[{section}.{id}]\nlink = {link}\naddress = {address}\n{more}")
    }
}

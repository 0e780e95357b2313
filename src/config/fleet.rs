//! `[fleet]`.

use metergate_bundle::PublicKey;
use metergate_core::settings::Result;
use metergate_core::settings::field::Field;
use metergate_telemetry::gateway::ACTIONS;

/// These tell the platform nothing that the topics would not.
const WITHOUT_KEYS: [&str; 2] = ["status", "replay"];

#[derive(Clone, Default)]
pub(crate) struct Fleet {
    pub(crate) public_keys: Vec<PublicKey>,
    /// Of those to the gateway's own id.
    pub(crate) commands: Vec<&'static str>,
}

impl Fleet {
    pub(crate) fn read(field: Option<Field<'_>>) -> Result<Self> {
        let Some(table) = field.map(|it| it.table(&["public_keys", "commands"])).transpose()?
        else {
            return Ok(Self { public_keys: Vec::new(), commands: WITHOUT_KEYS.into() });
        };
        // The error must not quote it, in case it is the private one.
        let key = |field: Field<'_>| field.text()?.parse().map_err(|why| field.error(why));
        let public_keys: Vec<PublicKey> =
            table.list("public_keys")?.into_iter().map(key).collect::<Result<_>>()?;
        let commands = match table.get("commands") {
            Some(list) => list
                .list()?
                .into_iter()
                .map(|it| it.choice(&ACTIONS.map(|name| (name, name))))
                .collect::<Result<_>>()?,
            None if public_keys.is_empty() => WITHOUT_KEYS.into(),
            None => ACTIONS.into(),
        };
        Ok(Self { public_keys, commands })
    }
}

//! What a trial would not show: whether the box could still be reached, and could still go back.

use std::collections::BTreeSet;

use anyhow::ensure;
use metergate_core::command::Route;
use metergate_text::text;

use super::probe::{Answer, Facts};
use super::updater::Offered;
use crate::api::AgentHandle;

pub(super) fn check(
    agent: &AgentHandle,
    offered: &Offered,
    answer: Answer,
) -> anyhow::Result<Facts> {
    let (Answer { version, journal_formats, config }, manifest) = (answer, &offered.manifest);
    let (own, format) = (env!("CARGO_PKG_VERSION"), metergate_journal::FORMAT);
    let is_older = semver::Version::parse(&version)? < semver::Version::parse(own)?;
    ensure!(
        !is_older || manifest.allowed.downgrade || manifest.undo,
        text!(
            "its version {version} is older than {own}; sign a bundle with --downgrade if that is meant",
            "其版本 {version} 低于当前的 {own}；如确要降级，请在签名时加上 --downgrade"
        )
    );
    ensure!(
        journal_formats.contains(&format),
        text!(
            "its binary cannot go on in journal format {format}, so there would be no way back",
            "其中的程序不能沿用格式版本为 {format} 的本地缓存，更新后将无法回退"
        )
    );
    let (facts, gateway) = (config.map_err(anyhow::Error::new)?, agent.command_service.gateway());
    let (id, tenant, data_dir) = &facts.identity;
    ensure!(
        (id, tenant) == (&gateway.id, &gateway.tenant)
            && data_dir.canonicalize().ok() == gateway.data_dir.canonicalize().ok(),
        text!(
            "it would change the gateway's `id`, `tenant` or `data_dir`",
            "不能修改网关的 `id`、`tenant` 或 `data_dir`"
        )
    );
    ensure!(
        facts.public_keys.contains(&offered.signer),
        text!(
            "its `public_keys` lacks the key that has signed it, so a later bundle might not be taken; add a new key in one bundle, and remove the old one in the next",
            "其 `public_keys` 中没有给它签名的密钥，以后可能无法再更新；更换密钥时，请先用一个更新包加入新公钥，再用下一个删除旧公钥"
        )
    );
    let trusted = BTreeSet::from_iter(
        agent.fleet.view.lock().settings.public_keys.iter().map(|it| it.line().to_owned()),
    );
    ensure!(
        !manifest.undo || facts.public_keys.is_subset(&trusted),
        text!(
            "going back would trust a key again that has been removed",
            "回退会重新信任已删除的密钥"
        )
    );
    ensure!(
        facts.fleet_route.is_some() || offered.route != Route::Kafka,
        text!(
            "no later bundle could reach the box: it needs the command, result and status topics",
            "更新后将无法再远程更新：须保留命令、结果和状态主题"
        )
    );
    Ok(facts)
}

/// A broker or a topic can be the wrong one, and work.
pub(super) fn needs_the_hub(agent: &AgentHandle, offered: &Offered, facts: &Facts) -> bool {
    let running = agent.fleet.view.lock().kafka.as_ref().and_then(|it| it.fleet_route());
    offered.route == Route::Kafka
        && !offered.manifest.allowed.other_hub
        && facts.fleet_route != running
}

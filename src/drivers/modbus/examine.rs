//! Tries configured devices for `doctor`, and finds the keys that would mend those that fail.

use metergate_core::protocol::scan::{Miss, Scan, ScanEvent};
use metergate_core::settings::Endpoint;
use metergate_modbus::{Block, plan};
use metergate_text::{Text, text};

use super::config::{ModbusDevice, ModbusLink};
use super::prober::{Examined, ModbusProber};
use super::remedies::Trial;

pub(super) async fn run(
    scan: &Scan,
    link: &ModbusLink,
    prober: &ModbusProber,
) -> anyhow::Result<()> {
    let (mut examined, mut is_link_silent) = (Vec::new(), true);
    for unit in &link.units {
        for device in &unit.devices {
            if scan.request.examine.iter().any(|id| id == device.device.id()) {
                if let Some(profile) = &scan.request.trial {
                    let client = prober.client(unit.address);
                    return super::trial::run(scan, client, device.limits, profile).await;
                }
                let outcome = prober.examine(unit.address, device).await;
                is_link_silent &= !outcome.shows_life;
                examined.push((unit.address, device, outcome));
            } else {
                is_link_silent = false;
            }
        }
    }
    // A device whose points are all left out is never asked, and so has no miss.
    let trial = |device| Trial {
        scan,
        own: &link.transport,
        timeout: link.timeout,
        block: first_point(device),
    };
    let guessed = match examined.iter().find(|it| it.2.miss.is_some()) {
        Some((unit, device, _)) if is_link_silent => trial(device).guess(&[*unit]).await,
        _ => None,
    };
    for (unit, device, Examined { miss, shows_life, setback }) in examined {
        let proven = match miss.as_ref().or(setback.as_ref()) {
            Some(Miss::Silent(_) | Miss::Garbled(_)) if shows_life => {
                trial(device).follow_clues(unit).await.and_then(|it| it.advice)
            }
            _ => guessed.as_ref().and_then(|it| it.advice.clone()),
        };
        let miss = miss.or(setback.filter(|_| proven.is_some()));
        let advice = |miss| proven.or_else(|| untried_advice(link, miss, shows_life));
        if let Some(advice) = miss.as_ref().and_then(advice) {
            scan.tell(ScanEvent::Advice(advice)).await?;
        }
        scan.tell(ScanEvent::Examined(device.device.id().to_owned(), miss)).await?;
    }
    Ok(())
}

fn first_point(device: &ModbusDevice) -> Block {
    plan(std::slice::from_ref(&device.points[0].point), device.limits, |_| true).remove(0)
}

fn untried_advice(link: &ModbusLink, miss: &Miss, shows_life: bool) -> Option<Text> {
    match (miss, &link.transport.endpoint) {
        (Miss::Silent(_), _) if shows_life => Some(text!(
            "It answers other reads, so it may lack that register: compare `metergate check --all` with its manual.",
            "设备对其他读取有应答，可能没有该寄存器：请对照手册核对 `metergate check --all` 的输出。"
        )),
        (Miss::LinkDown(_), Endpoint::Socket(_)) => Some(text!(
            "Check the cable, the address and port, and any firewall between. If it takes one client at a time, each must let go of it, as keep_open = false does.",
            "请检查网线、地址和端口，以及中间的防火墙。若设备同时只接受一个客户端，各方都须用完即断开，本程序可设置 keep_open = false。"
        )),
        _ => None,
    }
}

//! Reads the points of a profile that the device does not have yet, for `import --verify`.

use anyhow::bail;
use metergate_core::protocol::scan::{Scan, ScanEvent};
use metergate_core::settings::document::{Document, Node};
use metergate_core::terminal::Contact;
use metergate_modbus::Limits;
use metergate_support::clock::Clock;
use metergate_text::{Text, text};

use super::client::Client;
use super::config::read_points;
use super::sweep::Sweep;

/// Each costs the line a timeout. After this many in a row, no more points are asked for singly.
const MAX_SILENCES: usize = 5;

pub(super) async fn run(
    scan: &Scan,
    mut client: Client,
    limits: Limits,
    profile: &str,
) -> anyhow::Result<()> {
    let points = Node::parse("import", profile)
        .map(Document::of)
        .and_then(|it| read_points(it.root().open_table()?, limits, &[]))?;
    let clock = Clock { trusted: false };
    let all = Sweep::new(points.iter(), limits).run(&mut client, clock).await;
    let mut values = all.reading.map(|(_, reading)| reading.values).unwrap_or_default().into_iter();
    let (mut has_answered, mut silences) = (all.contact == Contact::Answered, 0);
    let mut outcomes = Vec::new();
    for point in &points {
        outcomes.push(match values.next().flatten() {
            Some(value) => Ok(value),
            None if silences == MAX_SILENCES => {
                Err(text!("not tried, as the device stopped answering", "设备不再应答，未读取"))
            }
            // Alone, it shows its own cause.
            None => {
                let one = Sweep::new([point].into_iter(), limits).run(&mut client, clock).await;
                has_answered |= one.contact == Contact::Answered;
                silences = if one.contact == Contact::Answered { 0 } else { silences + 1 };
                let value = one.reading.and_then(|(_, it)| it.values.into_iter().next()?);
                let cause = one.failure.map(Text::of).or(one.problem);
                value.ok_or(cause.unwrap_or(text!(
                    "the registers hold no valid value of this type",
                    "寄存器中没有此类型的有效值"
                )))
            }
        });
    }
    if let (false, Some(Err(cause))) = (has_answered, outcomes.first()) {
        bail!(cause.clone());
    }
    for outcome in outcomes {
        scan.tell(ScanEvent::Tried(outcome.map(|it| it.to_string()))).await?;
    }
    Ok(())
}

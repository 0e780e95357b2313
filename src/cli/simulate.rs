use std::io::Write;

use metergate_text::say;

use crate::drivers::{Setup, Simulator};

pub(super) async fn run(setup: Setup) -> anyhow::Result<()> {
    let stop_signal = super::stop_signal()?;
    let simulator = Simulator::start(setup).await?;
    writeln!(
        std::io::stdout(),
        "[gateway]\nid = \"gw-simulated\"\ntenant = \"tenant-demo\"\ndata_dir = \"data\"\n\n\
         # [kafka]\n# brokers = \"127.0.0.1:9092\"\n\n{}",
        simulator.configuration("1s", false),
    )?;
    eprintln!(
        "{}",
        say!(
            super::language(),
            "the simulated devices run until Ctrl-C",
            "模拟设备运行中，按 Ctrl-C 结束"
        )
    );
    stop_signal.await;
    Ok(())
}

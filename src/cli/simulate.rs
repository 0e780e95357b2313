use std::io::Write;

use crate::drivers::{Setup, Simulator};

pub(super) async fn run(setup: Setup) -> anyhow::Result<()> {
    let stop_signal = super::stop_signal()?;
    let simulator = Simulator::start(setup).await?;
    writeln!(
        std::io::stdout(),
        "[gateway]\nid = \"gw-simulated\"\ntenant = \"tenant-demo\"\ndata_dir = \"data\"\n\n\
         # [kafka]\n# brokers = \"127.0.0.1:9092\"\n\n{}",
        simulator.configuration("1s"),
    )?;
    tracing::info!("the simulated devices run until Ctrl-C");
    stop_signal.await;
    Ok(())
}

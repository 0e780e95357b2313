use std::io::Write;
use std::net::SocketAddr;

use crate::simulator::Simulator;

#[derive(clap::Args)]
pub(super) struct Options {
    /// Where the Modbus TCP meter listens
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:5020")]
    modbus: SocketAddr,
    /// Where the DL/T 376.1 terminal dials the agent
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9000")]
    dlt376: SocketAddr,
}

pub(super) async fn run(options: Options) -> anyhow::Result<()> {
    let stop_signal = super::stop_signal()?;
    let simulator = Simulator::start(options.modbus, options.dlt376).await?;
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

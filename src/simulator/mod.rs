//! Field devices for `demo` and `simulate`.

mod dlt376;
mod modbus;

use std::net::SocketAddr;
use std::time::Instant;

use anyhow::Context;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

/// The devices run until this is dropped.
pub(crate) struct Simulator {
    modbus: SocketAddr,
    dlt376: SocketAddr,
    _tasks: JoinSet<()>,
}

impl Simulator {
    /// A Modbus TCP meter listens on `modbus`, and a DL/T 376.1 terminal dials `dlt376`.
    pub(crate) async fn start(modbus: SocketAddr, dlt376: SocketAddr) -> anyhow::Result<Self> {
        let listener = TcpListener::bind(modbus)
            .await
            .with_context(|| format!("cannot listen on {modbus}"))?;
        let modbus = listener.local_addr()?;
        let load = Load { since: Instant::now() };
        let mut tasks = JoinSet::new();
        tasks.spawn(modbus::serve(listener, load));
        tasks.spawn(dlt376::dial_for_ever(dlt376, load));
        Ok(Self { modbus, dlt376, _tasks: tasks })
    }

    /// The links and devices that read this simulator, as TOML.
    pub(crate) fn configuration(&self, interval: &str) -> String {
        format!(
            r#"[links.meter-net]
protocol = "modbus-tcp"
connect = "{}"

[links.concentrators]
protocol = "dlt376"
listen = "{}"

[devices.main-meter]
link = "meter-net"
address = 1
interval = "{interval}"
profile = "eastron-sdm120"

[devices.shop-101]
link = "concentrators"
address = "{}"
interval = "{interval}"
ct = 40
"#,
            self.modbus,
            self.dlt376,
            dlt376::ADDRESS,
        )
    }
}

/// A single-phase load that swings slowly.
#[derive(Clone, Copy)]
struct Load {
    since: Instant,
}

struct Sample {
    volts: f64,
    amperes: f64,
    kilowatts: f64,
    kilowatt_hours: f64,
}

impl Load {
    fn sample(self) -> Sample {
        let seconds = self.since.elapsed().as_secs_f64();
        let (volts, kilowatts) =
            (230.0 + 2.0 * (seconds / 7.0).sin(), 2.0 + (seconds / 10.0).sin());
        let kilowatt_seconds = 2.0 * seconds + 10.0 * (1.0 - (seconds / 10.0).cos());
        Sample {
            volts,
            amperes: 1000.0 * kilowatts / volts,
            kilowatts,
            kilowatt_hours: 1200.0 + kilowatt_seconds / 3600.0,
        }
    }
}

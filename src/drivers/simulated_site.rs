//! Field devices for `demo` and `simulate`.

use std::net::SocketAddr;

use anyhow::Context;
use metergate_text::{Text, text};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::cjt188::simulator as cjt188;
use super::dlt376::simulator as dlt376;
use super::dlt645::simulator as dlt645;
use super::dlt698::simulator as dlt698;
use super::modbus::simulator as modbus;
use super::sleepers::simulator as lorawan;

#[derive(clap::Args)]
pub(crate) struct Setup {
    /// Where the Modbus TCP meter listens
    /// zh: Modbus TCP 电表的监听地址
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:5020")]
    modbus: SocketAddr,
    /// Where the DL/T 645 meter listens, as behind a serial server. Port 0 takes any that is free
    /// zh: DL/T 645 电表的监听地址，相当于接在串口服务器后。端口写 0 则任选空闲端口
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:0")]
    dlt645: SocketAddr,
    /// Where the CJ/T 188 water meter listens, likewise
    /// zh: CJ/T 188 水表的监听地址，同上
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:0")]
    cjt188: SocketAddr,
    /// Where the DL/T 376.1 and 698.45 terminals dial the agent
    /// zh: DL/T 376.1 和 698.45 终端连接网关程序所用的地址
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9000")]
    dlt376: SocketAddr,
    /// Where the LoRaWAN sensor's packet forwarder finds the agent
    /// zh: LoRaWAN 基站向网关程序转发数据所用的地址
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:1700")]
    lorawan: SocketAddr,
    /// Have the terminal repeat and split its frames, add noise, and bend the standard
    /// zh: 让模拟终端重发、拆分报文，夹带干扰字节，并偏离规约
    #[arg(long)]
    bad_habits: bool,
}

impl Setup {
    pub(crate) fn on_free_ports() -> std::io::Result<Self> {
        let any = (std::net::Ipv4Addr::LOCALHOST, 0).into();
        let dlt376 = std::net::TcpListener::bind(any)?.local_addr()?;
        let lorawan = std::net::UdpSocket::bind(any)?.local_addr()?;
        Ok(Self { modbus: any, dlt645: any, cjt188: any, dlt376, lorawan, bad_habits: false })
    }
}

/// The devices run until this is dropped.
pub(crate) struct Simulator {
    setup: Setup,
    _tasks: JoinSet<()>,
}

impl Simulator {
    pub(crate) const DEVICES: Text = Text::fixed(
        "simulated Modbus, DL/T 645 and CJ/T 188 meters, DL/T 376.1 and 698.45 terminals and a LoRaWAN sensor",
        "模拟的 Modbus、DL/T 645、CJ/T 188 表计，DL/T 376.1、698.45 终端和 LoRaWAN 传感器",
    );

    pub(crate) async fn start(mut setup: Setup) -> anyhow::Result<Self> {
        let mut tasks = JoinSet::new();
        tasks.spawn(modbus::serve(listen(&mut setup.modbus).await?));
        tasks.spawn(dlt645::serve(listen(&mut setup.dlt645).await?));
        tasks.spawn(cjt188::serve(listen(&mut setup.cjt188).await?));
        tasks.spawn(dlt376::dial_for_ever(setup.dlt376, setup.bad_habits));
        tasks.spawn(dlt698::dial_for_ever(setup.dlt376));
        tasks.spawn(lorawan::forward_for_ever(setup.lorawan));
        Ok(Self { setup, _tasks: tasks })
    }

    /// The links and devices that read this simulator, as TOML. With `is_brief`, the DL/T 645 meter is
    /// asked for little: its first whole poll takes some 200 exchanges, which is long on a busy machine.
    pub(crate) fn configuration(&self, interval: &str, is_brief: bool) -> String {
        format!(
            r#"[links.meter-net]
protocol = "modbus-tcp"
connect = "{}"

[links.concentrators]
protocol = "dlt376"
listen = "{}"

[links.serial-server]
protocol = "dlt645"
connect = "{}"

[links.water]
protocol = "cjt188"
connect = "{water_server}"

[links.radio]
protocol = "lorawan-udp"
listen = "{}"
region = "CN470"
channels = "80-87"

[devices.main-meter]
link = "meter-net"
address = 1
interval = "{interval}"
profile = "eastron-sdm120"
control = ["relay"]
relay.trip = {{ register = "coil:0", value = 0 }}
relay.close = {{ register = "coil:0", value = 1 }}
relay.state = {{ register = "coil:0", open = 0, closed = 1 }}

[terminals.riser-1]
link = "concentrators"
address = "{terminal}"
control = ["archive"]

[devices.shop-101]
link = "concentrators"
address = "{}"
interval = "{interval}"
history = ["day_end", "month_end", "curve"]
horizon = "2d"
ct = 40
meter = "{forwarded}"
{control}

[devices.flat-102]
link = "serial-server"
address = "{}"
interval = "{interval}"
{brief}history = ["day_end"]
horizon = "2d"
{control}

[devices.water-103]
link = "water"
address = "{water_meter}"
interval = "{interval}"
control = ["valve"]

[devices.cold-room]
link = "radio"
address = "{}"
app_key = "{}"
interval = "5s"
profile = "milesight-em300-th"
"#,
            self.setup.modbus,
            self.setup.dlt376,
            self.setup.dlt645,
            self.setup.lorawan,
            dlt376::ADDRESS,
            metergate_dlt645::Address(dlt645::ADDRESS),
            lorawan::DEV_EUI,
            lorawan::APP_KEY,
            brief = if is_brief { "read = [\"frequency\"]\n" } else { "" },
            water_server = self.setup.cjt188,
            water_meter = cjt188::ADDRESS,
            terminal = dlt376::ADDRESS,
            forwarded = metergate_dlt645::Address(dlt376::METER),
            control = format_args!(
                "groups = [\"tenants\"]\ncontrol = [\"relay\", \"tariff\", \"freeze\", \"clock\", \"passthrough\"]\npassword = \"{}\"",
                dlt645::PASSWORD
            ),
        ) + &dlt698::configuration(self.setup.dlt376, interval)
    }
}

/// Fills in the port that was taken.
async fn listen(address: &mut SocketAddr) -> anyhow::Result<TcpListener> {
    let listener = TcpListener::bind(*address)
        .await
        .with_context(|| text!("cannot listen on {address}", "无法监听 {address}"))?;
    *address = listener.local_addr()?;
    Ok(listener)
}

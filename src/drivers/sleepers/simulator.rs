//! A Milesight EM300-TH behind a packet forwarder. It joins, reports, and acks its downlinks.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use metergate_lorawan::{
    Credentials, DataRate, Datagram, Device, Eui, MAX_DATAGRAM_BYTES, Message, Packet, Sensor,
};
use metergate_telemetry::Number;
use tokio::net::UdpSocket;
use tokio::time::{Instant, sleep_until};

use crate::drivers::simulated_load::{self as load, Sample};

pub(in crate::drivers) const DEV_EUI: Eui = Eui(0x24E1_2400_0000_0001);
pub(in crate::drivers) const APP_KEY: &str = "000102030405060708090a0b0c0d0e0f";
const RADIO: Eui = Eui(0xAA55_5A00_0000_0001);
/// CN470's channel 80.
const FREQUENCY_HZ: u32 = 486_300_000;
const INTERVAL: Duration = Duration::from_millis(500);
const PORT: u8 = 85;
/// After this many uplinks without an ACK it joins again.
const PATIENCE: u32 = 10;

pub(in crate::drivers) async fn forward_for_ever(server: SocketAddr) {
    loop {
        if let Err(error) = forward(server).await {
            tracing::debug!("the simulated packet forwarder: {error}");
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

async fn forward(server: SocketAddr) -> anyhow::Result<()> {
    let any: std::net::IpAddr = match server.ip() {
        loopback if loopback.is_loopback() => loopback,
        ip if ip.is_ipv4() => Ipv4Addr::UNSPECIFIED.into(),
        _ => Ipv6Addr::UNSPECIFIED.into(),
    };
    let socket = UdpSocket::bind((any, 0)).await?;
    let send =
        async |token, message| socket.send_to(&Datagram { token, message }.encode(), server).await;
    let device =
        Device { dev_eui: DEV_EUI, credentials: Credentials::Otaa { app_key: APP_KEY.parse()? } };
    let (mut sensor, began, mut buffer) =
        (Sensor::new(device), Instant::now(), vec![0; MAX_DATAGRAM_BYTES]);
    let (mut due, mut unanswered) = (began, 0);
    loop {
        tokio::select! {
            () = sleep_until(due) => {
                let token = getrandom::u32().map_err(anyhow::Error::msg)? as u16;
                let uplink = sensor.uplink(PORT, &payload(), true).filter(|_| unanswered < PATIENCE);
                let frame = uplink.or_else(|| sensor.join_request(token)).unwrap_or_default();
                send(token, Message::PullData { radio: RADIO }).await?;
                send(token, Message::push(heard(frame, began.elapsed()))).await?;
                (due, unanswered) = (Instant::now() + INTERVAL, unanswered + 1);
            }
            received = socket.recv(&mut buffer) => {
                let datagram = Datagram::decode(&buffer[..received?])?;
                if let Message::PullResp(transmission) = datagram.message {
                    unanswered = sensor.receive(&transmission.frame).map_or(unanswered, |_| 0);
                    send(datagram.token, Message::TxAck { radio: RADIO, error: None }).await?;
                }
            }
        }
    }
}

fn heard(frame: Vec<u8>, since_start: Duration) -> Packet {
    Packet {
        radio: RADIO,
        tmst: since_start.as_micros() as u32,
        frequency_hz: FREQUENCY_HZ,
        rate: DataRate::lora(7, 125),
        rssi: Some(Number::integer(-71)),
        snr: Some(Number::new(95, -1)),
        frame,
    }
}

/// The cold room warms with the load.
fn payload() -> Vec<u8> {
    let [low, high] = ((Sample::at(load::now()).kilowatts * 20.0) as i16).to_le_bytes();
    vec![0x01, 0x75, 92, 0x03, 0x67, low, high, 0x04, 0x68, 161]
}

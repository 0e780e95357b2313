"""The peer: Debian's collectd, which reads Modbus and writes JSON to Kafka, and stores nothing."""

from bench.process import Measured
from harness.brokers import RAW_TOPIC

CONFIG = """
Hostname "gw-01"
FQDNLookup false
BaseDir "{directory}"
PIDFile "{directory}/collectd.pid"
TypesDB "/usr/share/collectd/types.db"
LoadPlugin modbus
LoadPlugin write_kafka
<Plugin write_kafka>
  Property "metadata.broker.list" "{broker}"
  <Topic "{topic}">
    Format JSON
  </Topic>
</Plugin>
<Plugin modbus>
{points}
{devices}
</Plugin>
"""
POINT = """<Data "{name}">
  RegisterBase {at}
  RegisterType Uint16
  RegisterCmd ReadHolding
  Type gauge
  Instance "{name}"
  Scale {scale}
</Data>
"""
DEVICE = """<Host "meter-{number}">
  Address "127.0.0.1"
  Port "{port}"
  Interval {seconds}
  <Slave 1>
    Instance "meter"
{collect}
  </Slave>
</Host>
"""


class Collectd(Measured):
    def __init__(self, directory, meters, load, broker):
        points = load.points()
        device = {
            "port": meters.port,
            "seconds": load.interval_ms / 1000,
            "collect": "\n".join(f'    Collect "{name}"' for name, _ in points),
        }
        config = directory / "collectd.conf"
        config.write_text(
            CONFIG.format(
                directory=directory,
                broker=broker.address,
                topic=RAW_TOPIC,
                points="".join(
                    POINT.format(name=name, at=at, scale=scale)
                    for at, (name, scale) in enumerate(points)
                ),
                devices="".join(DEVICE.format(number=it, **device) for it in range(load.devices)),
            )
        )
        self.launch(["/usr/sbin/collectd", "-f", "-C", config], directory / "collectd.log")

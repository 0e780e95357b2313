"""What one run of a scenario uses. It all ends with the run."""

import contextlib
import tempfile
from functools import cached_property
from pathlib import Path

from bench.broker import Broker
from bench.gateway import Gateway
from bench.meters import Meters


class Rig(contextlib.ExitStack):
    def __init__(self, size):
        super().__init__()
        self.size = size

    def scaled(self, full, least=1):
        """A count or a duration, which only a trial run makes smaller."""
        return max(least, type(full)(full * self.size))

    def own(self, thing):
        return self.enter_context(contextlib.closing(thing))

    def directory(self):
        # /tmp may be in memory, where a sync costs nothing.
        made = tempfile.TemporaryDirectory(prefix="metergate-bench-", dir="/var/tmp")
        return Path(self.enter_context(made))

    def gateway(self):
        return self.own(Gateway(self.directory()))

    def broker(self):
        return self.own(Broker())

    @cached_property
    def meters(self):
        return self.own(Meters(self.directory()))

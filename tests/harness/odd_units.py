"""Scripts for a `Bus`, of units that bend the Modbus standard."""

import dataclasses
import struct

from harness.bus import Request, register_value


def one_transaction_ahead(request):
    ahead = (int.from_bytes(request.transaction) + 1) % 65536
    return dataclasses.replace(request, transaction=ahead.to_bytes(2)).reply()


def always_transaction_0(request):
    return dataclasses.replace(request, transaction=bytes(2)).reply()


def answering_as_unit_9(request):
    return request.reply(unit=9)


def wrong_in_both(request):
    return dataclasses.replace(request, transaction=b"\xab\xcd").reply(unit=9)


def deaf_after_connecting(request):
    return request.time - request.opened > 1.5 and request.reply()


def wide_value(offset):
    return 0x10000 * offset + register_value(1, offset)


def with_wide_registers(request):
    values = [wide_value(request.offset + it) for it in range(request.count)]
    return request.framed(
        struct.pack(f">BB{len(values)}I", request.function, 4 * len(values), *values)
    )


def lacking(*offsets):
    return lambda request: not any(map(request.covers, offsets)) and request.reply()


class NeedingAPause:
    """It drops a request that follows its last reply too soon."""

    def __init__(self, script=Request.reply, pause=0.15):
        self.script, self.pause, self.answered, self.dropped = script, pause, 0, 0

    def __call__(self, request):
        if request.time - self.answered < self.pause:
            self.dropped += 1
            return None
        self.answered = request.time
        return self.script(request)

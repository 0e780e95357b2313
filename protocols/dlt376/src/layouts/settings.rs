//! Confirms, link tests, parameters, control and forwarding.

use super::{A7, A22, A23, Table};
use crate::field::Count::{Prefix, ToTheEnd};
use crate::field::Field::CountedSecret;
use crate::field::Field::{self, One, Packed, Prices, Repeat, Secret, TariffCount};
use crate::field::Meaning::{Choice, Flag, Plus};
use crate::field::Scalar::{
    Ascii, Binary, Byte, Clock, CountedHex, DataId, Date, Decimal, Hex, Ip, MeterAddress, Ratio,
    Subject,
};
use crate::field::Scalar::{DayAndTime, Either, Mask, TimeOfDay, Windows};
use crate::tariff;

pub(super) const CONFIRMS: Table = &[
    (1, &[]),
    (2, &[]),
    (
        3,
        &[
            One("for_afn", Binary(1)),
            Repeat(ToTheEnd, "result", &[One("subject", Subject), One("error", Binary(1))]),
        ],
    ),
    (4, &[One("error_type", Binary(1)), One("data", CountedHex(ToTheEnd))]),
];

pub(super) const LINK_TESTS: Table = &[(1, &[]), (2, &[]), (3, &[One("clock", Clock)]), (3, &[])];
pub(super) const RESETS: Table = &[(1, &[]), (2, &[]), (3, &[]), (4, &[])];
pub(super) const CONTROLS: Table = &[
    (1, &[Packed(1, &[("alarm_delay_min", 4, 4, Plus(0)), ("off_half_hours", 0, 4, Plus(0))])]),
    (2, &[]),
    (25, &[One("half_hours", Binary(1))]),
    (26, &[]),
    (29, &[]),
    (31, &[One("clock", Clock)]),
    (33, &[]),
    (34, &[]),
    (37, &[]),
];

const SLOT: Field = One("slot", Binary(2));
const METER: &[Field] = &[
    SLOT,
    One("pn", Binary(2)),
    Packed(
        1,
        &[
            ("baud", 5, 3, Choice(&["", "600", "1200", "2400", "4800", "7200", "9600", "19200"])),
            ("port", 0, 5, Plus(0)),
        ],
    ),
    One("protocol", Binary(1)),
    One("address", MeterAddress),
    Secret(6),
    Packed(1, &[("tariff_count", 0, 6, Plus(0))]),
    Packed(1, &[("whole_digits", 2, 2, Plus(4)), ("decimals", 0, 2, Plus(1))]),
    One("collector", MeterAddress),
    Packed(1, &[("major_class", 4, 4, Plus(0)), ("minor_class", 0, 4, Plus(0))]),
];

pub(super) const ARCHIVE_QUERY: Table = &[(10, &[Repeat(Prefix(2), "meter", &[SLOT])])];

const READING_SCHEDULE: &[Field] = &[
    PORT,
    One("control", Binary(2)),
    One("days", Mask),
    One("day_time", TimeOfDay),
    One("interval_minutes", Binary(1)),
    One("broadcast_time", DayAndTime),
    One("windows", Windows),
];
const TASK: &[Field] = &[
    Packed(
        1,
        &[
            ("period", 0, 6, Plus(0)),
            ("period_unit", 6, 2, Choice(&["minute", "hour", "day", "month"])),
        ],
    ),
    One("first_report", Clock),
    One("ratio", Binary(1)),
    Repeat(Prefix(1), "item", &[One("subject", Subject)]),
];
const TASK_SWITCH: &[Field] = &[One("running", Either("true", "false"))];

pub(super) const PARAMETERS: Table = &[
    (
        1,
        &[
            One("rts_delay", Binary(1)),
            One("allowed_delay_minutes", Binary(1)),
            Packed(2, &[("reply_timeout_seconds", 0, 12, Plus(0)), ("resends", 12, 2, Plus(0))]),
            One("confirmed_classes", Binary(1)),
            One("heartbeat_minutes", Binary(1)),
        ],
    ),
    (
        3,
        &[
            One("master_ip", Ip),
            One("master_port", Binary(2)),
            One("backup_ip", Ip),
            One("backup_port", Binary(2)),
            One("apn", Ascii(16)),
        ],
    ),
    (9, &[One("recorded_events", Binary(8)), One("important_events", Binary(8))]),
    (10, &[Repeat(Prefix(2), "meter", METER)]),
    (21, &[One(tariff::SLOTS, Hex(tariff::SLOT_COUNT)), One(tariff::COUNT, Byte(48))]),
    (22, &[TariffCount, Prices]),
    (
        25,
        &[
            One("pt", Ratio),
            One("ct", Ratio),
            One("rated_voltage", Decimal(A7)),
            One("rated_current", Decimal(A22)),
            One("rated_load", Decimal(A23)),
            One("wiring", Byte(0x0F)),
        ],
    ),
    (33, &[Repeat(Prefix(1), "block", READING_SCHEDULE)]),
    (65, TASK),
    (66, TASK),
    (67, TASK_SWITCH),
    (68, TASK_SWITCH),
];

const VERSION: &[Field] = &[
    One("vendor", Ascii(4)),
    One("model", Ascii(8)),
    One("software_version", Ascii(4)),
    One("software_date", Date),
    One("capacity_code", Ascii(11)),
    One("protocol_version", Ascii(4)),
    One("hardware_version", Ascii(4)),
    One("hardware_date", Date),
];

pub(super) const CONFIGURATION: Table = &[(1, VERSION)];
/// All that is known of that edition.
pub(super) const CURRENT_DATA_2005: Table =
    &[(1, VERSION.split_at(5).0), (2, &[One("clock", Clock)])];

const PORT: Field = One("port", Binary(1));
const CONTENT: Field = One("content", CountedHex(Prefix(2)));
const METER_SWITCH: Field = One("action", Either("allow_close", "trip"));
const BAUDS: &[&str] = &["300", "600", "1200", "2400", "4800", "7200", "9600", "19200"];

pub(super) const FORWARD_REQUESTS: Table = &[
    (
        1,
        &[
            PORT,
            Packed(
                1,
                &[
                    ("baud", 5, 3, Choice(BAUDS)),
                    ("data_bits", 0, 2, Plus(5)),
                    ("parity", 2, 2, Choice(&["none", "none", "even", "odd"])),
                    ("stop_bits", 4, 1, Plus(1)),
                ],
            ),
            Packed(1, &[("timeout", 0, 7, Plus(0)), ("timeout_in_seconds", 7, 1, Flag)]),
            One("byte_timeout", Binary(1)),
            CONTENT,
        ],
    ),
    (
        9,
        &[
            PORT,
            Repeat(Prefix(1), "relay", &[One("address", MeterAddress)]),
            One("address", MeterAddress),
            Packed(1, &[("edition", 0, 2, Choice(&["1997", "2007"]))]),
            One("identifier", DataId),
        ],
    ),
    (
        10,
        &[
            PORT,
            Repeat(Prefix(1), "relay", &[One("address", MeterAddress)]),
            One("address", MeterAddress),
            METER_SWITCH,
            CountedSecret,
        ],
    ),
];

const RESULTS: &[&str] =
    &["cannot_forward", "timeout", "receive_error", "acknowledged", "denied", "data"];

pub(super) const FORWARD_REPLIES: Table = &[
    (1, &[PORT, CONTENT]),
    (
        9,
        &[
            PORT,
            One("address", MeterAddress),
            Packed(1, &[("result", 0, 8, Choice(RESULTS))]),
            // Sources disagree on the length of the identifier that this begins with.
            One("data", CountedHex(Prefix(1))),
        ],
    ),
    (
        10,
        &[
            PORT,
            One("address", MeterAddress),
            Packed(1, &[("result", 0, 8, Choice(RESULTS))]),
            METER_SWITCH,
        ],
    ),
];

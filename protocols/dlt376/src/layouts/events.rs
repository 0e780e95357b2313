//! AFN 0E: the two rings, and the records in them.

use super::{A7, A11, A14, A25, Table};
use crate::field::Count::ToTheEnd;
use crate::field::Field::{self, Events, One, Packed, Series, Words};
use crate::field::Meaning::{self, Choice, Flag, Plus};
use crate::field::Scalar::{Ascii, Binary, CountedHex, Decimal, MinuteTime};

/// One record of this name holds when the power went, and when it came back.
pub const POWER_EVENT: &str = "power_off";

const START: Field = One("start", Binary(1));
const END: Field = One("end", Binary(1));

const fn reply(by_pointers: bool) -> [Field; 5] {
    let counters = [One("important_counter", Binary(1)), One("ordinary_counter", Binary(1))];
    [counters[0], counters[1], START, END, Events { by_pointers }]
}

pub(super) const REQUESTS: Table = &[(1, &[START, END]), (2, &[START, END])];
/// The pointers of an unasked report cannot be relied on.
pub(super) const REPLIES: Table =
    &[(1, &reply(true)), (1, &reply(false)), (2, &reply(true)), (2, &reply(false))];

const TIME: Field = One("time", MinuteTime);
const FLAGS: Field = One("flags", Binary(1));
const POINT: Field = Packed(2, &[("pn", 0, 12, Plus(0))]);
const EDGE: Field = Packed(2, &[("pn", 0, 12, Plus(0)), ("began", 15, 1, Flag)]);
const VOLTAGES: Field = Series("voltage", &["_a", "_b", "_c"], A7);
const CURRENTS: Field = Series("current", &["_a", "_b", "_c"], A25);
const ENERGY: Field = One("energy_import", Decimal(A14));
const OFF: Field = One("off_time", MinuteTime);
const ON: Field = One("on_time", MinuteTime);

const fn phases(kinds: &'static [&'static str]) -> [(&'static str, u8, u8, Meaning); 2] {
    [
        ("phases", 0, 3, Choice(&["", "A", "B", "AB", "C", "AC", "BC", "ABC"])),
        ("type", 6, 2, Choice(kinds)),
    ]
}

const CURRENT_FAULT: Field = Packed(1, &phases(&["", "short", "open", "reversed"]));
const VOLTAGE_FAULT: Field = Packed(1, &phases(&["", "phase_broken", "voltage_lost"]));
const VOLTAGE_LIMIT: Field = Packed(1, &phases(&["", "above_top_limit", "below_bottom_limit"]));
const CURRENT_LIMIT: Field = Packed(1, &phases(&["", "above_top_limit", "above_upper_limit"]));
const PARTS: &[&str] = &["", "memory", "clock", "board", "rs485", "display", "carrier"];

type Bodies = &'static [&'static [Field]];

/// The names are a contract.
const EVENTS: &[(u8, &str, Bodies)] = &[
    (
        1,
        "terminal_initialised",
        &[&[TIME, FLAGS, One("old_version", Ascii(4)), One("new_version", Ascii(4))]],
    ),
    (2, "parameters_lost", &[&[TIME, FLAGS]]),
    (
        3,
        "parameters_changed",
        &[&[TIME, One("master", Binary(1)), One("identifiers", CountedHex(ToTheEnd))]],
    ),
    (4, "input_changed", &[&[TIME, One("changed", Binary(1)), One("states", Binary(1))]]),
    (5, "remote_trip", &[]),
    (6, "power_control_trip", &[]),
    (7, "energy_control_trip", &[]),
    (8, "meter_parameters_changed", &[&[TIME, POINT, FLAGS]]),
    (9, "current_circuit_fault", &[&[TIME, EDGE, CURRENT_FAULT, VOLTAGES, CURRENTS, ENERGY]]),
    (10, "voltage_circuit_fault", &[&[TIME, EDGE, VOLTAGE_FAULT, VOLTAGES, CURRENTS, ENERGY]]),
    (11, "phase_sequence_fault", &[]),
    (12, "meter_clock_fault", &[&[TIME, EDGE]]),
    (13, "meter_fault", &[&[TIME, EDGE, FLAGS]]),
    (14, POWER_EVENT, &[&[OFF, ON], &[FLAGS, OFF, ON], &[OFF, ON, CURRENTS]]),
    (15, "harmonics_limit", &[]),
    (16, "dc_input_limit", &[]),
    (17, "unbalance_limit", &[]),
    (18, "capacitor_fault", &[]),
    (19, "purchase_set", &[]),
    (20, "authentication_error", &[]),
    (21, "terminal_fault", &[&[TIME, Packed(1, &[("part", 0, 8, Choice(PARTS))])]]),
    (22, "energy_differential", &[]),
    (23, "energy_alarm", &[]),
    (24, "voltage_limit", &[&[TIME, EDGE, VOLTAGE_LIMIT, VOLTAGES]]),
    (25, "current_limit", &[&[TIME, EDGE, CURRENT_LIMIT, CURRENTS]]),
    (26, "apparent_power_limit", &[]),
    (
        27,
        "register_went_back",
        &[&[TIME, EDGE, One("energy_before", Decimal(A14)), One("energy_after", Decimal(A14))]],
    ),
    (28, "energy_out_of_tolerance", &[]),
    (29, "meter_racing", &[]),
    (30, "meter_stopped", &[]),
    (
        31,
        "meter_read_failed",
        &[&[
            TIME,
            EDGE,
            One("last_read_time", MinuteTime),
            ENERGY,
            One("reactive_energy_import", Decimal(A11)),
        ]],
    ),
    (32, "traffic_limit", &[&[TIME, One("used_bytes", Binary(4)), One("limit_bytes", Binary(4))]]),
    (33, "meter_status_changed", &[&[TIME, POINT, Words("status_changed"), Words("status_word")]]),
    (34, "ct_fault", &[]),
    (35, "unknown_meter_found", &[]),
];

/// Its name, and the bodies that it is known to have. Vendors disagree on the codes above 35.
pub(crate) fn event(code: u8) -> (&'static str, Bodies) {
    let known = EVENTS.iter().find(|(known, ..)| *known == code);
    known.map_or(("undecoded", &[]), |(_, name, bodies)| (name, bodies))
}

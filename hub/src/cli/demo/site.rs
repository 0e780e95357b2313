//! The simulated site: who is there, and what goes wrong for whom.

use std::fmt::Write;

use jiff::ToSpan;
use jiff::tz::TimeZone;
use metergate_consumption::midnight;
use metergate_support::clock::unix_ms;
use metergate_text::{Language, Text, text};

use super::gateway::{Fault, Gateway};
use super::meter::{Kind, Meter, Trouble};

pub(super) const MALL: &str = "mall";
const PARK: &str = "park";
pub(super) const TIMEZONE: &str = "Asia/Shanghai";
pub(super) const HOUR_MS: i64 = 3_600_000;
pub(super) const DAY_MS: i64 = 24 * HOUR_MS;
/// It is not in the catalog at first, so its records become dead letters.
pub(super) const NEW_GATEWAY: &str = "park-east";

pub(super) struct Site {
    pub(super) language: Language,
    pub(super) timezone: TimeZone,
    /// The start of the month before last.
    pub(super) first_ts: i64,
    pub(super) gateways: Vec<Gateway>,
}

impl Site {
    pub(super) fn new(language: Language) -> anyhow::Result<Self> {
        let timezone = TimeZone::get(TIMEZONE)?;
        let today = timezone.to_datetime(jiff::Timestamp::from_millisecond(unix_ms())?).date();
        let month =
            |back: i32| midnight(today.first_of_month().saturating_sub(back.months()), &timezone);
        let times = Times { today: midnight(today, &timezone), months: [0, 1].map(month) };
        let gateways = mall(language, &times).into_iter().chain(park(language)).collect();
        Ok(Self { language, first_ts: month(2), timezone, gateways })
    }

    pub(super) fn catalog(&self, has_new_gateway: bool) -> String {
        let mut text = String::new();
        for point in
            ["active_power", "current_a", "voltage_a", "power_factor", "energy_import", "volume"]
        {
            let _ = writeln!(
                text,
                "models.meter.points.{point} = {{ type = 'double', interval = '1m' }}"
            );
        }
        let known = self.gateways.iter().map(|it| (it.id, it.tenant));
        for (id, tenant) in known.chain(has_new_gateway.then_some((NEW_GATEWAY, PARK))) {
            let _ = writeln!(text, "gateways.{id} = {{ tenant = '{tenant}', model = 'meter' }}");
        }
        text
    }
}

/// Midnights.
struct Times {
    today: i64,
    /// The start of this month, and of the last.
    months: [i64; 2],
}

/// With the groups that they share.
fn meters(
    language: Language,
    group: &Text,
    rows: Vec<(&'static str, Text, Kind, f64, Trouble)>,
) -> Vec<Meter> {
    let main = rows.iter().find(|it| it.2 == Kind::Main).map(|it| it.0);
    Vec::from_iter(rows.into_iter().map(|(id, name, kind, peak, trouble)| {
        let groups = [group.clone()].into_iter().chain(kind.group());
        let groups = groups.map(|it| it.into_string(language)).collect();
        let parent = main.filter(|_| !matches!(kind, Kind::Main | Kind::Water));
        Meter::new(id, name.into_string(language), groups, parent, (kind, peak), trouble)
    }))
}

#[rustfmt::skip]
fn mall(language: Language, Times { today, months }: &Times) -> Vec<Gateway> {
    use {Kind::*, Trouble::*};
    let ago = |days: i64, hour: i64| today - days * DAY_MS + hour * HOUR_MS;
    let first = vec![
        ("floor-1", text!("Floor 1 main meter", "一层总表"), Main, 0.0, None),
        ("shop-101", text!("101 Coffee House", "101 咖啡店"), Food, 14.0, None),
        ("shop-102", text!("102 Bookshop", "102 书店"), Shop, 9.0, Swap(ago(4, 14))),
        ("shop-103", text!("103 Pharmacy", "103 药房"), Shop, 6.0, Misread([months[0], ago(3, 0)])),
        ("shop-104", text!("104 Bakery", "104 面包房"), Food, 22.0, Silence(ago(3, 9), ago(2, 7))),
        ("shop-105", text!("105 Supermarket", "105 超市"), Shop, 64.0, None),
    ];
    let second = vec![
        ("floor-2", text!("Floor 2 main meter", "二层总表"), Main, 0.0, None),
        ("shop-201", text!("201 Hotpot", "201 火锅店"), Food, 48.0, Overload),
        ("shop-202", text!("202 Noodle Bar", "202 面馆"), Food, 18.0, None),
        ("shop-203", text!("203 Sportswear", "203 运动服饰"), Shop, 11.0, Swap(months[1] + 9 * DAY_MS + 10 * HOUR_MS)),
        ("shop-204", text!("204 Cinema", "204 影城"), Shop, 85.0, None),
    ];
    let basement = vec![
        ("chiller", text!("Chiller", "冷水机组"), Plant, 120.0, HighVoltage(ago(1, 21))),
        ("car-park", text!("Car park lighting", "车库照明"), Plant, 16.0, None),
        ("car-wash", text!("Car wash", "洗车房"), Shop, 7.0, Silence(months[0] - 3 * DAY_MS + 11 * HOUR_MS, i64::MAX)),
        ("water-101", text!("101 Coffee House, water", "101 咖啡店水表"), Water, 0.2, None),
        ("water-201", text!("201 Hotpot, water", "201 火锅店水表"), Water, 0.9, None),
    ];
    let gateway = |id, group: Text, rows, fault| Gateway::new(MALL, id, meters(language, &group, rows), fault);
    vec![
        gateway("mall-1f", text!("Floor 1", "一层"), first, Fault::None),
        gateway("mall-2f", text!("Floor 2", "二层"), second, Fault::None),
        gateway("mall-b1", text!("Basement", "地下一层"), basement, Fault::None),
    ]
}

#[rustfmt::skip]
fn park(language: Language) -> Vec<Gateway> {
    use {Kind::*, Trouble::None};
    let tower_a = vec![
        ("tower-a", text!("Tower A main meter", "A 座总表"), Main, 0.0, None),
        ("office-a1", text!("A1 Design studio", "A1 设计公司"), Office, 12.0, None),
        ("office-a2", text!("A2 Law firm", "A2 律师事务所"), Office, 8.0, None),
    ];
    let tower_b = vec![
        ("office-b1", text!("B1 Software", "B1 软件公司"), Office, 31.0, None),
        ("servers", text!("Server room", "机房"), Plant, 44.0, None),
    ];
    let workshop = vec![("compressor", text!("Air compressor", "空压机"), Plant, 55.0, None)];
    let canteen = vec![("kitchen", text!("Kitchen", "后厨"), Food, 36.0, None)];
    let gate = vec![("chargers", text!("Car chargers", "充电桩"), Office, 60.0, None)];
    let gateway = |id, group: Text, rows, fault| Gateway::new(PARK, id, meters(language, &group, rows), fault);
    let hours_ago = |hours: i64| unix_ms() - hours * HOUR_MS;
    vec![
        gateway("park-tower-a", text!("Tower A", "A 座"), tower_a, Fault::None),
        gateway("park-tower-b", text!("Tower B", "B 座"), tower_b, Fault::RefusedConfiguration),
        gateway("park-workshop", text!("Workshop", "车间"), workshop, Fault::Down(hours_ago(5))),
        gateway("park-canteen", text!("Canteen", "食堂"), canteen, Fault::LostRecords(hours_ago(60))),
        gateway("park-gate", text!("Gate", "门岗"), gate, Fault::Behind(hours_ago(9))),
    ]
}

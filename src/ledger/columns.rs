//! The ledger's columns, by their titles in either language.

use metergate_sheet::{Grid, Row, folded, keyword, position_in};
use metergate_text::Text;

pub(super) struct Column {
    /// In the configuration, but for `id` and `ratio`.
    pub(super) key: &'static str,
    /// As it is written.
    pub(super) title: Text,
    /// As keywords. Of two titles in one sheet, the earlier here is used.
    titles: &'static str,
}

const fn column(key: &'static str, title: Text, titles: &'static str) -> Column {
    Column { key, title, titles }
}

/// The product of `ct` and `pt`. It is read, and never written.
pub(super) const RATIO: &str = "ratio";

/// Those that a device with a past has for each of its meters.
pub(super) const METER_KEYS: [&str; 6] = ["from", "meter", "ct", "pt", "opening", "closing"];

pub(super) static COLUMNS: [Column; 18] = [
    column(
        "id",
        Text::fixed("Device", "设备编号"),
        "deviceid 设备编号 设备id device id 计量点编号 编号 商铺编号 铺位号 房号 房间号",
    ),
    column(
        "name",
        Text::fixed("Name", "名称"),
        "name 名称 devicename 设备名称 计量点名称 商户名称 商铺名称 店铺名称 用户名称 户名 商户 租户 tenant shop",
    ),
    column("groups", Text::fixed("Groups", "分组"), "groups group 分组 组 区域 楼层 floor"),
    column("link", Text::fixed("Link", "链路"), "link 链路 链路名 链路名称 总线 bus 通道"),
    column(
        "address",
        Text::fixed("Address", "通信地址"),
        "通信地址 通讯地址 表地址 电表地址 从站地址 终端地址 集中器地址 modbus地址 modbusaddress slaveid unitid address addr 地址",
    ),
    column("pn", Text::fixed("Measuring point", "测量点"), "pn measuringpoint 测量点 测量点号"),
    column(
        "profile",
        Text::fixed("Model", "型号"),
        "profile model 型号 电表型号 表计型号 设备型号 规格型号 metermodel 设备模板",
    ),
    column(
        "parent",
        Text::fixed("Parent", "上级总表"),
        "parent mainmeter 上级总表 上级 上级表 总表",
    ),
    column("enabled", Text::fixed("Enabled", "启用"), "enabled 启用 是否启用"),
    column("values", Text::fixed("Values", "示数类型"), "values 示数类型"),
    column("max_power", Text::fixed("Max power (kW)", "最大功率（kW）"), "maxpower 最大功率"),
    column(
        "from",
        Text::fixed("From", "安装日期"),
        "from installed 安装日期 安装时间 装表日期 启用日期 换表日期 换表时间",
    ),
    column(
        "meter",
        Text::fixed("Meter", "表号"),
        "meternumber meterno meter 表号 电表号 电表编号 表计编号 水表号 serialnumber 出厂编号",
    ),
    column(
        "ct",
        Text::fixed("CT", "电流变比"),
        "ct ctratio 电流变比 ct变比 ct比 电流互感器 电流互感器变比 互感器变比 互感器 变比",
    ),
    column(
        "pt",
        Text::fixed("PT", "电压变比"),
        "pt ptratio vt 电压变比 pt变比 pt比 电压互感器 电压互感器变比",
    ),
    column(
        "opening",
        Text::fixed("Opening", "装表示数"),
        "opening openingreading 装表示数 装表底数 初始示数 初始读数 新表底数",
    ),
    column(
        "closing",
        Text::fixed("Closing", "拆表示数"),
        "closing closingreading 拆表示数 拆表止度 拆表底数 旧表止度",
    ),
    column(RATIO, Text::fixed("Ratio", "倍率"), "ratio multiplier 倍率 综合倍率 互感器倍率"),
];

/// Longer text is a sentence.
const MAX_TITLE_BYTES: usize = 100;

/// The key of its column, and its rank among that column's titles.
pub(super) fn recognise(title: &str) -> Option<(&'static str, usize)> {
    let title = folded(Some(title).filter(|it| it.len() <= MAX_TITLE_BYTES)?);
    let stem = keyword(title.split(['(', '[']).next()?);
    let look_up =
        |word: &str| COLUMNS.iter().find_map(|it| Some((it.key, position_in(it.titles, word)?)));
    look_up(&stem).or_else(|| {
        let (english, chinese): (String, String) = stem.chars().partition(char::is_ascii);
        look_up(&chinese).filter(|found| look_up(&english).is_some_and(|it| it.0 == found.0))
    })
}

/// A header has a title for an address or a meter's number, and one more.
pub(super) fn is_header(row: &Row) -> bool {
    let keys = Vec::from_iter(row.values().filter_map(|cell| Some(recognise(cell.text()?)?.0)));
    keys.len() > 1 && keys.iter().any(|key| matches!(*key, "address" | "meter"))
}

pub(super) fn is_ledger(grid: &Grid) -> bool {
    grid.rows.values().any(is_header)
}

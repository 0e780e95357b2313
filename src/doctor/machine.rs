//! The box itself: its clock, its disk and the journal on it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bytesize::{ByteSize, MIB};
use metergate_core::status::{JournalStatus, Status};
use metergate_support::clock::{Clock, FIRST_PLAUSIBLE_MS};
use metergate_text::{Text, text};
use nix::sys::stat::{major, minor};
use nix::sys::statfs::{JFFS2_SUPER_MAGIC, TMPFS_MAGIC, statfs};
use nix::sys::statvfs::{FsFlags, statvfs};

use super::Report;
use crate::config::Config;

const LEAST_FREE_BYTES: u64 = 32 * MIB;
const LEAST_HOURS: f64 = 72.0;
/// An eMMC counts its life in tenths, from 1. 11 means that it is past its rating.
const WORN_TENTH: u8 = 9;

pub(super) fn examine(report: &mut Report<'_>, config: &Config, status: Option<&Status>) {
    clock(report, config);
    let data_dir = &config.gateway.data_dir;
    // Before the first start, it may not be there yet.
    if let Some(directory) = data_dir.ancestors().find(|it| it.exists()) {
        let used = status.map_or(0, |status| status.journal.bytes);
        disk(report, directory, config.journal.max_size.saturating_sub(used));
        flash(report, flash_device(directory).as_deref());
    }
    status.inspect(|status| journal(report, &status.journal));
}

fn clock(report: &mut Report<'_>, config: &Config) {
    let (now, check) =
        (Clock { trusted: config.gateway.trust_clock }.now(), report.on("clock", ""));
    let time = jiff::Timestamp::from_millisecond(now.unix_ms).unwrap_or_default();
    let time = config.gateway.timezone.to_datetime(time).strftime("%F %T").to_string();
    let fix = text!(
        "Give chrony or systemd-timesyncd a time server. With a good battery-backed clock and no server, set it, and set trust_clock = true.",
        "请为 chrony 或 systemd-timesyncd 配置时间服务器。若没有服务器但有可靠的带电池时钟，请校准后设置 trust_clock = true。"
    );
    match now.synced {
        _ if now.unix_ms < FIRST_PLAUSIBLE_MS => {
            check.fail(text!("{time} cannot be right", "{time} 显然不对"), fix);
        }
        true => check.ok(text!("{time}, synced", "{time}，已同步")),
        false => check.warn(
            text!("{time}, not synced: records are marked so", "{time}，未同步：记录会带上此标记"),
            fix,
        ),
    }
}

/// `wanted` is what the journal may still grow by.
fn disk(report: &mut Report<'_>, directory: &Path, wanted: u64) {
    let check = report.on("disk", directory.display());
    let elsewhere = text!(
        "Set data_dir to a folder on a writable disk.",
        "请将 data_dir 设为可写磁盘上的目录。"
    );
    let volume = match statvfs(directory) {
        Ok(volume) => volume,
        Err(error) => {
            return check.fail(Text::of(std::io::Error::from(error)), elsewhere);
        }
    };
    // Their width differs between targets.
    let free = u128::from(volume.blocks_available()) * u128::from(volume.fragment_size());
    let (free, wanted) = (ByteSize(free as u64), ByteSize(wanted));
    let make_room = text!(
        "Free some room (old logs: journalctl --vacuum-size=20M), or move data_dir, or lower max_size.",
        "请清理磁盘（旧日志：journalctl --vacuum-size=20M），或更换 data_dir，或调小 max_size。"
    );
    if volume.flags().contains(FsFlags::ST_RDONLY) {
        check.fail(text!("it is mounted read-only", "文件系统为只读"), elsewhere);
    } else if free.0 < LEAST_FREE_BYTES {
        check.fail(text!("nearly full: {free} free", "磁盘将满：仅剩 {free}"), make_room);
    } else if statfs(directory).is_ok_and(|it| it.filesystem_type() == TMPFS_MAGIC) {
        check.fail(
            text!(
                "it is in memory, so a power cut loses the journal",
                "目录位于内存中，断电会丢失缓存"
            ),
            elsewhere,
        );
    } else if statfs(directory).is_ok_and(|it| it.filesystem_type() == JFFS2_SUPER_MAGIC) {
        check.fail(
            text!(
                "it is JFFS2, on which the journal cannot be opened",
                "文件系统为 JFFS2，无法打开本地缓存"
            ),
            text!(
                "Set data_dir to a folder on ext4, UBIFS or F2FS.",
                "请将 data_dir 设为 ext4、UBIFS 或 F2FS 上的目录。"
            ),
        );
    } else if free < wanted {
        let message = text!(
            "{free} free, and the journal may grow by {wanted}",
            "剩余 {free}，而缓存还可能增长 {wanted}"
        );
        check.warn(message, make_room);
    } else {
        check.ok(text!("{free} free", "剩余 {free}"));
    }
}

/// Where the kernel describes the card or chip that holds this directory.
fn flash_device(directory: &Path) -> Option<PathBuf> {
    let number = directory.metadata().ok()?.dev();
    let block = PathBuf::from(format!("/sys/dev/block/{}:{}", major(number), minor(number)));
    let mut places = ["device", "../device"].into_iter().map(|it| block.join(it));
    places.find(|it| it.join("life_time").exists())
}

fn flash(report: &mut Report<'_>, device: Option<&Path>) {
    let highest = |name| {
        let text = std::fs::read_to_string(device?.join(name)).ok()?;
        let codes =
            text.split_whitespace().map(|it| u8::from_str_radix(it.trim_start_matches("0x"), 16));
        codes.flatten().max().filter(|code| *code > 0)
    };
    let check = report.on("flash", "");
    let Some(tenth) = highest("life_time") else {
        return check.skip(
            text!("this disk does not report its wear", "此磁盘不提供磨损信息"),
            text!(
                "Only an eMMC does. Replace a card by its age.",
                "只有 eMMC 提供该信息。存储卡请按使用年限更换。"
            ),
        );
    };
    let (from, reserve) = (10 * (u16::from(tenth) - 1), highest("pre_eol_info").unwrap_or(1));
    let message = text!("{from}% or more of its life is used", "寿命已消耗 {from}% 以上");
    let fix = text!(
        "Plan to replace the box. A longer commit_interval writes less.",
        "请安排更换设备。加大 commit_interval 可减少写入。"
    );
    match (tenth, reserve) {
        (_, 3..) => check.fail(text!("its spare blocks are nearly gone", "备用块即将耗尽"), fix),
        (11.., _) => check.fail(message, fix),
        (WORN_TENTH.., _) => check.warn(message, fix),
        (_, 2) => check.warn(text!("80% of its spare blocks are used", "备用块已消耗 80%"), fix),
        _ => check.ok(message),
    }
}

fn journal(report: &mut Report<'_>, journal: &JournalStatus) {
    let (check, backlog) = (report.on("journal", ""), journal.backlog);
    match (&journal.last_error, journal.hours_left) {
        (Some(cause), _) => check.fail(
            cause.clone(),
            text!(
                "Mend the uplink or make room. `metergate journal verify` reads the whole file.",
                "请恢复上行或腾出空间。`metergate journal verify` 可完整检查缓存文件。"
            ),
        ),
        (_, Some(hours)) if hours < LEAST_HOURS => check.warn(
            text!("an outage would fill it in {hours:.1} h", "断网 {hours:.1} 小时后缓存将写满"),
            text!(
                "Raise max_size, poll less often, or set a deadband.",
                "请调大 max_size、降低采集频率或设置死区。"
            ),
        ),
        _ => check.ok(text!("{backlog} records waiting", "待上传 {backlog} 条")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::doctor::Verdict;

    #[test]
    fn an_emmc_is_judged_by_its_worse_area_and_its_reserve() {
        let cases = [
            ("0x01 0x02\n", "0x01", Verdict::Ok, "10%"),
            ("0x02 0x09\n", "0x01", Verdict::Warning, "80%"),
            ("0x0B 0x01\n", "0x01", Verdict::Failed, "100%"),
            ("0x01 0x01\n", "0x03", Verdict::Failed, "spare"),
            ("0x00 0x00\n", "0x00", Verdict::Skipped, "does not report"),
        ];
        for (life, reserve, verdict, words) in cases {
            let device = tempfile::tempdir().unwrap();
            std::fs::write(device.path().join("life_time"), life).unwrap();
            std::fs::write(device.path().join("pre_eol_info"), reserve).unwrap();
            let mut report =
                Report { checks: Vec::new(), language: Default::default(), show: &|_| {} };
            flash(&mut report, Some(device.path()));
            let check = &report.checks[0];
            assert!(check.result == verdict && check.message.contains(words), "{}", check.message);
        }
    }
}

//! What only the running agent knows, and has otherwise told only its log.

use metergate_core::status::Status;
use metergate_text::text;

use super::Report;

pub(super) fn examine(report: &mut Report<'_>, status: &Status) {
    if let Some(cause) = &status.http_error {
        let fix = text!(
            "Correct `listen` in [http], or stop the program that has the port (ss -ltnp).",
            "请改正 [http] 的 `listen`，或停止占用该端口的程序（ss -ltnp）。"
        );
        report.on("http", "").fail(cause.clone(), fix);
    }
    if let count @ 1.. = status.uplink.quarantined {
        report.on("kafka.upload", "").warn(
            text!("the broker has rejected {count} records", "{count} 条记录被 Kafka 拒收"),
            text!(
                "`metergate journal show --quarantined` says why. Mend that, and run `metergate journal replay --quarantined`.",
                "请用 `metergate journal show --quarantined` 查看原因，解决后运行 `metergate journal replay --quarantined`。"
            ),
        );
    }
    for notice in &status.notices {
        report.on("notice", &notice.key).warn(notice.message.clone(), notice.fix.clone());
    }
}

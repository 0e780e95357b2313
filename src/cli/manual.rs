//! One man page for the whole command line, since a box has no other manual.

use std::io::{self, Write};

use clap::Command;
use clap_mangen::Man;
use metergate_text::{Language, say};

pub(super) fn write(command: Command, language: Language, out: &mut impl Write) -> io::Result<()> {
    let command = metergate_cli::translated(command.disable_help_subcommand(true), language);
    let man = Man::new(command.clone());
    man.render_title(out)?;
    man.render_name_section(out)?;
    man.render_synopsis_section(out)?;
    man.render_options_section(out)?;
    writeln!(out, ".SH {}", say!(language, "COMMANDS", "命令"))?;
    command.get_subcommands().try_for_each(|it| describe("metergate", it, out))?;
    let statuses = say!(
        language,
        "EXIT STATUS\n0 done, 1 failed, 2 bad usage or configuration, 3 partly done.",
        "退出码\n0 成功，1 失败，2 用法或配置有误，3 部分完成。"
    );
    writeln!(out, ".SH {statuses}")
}

fn describe(parent: &str, command: &Command, out: &mut impl Write) -> io::Result<()> {
    let name = format!("{parent} {}", command.get_name());
    let mut own =
        command.clone().bin_name(&name).disable_help_flag(true).disable_help_subcommand(true);
    let help = own.render_help().to_string().replace('\\', "\\e").replace('-', "\\-");
    writeln!(out, ".SS {name}\n.nf")?;
    help.lines().try_for_each(|line| writeln!(out, "\\&{line}"))?;
    writeln!(out, ".fi")?;
    command.get_subcommands().try_for_each(|it| describe(&name, it, out))
}

//! Turns a command whose help has both languages into one whose help has the reader's.

use clap::builder::StyledStr;
use clap::{Arg, ArgAction, Command};
use metergate_text::Language;

/// clap joins the lines of a comment with a space.
const CHINESE_FOLLOWS: &str = " zh: ";
/// Otherwise clap shuffles the global options in among a command's own.
const AFTER_OWN: usize = 900;

pub fn translated(command: Command, language: Language) -> Command {
    let mut command = each_command(command, &|it| keep_half(it, language));
    if language == Language::Chinese {
        // Only now does clap add its own flags and its `help` subcommand.
        command.build();
        command = each_command(command, &frame_in_chinese);
    }
    command
}

/// Names each command and argument whose help would not be wholly in the reader's language.
pub fn untranslated(command: &Command) -> Vec<String> {
    let has_both = |help: Option<&StyledStr>| {
        let help = help.map(StyledStr::to_string).unwrap_or_default();
        help.split_once(CHINESE_FOLLOWS).is_some_and(|(_, chinese)| !chinese.is_ascii())
    };
    // clap gives no way to reword what it says of aliases, or of single values.
    let is_complete = |argument: &Arg| {
        has_both(argument.get_help())
            && argument.get_long_help().is_none()
            && argument.get_visible_aliases().is_none_or(|it| it.is_empty())
            && argument.get_possible_values().iter().all(|it| it.get_help().is_none())
    };
    let name = command.get_name();
    let mut faults = Vec::new();
    if !has_both(command.get_about()) || command.get_long_about().is_some() {
        faults.push(name.to_owned());
    }
    let arguments = command.get_arguments().filter(|it| !is_complete(it));
    faults.extend(arguments.map(|it| format!("{name} <{}>", it.get_id())));
    let below = command.get_subcommands().flat_map(untranslated);
    faults.extend(below.map(|it| format!("{name} {it}")));
    faults
}

fn each_command(command: Command, change: &impl Fn(Command) -> Command) -> Command {
    change(command).mut_subcommands(|it| each_command(it, change))
}

fn keep_half(command: Command, language: Language) -> Command {
    let half = |help: Option<&StyledStr>| {
        let help = help.map(StyledStr::to_string).unwrap_or_default();
        match (help.split_once(CHINESE_FOLLOWS), language) {
            (Some((english, _)), Language::English) => english.to_owned(),
            (Some((_, chinese)), Language::Chinese) => chinese.to_owned(),
            (None, _) => help,
        }
    };
    let about = half(command.get_about());
    command.about(about).mut_args(|argument| {
        let help = half(argument.get_help());
        let order = if argument.is_global_set() { AFTER_OWN } else { argument.get_display_order() };
        argument.help(help).display_order(order)
    })
}

/// The headings, and the other words that clap supplies itself.
fn frame_in_chinese(mut command: Command) -> Command {
    if command.get_name() == "help" {
        command = command.about("显示本帮助，或指定命令的帮助");
    }
    let style = *command.get_styles().get_header();
    let mut template = format!("{{about}}\n\n{style}用法：{style:#}{{usage}}");
    for (is_there, heading, tag) in [
        (command.has_subcommands(), "命令", "subcommands"),
        (command.get_positionals().next().is_some(), "参数", "positionals"),
        (command.get_arguments().any(|it| !it.is_positional()), "选项", "options"),
    ] {
        if is_there {
            template += &format!("\n\n{style}{heading}：{style:#}\n{{{tag}}}");
        }
    }
    command.help_template(template).mut_args(argument_in_chinese)
}

fn argument_in_chinese(argument: Arg) -> Arg {
    let mut help = match argument.get_action() {
        ArgAction::Help => "显示帮助".to_owned(),
        ArgAction::Version => "显示版本".to_owned(),
        _ => argument.get_help().map(StyledStr::to_string).unwrap_or_default(),
    };
    if !argument.get_action().takes_values() {
        return argument.help(help);
    }
    if let Some(variable) = argument.get_env() {
        help += &format!(" [环境变量：{}]", variable.display());
    }
    if let Some(default) = argument.get_default_values().first() {
        help += &format!(" [默认：{}]", default.display());
    }
    let values = argument.get_possible_values();
    if !values.is_empty() {
        let names = Vec::from_iter(values.iter().map(|it| it.get_name()));
        help += &format!(" [可选值：{}]", names.join("、"));
    }
    argument.help(help).hide_env(true).hide_default_value(true).hide_possible_values(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn help_without_chinese_is_found_at_any_depth() {
        let inner = Command::new("show")
            .about("Show zh: Show")
            .arg(Arg::new("id").help("Which one"))
            .arg(Arg::new("json").long("json").help("Print JSON zh: 输出 JSON"));
        let command = Command::new("tool").about("A tool zh: 工具").subcommand(inner);
        assert_eq!(untranslated(&command), ["tool show", "tool show <id>"]);
    }
}

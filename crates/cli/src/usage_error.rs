//! clap's errors in Chinese, made from their kind and their parts.

use std::error::Error as _;

use clap::Error;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use metergate_text::{Language, Text};

/// `program` is the word that a usage line begins with.
pub(crate) fn exit(error: &Error, program: &str, language: Language) -> ! {
    let is_help = matches!(
        error.kind(),
        ErrorKind::DisplayHelp
            | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand
            | ErrorKind::DisplayVersion
    );
    if is_help || language == Language::English {
        error.exit()
    }
    let mut paragraphs = vec![format!("错误：{}", fault(error))];
    let similar =
        [ContextKind::SuggestedSubcommand, ContextKind::SuggestedArg, ContextKind::SuggestedValue];
    let similar = similar.into_iter().filter_map(|kind| part(error, kind));
    paragraphs.extend(similar.map(|it| format!("提示：是否想输入 {it}？")));
    let usage = part(error, ContextKind::Usage).unwrap_or_default();
    paragraphs.extend(usage.find(program).map(|start| format!("用法：{}", &usage[start..])));
    eprintln!("{}\n\n加上 --help 可查看详细说明。", paragraphs.join("\n\n"));
    std::process::exit(error.exit_code())
}

fn part(error: &Error, kind: ContextKind) -> Option<String> {
    let text = match error.get(kind)? {
        ContextValue::Strings(each) => each.join("、"),
        one => one.to_string(),
    };
    (!text.is_empty()).then_some(text)
}

fn fault(error: &Error) -> String {
    let part = |kind| part(error, kind);
    let argument = part(ContextKind::InvalidArg).or_else(|| part(ContextKind::InvalidSubcommand));
    let (argument, value) = (argument.unwrap_or_default(), part(ContextKind::InvalidValue));
    let mut fault = match (error.kind(), value) {
        (ErrorKind::UnknownArgument, _) => format!("无法识别参数“{argument}”"),
        (ErrorKind::InvalidSubcommand, _) => format!("没有“{argument}”这个命令"),
        (ErrorKind::MissingSubcommand, _) => format!("{argument} 后面须跟一个命令"),
        (ErrorKind::MissingRequiredArgument, _) => format!("缺少必需的参数：{argument}"),
        (ErrorKind::ArgumentConflict, _) => match part(ContextKind::PriorArg) {
            Some(other) if other == argument => format!("{argument} 只能写一次"),
            Some(other) => format!("{argument} 不能与 {other} 同时使用"),
            None => format!("{argument} 不能与其他参数同时使用"),
        },
        (ErrorKind::InvalidValue | ErrorKind::ValueValidation, Some(value)) => {
            format!("{argument} 的值“{value}”无效")
        }
        (ErrorKind::InvalidValue | ErrorKind::ValueValidation, None) => {
            format!("{argument} 须带一个值")
        }
        (ErrorKind::TooManyValues, Some(value)) => format!("{argument} 多了一个值“{value}”"),
        (ErrorKind::TooFewValues | ErrorKind::WrongNumberOfValues, _) => {
            format!("{argument} 的值个数不对")
        }
        (ErrorKind::InvalidUtf8, _) => "参数不是 UTF-8 编码，请检查终端的字符集".to_owned(),
        _ => format!("参数有误 {argument}"),
    };
    if let Some(cause) = error.source() {
        fault += &format!("：{}", Text::of(cause).get(Language::Chinese));
    }
    if let Some(valid) = part(ContextKind::ValidValue).or(part(ContextKind::ValidSubcommand)) {
        fault += &format!("\n  可选：{valid}");
    }
    fault
}

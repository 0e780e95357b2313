use std::io::Write;
use std::process::ExitCode;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use metergate_core::protocol::decode::Hints;
use metergate_text::{Language, say};
use serde_json::json;

use super::{BAD_USAGE, Format};
use crate::drivers::{explain, explain_payload, help, load_profile};

#[derive(clap::Args)]
pub(super) struct Options {
    #[arg(help = help::FRAME, value_name = "HEX", required = true)]
    hex: Vec<String>,
    #[arg(help = help::ADDRESS_BYTES, long, value_parser = PossibleValuesParser::new(["2", "4"])
        .map(|bytes| if bytes == "4" { 4u8 } else { 2 }))]
    address_bytes: Option<u8>,
    #[arg(help = help::UNIT_FIRST, long)]
    unit_first: bool,
    #[arg(help = help::FIRST_FIELD, long, value_parser = ["settlement", "cooling"])]
    first_field: Option<String>,
    /// The bytes are a sensor's payload, laid out as this built-in profile or file says
    /// zh: 这些字节是传感器的上报数据，按这个内置模板或模板文件解析
    #[arg(long, value_name = "PROFILE", conflicts_with = "address_bytes")]
    profile: Option<String>,
    #[arg(help = help::UPLINK_PORT, long, requires = "profile")]
    port: Option<u8>,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(options: Options) -> anyhow::Result<ExitCode> {
    let (language, mut out) = (super::language(), std::io::stdout());
    let bytes = match parse(&options.hex.join(" "), language) {
        Ok(bytes) => bytes,
        Err(message) => {
            metergate_cli::print_error(message);
            return Ok(BAD_USAGE.into());
        }
    };
    let hints = Hints {
        address_bytes: options.address_bytes,
        unit_first: options.unit_first,
        cooling_first: options.first_field.as_deref() == Some("cooling"),
    };
    let explained = match &options.profile {
        Some(name) => explain_payload(
            &load_profile(name, name.as_ref(), &Default::default())?,
            options.port,
            &bytes,
        ),
        None => explain(&bytes, hints),
    };
    match explained {
        Ok(sheet) if options.format.json => writeln!(out, "{}", serde_json::to_string(&sheet)?)?,
        Ok(sheet) => write!(out, "{}", sheet.render(language))?,
        Err(failure) => {
            let message = failure.describe().into_string(language);
            if options.format.json {
                let (protocol, check, offset) = (failure.protocol, failure.check, failure.offset);
                let error = json!({ "error": "bad_frame", "protocol": protocol, "check": check, "offset": offset, "message": message });
                writeln!(out, "{error}")?;
            }
            anyhow::bail!(message);
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Takes bytes as logs and serial tools print them.
fn parse(text: &str, language: Language) -> Result<Vec<u8>, String> {
    // A frame that is itself text, which a terminal shows with its line's end spelt out or without.
    let line = text.trim().trim_end_matches("\\r\\n").trim_end_matches("<CR><LF>");
    if line.strip_prefix(':').is_some_and(|rest| rest.chars().all(|it| it.is_ascii_hexdigit())) {
        return Ok(line.into());
    }
    let words = text.split(|it: char| it.is_whitespace() || ",，:-\u{FEFF}".contains(it));
    let bytes = words.map(|word| {
        let digits = word.to_lowercase();
        hex::decode(digits.trim_start_matches("0x").trim_end_matches('h')).map_err(|_| {
            let word = word.chars().take(60).collect::<String>().escape_debug().to_string();
            say!(
                language,
                "\"{word}\" is not hex with two digits to each byte",
                "“{word}”不是每字节两位的十六进制数"
            )
        })
    });
    Ok(bytes.collect::<Result<Vec<_>, _>>()?.concat())
}

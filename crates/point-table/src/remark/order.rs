//! Byte orders in prose, such as `LSW-MSW` and `低16位在前`.

use metergate_modbus::Order;
use metergate_sheet::folded;

use crate::words::mentions;

/// In the outline of a text, L and H are the low and the high word, and B and T those bytes.
const HALVES: &[(&str, [&str; 2])] = &[
    ("字节 byte 8位 8bits 8bit 位", ["B", "T"]),
    ("words word 16位 16bits 16bit 字 register 寄存器", ["L", "H"]),
];
/// With one of these, the order is only one that may apply.
const HEDGES: &str = "not no if or default configur select option setting 非 不 可 或 默认 若 如果";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Said {
    Clear(Order),
    /// Of values of several registers.
    Unclear,
    /// As `Unclear`, and a single register may be swapped too.
    LowByteFirst,
}

impl Said {
    pub(crate) fn is_unusual(self) -> bool {
        self != Self::Clear(Order::Abcd)
    }
}

pub(crate) fn order(text: &str) -> Option<Said> {
    let outline = outline(text);
    let has = |patterns: &str, half: &str| {
        patterns.split(' ').any(|it| outline.contains(&it.replace('_', half)))
    };
    let leads = |own, other| has("_first _在前 _前 先_", own) || has("_last _在后 _后", other);
    let lower = folded(text);
    let words = Vec::from_iter(
        lower.split(|it: char| !it.is_ascii_alphabetic()).filter(|it| !it.is_empty()),
    );
    // `CD AB`, and not the middle of `Dc/Battery`.
    let spells = |order: &str| {
        [1, 2, 4].iter().any(|count| {
            words.windows(*count).any(|it| it.iter().flat_map(|it| it.bytes()).eq(order.bytes()))
        })
    };
    let is_stated = leads("L", "H") || leads("H", "L");
    let orders = [
        (Order::Abcd, leads("H", "L") || (!is_stated && outline.contains("HL")) || spells("abcd")),
        (Order::Cdab, leads("L", "H") || (!is_stated && outline.contains("LH")) || spells("cdab")),
        (Order::Badc, spells("badc")),
        (Order::Dcba, spells("dcba")),
    ];
    // A row that is named as one half says nothing of an order.
    let speaks_of_words = outline.strip_suffix(['L', 'H']).unwrap_or(&outline).contains(['L', 'H']);
    // The checksum of every frame has its low byte first.
    let is_low_byte_first = (leads("B", "T")
        || (outline.contains("BT") && !leads("T", "B"))
        || mentions(text, "littleendian byteswap swapbyte byteswapped 小端 字节交换"))
        && !mentions(text, "crc crc16 校验");
    match Vec::from_iter(orders.iter().filter(|it| it.1))[..] {
        [(order, _)] if !is_low_byte_first && !mentions(text, HEDGES) => Some(Said::Clear(*order)),
        [(Order::Abcd, _)] if !is_low_byte_first && !speaks_of_words => None,
        [] if is_low_byte_first => Some(Said::LowByteFirst),
        [] => {
            let is_swapped = mentions(
                text,
                "wordswap wordsswap swappedword swapword reversedword 字交换 高低字 字序",
            );
            (speaks_of_words || is_swapped || leads("↓", "↑") || outline == "↓↑")
                .then_some(Said::Unclear)
        }
        _ => Some(Said::Unclear),
    }
}

/// The letters and digits, with one mark for all the ways to name a half.
fn outline(text: &str) -> String {
    let text = folded(text);
    let is_in_word = |it: char| it.is_ascii_alphabetic();
    let letters = Vec::from_iter(text.chars());
    let mut outline = String::new();
    for word in letters.chunk_by(|a, b| is_in_word(*a) && is_in_word(*b)) {
        let word = String::from_iter(word.iter().filter(|it| it.is_alphanumeric()));
        outline += match &word[..] {
            "low" | "lo" | "lower" | "least" | "低" => "↓",
            "high" | "hi" | "higher" | "upper" | "most" | "高" => "↑",
            "lsw" | "lsr" | "loword" | "lowword" => "L",
            "msw" | "msr" | "hiword" | "highword" => "H",
            "lsb" => "B",
            "msb" => "T",
            "significant" | "order" | "is" | "comes" | "sent" => "",
            other => other,
        };
    }
    for (words, [low, high]) in HALVES {
        for word in words.split(' ') {
            outline = outline.replace(&format!("↓{word}"), low).replace(&format!("↑{word}"), high);
        }
    }
    outline
}

use metergate_telemetry::Value;

/// Values under their published names. `None` is a field that holds filler.
pub type Named = Vec<(String, Option<Value>)>;

/// Fields by name. `None` if one is not there, is filler, or is of another type.
pub trait Lookup {
    fn value(&self, name: &str) -> Option<&Value>;

    fn integer<T: TryFrom<i128>>(&self, name: &str) -> Option<T> {
        match self.value(name)? {
            Value::Number(number) if number.exponent == 0 => number.digits.try_into().ok(),
            _ => None,
        }
    }

    fn parse<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.value(name)?.to_string().parse().ok()
    }
}

impl Lookup for Named {
    fn value(&self, name: &str) -> Option<&Value> {
        self.iter().find(|(known, _)| known == name)?.1.as_ref()
    }
}

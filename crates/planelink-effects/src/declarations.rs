//! Reads the comments by which a kernel's source describes itself.

use planelink::Result;

use crate::{Description, Input, Parameter, Setting, Sizing, invalid};

const MARK: &str = "planelink:";
const FORMS: &str =
    "about TEXT, inputs NAME..., value NAME = DEFAULT from LEAST to MOST: TEXT, size same, size any, or writes all";

/// What a kernel is taken to be if it says nothing.
pub fn undeclared() -> Description {
    Description { takes_any_value: true, writes_all: false, ..Description::new("", Sizing::Unstated) }
}

/// Also returns whether the source names its inputs.
pub fn read(source: &str) -> Result<(Description, bool)> {
    let (mut description, mut has_inputs) = (undeclared(), false);
    for (number, line) in (1..).zip(source.lines()) {
        let Some(text) = line.trim().strip_prefix("//").and_then(|comment| comment.trim_start().strip_prefix(MARK))
        else {
            continue;
        };
        let (word, rest) = text.trim().split_once(char::is_whitespace).unwrap_or((text.trim(), ""));
        let declared = declare(&mut description, word, rest.trim());
        declared.map_err(|why| invalid(format!("line {number}: {why}")))?;
        has_inputs |= word == "inputs";
    }
    Ok((description, has_inputs))
}

fn declare(description: &mut Description, word: &str, rest: &str) -> Result<(), String> {
    match (word, rest) {
        ("about", _) => description.about = rest.to_owned(),
        ("size", "same") => description.sizing = Sizing::Same,
        ("size", "any") => description.sizing = Sizing::Any { usual: 1.0 },
        ("writes", "all") => description.writes_all = true,
        ("inputs", _) => {
            let names = rest.split([' ', '\t', ',']).filter(|name| !["", "colour"].contains(name));
            let input = |name| Input::named(name).ok_or(format!("{name:?} is not colour, depth, motion or exposure"));
            description.inputs = names.map(input).collect::<Result<_, _>>()?;
        }
        ("value", _) => {
            let parameter = parameter(rest)?;
            if description.value(&parameter.name).is_some() {
                return Err(format!("{:?} is declared twice", parameter.name));
            }
            description.values.push(parameter);
            description.takes_any_value = false;
        }
        _ => return Err(format!("expected {FORMS}")),
    }
    Ok(())
}

fn parameter(text: &str) -> Result<Parameter, String> {
    let (text, about) = text.split_once(':').unwrap_or((text, ""));
    let (setting, range) = text.split_once(" from ").map_or((text, None), |(setting, range)| (setting, Some(range)));
    let setting: Setting = setting.parse()?;
    let (value, name) = (setting.numbers().map_err(|error| error.to_string())?, setting.name);
    let range = range.map(|range| {
        let (least, most) = range.split_once(" to ")?;
        Some([least.trim().parse().ok()?, most.trim().parse().ok()?])
    });
    let range = range.map(|range| range.ok_or("expected a range such as: from 0 to 1")).transpose()?;
    let parameter = Parameter::new(&name, value, range, about.trim());
    parameter.check(&value).map(|_| parameter).map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_declares_what_it_takes() {
        let source = "// planelink: about Tints.\r\n  //planelink:  value tint = 1, 0.5, 0.1 from 0.1 to 1: The gains\n\
                      // planelink: inputs colour, motion\n// planelink: size same\n// planelink: writes all\n// planelink is";
        let tint = Parameter::new("tint", [1f32, 0.5, 0.1], Some([0.1, 1.0]), "The gains");
        assert_eq!(tint.to_string(), "tint = 1,0.5,0.1 from 0.1 to 1: The gains");
        let wanted =
            Description { inputs: vec![Input::Motion], values: vec![tint], ..Description::new("Tints.", Sizing::Same) };
        assert_eq!(read(source).unwrap(), (wanted, true));
        assert_eq!(read("int x;").unwrap(), (undeclared(), false));
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        for (line, words) in [
            ("size twice", "size same"),
            ("inputs normals", "\"normals\" is not"),
            ("value gain", "NAME=VALUE"),
            ("value gain = 2 from 0 to 1", "goes from 0 to 1"),
            ("value gain = 2 from 0", "a range such as"),
        ] {
            let error = read(&format!("\n// planelink: {line}")).unwrap_err().to_string();
            assert!(error.starts_with("line 2: ") && error.contains(words), "{error}");
        }
    }
}

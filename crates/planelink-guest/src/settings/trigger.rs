//! The keys and signals by which a user acts on a running program, as they are named.
//!
//! A key is held as its X11 keysym on every system.

use std::{fmt, str::FromStr};

/// Each key's name, its X11 keysym, and its virtual-key code on Windows.
const KEYS: [(&str, u32, u8); 8] = [
    ("Home", HOME, 0x24),
    ("End", 0xff57, 0x23),
    ("Insert", 0xff63, 0x2d),
    ("Delete", 0xffff, 0x2e),
    ("PageUp", 0xff55, 0x21),
    ("PageDown", 0xff56, 0x22),
    ("Pause", 0xff13, 0x13),
    ("ScrollLock", 0xff14, 0x91),
];
const HOME: u32 = 0xff50;
const F1: u32 = 0xffbe;
const EXPECTED: &str = "expected F1 to F24, a letter, a digit, Home, End, Insert, Delete, PageUp, PageDown, Pause or \
                        ScrollLock, perhaps after Ctrl+, Shift+, Alt+ or Super+; or SIGUSR1, SIGUSR2 or none";

#[allow(dead_code, reason = "each system reads its own")]
pub struct Modifier {
    names: &'static [&'static str],
    /// Those of the left key and the right one.
    pub symbols: [u32; 2],
    pub virtual_key: u8,
}

/// In the order of their bits.
pub const MODIFIERS: [Modifier; 4] = [
    Modifier { names: &["Ctrl", "Control"], symbols: [0xffe3, 0xffe4], virtual_key: 0x11 },
    Modifier { names: &["Shift"], symbols: [0xffe1, 0xffe2], virtual_key: 0x10 },
    Modifier { names: &["Alt"], symbols: [0xffe9, 0xffea], virtual_key: 0x12 },
    Modifier { names: &["Super", "Win", "Meta"], symbols: [0xffeb, 0xffec], virtual_key: 0x5b },
];

/// What a key or a signal can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Toggle,
    Times,
    Split,
    Save,
}

impl Action {
    pub const ALL: [Self; 4] = [Self::Toggle, Self::Times, Self::Split, Self::Save];

    pub fn usual_trigger(self) -> Trigger {
        const CTRL_SHIFT: u8 = 0b11;
        let (symbol, modifiers) = if self == Self::Toggle { (HOME, 0) } else { (F1 + 7 + self as u32, CTRL_SHIFT) };
        Trigger::Key { symbol, modifiers }
    }

    /// That of the key which asks for the most of the modifiers that are held. A player may be holding others.
    #[cfg(target_os = "linux")]
    pub fn of_key(triggers: &[Trigger; 4], symbols: &[u32], held: u8) -> Option<Self> {
        let matching = Self::ALL.into_iter().zip(triggers).filter_map(|(action, trigger)| match trigger {
            Trigger::Key { symbol, modifiers } if symbols.contains(symbol) && modifiers & !held == 0 => {
                Some((action, modifiers.count_ones()))
            }
            _ => None,
        });
        matching.max_by_key(|(_, count)| *count).map(|(action, _)| action)
    }
}

/// A key or a signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// Neither.
    None,
    /// A key, while some others are held.
    Key {
        /// Its X11 keysym.
        symbol: u32,
        /// A bit each for Ctrl, Shift, Alt and Super.
        modifiers: u8,
    },
    /// `SIGUSR1`.
    User1,
    /// `SIGUSR2`.
    User2,
}

impl Trigger {
    /// The code that Windows has for it, if it is a key.
    pub fn virtual_key(self) -> Option<u8> {
        const VK_F1: u32 = 0x70;
        let Self::Key { symbol, .. } = self else { return None };
        let character = u8::try_from(symbol).ok().map(|letter| letter.to_ascii_uppercase());
        let named = KEYS.iter().find(|key| key.1 == symbol).map(|key| key.2);
        character.or(named).or_else(|| (symbol.checked_sub(F1)? + VK_F1).try_into().ok())
    }
}

fn symbol_of(name: &str) -> Option<u32> {
    let number = name.strip_prefix('f').and_then(|number| number.parse::<u32>().ok());
    let named = KEYS.iter().find(|key| key.0.eq_ignore_ascii_case(name)).map(|key| key.1);
    match (name.as_bytes(), number) {
        ([character], _) if character.is_ascii_alphanumeric() => Some((*character).into()),
        (_, Some(number @ 1..=24)) => Some(F1 + number - 1),
        _ => named,
    }
}

impl FromStr for Trigger {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let plain = text.to_ascii_lowercase().replace([' ', '_', '-', '+'], "");
        match plain.strip_prefix("sig").unwrap_or(&plain) {
            "none" => return Ok(Self::None),
            "usr1" => return Ok(Self::User1),
            "usr2" => return Ok(Self::User2),
            _ => {}
        }
        let (mut rest, mut modifiers) = (&*plain, 0);
        let names =
            || (0..).zip(&MODIFIERS).flat_map(|(bit, modifier)| modifier.names.iter().map(move |name| (bit, name)));
        while let Some((bit, after)) =
            names().find_map(|(bit, name)| Some((bit, rest.strip_prefix(&name.to_lowercase())?)))
        {
            (rest, modifiers) = (after, modifiers | 1u8 << bit);
        }
        symbol_of(rest).map(|symbol| Self::Key { symbol, modifiers }).ok_or(EXPECTED)
    }
}

impl fmt::Display for Trigger {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (symbol, modifiers) = match *self {
            Self::None => return out.write_str("none"),
            Self::User1 => return out.write_str("SIGUSR1"),
            Self::User2 => return out.write_str("SIGUSR2"),
            Self::Key { symbol, modifiers } => (symbol, modifiers),
        };
        for (_, modifier) in MODIFIERS.iter().enumerate().filter(|(bit, _)| modifiers >> bit & 1 == 1) {
            write!(out, "{}+", modifier.names[0])?;
        }
        match (KEYS.iter().find(|key| key.1 == symbol), u8::try_from(symbol)) {
            (Some(key), _) => out.write_str(key.0),
            (_, Ok(character)) => write!(out, "{}", char::from(character.to_ascii_uppercase())),
            _ => write!(out, "F{}", symbol.wrapping_sub(F1 - 1)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_read_as_people_type_it() {
        for (typed, name) in
            [("page_up", "PageUp"), ("shift + control-f9", "Ctrl+Shift+F9"), ("Win+f", "Super+F"), ("usr1", "SIGUSR1")]
        {
            let trigger: Trigger = typed.parse().unwrap();
            assert_eq!((&*trigger.to_string(), name.parse()), (name, Ok(trigger)));
        }
        assert_eq!(Action::Times.usual_trigger().to_string(), "Ctrl+Shift+F9");
        assert!(["Ctrl", "F25", "Ctrl+é", ""].iter().all(|typed| typed.parse::<Trigger>().is_err()));
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn the_key_that_asks_for_most_wins() {
        let triggers = ["Home", "Ctrl+Home", "Ctrl+Shift+Home", "none"].map(|name| name.parse().unwrap());
        let actions = [0b00, 0b10, 0b01, 0b111].map(|held| Action::of_key(&triggers, &[HOME], held).unwrap());
        assert_eq!(actions, [Action::Toggle, Action::Toggle, Action::Times, Action::Split]);
    }
}

//! What switches the work off and on, as a user names it.
//!
//! A key is held as its X11 keysym on every system. `switch` does the watching.

use std::{fmt, str::FromStr};

/// Each key's name, its X11 keysym, and its virtual-key code on Windows.
const KEYS: [(&str, u32, u8); 8] = [
    ("home", 0xff50, 0x24),
    ("end", 0xff57, 0x23),
    ("insert", 0xff63, 0x2d),
    ("delete", 0xffff, 0x2e),
    ("pageup", 0xff55, 0x21),
    ("pagedown", 0xff56, 0x22),
    ("pause", 0xff13, 0x13),
    ("scrolllock", 0xff14, 0x91),
];
const F1: u32 = 0xffbe;

/// A key or a signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Toggle {
    /// The effect is always on.
    None,
    /// The key with this X11 keysym.
    Key(u32),
    /// `SIGUSR1`.
    User1,
    /// `SIGUSR2`.
    User2,
}

impl Toggle {
    /// The code that Windows has for it, if it is a key.
    pub fn virtual_key(self) -> Option<u8> {
        const VK_F1: u32 = 0x70;
        let Self::Key(symbol) = self else { return None };
        KEYS.iter()
            .find(|key| key.1 == symbol)
            .map(|key| key.2)
            .or_else(|| (symbol.checked_sub(F1)? + VK_F1).try_into().ok())
    }
}

impl Default for Toggle {
    fn default() -> Self {
        Self::Key(KEYS[0].1)
    }
}

impl FromStr for Toggle {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = text.to_ascii_lowercase().replace([' ', '_', '-'], "");
        let numbered =
            name.strip_prefix('f').and_then(|number| number.parse().ok()).filter(|number| (1..=24).contains(number));
        let named = KEYS.iter().find(|key| key.0 == name).map(|key| key.1);
        match name.strip_prefix("sig").unwrap_or(&name) {
            "none" => Ok(Self::None),
            "usr1" => Ok(Self::User1),
            "usr2" => Ok(Self::User2),
            _ => named.or(numbered.map(|number: u32| F1 + number - 1)).map(Self::Key).ok_or(
                "expected F1 to F24, Home, End, Insert, Delete, PageUp, PageDown, Pause, ScrollLock, SIGUSR1, SIGUSR2 or none",
            ),
        }
    }
}

impl fmt::Display for Toggle {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => out.write_str("none"),
            Self::User1 => out.write_str("SIGUSR1"),
            Self::User2 => out.write_str("SIGUSR2"),
            Self::Key(symbol) => match KEYS.iter().find(|key| key.1 == *symbol) {
                Some(key) => out.write_str(key.0),
                None => write!(out, "F{}", symbol.wrapping_sub(F1 - 1)),
            },
        }
    }
}

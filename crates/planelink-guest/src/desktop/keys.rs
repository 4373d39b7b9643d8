//! Acts on the user's keys while the program has the focus.

use x11rb::{
    connection::Connection,
    protocol::{Event, xproto::ConnectionExt},
};

use super::{
    server::{Outcome, Server, unless_refused},
    window,
};
use crate::{
    controls,
    settings::{self, Action, MODIFIERS},
};

pub struct Keys {
    /// For each key's code, its symbols in all layouts.
    symbols: Vec<Vec<u32>>,
    /// The codes of the keys that are down. A raw event does not say which modifiers are.
    held: Vec<usize>,
}

impl Keys {
    pub fn new(server: &Server) -> Outcome<Self> {
        let setup = server.connection.setup();
        let count = setup.max_keycode - setup.min_keycode + 1;
        let map = server.connection.get_keyboard_mapping(setup.min_keycode, count)?.reply()?;
        // Every second symbol is the key's with Shift, and a keypad's Home is not the Home key.
        let keys = map.keysyms.chunks(map.keysyms_per_keycode.max(1).into());
        let mut symbols = vec![Vec::new(); setup.min_keycode.into()];
        symbols.extend(keys.map(|symbols| symbols.iter().copied().step_by(2).collect()));
        Ok(Self { symbols, held: Vec::new() })
    }

    /// Xwayland may never tell of a key that was let go over another window.
    pub fn settle(&mut self, server: &Server) -> Outcome {
        if !self.held.is_empty() {
            let down = server.connection.query_keymap()?.reply()?.keys;
            self.held.retain(|code| down.get(code / 8).is_some_and(|bits| bits >> (code % 8) & 1 == 1));
        }
        Ok(())
    }

    pub fn take(&mut self, server: &Server, event: &Event) -> Outcome {
        match event {
            Event::MappingNotify(_) => self.symbols = Self::new(server)?.symbols,
            Event::XinputRawKeyRelease(key) => self.held.retain(|code| *code != key.detail as usize),
            Event::XinputRawKeyPress(key) if !self.held.contains(&(key.detail as usize)) => {
                let action = self.action(key.detail as usize);
                self.held.push(key.detail as usize);
                if let Some(action) = action
                    && unless_refused(has_focus(server))? == Some(true)
                {
                    controls::press(action);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn action(&self, code: usize) -> Option<Action> {
        let held = Vec::from_iter(self.held.iter().filter_map(|code| self.symbols.get(*code)?.first()));
        let modifiers =
            (0..).zip(&MODIFIERS).filter(|(_, modifier)| modifier.symbols.iter().any(|symbol| held.contains(&symbol)));
        Action::of_key(
            &settings::current()?.triggers,
            self.symbols.get(code)?,
            modifiers.map(|(bit, _)| 1 << bit).sum(),
        )
    }
}

fn has_focus(server: &Server) -> Outcome<bool> {
    let focused = server.focused_frame()?.map_or_else(|| server.pointer().map(|(_, _, beneath)| beneath), Ok)?;
    for window in window::all() {
        if unless_refused(server.place(window.id))?.is_some_and(|place| place.frame == focused) {
            return Ok(true);
        }
    }
    Ok(false)
}

//! The names by which a value is addressed to one effect of a chain.

use planelink::Argument;

use crate::Parameter;

/// The effect's place in its chain, counted from 1, and then its name. An effect in no chain has neither.
#[derive(Clone, Debug, Default)]
pub struct Scopes(pub Vec<String>);

impl Scopes {
    /// The names under which a value may be set, the most particular first.
    pub fn names(&self, name: &str) -> impl Iterator<Item = String> {
        self.0.iter().map(move |scope| format!("{scope}.{name}")).chain([name.to_owned()])
    }

    /// The value that is addressed to this effect, or else the plain one, or else the default.
    pub fn argument(&self, Parameter { name, default, .. }: &Parameter) -> Argument {
        Argument::frame_value_or(self.names(name), *default)
    }
}

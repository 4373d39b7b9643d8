//! NGX's result codes.
//!
//! A game seldom shows the code that it got, so a refusal that a user could mend is logged too.

use std::fmt::Display;

use crate::log::{guarded, log_once};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Code(pub u32);

impl Code {
    pub const SUCCESS: Self = Self(1);
    pub const FAIL: Self = Self(0xbad0_0000);
    pub const FEATURE_NOT_SUPPORTED: Self = Self(0xbad0_0001);
    pub const PLATFORM_ERROR: Self = Self(0xbad0_0002);
    pub const FEATURE_NOT_FOUND: Self = Self(0xbad0_0004);
    pub const INVALID_PARAMETER: Self = Self(0xbad0_0005);
    pub const NOT_INITIALIZED: Self = Self(0xbad0_0007);
    pub const UNSUPPORTED_INPUT_FORMAT: Self = Self(0xbad0_0008);
    pub const RW_FLAG_MISSING: Self = Self(0xbad0_0009);
    pub const MISSING_INPUT: Self = Self(0xbad0_000a);
    pub const UNSUPPORTED_PARAMETER: Self = Self(0xbad0_0010);

    /// Logs why the game gets this code.
    pub fn because(self, why: impl Display) -> Self {
        log_once(format_args!("the game's call is refused: {why}"));
        self
    }

    /// Runs the body of an entry point, which no panic leaves.
    pub fn of(call: impl FnOnce() -> Result<(), Self>) -> Self {
        guarded(call).map_or(Self::FAIL, |outcome| outcome.err().unwrap_or(Self::SUCCESS))
    }
}

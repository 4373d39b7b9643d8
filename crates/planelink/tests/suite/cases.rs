//! Makes a test of each case, on one kind of machine.

macro_rules! cases {
    ($(#[$attribute:meta])* $kind:ident:) => {};
    ($(#[$attribute:meta])* $kind:ident: $module:ident::$case:ident $($rest:tt)*) => {
        #[test]
        $(#[$attribute])*
        fn $case() {
            crate::machine::Machine::run(crate::machine::Kind::$kind, crate::$module::$case);
        }
        cases!($(#[$attribute])* $kind: $($rest)*);
    };
}

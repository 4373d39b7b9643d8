//! Splits PTX into tokens.

pub fn integer(token: &[u8]) -> Option<u32> {
    let text = std::str::from_utf8(token).ok()?;
    match text.strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

/// Whether a token names something, and is no directive, number or mark.
pub fn is_name(token: &[u8]) -> bool {
    token.first().is_some_and(|first| first.is_ascii_alphabetic() || b"_$%".contains(first))
}

/// Words, directives and single marks, without comments and strings.
#[derive(Clone)]
pub struct Tokens<'a>(pub &'a [u8]);

impl<'a> Tokens<'a> {
    pub fn skip_line(&mut self) {
        self.skip_past(0, b"\n");
    }

    fn skip_past(&mut self, from: usize, end: &[u8]) {
        let found = self.0[from..].windows(end.len()).position(|window| window == end);
        self.0 = found.map_or(&[], |at| &self.0[from + at + end.len()..]);
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"_$%".contains(byte);
        loop {
            self.0 = self.0.trim_ascii_start();
            match self.0 {
                [] => return None,
                [b'/', b'/', ..] => self.skip_past(2, b"\n"),
                [b'/', b'*', ..] => self.skip_past(2, b"*/"),
                [b'"', ..] => self.skip_past(1, b"\""),
                [first, rest @ ..] if *first == b'.' || in_word(first) => {
                    return self.0.split_off(..1 + rest.iter().take_while(|byte| in_word(byte)).count());
                }
                _ => return self.0.split_off(..1),
            }
        }
    }
}

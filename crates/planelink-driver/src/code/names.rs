//! Finds a kernel that was not declared `extern "C"` by the name that it has in its source.

/// The entries that `wanted` names: itself, or else those that C++ mangled from it. It can have namespaces.
pub fn matching<'a>(entries: impl Iterator<Item = &'a str> + Clone, wanted: &str) -> Vec<&'a str> {
    if let Some(exact) = entries.clone().find(|entry| *entry == wanted) {
        return vec![exact];
    }
    let wanted: Vec<&str> = wanted.split("::").collect();
    entries.filter(|entry| path(entry).is_some_and(|path| path.ends_with(&wanted))).collect()
}

/// The namespaces and the name in a mangled symbol. A kernel is never a member of a class, so that is all there is.
fn path(symbol: &str) -> Option<Vec<&str>> {
    let rest = symbol.strip_prefix("_Z")?;
    let (nested, mut rest) = rest.strip_prefix('N').map_or((false, rest), |rest| (true, rest));
    let mut path = Vec::new();
    while nested || path.is_empty() {
        // `L` marks a name that is static.
        let part = rest.strip_prefix('L').unwrap_or(rest);
        let (digits, part) = part.split_at(part.bytes().take_while(u8::is_ascii_digit).count());
        let Ok(length) = digits.parse() else { break };
        let (name, after) = part.split_at_checked(length)?;
        path.push(name);
        rest = after;
    }
    Some(path)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_plain_name_finds_its_mangled_entries() {
        let entries =
            ["_Z6invert8pl_planeS_", "_ZN2fx4blurILi3EEEv8pl_plane", "_ZN3old4blurEPf", "_ZL4edgePf", "edge2", "_Z99x"];
        let find = |name| super::matching(entries.into_iter(), name);
        assert_eq!(find("invert"), [entries[0]]);
        assert_eq!(find("blur"), [entries[1], entries[2]]);
        assert_eq!(find("fx::blur"), [entries[1]]);
        assert_eq!(find("edge"), [entries[3]]);
        assert_eq!(find(entries[2]), [entries[2]]);
        for name in ["pl_plane", "fx", "inver", "", "x"] {
            assert_eq!(find(name), [""; 0], "{name}");
        }
    }
}

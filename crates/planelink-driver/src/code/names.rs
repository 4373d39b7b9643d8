//! Finds a kernel that was not declared `extern "C"` by the name that it has in its source.

use std::fmt;

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

/// Of a name with its namespaces.
const LONGEST_NAME: usize = 4096;
/// Enough for any number of namespaces. Deeper templates can take the demangler exponential time.
const MOST_DEPTH: u32 = 12;

/// The entries that `wanted` names: itself, or else those that C++ mangled from it. It can have namespaces.
pub fn matching<'a>(entries: impl Iterator<Item = &'a str> + Clone, wanted: &str) -> Vec<&'a str> {
    if let Some(exact) = entries.clone().find(|entry| *entry == wanted) {
        return vec![exact];
    }
    let wanted: Vec<&str> = wanted.split("::").collect();
    let last = wanted.last().map_or(String::new(), |name| format!("{}{name}", name.len()));
    let is_wanted = |name: String| Vec::from_iter(name.split("::")).ends_with(&wanted);
    entries.filter(|entry| heads(entry, &last).filter_map(|head| demangle(&head)).any(is_wanted)).collect()
}

/// The symbol without its template's arguments and its parameters, for each place where its name could end in `last`.
/// Those can nest deeper than the demangler goes, and are not needed.
fn heads<'a>(symbol: &'a str, last: &'a str) -> impl Iterator<Item = String> + 'a {
    let ends = symbol.match_indices(last).map(|(at, _)| at + last.len()).take_while(|end| *end <= LONGEST_NAME);
    ends.filter_map(|end| match symbol.split_at(end) {
        (head, rest) if head.starts_with("_ZN") => rest.starts_with(['E', 'I', 'B']).then(|| format!("{head}E")),
        (head, _) => head.starts_with("_Z").then(|| head.to_owned()),
    })
}

fn demangle(symbol: &str) -> Option<String> {
    let symbol = Symbol::new_with_options(symbol, &ParseOptions::default().recursion_limit(MOST_DEPTH)).ok()?;
    let mut name = Name(String::new());
    symbol.structured_demangle(&mut name, &DemangleOptions::new().no_params().no_return_type()).ok()?;
    Some(name.0)
}

/// Stops the demangler before a short symbol's references to itself fill the memory.
struct Name(String);

impl fmt::Write for Name {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        self.0.push_str(piece);
        if self.0.len() > LONGEST_NAME { Err(fmt::Error) } else { Ok(()) }
    }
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

    #[test]
    fn names_are_found_in_anonymous_namespaces_and_past_lambdas() {
        let entries = [
            "_ZN37_GLOBAL__N__8a1c9e2b_4_a_cu_5f2e7d10_4edgeEPf",
            "_ZN12_GLOBAL__N_14blurEPf",
            "_ZN2at6native29vectorized_elementwise_kernelILi4EZNS0_4fillERNS_6TensorEEUlfE_NS_6detail5ArrayIPcLi1EEEEEviT0_T1_",
        ];
        for (name, entry) in ["edge", "blur", "native::vectorized_elementwise_kernel"].into_iter().zip(entries) {
            assert_eq!(super::matching(entries.into_iter(), name), [entry]);
        }
        assert_eq!(super::matching(entries.into_iter(), "fill"), [""; 0]);
    }

    #[test]
    fn neither_deep_namespaces_nor_deep_arguments_hide_a_name() {
        let (namespaces, arguments) = ("1n".repeat(30), format!("{}i{}", "1aI".repeat(500), "E".repeat(500)));
        for symbol in
            [format!("_ZN{namespaces}1kEv"), format!("_Z1kI{arguments}Evv"), format!("_ZN1n1kI{arguments}EEvv")]
        {
            assert_eq!(super::matching([&*symbol].into_iter(), "k"), [&*symbol]);
        }
    }

    #[test]
    fn a_hostile_symbol_takes_little_time_and_memory() {
        // Each argument holds the one before it twice, so the whole text would have 2^34 names.
        let doubling = String::from_iter(('1'..='9').chain('A'..='Y').map(|last| format!("S0_IS{last}_S{last}_E")));
        let mut symbols = vec![format!("_ZN1aI1pIiiE{doubling}E1kEv")];
        for piece in ["P", "S_I", "1aI", "N1aI", "Z1aI", "DTcl", "cv1aI"] {
            symbols.extend([20, 30, 1000].map(|count| format!("_ZN1aI{}1kEv", piece.repeat(count))));
        }
        let began = std::time::Instant::now();
        assert_eq!(super::matching(symbols.iter().map(String::as_str), "k"), [""; 0]);
        assert!(began.elapsed().as_secs() < 5);
    }
}

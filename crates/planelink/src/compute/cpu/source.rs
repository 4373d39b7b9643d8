//! Finds the kernels in a preprocessed source, and takes out those that the CPU cannot run.
//!
//! A CPU runs a block's threads one after another, so none can wait for another or see its registers. The source is
//! split into its declarations, and each that names such a thing, or names one that does, is blanked.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
};

use crate::plan::CpuCode;

/// What `PL_KERNEL` and `__global__` are defined as.
pub(super) const KERNEL_MARK: &str = "pl_cpu_kernel_mark";
const TABLE: &str = CpuCode::TABLE;

/// Words whose parentheses are no function's parameters.
const ATTRIBUTES: [&str; 5] = ["__attribute__", "alignas", "decltype", "__declspec", "__cluster_dims__"];

pub(super) struct Prepared {
    pub text: String,
    pub has_kernels: bool,
    /// Each kernel that was taken out, and what it does.
    pub refused: Vec<(String, String)>,
}

#[derive(Clone, Copy)]
struct Token<'a> {
    text: &'a str,
    start: usize,
}

impl Token<'_> {
    fn is_word(&self) -> bool {
        self.text.starts_with(|first: char| first.is_alphabetic() || first == '_')
    }

    fn range(&self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }
}

/// One declaration outside any function or class.
struct Item<'a> {
    tokens: &'a [Token<'a>],
    /// Its namespaces, each with `::` after it.
    scope: String,
    /// What it declares.
    names: Vec<Token<'a>>,
    has_body: bool,
}

pub(super) fn prepare(preprocessed: &[u8]) -> Prepared {
    let text = String::from_utf8_lossy(preprocessed);
    let tokens = tokens(&text);
    let items = items(&tokens);
    let needs = needs(&items);

    let (mut edits, mut table, mut refused) = (Vec::new(), Vec::new(), Vec::new());
    for (index, (item, need)) in items.iter().zip(needs).enumerate() {
        let mark = item.tokens.iter().find(|token| token.text == KERNEL_MARK);
        let is_template = mark.is_some() && item.tokens[0].text == "template";
        let need = need.or_else(|| is_template.then(|| "is a template; call it from a plain kernel".to_owned()));
        let kernel = mark.zip(item.names.first()).filter(|_| item.has_body);
        if let (Some((mark, name)), None) = (kernel, &need) {
            // Its own name could be that of a function in the C library, such as `gamma`.
            let (scope, unique) = (&item.scope, format!("{}_pl{index}", name.text));
            table.push(format!("pl_cpu::entry<::{scope}{unique}>::named(\"{scope}{}\")", name.text));
            edits.extend([(mark.range(), String::new()), (name.range(), unique)]);
        } else if mark.is_some() || need.is_some() {
            refused.extend(kernel.zip(need).map(|((_, name), need)| (format!("{}{}", item.scope, name.text), need)));
            edits.extend(item.tokens.iter().map(|token| (token.range(), String::new())));
        }
    }

    let (mut edited, mut kept) = (String::with_capacity(text.len()), 0);
    edits.sort_by_key(|(range, _)| range.start);
    for (range, new) in edits {
        edited.extend([&text[kept..range.start], &new]);
        kept = range.end;
    }
    let export = if cfg!(windows) { "dllexport" } else { "visibility(\"default\")" };
    let text = format!(
        "{edited}{}\nstatic constexpr pl_cpu::kernel pl_cpu_kernels[] = {{{}}};\n\
         extern \"C\" __attribute__(({export})) const pl_cpu::table {TABLE} = {{1, {}, pl_cpu_kernels}};\n",
        &text[kept..],
        table.join(", "),
        table.len(),
    );
    Prepared { text, has_kernels: !table.is_empty(), refused }
}

/// What a word shows its user to need, with the three tokens before it.
fn need_of(before: &[Token<'_>], word: &str) -> Option<&'static str> {
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| word.starts_with(prefix));
    let is_attribute = matches!(before, [.., Token { text: "__attribute__", .. }, _, _]);
    Some(match word {
        "__shared__" => "shared memory",
        "shared" if is_attribute => "shared memory",
        "cooperative_groups" | "this_thread_block" | "this_grid" | "tiled_partition" => "cooperative groups",
        "__cluster_dims__" => "thread block clusters",
        "asm" | "__asm" | "__asm__" => "inline assembly",
        "__syncwarp" | "__activemask" | "__any_sync" | "__all_sync" | "__any" | "__all" => "a warp call",
        _ if starts(&["__syncthreads", "__barrier_sync", "__nvvm_bar"]) => "a barrier",
        _ if starts(&["__shfl", "__ballot", "__match_", "__reduce_", "__nvvm_shfl", "__nvvm_vote"]) => "a warp call",
        _ if starts(&["__nvvm_", "__builtin_amdgcn_"]) => "a GPU's own instruction",
        _ => return None,
    })
}

/// For each item, what it needs that the CPU lacks.
fn needs(items: &[Item<'_>]) -> Vec<Option<String>> {
    let direct_needs = |item: &Item<'_>| {
        item.tokens.iter().enumerate().find_map(|(at, token)| {
            need_of(&item.tokens[..at], token.text).map(|what| format!("needs {what} ({})", token.text))
        })
    };
    let mut needs: Vec<_> = items.iter().map(direct_needs).collect();
    let mut users: HashMap<&str, Vec<usize>> = HashMap::new();
    for (index, item) in items.iter().enumerate() {
        let words: HashSet<_> = item.tokens.iter().filter(|token| token.is_word()).map(|token| token.text).collect();
        words.into_iter().for_each(|word| users.entry(word).or_default().push(index));
    }
    let mut pending: Vec<usize> = (0..items.len()).filter(|index| needs[*index].is_some()).collect();
    while let Some(index) = pending.pop() {
        // No function calls a kernel, so a word that is also a kernel's name means something else.
        let is_kernel = items[index].tokens.iter().any(|token| token.text == KERNEL_MARK);
        let names = items[index].names.iter().filter(|_| !is_kernel);
        for user in names.filter_map(|name| users.remove(name.text)).flatten() {
            if needs[user].is_none() {
                needs[user] = needs[index].clone();
                pending.push(user);
            }
        }
    }
    needs
}

/// The tokens of all but the system's headers.
fn tokens(text: &str) -> Vec<Token<'_>> {
    let (mut tokens, mut system_files, mut in_system, mut start) = (Vec::new(), HashSet::new(), false, 0);
    for line in text.split_inclusive('\n') {
        if let Some(directive) = line.strip_prefix('#') {
            // `# LINE "FILE" FLAGS`, where 1 enters the file and 3 makes it a system header. What a system header's
            // macro expands to has the 3 alone.
            let is_marker = directive.trim_start().starts_with(|first: char| first.is_ascii_digit());
            if let (true, Some((file, flags))) =
                (is_marker, directive.split_once('"').and_then(|rest| rest.1.rsplit_once('"')))
            {
                if flags.contains('1') && flags.contains('3') {
                    system_files.insert(file);
                }
                in_system = system_files.contains(file);
            }
        } else if !in_system {
            let mut rest = line.trim_start();
            while !rest.is_empty() {
                let (token, after) = rest.split_at(token_length(rest));
                tokens.push(Token { text: token, start: start + line.len() - rest.len() });
                rest = after.trim_start();
            }
        }
        start += line.len();
    }
    tokens
}

fn token_length(text: &str) -> usize {
    let mut letters = text.char_indices();
    let Some((_, first)) = letters.next() else { return 0 };
    let in_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    let mut escaped = false;
    let end = match first {
        '"' | '\'' => {
            let closes = |letter| {
                !std::mem::replace(&mut escaped, false) && {
                    escaped = letter == '\\';
                    letter == first
                }
            };
            return text[1..].find(closes).map_or(text.len(), |at| at + 2);
        }
        // A number can have separators, as in 1'000.
        '0'..='9' => letters.find(|&(_, letter)| !in_word(letter) && letter != '\''),
        _ if in_word(first) => letters.find(|&(_, letter)| !in_word(letter)),
        _ => letters.next(),
    };
    end.map_or(text.len(), |(at, _)| at)
}

fn items<'a>(mut rest: &'a [Token<'a>]) -> Vec<Item<'a>> {
    let (mut items, mut scopes) = (Vec::new(), Vec::<String>::new());
    while let Some(first) = rest.first() {
        let head = &rest[..rest.iter().position(|token| matches!(token.text, "{" | ";" | "(")).unwrap_or(0)];
        let words: Vec<_> = head.iter().map(|token| token.text).collect();
        let length = match (&words[..], rest[head.len()].text) {
            _ if first.text == "}" => scopes.pop().map_or(1, |_| 1),
            (["namespace", path @ ..] | ["inline", "namespace", path @ ..], "{") => {
                scopes.push(if path.is_empty() { String::new() } else { path.concat() + "::" });
                head.len() + 1
            }
            (["extern", language], "{") if language.starts_with('"') => {
                scopes.push(String::new());
                head.len() + 1
            }
            _ => items.push_mut(item(rest, scopes.concat())).tokens.len(),
        };
        rest = &rest[length..];
    }
    items
}

/// The declaration that `tokens` starts with.
fn item<'a>(tokens: &'a [Token<'a>], scope: String) -> Item<'a> {
    let (mut names, mut depth, mut angles) = (Vec::new(), 0u32, 0u32);
    let (mut is_function, mut is_initialised) = (false, false);
    for (at, token) in tokens.iter().enumerate() {
        let before = at.checked_sub(1).map(|before| tokens[before]).filter(Token::is_word);
        let follows = |words: &[&str]| before.is_some_and(|before| words.contains(&before.text));
        match token.text {
            _ if depth > 0 || is_function || is_initialised => {}
            "<" if angles > 0 || follows(&["template"]) => angles += 1,
            ">" if angles > 0 => angles -= 1,
            _ if angles > 0 => {}
            "operator" => is_function = true,
            "(" if follows(&ATTRIBUTES) => {}
            "(" => (is_function, names) = (true, before.into_iter().collect()),
            "=" | "[" | "," | ";" | "{" | ":" => {
                names.extend(before);
                is_initialised = token.text == "=";
            }
            _ => {}
        }
        match token.text {
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" => depth = depth.saturating_sub(1),
            _ => {}
        }
        let has_body = is_function && token.text == "}";
        if depth == 0 && (has_body || token.text == ";") {
            return Item { tokens: &tokens[..=at], scope, names, has_body };
        }
    }
    Item { tokens, scope, names, has_body: false }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn prepared(source: &str) -> Prepared {
        prepare(source.replace("KERNEL", KERNEL_MARK).as_bytes())
    }

    #[test]
    fn kernels_are_found_however_they_are_declared() {
        let Prepared { text, refused, .. } = prepared(
            r#"# 1 "math.h" 1 3 4
            double gamma(double) __asm__("g");
# 2 "a.cu" 2
            struct alignas(16) S { int a; int f() { return '}'; } } s = {1'0};
            template <int N = 3, class T = Of<int>> T sum(T v) { return v * "{\""[0]; }
            KERNEL void gamma(int);
            extern "C" { KERNEL void gamma(int n) { if (n) {} } }
            namespace fx::v2 { namespace { void
# 7 "a.cu" 3 4
            KERNEL
# 7 "a.cu"
            __attribute__((hot)) blur(S s) {} } }
            extern "C" KERNEL void last() {}"#,
        );
        assert_eq!(refused, []);
        let names: Vec<_> = text.split("::named(\"").skip(1).filter_map(|rest| rest.split('"').next()).collect();
        assert_eq!(names, ["gamma", "fx::v2::blur", "last"]);
        assert!(text.contains("entry<::fx::v2::blur_pl4>") && !text.contains(KERNEL_MARK), "{text}");
    }

    #[test]
    fn only_the_kernels_that_need_a_gpu_are_refused() {
        let Prepared { text, refused, .. } = prepared(
            "__shared__ float tile[16];
            namespace cg = cooperative_groups;
            float across(float v) { return __shfl_xor_sync(~0, v, 1); }
            struct Sum { float of(float v) { return across(v); } };
            KERNEL void tiled() { tile[0] = 1; }
            KERNEL void waits() { __syncthreads(); }
            KERNEL void sums() { Sum().of(1); }
            KERNEL void groups() { cg::sync(); }
            KERNEL void held() { extern __attribute__((shared)) int words[]; }
            template <int N> KERNEL void generic() {}
            KERNEL void plain(int shared, int waits) {}",
        );
        let wanted = [
            ("tiled", "needs shared memory (__shared__)"),
            ("waits", "needs a barrier (__syncthreads)"),
            ("sums", "needs a warp call (__shfl_xor_sync)"),
            ("groups", "needs cooperative groups (cooperative_groups)"),
            ("held", "needs shared memory (shared)"),
            ("generic", "is a template; call it from a plain kernel"),
        ];
        assert_eq!(refused, wanted.map(|(name, why)| (name.to_owned(), why.to_owned())));
        assert!(text.contains("named(\"plain\")") && !text.contains("across"), "{text}");
    }

    #[test]
    fn no_cut_of_a_source_causes_a_panic() {
        let source = "namespace é { extern \"C\" { KERNEL void k(int a[2]) { 'é'; \"\\\"\" } } } } ; template <";
        for (cut, _) in source.char_indices() {
            assert!([&source[..cut], &source[cut..]].iter().all(|part| prepared(part).text.contains(TABLE)));
        }
    }
}

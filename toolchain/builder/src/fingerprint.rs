//! A hash of all the code and data that one function reaches, from a module's LLVM assembly.
//!
//! The compiler numbers constants, attributes and metadata through the whole crate, so an edit
//! anywhere renames them everywhere. Here each counts by its contents instead.

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
    iter,
};

/// The starts of names that the compiler makes up.
const MADE_UP: [&str; 4] = ["#", "!", "@anon.", "@vtable."];
/// Marks inline assembly with its offset in the crate's source, for error messages alone.
const SOURCE_OFFSET: &str = "!srcloc";
/// The item that holds every line that defines nothing: the target, and the compiler's version.
const PREAMBLE: &str = "";

/// A function, a global, a group of attributes or a node of metadata.
#[derive(Default)]
struct Item<'a> {
    /// Of its text, without the names that are made up.
    hash: DefaultHasher,
    mentions: Vec<&'a str>,
}

pub struct Fingerprints<'a> {
    items: HashMap<&'a str, Item<'a>>,
}

impl<'a> Fingerprints<'a> {
    pub fn new(assembly: &'a str) -> Self {
        let mut items = HashMap::<_, Item>::new();
        let mut rest = assembly;
        while !rest.is_empty() {
            let end = if rest.starts_with("define ") { "\n}\n" } else { "\n" };
            let text;
            (text, rest) = rest.split_once(end).unwrap_or((rest, ""));
            if !(text.is_empty() || text.starts_with(';') || text.starts_with("source_filename")) {
                items.entry(defined_by(text).unwrap_or(PREAMBLE)).or_default().add(text);
            }
        }
        Self { items }
    }

    /// Changes whenever anything does that the function `symbol` depends on.
    pub fn of(&self, symbol: &str) -> u64 {
        let function = format!("@{symbol}");
        let mut queue = vec![PREAMBLE, &function];
        if !self.items.contains_key(&*function) {
            // LLVM has escaped the name, so everything counts.
            queue.extend(self.items.keys());
        }
        let (mut places, mut hash) = (HashMap::new(), DefaultHasher::new());
        while let Some(name) = queue.pop() {
            let Some(item) = self.items.get(name) else { continue };
            let new = places.len();
            if *places.entry(name).or_insert(new) == new {
                item.hash.finish().hash(&mut hash);
                queue.extend(&item.mentions);
            }
            places[name].hash(&mut hash);
        }
        hash.finish()
    }
}

impl<'a> Item<'a> {
    fn add(&mut self, text: &'a str) {
        let (mut hashed, mut previous) = (0, "");
        for (start, name) in names(text) {
            if MADE_UP.iter().any(|prefix| name.starts_with(prefix)) && !is_keyword(name) {
                text[hashed..start].hash(&mut self.hash);
                hashed = start + name.len();
            }
            if previous != SOURCE_OFFSET {
                self.mentions.push(name);
            }
            previous = name;
        }
        text[hashed..].hash(&mut self.hash);
    }
}

/// Whether `name` is like `!range`, and not like `!7`.
fn is_keyword(name: &str) -> bool {
    name.strip_prefix('!').is_some_and(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()))
}

/// The name that `text` defines, unless that concerns the whole module, as `@llvm.used` does.
fn defined_by(text: &str) -> Option<&str> {
    let starts = ["define ", "declare ", "attributes ", "@", "!"];
    let defines = starts.iter().any(|start| text.starts_with(start)) && !text.starts_with("@llvm.");
    names(text).next().map(|(_, name)| name).filter(|name| defines && !is_keyword(name))
}

/// Each `@global`, `#attributes` and `!metadata` outside strings, with its offset.
fn names(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let (bytes, mut at) = (text.as_bytes(), 0);
    let after_string = |quote: usize| text[quote + 1..].find('"').map(|len| quote + len + 2);
    iter::from_fn(move || {
        while at < bytes.len() {
            match bytes[at] {
                b'"' => at = after_string(at)?,
                b'@' | b'#' | b'!' => {
                    let start = at;
                    at += 1;
                    if bytes.get(at) == Some(&b'"') {
                        at = after_string(at)?;
                    }
                    let in_name = |b: &&u8| b.is_ascii_alphanumeric() || b"-$._".contains(b);
                    at += bytes[at..].iter().take_while(in_name).count();
                    return Some((start, &text[start..at]));
                }
                _ => at += 1,
            }
        }
        None
    })
}

#[cfg(test)]
mod tests {
    use super::Fingerprints;

    const MODULE: &str = r#"source_filename = "first"
target triple = "nvptx64-nvidia-cuda"
@anon.ab.0 = constant [4 x i8] c"@f#1"
@anon.ab.1 = constant i32 7

define void @kernel() #0 {
  call void @"help$er"(ptr @anon.ab.0, ptr @anon.ab.1, ptr @anon.ab.0)
  call void asm "bar.sync 0;", ""(), !srcloc !2
  ret void
}

define void @"help$er"(ptr %0) {
  %2 = load i8, ptr %0, !range !1
  ret void
}

define i32 @other() {
  ret i32 11
}

attributes #0 = { nounwind }
!llvm.ident = !{!0}
!0 = !{!"rustc 1"}
!1 = !{i8 0, i8 2}
!2 = !{i64 1234}
"#;

    fn changes((old, new): (&str, &str)) -> bool {
        assert!(MODULE.contains(old), "{old}");
        let fingerprint = |text| Fingerprints::new(text).of("kernel");
        fingerprint(MODULE) != fingerprint(&MODULE.replace(old, new))
    }

    #[test]
    fn an_edit_elsewhere_changes_nothing() {
        for edit in [
            ("i32 11", "i32 12"),
            ("attributes", "; New\ndefine void @new() {\n  ret void\n}\n\nattributes"),
            ("anon.ab.", "anon.cd.1"),
            ("#0", "#5"),
            ("!1", "!8"),
            ("1234", "1300"),
            ("first", "second"),
        ] {
            assert!(!changes(edit), "{edit:?}");
        }
    }

    #[test]
    fn whatever_a_kernel_reaches_counts() {
        for edit in [
            ("load i8", "load i16"),
            ("i32 7", "i32 8"),
            ("@f#1", "@f#2"),
            ("ptr @anon.ab.0)", "ptr @anon.ab.1)"),
            ("bar.sync 0", "bar.sync 1"),
            ("nounwind", "noinline"),
            ("!range", "!align"),
            ("i8 2}", "i8 3}"),
            ("rustc 1", "rustc 2"),
            ("nvptx64", "nvptx"),
        ] {
            assert!(changes(edit), "{edit:?}");
        }
    }
}

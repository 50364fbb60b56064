//! Panics that name their place at the price of one store.
//!
//! Once a kernel is optimised, every panic that is left is a call whose arguments are constants.
//! Each gets a number, which it stores in host memory before it traps. What the numbers mean is
//! listed in comments at the end of the PTX, where the host looks them up.
//!
//! SAFETY, for this file: as in `mend`.

use crate::{
    Error,
    llvm::{Machine, Module, Ref, is},
};
use std::{ffi::CStr, path::Path};

/// What the panic handler of `ferrowarp-std` calls, with the line, column, file and message.
pub const HANDLER: &CStr = c"__ferrowarp_panic";

/// The host points `ferrowarp_panic` at the word for the number. One that does not gets a trap.
const DEFINITION: &str = r#"
@ferrowarp_panic = addrspace(1) externally_initialized global i64 0, align 8

define void @__ferrowarp_panic(i32 %number, i32, ptr, ptr) alwaysinline {
  call void asm sideeffect "{ .reg .b64 word; .reg .pred known; ld.global.b64 word, [ferrowarp_panic]; setp.ne.b64 known, word, 0; @known st.volatile.global.b32 [word], $0; membar.sys; }", "r"(i32 %number)
  call void @llvm.trap()
  unreachable
}

declare void @llvm.trap()
"#;

/// Numbers the panics of an optimised module, and returns their list. `source` is the folder of
/// the kernel crate, from which file names start.
pub fn number(module: &Module, machine: &Machine, source: &Path) -> Result<String, Error> {
    let (api, mut places) = (module.api, Vec::new());
    unsafe {
        let handler = (api.GetNamedFunction)(module.raw, HANDLER.as_ptr());
        if handler.is_null() {
            return Ok(String::new());
        }
        for call in module.calls(handler) {
            let place = describe(module, call, source.parent().unwrap_or(source));
            let index = places.iter().position(|known| *known == place).unwrap_or(places.len());
            places.extend((index == places.len()).then_some(place));
            let word = (api.TypeOf)((api.GetOperand)(call, 0));
            (api.SetOperand)(call, 0, (api.ConstInt)(word, index as u64 + 1, 0));
        }
        module.link(DEFINITION)?;
        let handler = (api.GetNamedFunction)(module.raw, HANDLER.as_ptr());
        (api.SetLinkage)(handler, crate::mend::INTERNAL_LINKAGE);
    }
    module.run_passes(c"always-inline,function(dce),globaldce", machine)?;
    Ok(places.iter().zip(1..).map(|(place, n)| format!("// panic {n} {place}\n")).collect())
}

/// `file:line:column`, and the message if it has no arguments. PTX takes only ASCII.
unsafe fn describe(module: &Module, call: Ref, root: &Path) -> String {
    let api = module.api;
    let [line, column, file, message] = [0, 1, 2, 3].map(|i| unsafe { (api.GetOperand)(call, i) });
    let number = |n| unsafe { is(api.IsAConstantInt, n).then(|| (api.ConstIntGetZExtValue)(n)) };
    let text = |pointer| str::from_utf8(unsafe { module.bytes(pointer) }?).ok();
    let place = match (text(file), number(line), number(column)) {
        (Some(file), Some(line), Some(column)) => {
            let file = Path::new(file.trim_end_matches('\0'));
            format!("{}:{line}:{column}", file.strip_prefix(root).unwrap_or(file).display())
        }
        _ => "a line known only at run time".into(),
    };
    let whole = text(message).map_or(place.clone(), |message| format!("{place}: {message}"));
    let ascii =
        |c: char| if matches!(c, ' '..='~') { c.into() } else { c.escape_default().to_string() };
    whole.chars().map(ascii).collect()
}

//! What rustc cannot say about GPU code, said in its bitcode instead.
//!
//! SAFETY, for this file: every `Ref` comes from the module at hand, and has the kind that the
//! LLVM function given it expects.

use crate::{
    Error,
    llvm::{Module, Ref, c_string},
};
use std::{ffi::c_uint, slice};

/// `#[kernel]` exports, under this prefix and the kernel's name, the numbers of an [`Entry`].
const RECORD: &str = "__ferrowarp_kernel_";

const FUNCTION: c_uint = c_uint::MAX;
const PTX_KERNEL_CONVENTION: c_uint = 71;
const INTERNAL_LINKAGE: c_uint = 8;
const GLOBAL_SPACE: c_uint = 1;

/// What `ferrowarp-std` needs and Rust cannot write: anything with an address space.
const SUPPORT: &str = r#"
@dynamic_shared = external addrspace(3) global [0 x i8], align 1024

define ptr @__ferrowarp_dynamic_shared() {
  ret ptr addrspacecast (ptr addrspace(3) @dynamic_shared to ptr)
}

define i32 @__ferrowarp_shared_address(ptr %generic) {
  %shared = addrspacecast ptr %generic to ptr addrspace(3)
  %address = ptrtoint ptr addrspace(3) %shared to i32
  ret i32 %address
}
"#;

/// A kernel's entry point.
#[derive(Clone, Debug)]
pub struct Entry {
    pub symbol: String,
    /// Compute capability, as in `sm_75`.
    pub capability: u32,
    /// Launch bounds; 0 means none.
    threads: u32,
    resident: u32,
}

/// The kernels of `module`, by name.
pub fn entries(module: &Module) -> Vec<Entry> {
    let entry = |global| unsafe {
        let symbol = module.name(global).strip_prefix(RECORD)?.to_owned();
        let mut len = 0;
        let start = (module.api.GetAsString)((module.api.GetInitializer)(global), &mut len);
        let (words, _) = slice::from_raw_parts(start, len).as_chunks();
        let [capability, threads, resident] = [0, 1, 2].map(|i| u32::from_le_bytes(words[i]));
        Some(Entry { symbol, capability, threads, resident })
    };
    let mut entries: Vec<_> = module.globals().into_iter().filter_map(entry).collect();
    entries.sort_by(|a, b| a.symbol.cmp(&b.symbol));
    entries
}

/// Prepares the whole module for optimisation.
///
/// Code is marked convergent, or LLVM would copy shuffles and barriers into the arms of a
/// branch. Functions are inlined unless they opt out, so that their arrays stay in registers, and
/// lose their target, so that each takes that of its kernel.
pub fn prepare(module: &Module) -> Result<(), Error> {
    module.link(SUPPORT)?;
    let api = module.api;
    unsafe {
        let kind = |name: &str| (api.GetEnumAttributeKindForName)(name.as_ptr(), name.len());
        let attribute = |name| (api.CreateEnumAttribute)(module.context(), kind(name), 0);
        let convergent = attribute("convergent");
        for function in module.functions() {
            for key in ["target-cpu", "target-features"] {
                (api.RemoveStringAttributeAtIndex)(
                    function,
                    FUNCTION,
                    key.as_ptr(),
                    key.len() as _,
                );
            }
            if (api.IsDeclaration)(function) == 0 {
                (api.AddAttributeAtIndex)(function, FUNCTION, convergent);
                if (api.GetEnumAttributeAtIndex)(function, FUNCTION, kind("noinline")).is_null() {
                    (api.AddAttributeAtIndex)(function, FUNCTION, attribute("alwaysinline"));
                }
            }
        }
        for step in module.instructions() {
            if is(api.IsACallInst, step) {
                let callee = (api.GetCalledValue)(step);
                if is(api.IsAInlineAsm, callee) || module.name(callee).ends_with("sreg.tid.x") {
                    (api.AddCallSiteAttribute)(step, FUNCTION, convergent);
                }
            }
        }
    }
    Ok(())
}

/// Makes `entries` kernels, with their launch bounds, and everything else private to the module.
pub fn export(module: &Module, entries: &[Entry]) {
    let api = module.api;
    for value in module.functions().into_iter().chain(module.globals()) {
        unsafe {
            let name = module.name(value);
            if let Some(entry) = entries.iter().find(|entry| entry.symbol == name) {
                (api.SetFunctionCallConv)(value, PTX_KERNEL_CONVENTION);
                let bounds = [(c"nvvm.maxntid", entry.threads), (c"nvvm.minctasm", entry.resident)];
                for (key, bound) in bounds.into_iter().filter(|&(_, bound)| bound != 0) {
                    let bound = c_string(bound);
                    (api.AddTargetDependentFunctionAttr)(value, key.as_ptr(), bound.as_ptr());
                }
            } else if (api.IsDeclaration)(value) == 0 && !name.starts_with("llvm.") {
                (api.SetVisibility)(value, 0);
                (api.SetLinkage)(value, INTERNAL_LINKAGE);
            }
        }
    }
}

/// Says that pointers inside the struct parameters of `kernels` point to global memory. They
/// arrive as integers, and would be used through slower generic loads and stores. The optimiser
/// would fold the casts away, so this comes after it.
pub fn mark_global_pointers(module: &Module, kernels: &[Entry]) {
    let api = module.api;
    unsafe {
        let global = (api.PointerTypeInContext)(module.context(), GLOBAL_SPACE);
        let builder = (api.CreateBuilderInContext)(module.context());
        for pointer in module.instructions().filter(|&step| is(api.IsAIntToPtrInst, step)) {
            let mut origin = (api.GetOperand)(pointer, 0);
            while is(api.IsAExtractValueInst, origin) {
                origin = (api.GetOperand)(origin, 0);
            }
            let of_kernel =
                |kernel: &Entry| kernel.symbol == module.name((api.GetParamParent)(origin));
            if is(api.IsAArgument, origin) && kernels.iter().any(of_kernel) {
                let (generic, name) = ((api.TypeOf)(pointer), c"".as_ptr());
                (api.PositionBuilderBefore)(builder, (api.GetNextInstruction)(pointer));
                let there = (api.BuildAddrSpaceCast)(builder, pointer, global, name);
                let back = (api.BuildAddrSpaceCast)(builder, there, generic, name);
                (api.ReplaceAllUsesWith)(pointer, back);
                (api.SetOperand)(there, 0, pointer);
            }
        }
        (api.DisposeBuilder)(builder);
    }
}

unsafe fn is(kind: unsafe extern "C" fn(Ref) -> Ref, value: Ref) -> bool {
    !unsafe { kind(value) }.is_null()
}

//! What rustc cannot say about GPU code, said in its bitcode instead.
//!
//! SAFETY, for this file: every `Ref` comes from the module at hand, and has the kind that the
//! LLVM function given it expects.

use crate::{
    Error,
    llvm::{Module, Ref, c_string, is},
    panics,
};
use std::{
    array,
    ffi::{CStr, c_uint},
};

/// `#[kernel]` exports, under this prefix and the kernel's name, the numbers of an [`Entry`].
const RECORD: &str = "__ferrowarp_kernel_";

const FUNCTION: c_uint = c_uint::MAX;
const RESULT: c_uint = 0;
const PTX_KERNEL_CONVENTION: c_uint = 71;
pub const INTERNAL_LINKAGE: c_uint = 8;
const GLOBAL_SPACE: c_uint = 1;
const SHARED_SPACE: c_uint = 3;
const CONSTANT_SPACE: c_uint = 4;
/// What a tensor map needs.
const GRID_CONSTANT_ALIGNMENT: u64 = 64;
/// Parts of the symbols of the code that formats text. Inlined and unrolled, it takes the driver
/// many seconds to compile.
const FORMATTING: [&str; 3] = ["3fmt", "7flt2dec", "6bignum"];
const DRIVER_FUNCTIONS: [&str; 3] = ["vprintf", "malloc", "free"];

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
#[derive(Clone, Debug, Hash)]
pub struct Entry {
    pub symbol: String,
    /// Compute capability, as in `sm_75`.
    pub capability: u32,
    /// A hash of the kernel's module path, which the host checks.
    pub origin: u32,
    /// Launch bounds; 0 means none.
    threads: u32,
    resident: u32,
    block: [u32; 3],
    /// A bit for each parameter that is a `#[grid_constant]`.
    grid_constants: u32,
}

/// The kernels of `module`, by name.
pub fn entries(module: &Module) -> Vec<Entry> {
    let entry = |global| unsafe {
        let symbol = module.name(global).strip_prefix(RECORD)?.to_owned();
        let (words, _) = module.bytes(global)?.as_chunks();
        let [capability, threads, resident, grid_constants, origin, block @ ..] =
            array::from_fn::<_, 8, _>(|i| u32::from_le_bytes(words[i]));
        Some(Entry { symbol, capability, origin, threads, resident, block, grid_constants })
    };
    let mut entries: Vec<_> = module.globals().into_iter().filter_map(entry).collect();
    entries.sort_by(|a, b| a.symbol.cmp(&b.symbol));
    entries
}

/// Prepares the whole module for optimisation.
///
/// Code is marked convergent, or LLVM would copy shuffles and barriers into the arms of a
/// branch. Functions are inlined unless they opt out, so that their arrays stay in registers, and
/// lose their target, so that each takes that of its kernel. The functions behind a panic cannot
/// opt out: inlined, nothing is left of them but its place.
pub fn prepare(module: &Module) -> Result<(), Error> {
    module.link(SUPPORT)?;
    place_statics(module);
    let api = module.api;
    unsafe {
        let attribute = |name| (api.CreateEnumAttribute)(module.context(), kind(module, name), 0);
        let convergent = attribute("convergent");
        let has = |function, name| {
            !(api.GetEnumAttributeAtIndex)(function, FUNCTION, kind(module, name)).is_null()
        };
        for function in module.functions() {
            for key in ["target-cpu", "target-features"] {
                let len = key.len() as c_uint;
                (api.RemoveStringAttributeAtIndex)(function, FUNCTION, key.as_ptr(), len);
            }
            if (api.IsDeclaration)(function) == 0 {
                (api.AddAttributeAtIndex)(function, FUNCTION, convergent);
                let name = module.name(function);
                let small = has(function, "inlinehint") || has(function, "alwaysinline");
                let formats = !small && FORMATTING.iter().any(|part| name.contains(part));
                if formats && !has(function, "noreturn") {
                    (api.AddAttributeAtIndex)(function, FUNCTION, attribute("optsize"));
                    (api.AddAttributeAtIndex)(function, FUNCTION, attribute("minsize"));
                } else if has(function, "noreturn") || !has(function, "noinline") {
                    (api.RemoveEnumAttributeAtIndex)(function, FUNCTION, kind(module, "noinline"));
                    (api.AddAttributeAtIndex)(function, FUNCTION, attribute("alwaysinline"));
                }
            } else if module.name(function).as_bytes() == panics::HANDLER.to_bytes() {
                (api.AddAttributeAtIndex)(function, FUNCTION, attribute("nomerge"));
            }
        }
        for call in module.instructions().filter(|&step| is(api.IsACallInst, step)) {
            let callee = (api.GetCalledValue)(call);
            // A convergent thread index is read anew where it is used, so what is derived from it
            // is not hoisted out of loops, where it would hold registers.
            if is(api.IsAInlineAsm, callee) || module.name(callee).ends_with("sreg.tid.x") {
                (api.AddCallSiteAttribute)(call, FUNCTION, convergent);
            } else if is(api.IsAFunction, callee) && has(callee, "noreturn") {
                (api.RemoveCallSiteEnumAttribute)(call, FUNCTION, kind(module, "noinline"));
            }
        }
    }
    Ok(())
}

fn kind(module: &Module, attribute: &str) -> c_uint {
    unsafe { (module.api.GetEnumAttributeKindForName)(attribute.as_ptr(), attribute.len()) }
}

/// Moves each static that `#[address_space]` put in a section to the space of that name.
fn place_statics(module: &Module) {
    let api = module.api;
    for old in module.globals() {
        unsafe {
            let (section, ty) = ((api.GetSection)(old), (api.GlobalGetValueType)(old));
            let section = (!section.is_null()).then(|| CStr::from_ptr(section).to_bytes());
            let (space, value) = match section {
                Some(b".shared") => (SHARED_SPACE, (api.GetUndef)(ty)),
                Some(b".constant") => (CONSTANT_SPACE, (api.GetInitializer)(old)),
                _ => continue,
            };
            let new = (api.AddGlobalInAddressSpace)(module.raw, ty, c"".as_ptr(), space);
            (api.SetInitializer)(new, value);
            (api.SetAlignment)(new, (api.GetAlignment)(old));
            (api.SetLinkage)(new, (api.GetLinkage)(old));
            (api.ReplaceAllUsesWith)(old, (api.ConstAddrSpaceCast)(new, (api.TypeOf)(old)));
            let name = module.name(old);
            (api.DeleteGlobal)(old);
            (api.SetValueName2)(new, name.as_ptr(), name.len());
        }
    }
}

/// Makes `entries` kernels, and everything else private to the module. With `named_statics`, a
/// `#[no_mangle]` static stays public, for the host to read and write.
pub fn export(module: &Module, entries: &[Entry], named_statics: bool) {
    for function in module.functions() {
        let name = unsafe { module.name(function) };
        if let Some(entry) = entries.iter().find(|entry| entry.symbol == name) {
            unsafe { make_kernel(module, function, entry) };
        }
    }
    internalise(module, entries, named_statics);
}

/// The second half of [`export`]: all but `entries` becomes private to the module.
pub fn internalise(module: &Module, entries: &[Entry], named_statics: bool) {
    let api = module.api;
    for value in module.functions().into_iter().chain(module.globals()) {
        unsafe {
            let name = module.name(value);
            let named = is(api.IsAGlobalVariable, value) && !name.starts_with('_');
            if entries.iter().all(|entry| entry.symbol != name)
                && (api.IsDeclaration)(value) == 0
                && !(name.starts_with("llvm.") || named && named_statics)
            {
                (api.SetVisibility)(value, 0);
                (api.SetLinkage)(value, INTERNAL_LINKAGE);
            }
        }
    }
}

unsafe fn make_kernel(module: &Module, function: Ref, entry: &Entry) {
    let (api, context) = (module.api, module.context());
    let [x, y, z] = entry.block;
    let bounds = [
        (c"nvvm.reqntid", x != 0, format!("{x},{y},{z}")),
        (c"nvvm.maxntid", x == 0 && entry.threads != 0, entry.threads.to_string()),
        (c"nvvm.minctasm", entry.resident != 0, entry.resident.to_string()),
    ];
    unsafe {
        (api.SetFunctionCallConv)(function, PTX_KERNEL_CONVENTION);
        for (key, _, bound) in bounds.into_iter().filter(|&(_, given, _)| given) {
            (api.AddTargetDependentFunctionAttr)(function, key.as_ptr(), c_string(bound).as_ptr());
        }
        // Attributes count parameters from 1.
        for index in (1..=u32::BITS).filter(|index| entry.grid_constants >> (index - 1) & 1 == 1) {
            let size =
                (api.GetEnumAttributeAtIndex)(function, index, kind(module, "dereferenceable"));
            let bytes = if size.is_null() { 1 } else { (api.GetEnumAttributeValue)(size) };
            let ty = (api.ArrayType2)((api.Int8TypeInContext)(context), bytes);
            let key = "nvvm.grid_constant";
            for attribute in [
                (api.CreateTypeAttribute)(context, kind(module, "byval"), ty),
                (api.CreateEnumAttribute)(context, kind(module, "align"), GRID_CONSTANT_ALIGNMENT),
                (api.CreateStringAttribute)(context, key.as_ptr(), key.len() as _, c"".as_ptr(), 0),
            ] {
                (api.AddAttributeAtIndex)(function, index, attribute);
            }
        }
    }
}

/// Makes the block's size a constant, and bounds the thread's index, in a module whose only
/// kernel fixes that size.
pub fn fix_block(module: &Module, entry: &Entry) {
    let api = module.api;
    let reads = |register: String| unsafe {
        let name = c_string(format!("llvm.nvvm.read.ptx.sreg.{register}"));
        module.calls((api.GetNamedFunction)(module.raw, name.as_ptr()))
    };
    for (axis, size) in ["x", "y", "z"].into_iter().zip(entry.block.map(u64::from)) {
        if size == 0 {
            continue;
        }
        unsafe {
            for call in reads(format!("ntid.{axis}")) {
                (api.ReplaceAllUsesWith)(call, (api.ConstInt)((api.TypeOf)(call), size, 0));
            }
            let range = kind(module, "range");
            let range = (api.CreateConstantRangeAttribute)(module.context(), range, 32, &0, &size);
            reads(format!("tid.{axis}"))
                .for_each(|call| (api.AddCallSiteAttribute)(call, RESULT, range));
        }
    }
}

/// A function that the optimised `module` calls and that neither it nor the driver defines.
pub fn missing_function(module: &Module) -> Option<String> {
    let declared = |&function: &Ref| unsafe { (module.api.IsDeclaration)(function) != 0 };
    let mut names =
        module.functions().into_iter().filter(declared).map(|f| unsafe { module.name(f) });
    names.find(|name| !name.starts_with("llvm.") && !DRIVER_FUNCTIONS.contains(&name.as_str()))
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

//! The part of LLVM's C API that the link step uses.

use crate::Error;
use libloading::Library;
use std::{
    ffi::{CStr, CString, c_char, c_int, c_uint, c_void},
    iter,
    path::Path,
    ptr, slice,
    sync::OnceLock,
};

/// Any LLVM object.
pub type Ref = *mut c_void;
type Text = *const c_char;

/// Loops with a constant count of up to 64 are unrolled, whatever their size, so that the arrays
/// they index stay in registers. No other loop is touched.
const OPTIONS: [&CStr; 7] = [
    c"ferrowarp",
    c"-unroll-threshold-aggressive=1000000",
    c"-unroll-full-max-count=64",
    c"-unroll-allow-partial=false",
    c"-unroll-runtime=false",
    c"-unroll-allow-peeling=false",
    c"-disable-loop-idiom-all",
];

macro_rules! api {
    ($($name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        /// LLVM's functions, without their `LLVM` prefix.
        #[allow(non_snake_case)]
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
            _library: Library,
        }

        impl Api {
            unsafe fn open(path: &Path) -> Result<Self, libloading::Error> {
                unsafe {
                    let library = Library::new(path)?;
                    Ok(Self {
                        $($name: *library.get(concat!("LLVM", stringify!($name)))?,)*
                        _library: library,
                    })
                }
            }
        }
    };
}

api! {
    InitializeNVPTXTargetInfo();
    InitializeNVPTXTarget();
    InitializeNVPTXTargetMC();
    InitializeNVPTXAsmPrinter();
    ParseCommandLineOptions(c_int, *const Text, Text);
    ContextCreate() -> Ref;
    ContextDispose(Ref);
    CreateMemoryBufferWithMemoryRangeCopy(*const u8, usize, Text) -> Ref;
    GetBufferStart(Ref) -> *const u8;
    GetBufferSize(Ref) -> usize;
    DisposeMemoryBuffer(Ref);
    ParseIRInContext(Ref, Ref, *mut Ref, *mut Text) -> c_int;
    WriteBitcodeToMemoryBuffer(Ref) -> Ref;
    LinkModules2(Ref, Ref) -> c_int;
    GetDataLayoutStr(Ref) -> Text;
    SetDataLayout(Ref, Text);
    CloneModule(Ref) -> Ref;
    DisposeModule(Ref);
    GetModuleContext(Ref) -> Ref;
    PrintModuleToString(Ref) -> Text;
    DisposeMessage(Text);
    GetFirstFunction(Ref) -> Ref;
    GetNextFunction(Ref) -> Ref;
    GetFirstGlobal(Ref) -> Ref;
    GetNextGlobal(Ref) -> Ref;
    GetFirstBasicBlock(Ref) -> Ref;
    GetNextBasicBlock(Ref) -> Ref;
    GetFirstInstruction(Ref) -> Ref;
    GetNextInstruction(Ref) -> Ref;
    GetValueName2(Ref, *mut usize) -> *const u8;
    GetInitializer(Ref) -> Ref;
    SetInitializer(Ref, Ref);
    GetAsString(Ref, *mut usize) -> *const u8;
    IsConstantString(Ref) -> c_int;
    IsAConstantDataSequential(Ref) -> Ref;
    IsAGlobalVariable(Ref) -> Ref;
    IsAConstantInt(Ref) -> Ref;
    ConstIntGetZExtValue(Ref) -> u64;
    ConstInt(Ref, u64, c_int) -> Ref;
    ConstAddrSpaceCast(Ref, Ref) -> Ref;
    GetUndef(Ref) -> Ref;
    GetSection(Ref) -> Text;
    GlobalGetValueType(Ref) -> Ref;
    AddGlobalInAddressSpace(Ref, Ref, Text, c_uint) -> Ref;
    DeleteGlobal(Ref);
    GetAlignment(Ref) -> c_uint;
    SetAlignment(Ref, c_uint);
    GetLinkage(Ref) -> c_uint;
    SetValueName2(Ref, *const u8, usize);
    GetNamedFunction(Ref, Text) -> Ref;
    Int8TypeInContext(Ref) -> Ref;
    ArrayType2(Ref, u64) -> Ref;
    CreateConstantRangeAttribute(Ref, c_uint, c_uint, &u64, &u64) -> Ref;
    CreateTypeAttribute(Ref, c_uint, Ref) -> Ref;
    CreateStringAttribute(Ref, *const u8, c_uint, Text, c_uint) -> Ref;
    GetEnumAttributeValue(Ref) -> u64;
    RemoveEnumAttributeAtIndex(Ref, c_uint, c_uint);
    GetOperand(Ref, c_uint) -> Ref;
    SetOperand(Ref, c_uint, Ref);
    IsDeclaration(Ref) -> c_int;
    IsACallInst(Ref) -> Ref;
    IsAInlineAsm(Ref) -> Ref;
    IsAIntToPtrInst(Ref) -> Ref;
    IsAExtractValueInst(Ref) -> Ref;
    IsAArgument(Ref) -> Ref;
    GetCalledValue(Ref) -> Ref;
    TypeOf(Ref) -> Ref;
    GetParamParent(Ref) -> Ref;
    PointerTypeInContext(Ref, c_uint) -> Ref;
    ReplaceAllUsesWith(Ref, Ref);
    SetLinkage(Ref, c_uint);
    SetVisibility(Ref, c_uint);
    SetFunctionCallConv(Ref, c_uint);
    GetEnumAttributeKindForName(*const u8, usize) -> c_uint;
    CreateEnumAttribute(Ref, c_uint, u64) -> Ref;
    GetEnumAttributeAtIndex(Ref, c_uint, c_uint) -> Ref;
    AddAttributeAtIndex(Ref, c_uint, Ref);
    IsAFunction(Ref) -> Ref;
    RemoveCallSiteEnumAttribute(Ref, c_uint, c_uint);
    AddCallSiteAttribute(Ref, c_uint, Ref);
    AddTargetDependentFunctionAttr(Ref, Text, Text);
    RemoveStringAttributeAtIndex(Ref, c_uint, *const u8, c_uint);
    CreateBuilderInContext(Ref) -> Ref;
    PositionBuilderBefore(Ref, Ref);
    BuildAddrSpaceCast(Ref, Ref, Ref, Text) -> Ref;
    DisposeBuilder(Ref);
    GetTargetFromTriple(Text, *mut Ref, *mut Text) -> c_int;
    CreateTargetMachine(Ref, Text, Text, Text, c_uint, c_uint, c_uint) -> Ref;
    DisposeTargetMachine(Ref);
    CreatePassBuilderOptions() -> Ref;
    DisposePassBuilderOptions(Ref);
    RunPasses(Ref, Text, Ref, Ref) -> Ref;
    GetErrorMessage(Ref) -> Text;
    TargetMachineEmitToMemoryBuffer(Ref, Ref, c_uint, *mut Text, *mut Ref) -> c_int;
}

impl Api {
    /// Loads and sets up the library, once for the process.
    pub fn load(path: &Path) -> Result<&'static Self, Error> {
        static API: OnceLock<Result<Api, String>> = OnceLock::new();
        // SAFETY: the signatures above are those of LLVM's C headers.
        let api = API.get_or_init(|| unsafe {
            let api = Self::open(path).map_err(|error| format!("{}: {error}", path.display()))?;
            (api.InitializeNVPTXTargetInfo)();
            (api.InitializeNVPTXTarget)();
            (api.InitializeNVPTXTargetMC)();
            (api.InitializeNVPTXAsmPrinter)();
            let options = OPTIONS.map(CStr::as_ptr);
            (api.ParseCommandLineOptions)(options.len() as c_int, options.as_ptr(), c"".as_ptr());
            Ok(api)
        });
        api.as_ref().map_err(|cause| Error::Compiler(cause.clone()))
    }

    /// Copies and frees a memory buffer.
    unsafe fn take(&self, buffer: Ref) -> Vec<u8> {
        unsafe {
            let (start, len) = ((self.GetBufferStart)(buffer), (self.GetBufferSize)(buffer));
            let bytes = slice::from_raw_parts(start, len).to_vec();
            (self.DisposeMemoryBuffer)(buffer);
            bytes
        }
    }
}

/// Walks one of LLVM's linked lists.
///
/// # Safety
/// `first` and `next` suit `parent`, which outlives the iterator.
pub unsafe fn list(
    first: unsafe extern "C" fn(Ref) -> Ref,
    next: unsafe extern "C" fn(Ref) -> Ref,
    parent: Ref,
) -> Vec<Ref> {
    let present = |item: Ref| (!item.is_null()).then_some(item);
    iter::successors(present(unsafe { first(parent) }), |&item| present(unsafe { next(item) }))
        .collect()
}

/// Asks one of LLVM's `IsA` functions.
///
/// # Safety
/// `value` is live or null.
pub unsafe fn is(kind: unsafe extern "C" fn(Ref) -> Ref, value: Ref) -> bool {
    !unsafe { kind(value) }.is_null()
}

unsafe fn failure(message: Text) -> Error {
    Error::Link(unsafe { CStr::from_ptr(message) }.to_string_lossy().into())
}

/// A module, with the context that it lives in unless it is a copy.
pub struct Module {
    pub api: &'static Api,
    pub raw: Ref,
    owns_context: bool,
}

// SAFETY, for this impl: `raw` is a live module, and every call passes what LLVM's headers ask.
impl Module {
    /// Reads bitcode into a context of its own, so that each thread can work on one.
    pub fn parse(api: &'static Api, code: &[u8]) -> Result<Self, Error> {
        let raw = unsafe { Self::parse_in(api, (api.ContextCreate)(), code)? };
        Ok(Self { api, raw, owns_context: true })
    }

    unsafe fn parse_in(api: &Api, context: Ref, code: &[u8]) -> Result<Ref, Error> {
        let (mut module, mut message) = (ptr::null_mut(), ptr::null());
        unsafe {
            let name = c"kernels".as_ptr();
            let buffer =
                (api.CreateMemoryBufferWithMemoryRangeCopy)(code.as_ptr(), code.len(), name);
            match (api.ParseIRInContext)(context, buffer, &mut module, &mut message) {
                0 => Ok(module),
                _ => Err(failure(message)),
            }
        }
    }

    /// Adds the definitions in the LLVM assembly `source`.
    pub fn link(&self, source: &str) -> Result<(), Error> {
        let other = unsafe { Self::parse_in(self.api, self.context(), source.as_bytes())? };
        unsafe { (self.api.SetDataLayout)(other, (self.api.GetDataLayoutStr)(self.raw)) };
        match unsafe { (self.api.LinkModules2)(self.raw, other) } {
            0 => Ok(()),
            _ => Err(Error::Link("a name that the builder defines is taken".into())),
        }
    }

    /// Lends a copy of the module to `body`.
    pub fn with_copy<R>(&self, body: impl FnOnce(&Self) -> R) -> R {
        let raw = unsafe { (self.api.CloneModule)(self.raw) };
        body(&Self { api: self.api, raw, owns_context: false })
    }

    pub fn context(&self) -> Ref {
        unsafe { (self.api.GetModuleContext)(self.raw) }
    }

    pub fn functions(&self) -> Vec<Ref> {
        unsafe { list(self.api.GetFirstFunction, self.api.GetNextFunction, self.raw) }
    }

    pub fn globals(&self) -> Vec<Ref> {
        unsafe { list(self.api.GetFirstGlobal, self.api.GetNextGlobal, self.raw) }
    }

    /// The instructions of all functions.
    pub fn instructions(&self) -> impl Iterator<Item = Ref> {
        let api = self.api;
        let blocks = |f| unsafe { list(api.GetFirstBasicBlock, api.GetNextBasicBlock, f) };
        let steps = |b| unsafe { list(api.GetFirstInstruction, api.GetNextInstruction, b) };
        self.functions().into_iter().flat_map(blocks).flat_map(steps)
    }

    /// The calls of `function`.
    pub fn calls(&self, function: Ref) -> impl Iterator<Item = Ref> {
        let api = self.api;
        self.instructions().filter(move |&step| unsafe {
            is(api.IsACallInst, step) && (api.GetCalledValue)(step) == function
        })
    }

    /// # Safety
    /// `value` belongs to this module.
    pub unsafe fn name(&self, value: Ref) -> String {
        let mut len = 0;
        unsafe {
            let start = (self.api.GetValueName2)(value, &mut len);
            String::from_utf8_lossy(slice::from_raw_parts(start, len)).into()
        }
    }

    /// The bytes of `global`, if it is a global variable that holds nothing else.
    ///
    /// # Safety
    /// `global` belongs to this module.
    pub unsafe fn bytes(&self, global: Ref) -> Option<&[u8]> {
        let (api, mut len) = (self.api, 0);
        unsafe {
            let value = is(api.IsAGlobalVariable, global).then(|| (api.GetInitializer)(global))?;
            let text =
                is(api.IsAConstantDataSequential, value) && (api.IsConstantString)(value) != 0;
            let start = text.then(|| (api.GetAsString)(value, &mut len))?;
            Some(slice::from_raw_parts(start, len))
        }
    }

    pub fn bitcode(&self) -> Vec<u8> {
        unsafe { self.api.take((self.api.WriteBitcodeToMemoryBuffer)(self.raw)) }
    }

    /// The module as LLVM assembly.
    pub fn text(&self) -> String {
        unsafe {
            let message = (self.api.PrintModuleToString)(self.raw);
            let text = CStr::from_ptr(message).to_string_lossy().into();
            (self.api.DisposeMessage)(message);
            text
        }
    }

    pub fn run_passes(&self, passes: &CStr, machine: &Machine) -> Result<(), Error> {
        unsafe {
            let options = (self.api.CreatePassBuilderOptions)();
            let error = (self.api.RunPasses)(self.raw, passes.as_ptr(), machine.raw, options);
            (self.api.DisposePassBuilderOptions)(options);
            match error.is_null() {
                true => Ok(()),
                false => Err(failure((self.api.GetErrorMessage)(error))),
            }
        }
    }

    pub fn emit(&self, machine: &Machine) -> Result<String, Error> {
        let (mut message, mut buffer) = (ptr::null(), ptr::null_mut());
        let emit = self.api.TargetMachineEmitToMemoryBuffer;
        unsafe {
            match emit(machine.raw, self.raw, 0, &mut message, &mut buffer) {
                0 => Ok(String::from_utf8_lossy(&self.api.take(buffer)).into()),
                _ => Err(failure(message)),
            }
        }
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        let context = self.context();
        // SAFETY: copies end inside `with_copy`, before the owner of their context.
        unsafe {
            (self.api.DisposeModule)(self.raw);
            if self.owns_context {
                (self.api.ContextDispose)(context);
            }
        }
    }
}

/// A code generator for one GPU architecture and PTX version.
pub struct Machine {
    api: &'static Api,
    raw: Ref,
}

impl Machine {
    pub fn new(api: &'static Api, architecture: &str, ptx_version: u32) -> Result<Self, Error> {
        let triple = c"nvptx64-nvidia-cuda".as_ptr();
        let (cpu, features) = (c_string(architecture), c_string(format!("+ptx{ptx_version}")));
        let (mut target, mut message) = (ptr::null_mut(), ptr::null());
        // SAFETY: every string outlives the call that takes it.
        unsafe {
            if (api.GetTargetFromTriple)(triple, &mut target, &mut message) != 0 {
                return Err(failure(message));
            }
            let (cpu, features) = (cpu.as_ptr(), features.as_ptr());
            Ok(Self { api, raw: (api.CreateTargetMachine)(target, triple, cpu, features, 3, 0, 0) })
        }
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        // SAFETY: `new` created it.
        unsafe { (self.api.DisposeTargetMachine)(self.raw) }
    }
}

pub fn c_string(text: impl ToString) -> CString {
    CString::new(text.to_string()).expect("names and numbers hold no NUL")
}

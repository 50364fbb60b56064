//! What `#[kernel]` expands to.

use crate::options::{Instance, Options, parameter_name};
use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Error, FnArg, GenericParam, Ident, ItemFn, Result, ReturnType, Safety, Type};

/// A kernel's parameters in the three forms that the expansion needs.
#[derive(Default)]
struct Parameters {
    /// The entry point's parameters, where a slice is two.
    flat_names: Vec<Ident>,
    flat_types: Vec<TokenStream>,
    /// The function's arguments, rebuilt from the entry point's.
    arguments: Vec<TokenStream>,
    /// The types that a launch checks its arguments against.
    declared: Vec<TokenStream>,
}

impl Parameters {
    fn of(function: &ItemFn) -> Result<Self> {
        let mut all = Self::default();
        for input in &function.sig.inputs {
            let FnArg::Typed(input) = input else {
                return Err(Error::new_spanned(input, "a kernel is not a method"));
            };
            let ty = &input.ty;
            if let Type::Reference(reference) = &**ty {
                let (Type::Slice(slice), None) = (&*reference.elem, reference.mutability) else {
                    let help = "the only reference that a kernel takes is `&[T]`: \
                        all its threads would share a `&mut`, so write through a view";
                    return Err(Error::new_spanned(ty, help));
                };
                let element = &slice.elem;
                let (start, len) = (all.flat(quote!(*const #element)), all.flat(quote!(usize)));
                all.arguments.push(quote!(::core::slice::from_raw_parts(#start, #len)));
                all.declared.push(quote!(&'static [#element]));
            } else {
                let name = all.flat(quote!(#ty));
                all.arguments.push(quote!(#name));
                all.declared.push(quote!(#ty));
            }
        }
        Ok(all)
    }

    fn flat(&mut self, ty: TokenStream) -> Ident {
        let name = format_ident!("parameter_{}", self.flat_names.len());
        self.flat_names.push(name.clone());
        self.flat_types.push(ty);
        name
    }
}

pub fn expand(options: &Options, function: &ItemFn) -> Result<TokenStream> {
    let signature = &function.sig;
    if !matches!(signature.output, ReturnType::Default) {
        return Err(Error::new_spanned(&signature.output, "a kernel returns nothing"));
    } else if !matches!(signature.safety, Safety::Unsafe(_)) {
        return Err(Error::new_spanned(signature.fn_token, "a kernel is an `unsafe fn`"));
    }
    let generics = signature.generics.params.iter().map(parameter_name);
    let kernel = Kernel {
        options,
        function,
        parameters: Parameters::of(function)?,
        generics: generics.collect::<Result<_>>()?,
        instances: options.instances(&signature.ident, &signature.generics)?,
    };
    let (gpu, host) = (kernel.entry_points(), kernel.descriptor());
    Ok(quote! {
        #[cfg(target_os = "cuda")]
        #function
        #[cfg(target_os = "cuda")]
        #[allow(improper_ctypes_definitions, clippy::too_many_arguments)]
        const _: () = { #gpu };
        #[cfg(not(target_os = "cuda"))]
        #host
    })
}

struct Kernel<'a> {
    options: &'a Options,
    function: &'a ItemFn,
    parameters: Parameters,
    generics: Vec<&'a Ident>,
    instances: Vec<Instance>,
}

impl Kernel<'_> {
    /// For each instance an exported function, and the record from which the builder learns that
    /// it is a kernel.
    fn entry_points(&self) -> TokenStream {
        let Options { threads, resident, tier, .. } = self.options;
        let Parameters { flat_names, flat_types, arguments, .. } = &self.parameters;
        let (name, generics) = (&self.function.sig.ident, &self.generics);
        let entry_point = |Instance { symbol, bindings }: &Instance| {
            let record = format!("__ferrowarp_kernel_{symbol}");
            quote!({
                #bindings
                #[unsafe(export_name = #symbol)]
                unsafe extern "C" fn __entry(#(#flat_names: #flat_types),*) {
                    unsafe { #name::<#(#generics),*>(#(#arguments),*) }
                }
                #[unsafe(export_name = #record)]
                static __RECORD: [u32; 3] =
                    ::cuda_std::launch::record::<#tier>(#threads, #resident);
            })
        };
        self.instances.iter().map(entry_point).collect()
    }

    /// The host's function of the kernel's name. Its table of instances is not generic, so their
    /// simulated code is compiled, and optimised, with the kernel crate.
    fn descriptor(&self) -> TokenStream {
        let Options { threads, shared, tier, .. } = self.options;
        let Parameters { flat_names, flat_types, arguments, declared } = &self.parameters;
        let ItemFn { attrs, vis, sig, block, .. } = self.function;
        let (name, generics) = (&sig.ident, &self.generics);
        let instances = self.instances.iter().map(|Instance { symbol, bindings }| {
            let indices = 0..flat_names.len();
            quote!({
                #bindings
                ::cuda_std::launch::Instance {
                    key: ::core::any::TypeId::of::<__Key<#(#generics),*>>(),
                    symbol: #symbol,
                    level: <#tier as ::cuda_std::Tier>::LEVEL,
                    threads: #threads,
                    shared_bytes: #shared,
                    simulate: |_parameters| unsafe {
                        #(let #flat_names = _parameters[#indices].cast::<#flat_types>().read();)*
                        #name::<#(#generics),*>(#(#arguments),*)
                    },
                }
            })
        });
        let key_parameters = sig.generics.params.iter().zip(generics).map(|pair| match pair {
            (GenericParam::Const(syn::ConstParam { ty, .. }), name) => quote!(const #name: #ty),
            (_, name) => quote!(#name),
        });
        let types: Vec<_> = sig.generics.type_params().map(|p| &p.ident).collect();
        let (parameters, _, bounds) = sig.generics.split_for_impl();
        let bounds = bounds.iter().flat_map(|clause| &clause.predicates);
        quote! {
            #(#attrs)*
            #[allow(clippy::type_complexity, clippy::multiple_bound_locations)]
            #vis fn #name #parameters () -> ::cuda_std::launch::Kernel<(#(#declared,)*)>
            where
                #(#types: 'static,)* #(#bounds,)*
            {
                #sig #block
                struct __Key<#(#key_parameters),*>(::core::marker::PhantomData<(#(#types,)*)>);
                static __INSTANCES: &[::cuda_std::launch::Instance] = &[#(#instances),*];
                let key = ::core::any::TypeId::of::<__Key<#(#generics),*>>();
                // SAFETY: every instance above reads the parameters that the return type lists.
                unsafe { ::cuda_std::launch::Kernel::find(stringify!(#name), __INSTANCES, key) }
            }
        }
    }
}

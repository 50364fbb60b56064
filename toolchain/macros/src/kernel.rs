//! What `#[kernel]` expands to.

use crate::{
    options::{Instance, Options, parameter_name},
    parameters::Parameters,
};
use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{Error, GenericParam, Ident, ItemFn, Result, ReturnType, Safety, spanned::Spanned};

pub fn expand(options: &Options, mut function: ItemFn) -> Result<TokenStream> {
    let parameters = Parameters::take(&mut function)?;
    let (function, signature) = (&function, &function.sig);
    if !matches!(signature.output, ReturnType::Default) {
        return Err(Error::new_spanned(&signature.output, "a kernel returns nothing"));
    }
    let shared = match (&parameters.tiles, &options.shared) {
        (Some(_), Some(bytes)) => {
            return Err(Error::new_spanned(
                bytes,
                "a kernel with `Tiles` has no other shared memory",
            ));
        }
        (Some(tiles), None) => quote!(<#tiles>::BYTES),
        (None, Some(bytes)) => quote!(#bytes),
        (None, None) => quote!(0),
    };
    let generics = signature.generics.params.iter().map(parameter_name);
    let kernel = Kernel {
        options,
        function,
        parameters,
        shared,
        generics: generics.collect::<Result<_>>()?,
        instances: options.instances(&signature.ident, &signature.generics)?,
    };
    let (gpu, host) = (kernel.entry_points(), kernel.descriptor());
    Ok(quote! {
        #[cfg(target_os = "cuda")]
        #[allow(clippy::too_many_arguments)]
        #function
        #[cfg(target_os = "cuda")]
        #[allow(improper_ctypes_definitions, clippy::too_many_arguments)]
        const _: () = { #gpu };
        #[cfg(not(target_os = "cuda"))]
        #host
    })
}

fn origin() -> TokenStream {
    quote!(::cuda_std::launch::origin(::core::module_path!()))
}

struct Kernel<'a> {
    options: &'a Options,
    function: &'a ItemFn,
    parameters: Parameters,
    /// The bytes of dynamic shared memory.
    shared: TokenStream,
    generics: Vec<&'a Ident>,
    instances: Vec<Instance>,
}

impl Kernel<'_> {
    /// For each instance an exported function, and the record from which the builder learns that
    /// it is a kernel.
    fn entry_points(&self) -> TokenStream {
        let Options { threads, block, resident, tier, .. } = self.options;
        let Parameters { flat_names, entry_types, arguments, grid_constants, .. } =
            &self.parameters;
        let (name, generics, shared) = (&self.function.sig.ident, &self.generics, &self.shared);
        let origin = origin();
        let entry_point = |Instance { symbol, bindings }: &Instance| {
            let record = format!("__ferrowarp_kernel_{symbol}");
            quote!({
                #bindings
                const _: usize = #shared;
                #[unsafe(export_name = #symbol)]
                unsafe extern "C" fn __entry(#(#flat_names: #entry_types),*) {
                    ::cuda_std::launch::begin::<#tier>();
                    unsafe { #name::<#(#generics),*>(#(#arguments),*) }
                }
                #[unsafe(export_name = #record)]
                static __RECORD: [u32; 8] = ::cuda_std::launch::record::<#tier>(
                    #threads, #resident, #grid_constants, #origin, [#(#block),*],
                );
            })
        };
        self.instances.iter().map(entry_point).collect()
    }

    /// The host's function of the kernel's name. Its table of instances is not generic, so their
    /// simulated code is compiled, and optimised, with the kernel crate.
    fn descriptor(&self) -> TokenStream {
        let Options { threads, block: axes, tier, .. } = self.options;
        let Parameters { flat_names, simulated, arguments, declared, by_value, .. } =
            &self.parameters;
        let ItemFn { attrs, vis, sig, block, .. } = self.function;
        let (name, generics, shared) = (&sig.ident, &self.generics, &self.shared);
        let origin = origin();
        let instances = self.instances.iter().map(|Instance { symbol, bindings }| {
            quote!({
                #bindings
                ::cuda_std::launch::Instance {
                    key: ::core::any::TypeId::of::<__Key<#(#generics),*>>(),
                    symbol: #symbol,
                    origin: #origin,
                    level: <#tier as ::cuda_std::Tier>::LEVEL,
                    threads: #threads,
                    block: [#(#axes),*],
                    shared_bytes: #shared,
                    simulate: |_parameters| unsafe {
                        #(let #flat_names = #simulated;)*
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
        let (safety, checked) = match sig.safety {
            Safety::Unsafe(_) => (quote!(::cuda_std::launch::Unsafe), &[][..]),
            _ => (quote!(::cuda_std::launch::Safe), &by_value[..]),
        };
        let checks = checked
            .iter()
            .map(|ty| quote_spanned!(ty.span()=> ::cuda_std::launch::safe_parameter::<#ty>();));
        quote! {
            #(#attrs)*
            #[allow(clippy::type_complexity, clippy::multiple_bound_locations)]
            #vis fn #name #parameters () -> ::cuda_std::launch::Kernel<(#(#declared,)*), #safety>
            where
                #(#types: 'static,)* #(#bounds,)*
            {
                #(#checks)*
                #[allow(clippy::too_many_arguments)]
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

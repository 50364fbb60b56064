//! What build scripts written for rust-cuda's `cuda_builder` call besides.

use crate::{CudaBuilder, Error};

/// rust-cuda's name for [`Error`].
pub type CudaBuilderError = Error;

/// The argument of [`CudaBuilder::debug`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DebugInfo {
    /// No debug information.
    None,
    /// Source lines.
    LineTables,
}

macro_rules! without_effect {
    ($($name:ident($($setting:ty)?)),* $(,)?) => {$(
        /// Accepted for rust-cuda's build scripts, and without effect: kernels are always
        /// optimised, exact and without debug information, and no LLVM assembly is kept.
        pub fn $name(self $(, _: $setting)?) -> Self {
            self
        }
    )*};
}

impl CudaBuilder {
    without_effect! {
        release(bool), nvvm_opts(bool), debug(DebugInfo), generate_line_info(bool),
        fast_math(), fast_div(bool), fast_sqrt(bool), ftz(bool), fma_contraction(bool),
        override_libm(bool), use_constant_memory_space(bool), emit_llvm_ir(bool),
        final_module_path(impl AsRef<std::path::Path>),
    }

    /// Chooses features as cargo's `--features` and `--no-default-features` do. Any other
    /// argument makes the build fail.
    pub fn build_args(mut self, arguments: &[impl AsRef<str>]) -> Self {
        let mut words = arguments.iter().flat_map(|argument| argument.as_ref().splitn(2, '='));
        while let Some(word) = words.next() {
            match word {
                "--no-default-features" => self.features.without_default = true,
                "--features" | "-F" => {
                    let names = words.next().unwrap_or_default().split([',', ' ']);
                    self = self.features(names.filter(|name| !name.is_empty()));
                }
                _ => self.refused = Some(word.into()),
            }
        }
        self
    }
}

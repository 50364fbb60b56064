//! GPU architectures.

use crate::{
    Error,
    llvm::{Api, Machine},
};

macro_rules! architectures {
    ($($(#[$default:meta])? $name:ident = $target:literal, $ptx_version:literal;)*) => {
        /// The compute capability that a module asks for. Those before 7.5 get 7.5.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum NvvmArch {
            $(#[doc = concat!("Compiled for `", $target, "`.")] $(#[$default])? $name,)*
        }

        impl NvvmArch {
            pub(crate) fn machine(self, api: &'static Api) -> Result<Machine, Error> {
                match self {
                    $(Self::$name => Machine::new(api, $target, $ptx_version),)*
                }
            }
        }
    };
}

// Each gets the lowest PTX version that has its instructions, for the sake of old drivers.
architectures! {
    Compute50 = "sm_75", 63;
    Compute52 = "sm_75", 63;
    Compute53 = "sm_75", 63;
    Compute60 = "sm_75", 63;
    Compute61 = "sm_75", 63;
    Compute62 = "sm_75", 63;
    Compute70 = "sm_75", 63;
    Compute72 = "sm_75", 63;
    #[default] Compute75 = "sm_75", 63;
    Compute80 = "sm_80", 70;
    Compute86 = "sm_86", 71;
    Compute87 = "sm_87", 74;
    Compute89 = "sm_89", 78;
    Compute90 = "sm_90", 78;
    Compute90a = "sm_90a", 81;
    Compute100 = "sm_100", 86;
    Compute100a = "sm_100a", 86;
    Compute100f = "sm_100f", 88;
    Compute103 = "sm_103", 88;
    Compute103a = "sm_103a", 88;
    Compute103f = "sm_103f", 88;
    Compute120 = "sm_120", 87;
    Compute120a = "sm_120a", 87;
    Compute120f = "sm_120f", 88;
    Compute121 = "sm_121", 88;
    Compute121a = "sm_121a", 88;
    Compute121f = "sm_121f", 88;
}

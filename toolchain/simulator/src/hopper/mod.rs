//! Hopper's bulk copies (TMA) and warpgroup products (`wgmma`).

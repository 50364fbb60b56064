//! Dense linear algebra on NVIDIA GPUs.

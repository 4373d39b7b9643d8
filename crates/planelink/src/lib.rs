//! Runs CUDA and HIP work on a renderer's frames.

//! OpenGL's numbers, without the `GL_`.

include!(concat!(env!("OUT_DIR"), "/names.rs"));

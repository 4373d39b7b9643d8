//! Reads a launch from the arguments of the call that makes it.

use planelink_hook_wire::ATTRIBUTE_BYTES;

use crate::calls::Form;
use crate::driver::Words;
use crate::system::{bytes, read};

/// A launch, whichever call made it.
#[derive(Default)]
pub struct Launch {
    pub function: u64,
    pub stream: u64,
    pub parameters: u64,
    pub extra: u64,
    pub attributes: Vec<u8>,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared: u32,
}

pub fn function_of(form: Form, words: &Words) -> u64 {
    words[usize::from(matches!(form, Form::Config | Form::RuntimeConfig))]
}

impl Launch {
    pub unsafe fn decode(form: Form, words: &Words) -> Result<Self, String> {
        let triple = |at: usize| [words[at] as u32, words[at + 1] as u32, words[at + 2] as u32];
        let dim3 = |at: usize| [words[at] as u32, (words[at] >> 32) as u32, words[at + 1] as u32];
        let mut launch = Self { function: function_of(form, words), ..Self::default() };
        match form {
            Form::Plain | Form::Cooperative | Form::Threads => {
                (launch.grid, launch.block, launch.shared) = (triple(1), triple(4), words[7] as u32);
                (launch.stream, launch.parameters, launch.extra) = (words[8], words[9], words[10]);
            }
            Form::Runtime | Form::RuntimeCooperative => {
                (launch.grid, launch.block) = (dim3(1), dim3(3));
                (launch.parameters, launch.shared, launch.stream) = (words[5], words[6] as u32, words[7]);
            }
            Form::Config | Form::RuntimeConfig if words[0] == 0 => return Err("the launch has no shape".into()),
            // SAFETY: the two kinds of configuration differ only in the width of the shared size.
            Form::Config | Form::RuntimeConfig => unsafe {
                let config = words[0];
                (launch.grid, launch.block, launch.shared) = (read(config), read(config + 12), read(config + 24));
                (launch.stream, launch.parameters) = (read(config + 32), words[2]);
                launch.extra = if form == Form::Config { words[3] } else { 0 };
                if let list @ 1.. = read(config + 40) {
                    launch.attributes = bytes(list, read::<u32>(config + 48) as usize * ATTRIBUTE_BYTES).into();
                }
            },
        }
        if matches!(form, Form::Cooperative | Form::RuntimeCooperative) {
            launch.attributes = vec![0; ATTRIBUTE_BYTES];
            (launch.attributes[0], launch.attributes[8]) = (2, 1);
        }
        if form == Form::Threads {
            for (threads, block) in launch.grid.iter_mut().zip(launch.block) {
                if block == 0 || *threads % block != 0 {
                    return Err("its grid is not a whole number of blocks".into());
                }
                *threads /= block;
            }
        }
        Ok(launch)
    }
}

//! Builds programs, and keeps them in memory and on disk.
//!
//! A file is named by a hash of all that its program depends on. It holds the hash of the binary and then the binary,
//! since a driver may crash on a damaged one.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{fs, io};

use chaski_gpu::{Info, Kernel};
use chaski_graph::{Error, Result};
use opencl3::program::Program;

use crate::session::Session;
use crate::source::source;

pub struct Programs {
    options: String,
    folder: Option<PathBuf>,
    built: Mutex<HashMap<Kernel, Program>>,
}

impl Programs {
    pub fn new(language: &str, folder: Option<&Path>) -> Self {
        // Some drivers print their warnings.
        Self { options: format!("{language} -w"), folder: folder.map(Path::to_owned), built: Mutex::default() }
    }

    /// An instance of a kernel, which holds its own arguments.
    pub fn instance(&self, session: &Session, kernel: Kernel) -> Result<opencl3::kernel::Kernel> {
        let recipe = kernel.recipe(session.info.has_subgroups);
        let mut built = self.built.lock().unwrap_or_else(PoisonError::into_inner);
        let program = match built.entry(kernel) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                entry.insert(self.program(session, recipe.name, &source(&recipe, session.info.has_subgroups))?)
            }
        };
        let instance = session.check(opencl3::kernel::Kernel::create(program, recipe.name))?;
        match session.check(instance.get_work_group_size(session.device.id()))? {
            most if most < kernel.threads() as usize => {
                let cause = format!("it needs work-groups of {}, and gets {most}", kernel.threads());
                Err(Error::Kernel { kernel: recipe.name, device: session.info.name.clone(), cause })
            }
            _ => Ok(instance),
        }
    }

    fn program(&self, session: &Session, kernel: &'static str, source: &str) -> Result<Program> {
        let (Info { name, driver, .. }, device) = (&session.info, session.device.id());
        let key = blake3::hash([name, driver, &self.options, source].join("\0").as_bytes());
        let path = self.folder.as_ref().map(|folder| folder.join(format!("{kernel}-{:.32}", key.to_hex())));
        if let Some(program) = path.as_ref().and_then(|path| self.read(session, path)) {
            return Ok(program);
        }
        let mut program = session.check(Program::create_from_source(&session.context, source))?;
        if let Err(error) = program.build(&[device], &self.options) {
            let log = program.get_build_log(device).unwrap_or_default();
            let cause =
                log.lines().find(|line| line.contains("error")).map_or_else(|| error.to_string(), str::to_owned);
            tracing::info!("the compiler's log for {kernel}:\n{log}");
            return Err(Error::Kernel { kernel, device: name.clone(), cause });
        }
        if let Some(path) = path
            && let Err(error) = write(&path, &program)
        {
            tracing::info!("the kernel {kernel} is not kept, since {} cannot be written: {error}", path.display());
        }
        Ok(program)
    }

    fn read(&self, session: &Session, path: &Path) -> Option<Program> {
        let (bytes, device) = (fs::read(path).ok()?, session.device.id());
        let (_, binary) = bytes.split_first_chunk().filter(|(hash, binary)| blake3::hash(binary) == **hash)?;
        // SAFETY: the device is the context's, and the binary is whole as its driver made it.
        let mut program = unsafe { Program::create_from_binary(&session.context, &[device], &[binary]) }.ok()?;
        program.build(&[device], &self.options).ok().map(|()| program)
    }
}

fn write(path: &Path, program: &Program) -> io::Result<()> {
    let binary = &program.get_binaries().map_err(io::Error::other)?.concat()[..];
    let folder = path.parent().expect("it is a file in the cache");
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&[blake3::hash(binary).as_bytes(), binary].concat())?;
    Ok(file.persist(path).map(drop)?)
}

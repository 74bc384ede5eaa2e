//! A GPU that computes nothing, has as much memory as a test says, and counts what it is asked.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use chaski_devices::{Api, DeviceChoice, Gpu};
use chaski_gpu::{BufferId, Command, Device, Info, Kernel, Kind, Queue};
use chaski_graph::{Error, Result};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Counts {
    pub builds: usize,
    pub allocations: usize,
    pub submissions: usize,
    pub read_bytes: u64,
    pub held_bytes: u64,
}

#[derive(Clone)]
pub struct Mock {
    pub info: Info,
    /// What it really has.
    pub capacity: u64,
    pub builds_kernels: bool,
    pub counts: Arc<Mutex<Counts>>,
}

struct MockQueue {
    mock: Mock,
    sizes: HashMap<BufferId, u64>,
    kernels: Vec<Kernel>,
    read_bytes: u64,
}

impl Mock {
    /// `memory` is what it tells.
    pub fn new(memory: Option<u64>) -> Self {
        let (name, driver, max_buffer) = ("Mock".to_owned(), String::new(), 1 << 32);
        let info = Info {
            name,
            driver,
            kind: Kind::Discrete,
            memory,
            max_buffer,
            max_binding: max_buffer,
            has_subgroups: true,
        };
        Self { info, capacity: memory.unwrap_or(u64::MAX), builds_kernels: true, counts: Arc::default() }
    }

    pub fn gpu(&self) -> Gpu {
        Gpu { name: DeviceChoice::Gpu(Api::WebGpu, Some(0)), device: Arc::new(self.clone()) }
    }

    pub fn counts(&self) -> Counts {
        self.counts.lock().unwrap().clone()
    }
}

impl Device for Mock {
    fn info(&self) -> &Info {
        &self.info
    }

    fn queue(&self) -> Result<Box<dyn Queue>> {
        Ok(Box::new(MockQueue { mock: self.clone(), sizes: HashMap::new(), kernels: vec![], read_bytes: 0 }))
    }
}

impl Queue for MockQueue {
    fn build(&mut self, kernel: Kernel) -> Result<()> {
        if !self.mock.builds_kernels {
            return Err(Error::Kernel { kernel: "any", device: "Mock".to_owned(), cause: "no compiler".to_owned() });
        }
        if !self.kernels.contains(&kernel) {
            self.kernels.push(kernel);
            self.mock.counts.lock().unwrap().builds += 1;
        }
        Ok(())
    }

    fn allocate(&mut self, buffer: BufferId, bytes: u64) -> Result<()> {
        let mut counts = self.mock.counts.lock().unwrap();
        counts.allocations += 1;
        counts.held_bytes = counts.held_bytes + bytes - self.sizes.insert(buffer, bytes).unwrap_or(0);
        if counts.held_bytes > self.mock.capacity { Err(Error::DeviceFull("Mock".to_owned())) } else { Ok(()) }
    }

    fn write(&mut self, to: BufferId, offset: u64, bytes: &[u8]) -> Result<()> {
        assert!(offset + bytes.len() as u64 <= self.sizes[&to]);
        Ok(())
    }

    fn submit(&mut self, _: &[Command], read_bytes: u64) -> Result<()> {
        let mut counts = self.mock.counts.lock().unwrap();
        counts.submissions += 1;
        counts.read_bytes += read_bytes;
        self.read_bytes = read_bytes;
        Ok(())
    }

    fn poll(&mut self, _: &mut Context<'_>, take: &mut dyn FnMut(&[f32])) -> Poll<Result<()>> {
        take(&vec![0.0; self.read_bytes as usize / 4]);
        Poll::Ready(Ok(()))
    }
}

impl Drop for MockQueue {
    fn drop(&mut self) {
        self.mock.counts.lock().unwrap().held_bytes -= self.sizes.values().sum::<u64>();
    }
}

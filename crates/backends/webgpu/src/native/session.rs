//! An open device: its pipelines, and its errors.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use chaski_gpu::{Info, Kernel};
use chaski_graph::{Error, Result};
use pollster::block_on;
use wgpu::{
    Adapter, BindGroupLayout, BindGroupLayoutDescriptor, BindGroupLayoutEntry, BindingType, BufferBindingType,
    ComputePipeline, ComputePipelineDescriptor, DeviceDescriptor, ErrorFilter, Features, MemoryHints,
    PipelineCompilationOptions, PipelineLayout, PipelineLayoutDescriptor, ShaderModuleDescriptor, ShaderRuntimeChecks,
    ShaderSource, ShaderStages,
};

use crate::bindings::STORAGE_BINDINGS;
use crate::source::source;

pub struct Session {
    pub info: Info,
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    /// All kernels have the same bindings.
    pub bindings: BindGroupLayout,
    layout: PipelineLayout,
    pipelines: Mutex<HashMap<Kernel, ComputePipeline>>,
    /// Why the device was lost.
    loss: Arc<OnceLock<String>>,
}

impl Session {
    pub fn open(adapter: &Adapter, info: Info) -> Result<Self> {
        let descriptor = DeviceDescriptor {
            required_features: if info.has_subgroups { Features::SUBGROUP } else { Features::empty() },
            required_limits: adapter.limits(),
            memory_hints: MemoryHints::MemoryUsage,
            ..DeviceDescriptor::default()
        };
        let (device, queue) = block_on(adapter.request_device(&descriptor)).map_err(|error| {
            Error::Device(format!(
                "{} cannot be opened ({error}); update its driver, or use another --device",
                info.name
            ))
        })?;
        let loss = Arc::new(OnceLock::new());
        let noted = loss.clone();
        device.set_device_lost_callback(move |reason, message| {
            _ = noted.set(format!("{reason:?} {message}").trim().to_owned())
        });

        let entry = |binding| {
            let ty = if binding == 0 {
                BufferBindingType::Uniform
            } else {
                BufferBindingType::Storage { read_only: binding > 1 && binding < STORAGE_BINDINGS as u32 }
            };
            let ty = BindingType::Buffer { ty, has_dynamic_offset: binding == 0, min_binding_size: None };
            BindGroupLayoutEntry { binding, visibility: ShaderStages::COMPUTE, ty, count: None }
        };
        let entries = Vec::from_iter((0..=STORAGE_BINDINGS as u32).map(entry));
        let (bindings, layout) = guarded(&device, || {
            let bindings =
                device.create_bind_group_layout(&BindGroupLayoutDescriptor { label: None, entries: &entries });
            let descriptor = PipelineLayoutDescriptor { bind_group_layouts: &[Some(&bindings)], ..Default::default() };
            let layout = device.create_pipeline_layout(&descriptor);
            (bindings, layout)
        })
        .map_err(|error| failed(&info.name, &error))?;
        Ok(Self { info, device, queue, bindings, layout, pipelines: Mutex::default(), loss })
    }

    pub fn is_lost(&self) -> bool {
        self.loss.get().is_some()
    }

    /// Runs calls to `wgpu`, whose errors would otherwise be panics.
    pub fn check<T>(&self, calls: impl FnOnce() -> T) -> Result<T> {
        let outcome = guarded(&self.device, calls).map_err(|error| failed(&self.info.name, &error));
        self.loss.get().map_or(outcome, |cause| Err(self.lost(cause)))
    }

    pub fn lost(&self, cause: impl ToString) -> Error {
        Error::DeviceLost { name: self.info.name.clone(), cause: self.loss.get_or_init(|| cause.to_string()).clone() }
    }

    pub fn pipeline(&self, kernel: Kernel) -> Result<ComputePipeline> {
        let mut pipelines = self.pipelines.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(pipeline) = pipelines.get(&kernel) {
            return Ok(pipeline.clone());
        }
        let recipe = kernel.recipe(self.info.has_subgroups);
        let built = self.check(|| guarded(&self.device, || self.compile(recipe.name, &source(&recipe))))?;
        let refused =
            |error| Error::Kernel { kernel: recipe.name, device: self.info.name.clone(), cause: in_one_line(&error) };
        Ok(pipelines.entry(kernel).or_insert(built.map_err(refused)?).clone())
    }

    fn compile(&self, name: &str, source: &str) -> ComputePipeline {
        let descriptor = ShaderModuleDescriptor { label: Some(name), source: ShaderSource::Wgsl(source.into()) };
        // A counter in every loop would keep drivers from unrolling any.
        let checks = ShaderRuntimeChecks { force_loop_bounding: false, ..ShaderRuntimeChecks::checked() };
        // SAFETY: every loop in the kernels counts toward a fixed end.
        let module = unsafe { self.device.create_shader_module_trusted(descriptor, checks) };
        self.device.create_compute_pipeline(&ComputePipelineDescriptor {
            label: Some(name),
            layout: Some(&self.layout),
            module: &module,
            entry_point: Some(name),
            compilation_options: PipelineCompilationOptions { constants: &[], zero_initialize_workgroup_memory: false },
            cache: None,
        })
    }
}

fn guarded<T>(device: &wgpu::Device, calls: impl FnOnce() -> T) -> Result<T, wgpu::Error> {
    let filters = [ErrorFilter::Validation, ErrorFilter::Internal, ErrorFilter::OutOfMemory];
    let scopes = filters.map(|filter| device.push_error_scope(filter));
    let result = calls();
    // A lack of memory comes first, since it makes what follows invalid.
    let first = scopes.into_iter().rev().map(|scope| block_on(scope.pop())).fold(None, Option::or);
    first.map_or(Ok(result), Err)
}

fn failed(name: &str, error: &wgpu::Error) -> Error {
    match error {
        wgpu::Error::OutOfMemory { .. } => Error::DeviceFull(name.to_owned()),
        _ => {
            Error::Device(format!("{name} failed ({}); update its driver, or use another --device", in_one_line(error)))
        }
    }
}

fn in_one_line(error: &wgpu::Error) -> String {
    Vec::from_iter(error.to_string().split_whitespace()).join(" ")
}
